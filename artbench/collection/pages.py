"""The HTML reports about a collection: one file each, with its thumbnails inside, that opens anywhere offline."""

import base64
import io
import math
from collections.abc import Sequence
from datetime import date
from pathlib import Path

import jinja2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from artbench.base.files import atomic_file
from artbench.base.parallel import in_parallel
from artbench.base.progress import progress
from artbench.base.text import percent
from artbench.images.decoding import Pixels, decode

THUMBNAIL_SIDE = 160
# A page shares this many pixels among its pictures, so that it stays small enough to send and quick to open.
PAGE_PIXELS = 200_000_000
SMALLEST_SIDE, LARGEST_SIDE = 112, 800


def picture_side(pictures: int) -> int:
    return max(SMALLEST_SIDE, math.isqrt(PAGE_PIXELS // max(pictures, 1)))


def data_url(pixels: Pixels) -> str:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "WEBP", quality=60, method=2)
    return "data:image/webp;base64," + base64.b64encode(file.getvalue()).decode()


def whole_picture(content: Path | bytes, side: int) -> str | None:
    """A data URL of the image, uncropped. A damaged one is shown as far as it goes, and None has no pixels at all."""
    pixels = decode(content, [min(side, LARGEST_SIDE)], "whole").pixels
    return data_url(pixels[0]) if pixels else None


def embedded_pictures(images: Sequence[tuple[Path | bytes, int]]) -> list[str | None]:
    """`whole_picture` of each image and side."""
    pictures = []
    with progress("Pictures for the page", len(images)) as bar:
        for picture in in_parallel(lambda image: whole_picture(*image), images):
            pictures.append(picture)
            bar.advance()
    return pictures


def has_title(path: Path, start: str) -> bool:
    """Tells an earlier page from a file of the user's own."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return f"<title>{start}".encode() in file.read(1000)


def thumbnail(pixels: NDArray[np.uint8]) -> str:
    """A data URL for an `<img>`."""
    picture, file = Image.fromarray(pixels), io.BytesIO()
    picture.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    picture.save(file, "JPEG", quality=80)
    return "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()


def write_page(path: Path, template: str, **context: object) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": percent, "number": "{:,}".format}
    with atomic_file(path) as file:
        for piece in environment.get_template(template).generate(context, today=date.today()):
            file.write(piece.encode(errors="replace"))
