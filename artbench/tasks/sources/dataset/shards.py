"""The samples of parquet shards. By default an id is the row's number, counted through the shards by their names."""

import re
from collections.abc import Sequence
from multiprocessing.pool import ThreadPool

import pyarrow as pa

from artbench.base.errors import ArtbenchError, some_of
from artbench.tasks.definition import DatasetSource
from artbench.tasks.samples import Listing, Repository, Task
from artbench.tasks.sources.dataset.columns import Rows, by_id, choose_columns, choose_image_column
from artbench.tasks.sources.dataset.layout import (
    IN_TASK_FILE,
    Layout,
    fetch_files,
    how_to_choose_label,
    labels_damaged,
    repository_of,
)
from artbench.tasks.sources.parquet import ParquetImages, open_parquet, read_columns, require_images

# Reading labels from the Hub is many small requests, and nearly all waiting.
LABEL_READERS = 8
NUMBERED = re.compile(r"(.*-)(\d{5})-of-(\d{5})")


def list_samples(task: Task, layout: Layout) -> Listing:
    source, repository, names = task.source(DatasetSource), repository_of(task), list(layout.splits)
    _require_every_shard(repository, names)
    if source.sha256:  # so that a damaged shard is reported as that, and not as wrong labels
        fetch_files(task, names)

    def read_schema(name: str) -> pa.Schema:
        with repository.open(name) as file, open_parquet(file, name) as shard:
            return shard.schema_arrow

    schemas = {split: read_schema(name) for split, name in {layout.splits[name]: name for name in names[::-1]}.items()}
    image = choose_image_column(source, schemas.values(), IN_TASK_FILE)
    columns = choose_columns(source, schemas, layout.class_names, how_to_choose_label(task))

    def read_rows(name: str) -> Rows:
        split = layout.splits[name]
        with repository.open(name) as file, open_parquet(file, name) as shard:
            require_images(shard, name, image)
            # A split may lack the labels, but one shard of a split may not.
            wanted = columns.among([*schemas[split].names, *shard.schema_arrow.names])
            return Rows(name, split, read_columns(shard, name, wanted))

    def read_labels() -> list[Rows]:
        with ThreadPool(LABEL_READERS) as pool:
            return pool.map(read_rows, names, chunksize=1)

    labels = read_labels()
    samples = columns.samples(labels)

    def open_images() -> ParquetImages:
        were_read_in_part = repository.missing_bytes(names)
        files = fetch_files(task, names)
        if were_read_in_part and read_labels() != labels:
            raise labels_damaged(task)
        places = [(files[rows.origin], row) for rows in labels for row in range(len(rows.table))]
        return ParquetImages(repository.title, image, by_id(samples, places))

    return Listing(list(filter(None, samples)), open_images)


def _require_every_shard(repository: Repository, shards: Sequence[str]) -> None:
    """A card may list only some of a series, but the repository must have them all."""
    numbered = list(filter(None, map(NUMBERED.match, shards)))
    present = {match[0] for match in map(NUMBERED.match, repository.names) if match}
    for start, count in sorted({(match[1], int(match[3])) for match in numbered}):
        # Some tools count from 0 and others from 1.
        first = int(f"{start}{count:05}-of-{count:05}" in present)
        expected = [f"{start}{number:05}-of-{count:05}" for number in range(first, first + count)]
        if missing := [name for name in expected if name not in present]:
            raise ArtbenchError(f"{repository.title} lacks the shards {some_of(missing)}.", "Use a complete copy.")
