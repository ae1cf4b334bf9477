"""The USDA Pomological Watercolors, labelled by artist or by species."""

import csv
import io
import re
from pathlib import Path

from artbench.base.digests import content_digest
from artbench.base.errors import ArtbenchError
from artbench.images.sets import RenamedImages
from artbench.tasks.definition import UsdaSource
from artbench.tasks.samples import Listing, Sample, Task
from artbench.tasks.sources import github

CATALOGUE = "usda_pomological_watercolors.csv"
WANTED = rf"(?:images/)?(?P<name>{re.escape(CATALOGUE)}|image-\d+\.jpg)"

download_bytes = github.download_bytes


def list_samples(task: Task) -> Listing:
    source, files = task.source(UsdaSource), github.open_files(task, WANTED, _own_copy)
    # image-N.jpg is row N, counted from 0. The catalogue's own first column is 0 throughout.
    labels = {str(number): _label(row, source) for number, row in enumerate(_catalogue(task, files))}
    samples = [Sample(number, label, number) for number, label in labels.items() if label]
    return Listing(samples, lambda: RenamedImages(files, {number: f"image-{number}.jpg" for number in labels}))


def _label(row: dict[str, str], source: UsdaSource) -> str:
    return (row["authors"] if source.label == "artist" else row["fruit"].partition(":")[0]).strip()


def _own_copy(data: Path) -> Path:
    """People also point at the catalogue itself, or at the images beside it."""
    return data.parent if (data.parent / CATALOGUE).is_file() else data


def _catalogue(task: Task, files: RenamedImages) -> list[dict[str, str]]:
    if CATALOGUE not in files.names:
        raise ArtbenchError(
            f"{task.data} does not hold data/{CATALOGUE}.",
            "Point --data at a copy of jwilber/USDA_Pomological_Watercolors, or leave it out to download one.",
        )
    [(_, file)] = files.read([CATALOGUE])
    content = file.read_bytes() if isinstance(file, Path) else file
    if content_digest(content) != task.source(UsdaSource).catalogue_sha256:
        raise ArtbenchError(
            f"{files.names[CATALOGUE]} is not the pinned catalogue.",
            "Use an unchanged copy, or leave out --data to download one.",
        )
    return list(csv.DictReader(io.StringIO(content.decode(), newline="")))
