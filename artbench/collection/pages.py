"""The HTML reports about a collection: one file each, with its thumbnails inside, that opens anywhere offline."""

import base64
import io
from pathlib import Path

import jinja2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from artbench.base.files import atomic_file
from artbench.base.text import percent

THUMBNAIL_SIDE = 160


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
    environment.filters["percent"] = percent
    with atomic_file(path) as file:
        for piece in environment.get_template(template).generate(context):
            file.write(piece.encode(errors="replace"))
