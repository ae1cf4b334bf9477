"""Synthetic pictures in six styles, drawn from a seed. They share one palette, so colour gives nothing away."""

import io
import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import PIL
from PIL import Image, ImageDraw, ImageFilter

from artbench.base.digests import content_digest
from artbench.base.errors import ArtbenchError
from artbench.tasks.definition import DemoSource
from artbench.tasks.samples import Listing, Sample, Task

SIDE = 256
PALETTE = ("#1d3557", "#457b9d", "#a8dadc", "#f1faee", "#e63946", "#f4a261", "#e9c46a", "#2a9d8f", "#6d597a", "#22223b")


def _point(chance: random.Random) -> tuple[float, float]:
    return chance.uniform(0, SIDE), chance.uniform(0, SIDE)


def _dots(pen: ImageDraw.ImageDraw, chance: random.Random) -> None:
    radius = chance.uniform(2, 7)
    for _ in range(chance.randint(150, 900)):
        pen.circle(_point(chance), radius, chance.choice(PALETTE))


def _facets(pen: ImageDraw.ImageDraw, chance: random.Random) -> None:
    for _ in range(chance.randint(4, 30)):
        pen.polygon([_point(chance) for _ in range(3)], chance.choice(PALETTE))


def _grids(pen: ImageDraw.ImageDraw, chance: random.Random) -> None:
    for _ in range(chance.randint(3, 14)):
        (left, right), (top, bottom) = sorted(_point(chance)), sorted(_point(chance))
        pen.rectangle((left, top, right, bottom), chance.choice(PALETTE), "black", chance.randint(1, 5))


def _rings(pen: ImageDraw.ImageDraw, chance: random.Random) -> None:
    for _ in range(chance.randint(1, 5)):
        centre = _point(chance)
        for radius in range(chance.randint(40, 130), 0, -chance.randint(8, 24)):
            pen.circle(centre, radius, chance.choice(PALETTE))


def _scribbles(pen: ImageDraw.ImageDraw, chance: random.Random) -> None:
    for _ in range(chance.randint(3, 16)):
        pen.line([_point(chance) for _ in range(6)], chance.choice(PALETTE), chance.randint(1, 5), "curve")


def _stripes(pen: ImageDraw.ImageDraw, chance: random.Random) -> None:
    width, slant = chance.randint(6, 40), chance.uniform(-SIDE, SIDE)
    for left in range(-SIDE, 2 * SIDE, width):
        pen.line([(left, -width), (left + slant, SIDE + width)], chance.choice(PALETTE), width)


STYLES: dict[str, Callable[[ImageDraw.ImageDraw, random.Random], None]] = {
    "dots": _dots,
    "facets": _facets,
    "grids": _grids,
    "rings": _rings,
    "scribbles": _scribbles,
    "stripes": _stripes,
}


def _painted(style: str, chance: random.Random) -> Image.Image:
    picture = Image.new("RGB", (SIDE, SIDE), chance.choice(PALETTE))
    STYLES[style](ImageDraw.Draw(picture), chance)
    return picture


def draw(sample_id: str, seed: int, overpainted: float = 0) -> bytes:
    chance, style = random.Random(f"{seed}:{sample_id}"), sample_id.partition("/")[0]
    picture = _painted(style, chance)
    if overpainted:
        other = _painted(chance.choice(sorted(STYLES.keys() - {style})), chance)
        picture = Image.blend(picture, other, chance.uniform(overpainted / 2, overpainted))
    file = io.BytesIO()
    picture.filter(ImageFilter.GaussianBlur(chance.uniform(0.3, 2))).save(file, "JPEG", quality=90)
    return file.getvalue()


@dataclass(frozen=True)
class DrawnImages:
    source: DemoSource
    drawing_code: str
    origin: str = "demo"

    def stamp(self, sample_id: str) -> str | None:
        return f"{self.source.seed}:{self.source.overpainted}:{self.drawing_code}:{PIL.__version__}"

    def read(self, sample_ids: Iterable[str]) -> Iterator[tuple[str, Path | bytes]]:
        return ((sample_id, draw(sample_id, self.source.seed, self.source.overpainted)) for sample_id in sample_ids)


def list_samples(task: Task) -> Listing:
    source = task.source(DemoSource)
    if task.data:
        raise ArtbenchError("The demo draws its own pictures.", "Leave out --data, or give your folder as --task.")
    names = {f"{style}/{number}.jpg": style for style in STYLES for number in range(source.per_class)}
    samples = [Sample(name, style, name) for name, style in names.items()]
    return Listing(samples, lambda: DrawnImages(source, content_digest(Path(__file__))))
