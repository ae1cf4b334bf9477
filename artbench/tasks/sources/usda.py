"""The USDA Pomological Watercolors, labelled by artist."""

import csv
import re
import tempfile
import zipfile
import zlib
from pathlib import Path

from artbench.base.digests import content_digest, digest_of
from artbench.base.errors import ArtbenchError
from artbench.base.files import writing
from artbench.base.home import downloads_folder
from artbench.base.locks import locked
from artbench.images.sets import ImageFiles
from artbench.tasks.definition import UsdaSource
from artbench.tasks.samples import Listing, Sample, Task

CATALOGUE = "usda_pomological_watercolors.csv"
# Only these members are unpacked, under names that cannot leave the folder.
WANTED_MEMBER = re.compile(rf"[^/]+/data/({re.escape(CATALOGUE)}|images/image-\d+\.jpg)")


def list_samples(task: Task) -> Listing:
    source = task.source(UsdaSource)
    folder = _own_copy(Path(task.data).expanduser()) if task.data else _downloaded(source, task.definition.licence)
    if content_digest(folder / CATALOGUE) != source.catalogue_sha256:
        raise ArtbenchError(
            f"{folder / CATALOGUE} is not the pinned catalogue.",
            "Use an unchanged copy, or leave out --data to download one.",
        )
    with (folder / CATALOGUE).open(encoding="utf-8", newline="") as file:
        # image-N.jpg is row N, counted from 0. The catalogue's own first column is 0 throughout.
        artists = {str(number): row["authors"].strip() for number, row in enumerate(csv.DictReader(file))}
    samples = [Sample(number, artist, number) for number, artist in artists.items() if artist]
    return Listing(samples, lambda: ImageFiles(folder, {n: folder / "images" / f"image-{n}.jpg" for n in artists}))


def download_bytes(task: Task) -> int:
    source = task.source(UsdaSource)
    return 0 if task.data or _cached_folder(source).exists() else source.download_bytes


def contents_digest(folder: Path) -> str:
    """GitHub's archives are not byte-stable, so what is pinned is the files inside."""
    return digest_of({file.name: content_digest(file) for file in [folder / CATALOGUE, *folder.glob("images/*.jpg")]})


def _own_copy(data: Path) -> Path:
    for folder in (data / "data", data, data.parent):
        if (folder / CATALOGUE).is_file():
            return folder
    raise ArtbenchError(
        f"{data} does not hold data/{CATALOGUE}.",
        "Point --data at an unpacked copy of jwilber/USDA_Pomological_Watercolors, or leave it out to download one.",
    )


def _cached_folder(source: UsdaSource) -> Path:
    return downloads_folder() / f"usda-{digest_of(source.contents_digest)[:12]}"


def _downloaded(source: UsdaSource, terms: str) -> Path:
    from artbench.fetch.http import Download, download_all  # brings an HTTP client, which --data does without

    folder = _cached_folder(source)
    archive = folder.with_suffix(".zip")
    with locked(folder.with_suffix(".lock")):
        if folder.exists():
            return folder
        download_all(
            [Download(url=source.url, target=archive, size=source.download_bytes, size_is_estimate=True)], terms
        )
        with writing(folder), tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            draft = Path(scratch) / "data"
            intact = _unpack(archive, draft) and contents_digest(draft) == source.contents_digest
            archive.unlink()
            if not intact:
                raise ArtbenchError(
                    f"The archive from {source.url} does not hold the pinned files.",
                    "It was thrown away: repeat the command, or give a copy that you already have with --data.",
                )
            return draft.rename(folder)


def _unpack(archive: Path, folder: Path) -> bool:
    (folder / "images").mkdir(parents=True)
    try:
        with zipfile.ZipFile(archive) as packed:
            for name in packed.namelist():
                if wanted := WANTED_MEMBER.fullmatch(name):
                    (folder / wanted[1]).write_bytes(packed.read(name))
    except (zipfile.BadZipFile, zlib.error):
        return False
    return (folder / CATALOGUE).exists()
