"""One image file to the pixels that a model sees: upright, sRGB, on white, and framed as a square."""

import io
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

import numpy as np
import pyvips
from numpy.typing import NDArray
from PIL.JpegImagePlugin import JpegImageFile

from artbench.images import other_formats, tiff
from artbench.images.refusals import DAMAGED, UNKNOWN_FORMAT, WIDE_SAMPLES, Refused, require_within_limit
from artbench.protocol.recipes import Framing

Pixels = NDArray[np.uint8]
# "whole" is for people to look at: the picture keeps its shape, and is never enlarged.
Frame = Framing | Literal["whole"]

# Streaming turns an image upright only after resizing, which shifts a small one by a pixel or so. One under this many
# times the wanted size is therefore turned first.
LARGE = 8
# An image this many times as long as wide is cut down before it is enlarged, which would otherwise take gigabytes.
SLIVER = 9
FRAMING_OPTIONS: dict[Frame, dict[str, str]] = {
    "crop": {"crop": "centre"},
    "pad": {},
    "squash": {"size": "force"},
    "whole": {"size": "down"},
}
# Near zero once it is normalised, like the corners of a rotated image.
PADDING_GREY = 128
SIGNATURE_BYTES = 40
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


def decode(content: Path | bytes, sizes: Sequence[int], framing: Frame = "crop") -> Decoded:
    """Never raises for a bad file: a damaged one is decoded as far as it goes, and `damage` says what is wrong."""
    try:
        try:
            return Decoded([_square(content, size, framing, strict=True) for size in sizes], None)
        except pyvips.Error:
            return Decoded([_square(content, size, framing, strict=False) for size in sizes], DAMAGED)
    except Refused as refusal:
        return Decoded([], str(refusal))
    except OSError as error:
        return Decoded([], error.strerror or DAMAGED)
    except pyvips.Error:
        return Decoded([], "JPEG of more than 8 bits is not supported" if _is_deep_jpeg(content) else DAMAGED)


def _square(content: Path | bytes, size: int, framing: Frame, strict: bool) -> Pixels:
    with _opened(content) as (file, source):
        start = file.read(SIGNATURE_BYTES)
        tags = tiff.read_tags(file) if start.startswith(tiff.SIGNATURES) else {}
        # "truncated" would let a cut TIFF pass, and "warning" would fail sound files with untidy tags. But a tile
        # that cannot be read is only a warning.
        fail_on = ("warning" if tiff.is_tiled(tags) else "error") if strict else "none"
        header = None
        if tiff.suits_libvips(tags) and not other_formats.is_heic(start):
            with suppress(pyvips.Error):
                header = pyvips.Image.new_from_source(source, "", fail_on=fail_on)
        if header is None:
            image = other_formats.read(file, start, tags, size)
        else:
            _require_supported(header)
            # libvips takes any further channel for transparency.
            image = header[: header.bands - tiff.masks(tags)] if header.hasalpha() and tiff.masks(tags) else header
        short, long = sorted([image.width, image.height])
        is_sliver = framing == "crop" and short < size and long > SLIVER * short
        options = {"height": size, **FRAMING_OPTIONS[framing], **_colour_options(image)}
        if image is header and not is_sliver and (_upright(image) or short > LARGE * size):
            image = pyvips.Image.thumbnail_source(source, size, option_string=f"fail_on={fail_on}", **options)
        else:
            image = _middle(image.autorot()) if is_sliver else image.autorot()
            image = image.thumbnail_image(size, **options)
        if image.interpretation != "srgb":
            image = image.colourspace("srgb")
        if image.bands > 3:
            image = image[:4].flatten(background=255)
        if framing == "pad":
            image = image.gravity("centre", size, size, extend="background", background=PADDING_GREY)
        pixels: Pixels = image.numpy()
        return pixels


@contextmanager
def _opened(content: Path | bytes) -> Iterator[tuple[BinaryIO, pyvips.Source]]:
    if isinstance(content, bytes):
        yield io.BytesIO(content), pyvips.Source.new_from_memory(content)
        return
    # By descriptor, since libvips reads `name[...]` in a path as options. Each reader has a position of its own.
    with content.open("rb") as file, content.open("rb") as for_libvips:
        yield file, pyvips.Source.new_from_descriptor(for_libvips.fileno())


def _is_deep_jpeg(content: Path | bytes) -> bool:
    with _opened(content) as (file, _):
        try:
            JpegImageFile(file)
        except (SyntaxError, OSError, ValueError) as error:
            return "-bit layers" in str(error)
    return False


def _middle(image: pyvips.Image) -> pyvips.Image:
    keep = SLIVER * min(image.width, image.height)
    left, top = (max(0, side - keep) // 2 for side in (image.width, image.height))
    # Read whole first, so that damage outside the middle is noticed.
    return image.copy_memory().crop(left, top, image.width - 2 * left, image.height - 2 * top)


def _upright(image: pyvips.Image) -> bool:
    return not image.get_typeof("orientation") or image.get("orientation") == 1


def _require_supported(header: pyvips.Image) -> None:
    if not header.get("vips-loader").startswith(PHOTO_LOADERS):
        raise Refused(UNKNOWN_FORMAT)
    require_within_limit(header.width, header.height)
    if header.format not in ("uchar", "ushort") and header.interpretation not in ("labs", "lab"):
        raise Refused(WIDE_SAMPLES)


def _colour_options(image: pyvips.Image) -> dict[str, str]:
    """A colour transform doubles the time, so it is asked for only where it changes something."""
    needed = image.get_typeof("icc-profile-data") or image.interpretation == "cmyk"
    return {"output_profile": "srgb"} if needed else {}
