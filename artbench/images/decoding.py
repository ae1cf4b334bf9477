"""One image file to the pixels that a model sees: upright, sRGB, on white, short side resized, centre cropped."""

import io
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import pyvips
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]

MAX_PIXELS = 1_000_000_000
# Streaming turns an image upright only after resizing, which shifts a small one by a pixel or so. One under this many
# times the wanted size is therefore turned first.
LARGE = 8
# An image this many times as long as wide is cut down before it is enlarged, which would otherwise take gigabytes.
SLIVER = 9
TIFF_EXTRA_SAMPLES, UNSPECIFIED = 338, 0
# libvips also opens drawings and matrices, whatever the file is called.
PHOTO_LOADERS = ("jpeg", "uhdr", "png", "tiff", "webp", "gif", "heif")

# Images are decoded side by side, each once: threads within an image and a cache of operations only cost.
pyvips.concurrency_set(1)
pyvips.cache_set_max(0)
# What is wrong with a file is reported once, as its damage.
logging.getLogger("pyvips").setLevel(logging.ERROR)
warnings.filterwarnings("ignore", module=r"PIL\.TiffImagePlugin")


class Decoded(NamedTuple):
    pixels: list[Pixels]
    """One (size, size, 3) array for each size asked for; none if the file gives no pixels."""
    damage: str | None


class _Refused(Exception):
    """A file that is not worth a second, lenient reading."""


def decode(content: Path | bytes, sizes: Sequence[int]) -> Decoded:
    """Never raises for a bad file: a damaged one is decoded as far as it goes, and `damage` says what is wrong."""
    try:
        try:
            # "truncated" would let a cut TIFF pass, and "warning" would fail sound files with untidy tags.
            return Decoded([_square(content, size, "error") for size in sizes], None)
        except pyvips.Error:
            return Decoded([_square(content, size, "none") for size in sizes], "truncated or corrupt")
    except _Refused as refusal:
        return Decoded([], str(refusal))
    except OSError as error:
        return Decoded([], error.strerror or "truncated or corrupt")
    except pyvips.Error:
        return Decoded([], "corrupt, or compressed in a way that is not supported")


def _square(content: Path | bytes, size: int, fail_on: str) -> Pixels:
    with _opened(content) as (file, source):
        try:
            header = pyvips.Image.new_from_source(source, "", fail_on=fail_on)
        except pyvips.Error:
            header, image = None, _read_with_pillow(file)
        else:
            _require_supported(header)
            image = _without_masks(header, file)
        short, long = sorted([image.width, image.height])
        is_sliver = short < size and long > SLIVER * short
        options = {"height": size, "crop": "centre", **_colour_options(image)}
        if image is header and not is_sliver and (_upright(image) or short > LARGE * size):
            image = pyvips.Image.thumbnail_source(source, size, option_string=f"fail_on={fail_on}", **options)
        else:
            image = _middle(image.autorot()) if is_sliver else image.autorot()
            image = image.thumbnail_image(size, **options)
        if image.interpretation != "srgb":
            image = image.colourspace("srgb")
        if image.bands > 3:
            image = image[:4].flatten(background=255)
        pixels: Pixels = image.numpy()
        return pixels


@contextmanager
def _opened(content: Path | bytes) -> Iterator[tuple[BinaryIO, pyvips.Source]]:
    if isinstance(content, bytes):
        yield io.BytesIO(content), pyvips.Source.new_from_memory(content)
        return
    # By descriptor, since libvips reads `name[...]` in a path as options.
    with content.open("rb") as file:
        yield file, pyvips.Source.new_from_descriptor(file.fileno())


def _without_masks(image: pyvips.Image, file: BinaryIO) -> pyvips.Image:
    """Image editors save selections in a TIFF as extra channels, which libvips takes for transparency."""
    if not (image.hasalpha() and image.get("vips-loader").startswith("tiff")):
        return image
    from PIL.TiffImagePlugin import ImageFileDirectory_v2

    file.seek(0)
    start = file.read(16)
    tags = ImageFileDirectory_v2(start if b"+" in start[2:4] else start[:8])  # "+" marks a BigTIFF
    file.seek(tags.next)
    tags.load(file)
    extra = tags.get(TIFF_EXTRA_SAMPLES, ())
    return image[: image.bands - len(extra)] if extra and extra[0] == UNSPECIFIED else image


def _middle(image: pyvips.Image) -> pyvips.Image:
    keep = SLIVER * min(image.width, image.height)
    left, top = (max(0, side - keep) // 2 for side in (image.width, image.height))
    # Read whole first, so that damage outside the middle is noticed.
    return image.copy_memory().crop(left, top, image.width - 2 * left, image.height - 2 * top)


def _upright(image: pyvips.Image) -> bool:
    return not image.get_typeof("orientation") or image.get("orientation") == 1


def _require_supported(header: pyvips.Image) -> None:
    if not header.get("vips-loader").startswith(PHOTO_LOADERS):
        raise _Refused("not an image in a supported format")
    _require_within_limit(header.width, header.height)
    if header.format not in ("uchar", "ushort") and header.interpretation not in ("labs", "lab"):
        raise _Refused("floating-point, signed or 32-bit samples are not supported; save it with 8 or 16 bits")


def _require_within_limit(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise _Refused(f"{width}×{height} is over the limit of {MAX_PIXELS:,} pixels")


def _colour_options(image: pyvips.Image) -> dict[str, str]:
    """A colour transform doubles the time, so it is asked for only where it changes something."""
    needed = image.get_typeof("icc-profile-data") or image.interpretation == "cmyk"
    return {"output_profile": "srgb"} if needed else {}


def _read_with_pillow(file: BinaryIO) -> pyvips.Image:
    """JPEG 2000, BMP and 8-bit CIELAB TIFF, which the libvips wheel cannot read."""
    from PIL.BmpImagePlugin import BmpImageFile
    from PIL.Jpeg2KImagePlugin import Jpeg2KImageFile
    from PIL.TiffImagePlugin import TiffImageFile

    # The readers are called by name because Image.open applies Pillow's own, much lower, pixel limit.
    for reader in (Jpeg2KImageFile, BmpImageFile, TiffImageFile):
        file.seek(0)
        try:
            picture = reader(file)
        except (SyntaxError, ValueError):
            continue
        _require_within_limit(*picture.size)
        if reader is TiffImageFile and picture.mode != "LAB":
            break
        mode = "RGBA" if picture.has_transparency_data else "RGB"
        try:
            pixels = np.asarray(picture if picture.mode == "I;16" else picture.convert(mode))
        except Exception as error:  # each of Pillow's decoders fails in its own way
            raise _Refused("truncated or corrupt") from error
        return pyvips.Image.new_from_array(pixels, interpretation="grey16" if pixels.ndim == 2 else "srgb")
    raise _Refused("truncated, or not an image in a supported format")
