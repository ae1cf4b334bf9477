"""What a TIFF's tags say about how to read it. Both libvips and Pillow give wrong pixels for some kinds, unasked."""

import operator
import os
import struct
from collections.abc import Mapping
from typing import Any, BinaryIO

from PIL import Image
from PIL import TiffImagePlugin as tiff

from artbench.images.refusals import DAMAGED, WIDE_SAMPLES, Refused, require_within_limit

Tags = Mapping[int, Any]

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
UNCOMPRESSED, JPEG = 1, 7
# None, the fax codes, LZW, JPEG, Deflate, PackBits and WebP.
LIBVIPS_COMPRESSIONS = {UNCOMPRESSED, 2, 3, 4, 5, JPEG, 8, 32771, 32773, 32809, 32946, 50001}
# Old-style JPEG, LZMA and ZSTD too.
PILLOW_COMPRESSIONS = (LIBVIPS_COMPRESSIONS - {50001}) | {6, 34925, 50000}
WHITE_IS_ZERO, YCBCR = 0, 6
SEPARATE_PLANES = 2
UNSIGNED = 1
UNSPECIFIED = 0
LAYOUT_TAGS = (
    tiff.IMAGEWIDTH, tiff.IMAGELENGTH, tiff.BITSPERSAMPLE, tiff.COMPRESSION, tiff.PHOTOMETRIC_INTERPRETATION,
    tiff.SAMPLESPERPIXEL, tiff.PLANAR_CONFIGURATION, tiff.EXTRASAMPLES, tiff.SAMPLEFORMAT, tiff.TILEWIDTH,
    tiff.STRIPOFFSETS, tiff.STRIPBYTECOUNTS, tiff.TILEOFFSETS, tiff.TILEBYTECOUNTS,
)  # fmt: skip

# Pillow's own reader of uncompressed files takes planes of 16 bits for planes of 8.
tiff.READ_LIBTIFF = True


def read_tags(file: BinaryIO) -> Tags:
    """Those of the first page that can be read."""
    file.seek(0)
    start = file.read(16)
    # Pillow knows a BigTIFF only by its little-endian signature.
    header = b"II+\0" + start[4:] if b"+" in start[2:4] else start[:8]
    try:
        directory = tiff.ImageFileDirectory_v2(header, prefix=start[:2])
        file.seek(directory.next)
        directory.load(file)
        return {tag: directory[tag] for tag in LAYOUT_TAGS if tag in directory}
    except (struct.error, LookupError, ValueError, TypeError, OverflowError, MemoryError, OSError):
        return {}


def is_tiled(tags: Tags) -> bool:
    return tiff.TILEWIDTH in tags


def suits_libvips(tags: Tags) -> bool:
    compression = tags.get(tiff.COMPRESSION, UNCOMPRESSED)
    return (
        compression in LIBVIPS_COMPRESSIONS
        and not (is_tiled(tags) and tags.get(tiff.PLANAR_CONFIGURATION) == SEPARATE_PLANES and _bands(tags) != 1)
        and not (tags.get(tiff.PHOTOMETRIC_INTERPRETATION) == YCBCR and compression != JPEG)
        and not (compression == JPEG and _bits(tags) != 8)
    )


def masks(tags: Tags) -> int:
    """How many channels at the end hold selections that an image editor saved, and not transparency."""
    extra = tags.get(tiff.EXTRASAMPLES, ())
    return len(extra) if extra and extra[0] == UNSPECIFIED else 0


def read_with_pillow(file: BinaryIO, tags: Tags) -> Image.Image:
    """Upright, and with samples that span the range of its mode."""
    if _is_cut(file, tags):
        raise Refused(DAMAGED)
    compression = tags.get(tiff.COMPRESSION, UNCOMPRESSED)
    if compression not in PILLOW_COMPRESSIONS:
        raise Refused(f"TIFF compression {compression} is not supported; save it with LZW or ZIP")
    if _bits(tags) > 16 or set(tags.get(tiff.SAMPLEFORMAT, ())) - {UNSIGNED}:
        raise Refused(WIDE_SAMPLES)
    unsupported = Refused(
        f"this kind of TIFF ({_bands(tags)} × {_bits(tags)} bits) is not supported; save it with 8 or 16 bits and LZW"
    )
    if compression == JPEG and _bits(tags) != 8:
        raise unsupported
    file.seek(0)
    try:
        picture = tiff.TiffImageFile(file)
    except SyntaxError as error:
        raise unsupported from error
    require_within_limit(*picture.size)
    # Left to make room itself, Pillow applies its own, much lower, pixel limit.
    picture.im = Image.new(picture.mode, (tags[tiff.IMAGEWIDTH], tags[tiff.IMAGELENGTH]), None).im
    picture.load()
    if not picture.mode.startswith("I;16"):
        return picture
    scale = 0xFFFF / (2 ** _bits(tags) - 1)
    if tags.get(tiff.PHOTOMETRIC_INTERPRETATION) == WHITE_IS_ZERO:
        return picture.point(lambda value: 0xFFFF - value * scale)
    return picture if scale == 1 else picture.point(lambda value: value * scale)


def _is_cut(file: BinaryIO, tags: Tags) -> bool:
    """Pillow would leave the missing part of a JPEG-coded file blank."""
    offsets = tags.get(tiff.TILEOFFSETS) or tags.get(tiff.STRIPOFFSETS, ())
    lengths = tags.get(tiff.TILEBYTECOUNTS) or tags.get(tiff.STRIPBYTECOUNTS, ())
    end = max(map(operator.add, offsets, lengths), default=0)
    return tiff.IMAGEWIDTH not in tags or end > file.seek(0, os.SEEK_END)


def _bits(tags: Tags) -> Any:
    return tags.get(tiff.BITSPERSAMPLE, (1,))[0]


def _bands(tags: Tags) -> Any:
    return tags.get(tiff.SAMPLESPERPIXEL, 1)
