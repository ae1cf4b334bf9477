"""The samples of image files, loose or in zip archives. By default an id is the image's path.

A file in an archive has the archive's path before its own: train.zip/ink/1.jpg.
"""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import pyarrow as pa

from artbench.base.errors import ArtbenchError, some_of
from artbench.base.folders import portable_name
from artbench.base.progress import say
from artbench.fetch.archives import Zip
from artbench.images.finding import has_image_suffix
from artbench.images.sets import ImageFiles, ImageSet
from artbench.tasks.definition import DatasetSource
from artbench.tasks.samples import Listing, Task
from artbench.tasks.sources.dataset.columns import Rows, by_id, choose_columns, only
from artbench.tasks.sources.dataset.layout import (
    IN_TASK_FILE,
    Layout,
    chosen_files,
    fetch_files,
    how_to_choose_label,
    keyword_place,
    labels_damaged,
    repository_of,
)
from artbench.tasks.sources.dataset.metadata import FILE_COLUMN, no_file_column, read_metadata


class _File(NamedTuple):
    split: str
    archive: str
    """Empty for a loose file."""
    name: str


@dataclass(frozen=True)
class _Images:
    origin: str
    sets: Mapping[str, ImageSet]
    files: Mapping[str, _File]

    def stamp(self, sample_id: str) -> str | None:
        _, archive, name = self.files[sample_id]
        stamp = self.sets[archive].stamp(name)
        return stamp and f"{stamp}:{name}"

    def read(self, sample_ids: Iterable[str]) -> Iterator[tuple[str, Path | bytes]]:
        wanted: defaultdict[str, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for sample_id in sample_ids:
            wanted[self.files[sample_id].archive][self.files[sample_id].name].append(sample_id)
        for archive, ids in wanted.items():
            for name, content in self.sets[archive].read(ids):
                yield from ((sample_id, content) for sample_id in ids[name])


def list_samples(task: Task, layout: Layout) -> Listing:
    source, repository = task.source(DatasetSource), repository_of(task)
    archives = [name for name in layout.splits if name.lower().endswith(".zip")]
    contents = files, metadata = _contents(task, layout, archives)
    parts = _metadata_rows(task, files, metadata) if metadata else _folder_rows(files, layout)
    if not metadata and (above := _metadata_above(task, layout)):
        if source.label_column or not any(rows.table["label"].null_count < len(rows.table) for rows in parts):
            parts = _metadata_rows(task, files, above)
        else:
            say(f"The folders give the labels, since no split has {some_of(list(above))}. To use it, name its column.")
    schemas = {rows.split: pa.schema([]) for rows in parts}
    for rows in parts:
        schemas[rows.split] = pa.schema([*schemas[rows.split], *rows.table.schema], rows.table.schema.metadata)
    samples = choose_columns(source, schemas, layout.class_names, how_to_choose_label(task)).samples(parts)

    def open_images() -> _Images:
        paths = by_id(samples, [path for rows in parts for path in rows.ids or []])
        wanted = {sample_id: files.get(path, _File("", "", path)) for sample_id, path in paths.items()}
        were_read_in_part = repository.missing_bytes(archives)
        fetched = fetch_files(task, sorted({*archives, *(file.archive or file.name for file in wanted.values())}))
        if were_read_in_part and _contents(task, layout, archives) != contents:
            raise labels_damaged(task)
        sets: dict[str, ImageSet] = {name: Zip(fetched[name]) for name in archives}
        return _Images(repository.title, sets | {"": ImageFiles(Path(), fetched)}, wanted)

    return Listing(list(filter(None, samples)), open_images)


def _contents(task: Task, layout: Layout, archives: Iterable[str]) -> tuple[dict[str, _File], dict[str, bytes]]:
    """Every file by its path, and what the metadata files among them hold."""

    def is_metadata(name: str) -> bool:
        return posixpath.basename(name) in layout.metadata_names

    files = {name: _File(split, "", name) for name, split in layout.splits.items()}
    metadata = {name: file.read_bytes() for name, file in fetch_files(task, list(filter(is_metadata, files))).items()}
    for name in archives:
        with repository_of(task).open(name) as content:
            archive, split = Zip(Path(name), content), files.pop(name).split
            files |= {f"{name}/{member}": _File(split, name, member) for member in sorted(archive.files)}
            for member, table in archive.read(filter(is_metadata, archive.files)):
                assert isinstance(table, bytes)
                metadata[f"{name}/{member}"] = table
    return files, metadata


def _metadata_above(task: Task, layout: Layout) -> dict[str, bytes]:
    """One metadata file for all the splits belongs to none of them."""
    folders = {str(folder) for name in layout.splits for folder in PurePosixPath(name).parents}
    names = [posixpath.normpath(f"{folder}/{name}") for folder in sorted(folders) for name in layout.metadata_names]
    reachable = set(chosen_files(task) or repository_of(task).names)
    return {name: file.read_bytes() for name, file in fetch_files(task, sorted(reachable.intersection(names))).items()}


def _folder_rows(files: Mapping[str, _File], layout: Layout) -> list[Rows]:
    """An image's label is its folder, unless that is the folder of its whole split."""
    paths = defaultdict(list)
    for path in filter(has_image_suffix, files):
        paths[files[path].split].append(path)
    parts = []
    for split, images in paths.items():
        folders = {posixpath.dirname(path) for path in images} - {""}
        siblings = Counter(map(posixpath.dirname, folders))
        classes = {}
        for folder in folders:
            above, name = posixpath.split(folder)
            if siblings[above] > 1 or keyword_place(name, layout.keywords[split]) is None:
                classes[folder] = name.removesuffix(".zip")
        labels = pa.array([classes.get(posixpath.dirname(path)) for path in images], pa.string())
        parts.append(Rows(f"The split {split!r}", split, pa.table({"label": labels}), images))
    return parts


def _metadata_rows(task: Task, files: Mapping[str, _File], metadata: Mapping[str, bytes]) -> list[Rows]:
    """A row is in the split of its image, or else in that of its metadata file."""
    repository, parts = repository_of(task), []
    # Systems differ in how they store accents.
    known = {portable_name(path): path for path in (*(chosen_files(task) or repository.names), *files)}
    for name, content in sorted(metadata.items()):
        if not len(table := read_metadata(name, content)):
            continue
        column = _file_column(task, name, table)
        cells = [str(cell or "").replace("\\", "/") for cell in table[column].to_pylist()]
        paths = [portable_name(posixpath.normpath(posixpath.join(posixpath.dirname(name), cell))) for cell in cells]
        if missing := sorted(
            {cell or "(no name)" for cell, path in zip(cells, paths, strict=True) if path not in known}
        ):
            raise ArtbenchError(
                f"{name} in {repository.title} lists images that are not there: {some_of(missing)}.",
                "Use a complete copy.",
            )
        rows = defaultdict(list)
        for row, path in enumerate(paths):
            if file := files.get(known[path]) or files.get(name):
                rows[file.split].append(row)
        parts += [Rows(name, split, table.take(own), [known[paths[row]] for row in own]) for split, own in rows.items()]
    if unlisted := sorted(set(filter(has_image_suffix, files)).difference(*(rows.ids or [] for rows in parts))):
        say(f"Passed over images that no metadata file lists: {some_of(unlisted)}.")
    return parts


def _file_column(task: Task, name: str, table: pa.Table) -> str:
    columns = {match[1] or "image": match[0] for match in map(FILE_COLUMN.fullmatch, table.column_names) if match}
    if not columns:
        raise no_file_column(name)
    wanted = task.source(DatasetSource).image_column or "image"
    return columns[wanted if wanted in columns else only(list(columns), "image", IN_TASK_FILE)]
