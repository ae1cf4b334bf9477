"""WikiArt. A sample's id is its row on the Hub, whether its image comes from there or from ArtGAN's folder."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

from artbench.base.errors import ArtbenchError, some_of
from artbench.fetch.archives import open_members
from artbench.fetch.hub import cached_snapshot, open_hub
from artbench.images.sets import ImageSet, RenamedImages
from artbench.tasks.definition import WikiArtSource
from artbench.tasks.repositories import Folder
from artbench.tasks.samples import Listing, Repository, Sample, Task
from artbench.tasks.sources.parquet import ParquetImages, class_names_in, open_parquet, read_columns
from artbench.tasks.sources.wikiart_lists import (
    GENRES,
    NO_GENRE,
    Painting,
    list_downloads,
    match_files,
    own_folder,
    read_paintings,
)

SHARD = re.compile(r"(?:.*/)?train-(\d{5})-of-\d{5}[^/]*\.parquet")


def list_samples(task: Task) -> Listing:
    source = task.source(WikiArtSource)
    paintings = read_paintings(source, own_folder(task), task.definition.licence)
    kind = source.published or "style"
    samples = [
        Sample(
            str(row),
            getattr(painting, kind),
            getattr(painting, source.group_by),
            painting.splits[kind] if source.published else "",
        )
        for row, painting in enumerate(paintings)
        if kind in painting.splits or not source.published
    ]
    return Listing(samples, lambda: _open_images(task, paintings, samples))


def download_bytes(task: Task) -> int:
    source = task.source(WikiArtSource)
    lists = sum(download.missing_bytes for download in list_downloads(source, own_folder(task))[1])
    if task.data:
        return lists
    if repository := task.repository or cached_snapshot(source.repo):
        return lists + repository.missing_bytes(filter(SHARD.fullmatch, repository.names))
    return lists + source.download_bytes


def _open_images(task: Task, paintings: Sequence[Painting], samples: Sequence[Sample]) -> ImageSet:
    if not task.data:
        return _from_shards(task, task.repository or open_hub(task.source(WikiArtSource).repo), paintings)
    path = Path(task.data).expanduser()
    if path.is_dir() or path.suffix == ".parquet":
        folder = Folder(path if path.is_dir() else path.parent)
        if any(map(SHARD.fullmatch, folder.names)):
            return _from_shards(task, folder, paintings)
    members = open_members(path)
    selection, pins = task.definition.selection, task.definition.pins
    # The paintings that the task leaves out need not be there.
    wanted = [
        int(each.id) for each in samples if not pins or selection.rename.get(each.label, each.label) in pins.classes
    ]
    files = match_files(paintings, wanted, members.files)
    return RenamedImages(members, {str(row): name for row, name in files.items()})


def _from_shards(task: Task, repository: Repository, paintings: Sequence[Painting]) -> ImageSet:
    source, count = task.source(WikiArtSource), task.source(WikiArtSource).shards
    shards = {int(match[1]): name for name in sorted(repository.names) if (match := SHARD.fullmatch(name))}
    if missing := [f"train-{number:05}-of-{count:05}.parquet" for number in range(count) if number not in shards]:
        raise ArtbenchError(
            f"{repository.title} lacks {len(missing)} of WikiArt's {count} shards: {some_of(missing)}.",
            "Use a complete copy. The rows are not shuffled, so some shards are no sample of the rest.",
        )
    names = [shards[number] for number in range(count)]
    size, longer = divmod(len(paintings), count)
    starts = [size * number + min(number, longer) for number in range(count + 1)]
    styles = sorted({painting.style for painting in paintings})

    def check(number: int) -> None:
        with repository.open(names[number]) as file:
            fault = _mismatch(
                file, names[number], starts[number], paintings[starts[number] : starts[number + 1]], styles
            )
        if fault:
            plain = task.repository.title if task.repository else f"hf:{source.repo}"
            raise ArtbenchError(
                fault,
                f"If your copy is damaged, replace it. To run the data as it is, unofficially: --task {plain}:style",
            )

    check(0)  # from its labels alone, so that rows in another order are found out before the long download
    files = repository.fetch(names, task.definition.licence)
    places: dict[str, tuple[Path, int]] = {}
    for number, (start, end) in enumerate(pairwise(starts)):
        check(number)
        places |= {str(row): (files[names[number]], row - start) for row in range(start, end)}
    return ParquetImages(repository.title, "image", places)


def _mismatch(file: BinaryIO, name: str, start: int, paintings: Sequence[Painting], styles: list[str]) -> str | None:
    """How a shard differs from what the lists predict. Its artists are not compared, as half are unknown."""
    with open_parquet(file, name) as shard:
        table = read_columns(shard, name, ["style", "genre"])
        # Older shards do not carry their class names.
        names = {"style": styles, "genre": [*GENRES, NO_GENRE]} | class_names_in(shard.schema_arrow)
    if len(table) != len(paintings):
        return f"{name} has {len(table):,} rows instead of {len(paintings):,}."
    by_number = {column: dict(enumerate(names[column])) for column in table.column_names}
    for row, (cells, painting) in enumerate(zip(table.to_pylist(), paintings, strict=True), start):
        for column, cell in cells.items():
            found, expected = by_number[column].get(cell, cell), getattr(painting, column)
            if found != expected:
                return (
                    f"Row {row} (in {name}) has the {column} {found}, but ArtGAN lists {painting.path} as {expected}."
                )
    return None
