"""A data set in one of the Hub's layouts, or a `datasets.Dataset`. Its own splits are pooled and cut anew."""

import csv
import fnmatch
import json
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any

import pyarrow as pa

from artbench.base.errors import ArtbenchError, some_of
from artbench.base.memos import remembered_digest
from artbench.base.parallel import chunks
from artbench.images.finding import IMAGE_SUFFIXES
from artbench.images.sets import ImageFiles
from artbench.tasks.definition import TASK_FILE, DatasetSource
from artbench.tasks.samples import Listing, Repository, Sample, Task
from artbench.tasks.sources.dataset_columns import ClassNames, Columns, choose_columns, choose_image_column
from artbench.tasks.sources.folder import SPLIT_NAME
from artbench.tasks.sources.parquet import (
    ROWS_AT_A_TIME,
    ParquetImages,
    class_names,
    class_names_in,
    open_parquet,
    read_columns,
)

METADATA = re.compile(r"(.*/)?metadata\.(csv|jsonl)")
# Where the Hub's own conversion to parquet puts the start of a large data set.
PARTIAL = re.compile(r"/partial-[^/]+/\d+\.parquet")
# Reading labels from the Hub is many small requests, and nearly all waiting.
LABEL_READERS = 8
IN_TASK_FILE = "Name it under [source] in a task file, as docs/tasks.md shows."


def list_samples(task: Task) -> Listing:
    if task.dataset is not None:
        return _from_memory(task)
    names = _data_files(task)
    return _from_shards(task, names) if names[0].endswith(".parquet") else _from_image_files(task, names)


def download_bytes(task: Task) -> int:
    return task.repository.missing_bytes(_data_files(task)) if task.repository else 0


def _repository(task: Task) -> Repository:
    assert task.repository
    return task.repository


def _how_to_choose_label(task: Task) -> str:
    on_hub = task.reference.startswith("hf:") and TASK_FILE not in _repository(task).names
    return f"Add its name after a colon: {task.reference}:COLUMN" if on_hub else IN_TASK_FILE


def _data_files(task: Task) -> list[str]:
    """The parquet shards, or else the image files. Never empty."""
    source, repository = task.source(DatasetSource), _repository(task)
    if missing := [name for name in source.sha256 if name not in repository.names]:
        raise ArtbenchError(
            f"{repository.title} lacks files that its task file lists: {some_of(missing)}.",
            "Use a complete copy, or export the task again.",
        )
    names = sorted(source.sha256 or fnmatch.filter(repository.names, source.files))
    shards = [name for name in names if name.endswith(".parquet")]
    images = [name for name in names if posixpath.splitext(name)[1].lower() in IMAGE_SUFFIXES]
    if not shards and not images:
        raise ArtbenchError(
            f"{repository.title} has no parquet or image files that match {source.files!r}.",
            "For archives or a loading script, try the Hub's own conversion: hf:org/repo@refs/convert/parquet.",
        )
    if source.files == "*" and (partial := [name for name in shards if PARTIAL.search(name)]):
        raise ArtbenchError(
            f"{repository.title} holds only the first rows of the data set: the Hub cut its conversion short.",
            f'Use a complete copy, or ask for those rows with files = "{posixpath.dirname(partial[0])}/*" in a task '
            "file, as docs/tasks.md shows.",
        )
    _require_one_whole_subset(repository, shards)
    return shards or images


def _is_split(folder: str) -> bool:
    return bool(SPLIT_NAME.fullmatch(folder.lower()))


def _require_one_whole_subset(repository: Repository, shards: Sequence[str]) -> None:
    folders = {"/".join(part for part in name.split("/")[:-1] if not _is_split(part)) for name in shards}
    if len(folders) > 1:
        raise ArtbenchError(
            f"{repository.title} has several subsets: {some_of(sorted(folders), 10)}.",
            f'Choose one with files = "{max(folders)}/*" in a task file, as docs/tasks.md shows.',
        )
    numbered = [match for name in shards if (match := re.match(r"(.*-)(\d{5})-of-(\d{5})", name))]
    present = {match[0] for match in numbered}
    for start, count in sorted({(match[1], int(match[3])) for match in numbered}):
        # Some tools count from 0 and others from 1.
        first = int(f"{start}{count:05}-of-{count:05}" in present)
        expected = [f"{start}{number:05}-of-{count:05}" for number in range(first, first + count)]
        if missing := [name for name in expected if name not in present]:
            raise ArtbenchError(f"{repository.title} lacks the shards {some_of(missing)}.", "Use a complete copy.")


def _fetch(task: Task, names: Sequence[str]) -> dict[str, Path]:
    repository = _repository(task)
    files = repository.fetch(names, task.definition.licence or f"see the card of {repository.title}")
    pinned = task.source(DatasetSource).sha256
    if changed := [name for name in names if name in pinned and remembered_digest(files[name]) != pinned[name]]:
        raise ArtbenchError(
            f"In {repository.title}, the checksum is not the one in the task file for {some_of(changed)}.",
            "Use an undamaged copy, or export the task again.",
        )
    return files


def _from_shards(task: Task, names: Sequence[str]) -> Listing:
    source, repository = task.source(DatasetSource), _repository(task)
    if source.sha256:  # so that a damaged shard is reported as that, and not as wrong labels
        _fetch(task, names)
    with repository.open(names[0]) as file, open_parquet(file, names[0]) as shard:
        schema = shard.schema_arrow
    image = choose_image_column(source, schema, IN_TASK_FILE)
    columns = choose_columns(
        source, schema, class_names_in(schema) or _older_class_names(repository), _how_to_choose_label(task)
    )
    labels = _read_labels(repository, names, columns)
    samples = columns.samples(pa.concat_tables(labels))

    def open_images() -> ParquetImages:
        were_read_in_part = repository.missing_bytes(names)
        files = _fetch(task, names)
        if were_read_in_part and _read_labels(repository, names, columns) != labels:
            raise ArtbenchError(f"The labels of {repository.title} were damaged on their way.", "Repeat the command.")
        places = [(files[name], row) for name, table in zip(names, labels, strict=True) for row in range(len(table))]
        return ParquetImages(repository.title, image, _by_id(samples, places))

    return Listing(list(filter(None, samples)), open_images)


def _read_labels(repository: Repository, names: Sequence[str], columns: Columns) -> list[pa.Table]:
    def read(name: str) -> pa.Table:
        with repository.open(name) as file, open_parquet(file, name) as shard:
            own_names = class_names_in(shard.schema_arrow).get(columns.label, columns.class_names)
            table = read_columns(shard, name, columns.names)
        if own_names != columns.class_names:
            raise ArtbenchError(
                f"{name} numbers its classes unlike {names[0]}.", "Choose one with `files` in a task file."
            )
        return table

    with ThreadPool(LABEL_READERS) as pool:
        tables = pool.map(read, names, chunksize=1)
    if odd := [name for name, table in zip(names, tables, strict=True) if table.schema != tables[0].schema]:
        raise ArtbenchError(
            f"{odd[0]} has other column types than {names[0]}.", "Choose one with `files` in a task file."
        )
    return tables


def _older_class_names(repository: Repository) -> ClassNames:
    """Older data sets name their classes in a file beside the shards."""
    name = "dataset_infos.json"
    try:
        (info,) = json.loads(repository.fetch([name])[name].read_bytes()).values()
        return class_names(info["features"])
    except (LookupError, ValueError, TypeError, AttributeError):
        return {}


def _by_id(samples: Sequence[Sample | None], values: Iterable[Any]) -> dict[str, Any]:
    return {sample.id: value for sample, value in zip(samples, values, strict=True) if sample}


def _from_image_files(task: Task, names: Sequence[str]) -> Listing:
    """Labelled by metadata files where there are any, and else by the folder that each image is in."""
    source, repository = task.source(DatasetSource), _repository(task)
    sheets = sorted(filter(METADATA.fullmatch, fnmatch.filter(repository.names, source.files)))
    rows = [row for name, file in repository.fetch(sheets).items() for row in _metadata_rows(name, file)]
    if missing := sorted({row["file_name"] for row in rows} - set(names)):
        raise ArtbenchError(
            f"The metadata of {repository.title} lists images that are not there: {some_of(missing)}.",
            "Use a complete copy.",
        )
    if not rows:
        folders = {name: posixpath.basename(posixpath.dirname(name)) for name in names}
        rows = [{"file_name": name, "label": "" if _is_split(label) else label} for name, label in folders.items()]
    table = pa.table({key: [row.get(key, "") for row in rows] for key in {key: 0 for row in rows for key in row}})
    files = [row["file_name"] for row in rows]
    samples = choose_columns(source, table.schema, {}, _how_to_choose_label(task)).samples(table, files)

    def open_images() -> ImageFiles:
        file_of = _by_id(samples, files)
        fetched = _fetch(task, sorted(set(file_of.values())))
        return ImageFiles(Path(repository.title), {sample_id: fetched[name] for sample_id, name in file_of.items()})

    return Listing(list(filter(None, samples)), open_images)


def _metadata_rows(name: str, file: Path) -> list[dict[str, str]]:
    """Single values as text, with `file_name` made relative to the repository."""
    try:
        with file.open(encoding="utf-8-sig", newline="") as lines:
            rows = list(csv.DictReader(lines) if name.endswith(".csv") else map(json.loads, filter(str.strip, lines)))
        return [
            {key: str(value) for key, value in row.items() if isinstance(value, str | int)}
            | {"file_name": posixpath.normpath(posixpath.join(posixpath.dirname(name), row["file_name"]))}
            for row in rows
        ]
    except (ValueError, KeyError, TypeError, AttributeError, csv.Error) as error:
        raise ArtbenchError(
            f"Cannot read {name} ({error!r}).", "It must be UTF-8, with a file_name in every row, as the Hub requires."
        ) from error


@dataclass(frozen=True)
class _DatasetImages:
    dataset: Any
    column: str
    rows: Mapping[str, int]
    origin: str = "datasets.Dataset"

    def stamp(self, sample_id: str) -> str | None:
        return None

    def read(self, sample_ids: Iterable[str]) -> Iterator[tuple[str, Path | bytes]]:
        for ids in chunks(sorted(sample_ids, key=self.rows.__getitem__), ROWS_AT_A_TIME):
            cells = self.dataset[[self.rows[sample_id] for sample_id in ids]][self.column].to_pylist()
            for sample_id, cell in zip(ids, cells, strict=True):
                # The caller built this data set, so the files that it names are theirs to read.
                image = (cell["bytes"] or (cell["path"] and Path(cell["path"]))) if isinstance(cell, dict) else cell
                yield sample_id, image or b""


def _from_memory(task: Task) -> Listing:
    source, dataset = task.source(DatasetSource), task.dataset.with_format("arrow")
    schema, how_to_choose = dataset.features.arrow_schema, "Keep only one of them, with the data set's remove_columns."
    image = choose_image_column(source, schema, how_to_choose)
    columns = choose_columns(source, schema, class_names_in(schema), how_to_choose)
    samples = columns.samples(dataset.select_columns(columns.names)[:])
    rows = _by_id(samples, range(len(samples)))
    return Listing(list(filter(None, samples)), lambda: _DatasetImages(dataset, image, rows))
