"""The HTML reports about a collection: one file each, with its thumbnails inside, that opens anywhere offline."""

import base64
import io
import math
from collections.abc import Iterable
from datetime import date
from pathlib import Path
from typing import TypeVar

import jinja2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from artbench.base.files import atomic_file
from artbench.base.parallel import in_parallel
from artbench.base.progress import progress
from artbench.base.text import percent
from artbench.images.decoding import decode

Key = TypeVar("Key")

THUMBNAIL_SIDE = 160
# A page shares this many pixels among its pictures, so that it stays small enough to send and quick to open.
PAGE_PIXELS = 200_000_000
SMALLEST_SIDE, LARGEST_SIDE = 112, 800


def picture_side(pictures: int) -> int:
    """How wide each picture may be on a page with so many."""
    return max(SMALLEST_SIDE, math.isqrt(PAGE_PIXELS // max(pictures, 1)))


def embedded_pictures(images: Iterable[tuple[Key, Path | bytes, int]], count: int) -> dict[Key, str | None]:
    """A data URL of each image, uncropped and at most so wide. None for a file that gives no pixels."""
    pictures = {}
    with progress("Pictures for the page", count) as bar:
        for key, picture in in_parallel(lambda image: (image[0], _whole_picture(*image[1:])), images):
            pictures[key] = picture
            bar.advance()
    return pictures


def _whole_picture(content: Path | bytes, side: int) -> str | None:
    pixels, file = decode(content, [min(side, LARGEST_SIDE)], "whole").pixels, io.BytesIO()
    if not pixels:
        return None
    Image.fromarray(pixels[0]).save(file, "WEBP", quality=60, method=2)
    return "data:image/webp;base64," + base64.b64encode(file.getvalue()).decode()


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
