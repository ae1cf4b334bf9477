"""HEIC, JPEG 2000, BMP and the rarer TIFFs, which the libvips wheel cannot read. Each is decoded whole."""

import math
import re
import sys
from contextlib import suppress
from typing import BinaryIO

import numpy as np
import pyvips
from PIL import Image
from PIL.BmpImagePlugin import BmpImageFile
from PIL.Jpeg2KImagePlugin import Jpeg2KImageFile

from artbench.images import tiff
from artbench.images.refusals import DAMAGED, UNKNOWN_FORMAT, Refused, require_within_limit

# The two are one library. pi-heif's wheels have no GPL encoder, but end at Python 3.14.
if sys.version_info < (3, 15):
    import pi_heif as heif
else:
    import pillow_heif as heif

JPEG_2000_SIGNATURES = (b"\0\0\0\x0cjP  ", b"\xff\x4f\xff\x51")
# Of JPEG, PNG, GIF, WebP and AVIF, which reach this module only if libvips cannot open them.
LIBVIPS_SIGNATURES = re.compile(rb"\xff\xd8|\x89PNG|GIF8|RIFF....WEBP|....ftyp.*avi[fs]", re.DOTALL)
JPEG_2000_PROFILE = re.compile(rb"(....)colr[\x02\x03]..", re.DOTALL)
JPEG_2000_HEADER_BYTES = 100_000
# HEIF names a colour space by the codes of ITU-T H.273.
SRGB_PRIMARIES, P3_PRIMARIES, HDR_TRANSFERS = (1, 2, 5, 6, 7), (11, 12), (16, 18)
INTERPRETATIONS = {"L": "b-w", "LA": "b-w", "I;16": "grey16", "I;16B": "grey16", "CMYK": "cmyk", "RGB": "srgb"}
ROWS_AT_ONCE = 256


def is_heic(start: bytes) -> bool:
    """libvips opens these too, as it does AVIF, but has no decoder for them."""
    return bool(heif.is_supported(start)) and not LIBVIPS_SIGNATURES.match(start)


def read(file: BinaryIO, start: bytes, tags: tiff.Tags, size: int) -> pyvips.Image:
    """Upright, with its colour profile, and at full resolution unless that is far more than `size` needs."""
    file.seek(0)
    try:
        if start.startswith(tiff.SIGNATURES):
            return _for_libvips(tiff.read_with_pillow(file, tags))
        if start.startswith(JPEG_2000_SIGNATURES):
            return _for_libvips(_jpeg_2000(file, size))
        if start.startswith(b"BM"):
            return _for_libvips(_bitmap(file))
        if is_heic(start):
            return _heic(file)
    except Refused:
        raise
    except MemoryError as error:
        raise Refused("too large for this computer's memory") from error
    except Exception as error:  # each decoder fails in its own way
        unsupported = re.search("unsupported|no decoding plugin", str(error), re.IGNORECASE)
        raise Refused("saved in a way that is not supported" if unsupported else DAMAGED) from error
    is_damaged = not start or LIBVIPS_SIGNATURES.match(start)
    raise Refused(DAMAGED if is_damaged else UNKNOWN_FORMAT)


def _bitmap(file: BinaryIO) -> Image.Image:
    picture = BmpImageFile(file)  # Image.open would apply Pillow's own, much lower, pixel limit
    require_within_limit(*picture.size)
    return picture


def _jpeg_2000(file: BinaryIO, size: int) -> Image.Image:
    width, height = Jpeg2KImageFile(file).size
    require_within_limit(width, height)
    # The file holds the picture at several resolutions, each half the last. Pillow does not say at how many.
    for halvings in range(int(math.log2(min(width, height) / (2 * size))), 0, -1):
        with suppress(OSError):
            return _halved(file, halvings)
    return _halved(file, 0)


def _halved(file: BinaryIO, halvings: int) -> Image.Image:
    file.seek(0)
    picture = Jpeg2KImageFile(file)
    picture.reduce = halvings
    # The decoder rounds the halved sides up, and fails where Pillow has rounded them down.
    step = 2**halvings
    picture._size = (math.ceil(picture.width / step) * step, math.ceil(picture.height / step) * step)
    picture.load()
    file.seek(0)
    if box := JPEG_2000_PROFILE.search(file.read(JPEG_2000_HEADER_BYTES).partition(b"jp2c")[0]):
        file.seek(box.end())
        picture.info["icc_profile"] = file.read(int.from_bytes(box[1]) - len(box[0]))
    return picture


def _heic(file: BinaryIO) -> pyvips.Image:
    """The primary image. libheif turns it as the container says, and an EXIF orientation only repeats that."""
    images = heif.open_heif(file)
    require_within_limit(*images.size)
    colours = images.info.get("nclx_profile", {})
    primaries = colours.get("color_primaries", SRGB_PRIMARIES[0])
    if primaries not in SRGB_PRIMARIES + P3_PRIMARIES or colours.get("transfer_characteristics") in HDR_TRANSFERS:
        raise Refused("HDR and BT.2020 colour are not supported; export it as JPEG")
    if images.premultiplied_alpha or images.mode not in ("RGB", "RGBA"):
        image = _for_libvips(images[images.primary_index].to_pillow())
    else:
        # A copy, since libheif frees its own with `images`.
        image = _with_profile(np.array(images)[:, : images.size[0]], "srgb", images.info.get("icc_profile"))
    if primaries in P3_PRIMARIES:
        return image.icc_transform("srgb", input_profile="p3", embedded=True)
    return image


def _for_libvips(picture: Image.Image) -> pyvips.Image:
    picture.load()
    mode = picture.mode
    if mode not in INTERPRETATIONS:
        mode = "RGBA" if picture.has_transparency_data else "RGB"

    def rows(top: int) -> np.ndarray:
        strip = picture.crop((0, top, picture.width, min(top + ROWS_AT_ONCE, picture.height)))
        return np.asarray(strip.convert("LA").convert(mode) if strip.mode == "La" else strip.convert(mode))

    # A strip at a time, since converting the whole makes three more copies of it.
    first = rows(0)
    pixels = np.empty((picture.height, *first.shape[1:]), first.dtype.newbyteorder("="))
    for top in range(0, picture.height, ROWS_AT_ONCE):
        pixels[top : top + ROWS_AT_ONCE] = rows(top)
    profile = None if picture.mode == "LAB" else picture.info.get("icc_profile")
    return _with_profile(pixels, INTERPRETATIONS.get(mode, "srgb"), profile)


def _with_profile(pixels: np.ndarray, interpretation: str, profile: bytes | None) -> pyvips.Image:
    image = pyvips.Image.new_from_array(pixels, interpretation=interpretation)
    if profile:
        image.set_type(pyvips.GValue.blob_type, "icc-profile-data", profile)
    return image
