"""Reading parquet shards in the Hub's layout: labels without the images, and images a few at a time."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from artbench.base.digests import file_stamp
from artbench.base.errors import ArtbenchError, some_of

ROWS_AT_A_TIME = 16
# A column chunk of nothing but nulls is smaller than this.
EMPTY_CHUNK_BYTES = 4096


@contextmanager
def open_parquet(file: Path | BinaryIO, name: str) -> Iterator[pq.ParquetFile]:
    try:
        # A shard can be a single row group of 500 MB, which the defaults would read whole.
        with pq.ParquetFile(file, pre_buffer=False, buffer_size=1 << 20) as shard:
            yield shard
    except (pa.ArrowException, OSError) as error:
        raise ArtbenchError(
            f"{name} is cut short, damaged or not parquet ({str(error).strip()}).", "Replace it with a sound copy."
        ) from error


def read_columns(shard: pq.ParquetFile, name: str, columns: Sequence[str]) -> pa.Table:
    if missing := [column for column in columns if column not in shard.schema_arrow.names]:
        raise ArtbenchError(
            f"{name} lacks the columns {some_of(missing)}.", "Use a copy in which all the shards have them."
        )
    return shard.read(list(dict.fromkeys(columns)), use_threads=False)


def require_images(shard: pq.ParquetFile, name: str, column: str) -> None:
    """`Dataset.to_parquet` leaves out the images that are files, and keeps only their paths."""
    if column not in shard.schema_arrow.names:
        raise ArtbenchError(f"{name} lacks the column {column}.", "Use a copy in which all the shards have it.")
    groups = map(shard.metadata.row_group, range(shard.num_row_groups))
    chunks = [group.column(number) for group in groups for number in range(group.num_columns)]
    sizes = [chunk.total_uncompressed_size for chunk in chunks if chunk.path_in_schema == f"{column}.bytes"]
    if sizes and max(sizes) < EMPTY_CHUNK_BYTES:
        (images,) = shard.read([f"{column}.bytes"], use_threads=False).flatten().columns
        if images.null_count == len(images) > 0:
            raise ArtbenchError(
                f"{name} names image files but holds no images.",
                "Its owner can embed them with `push_to_hub`, or publish the files with a metadata.csv.",
            )


def class_names(features: Any) -> dict[str, list[str]]:
    """The names of each ClassLabel column, from features as `datasets` writes them in JSON."""
    return {
        column: [str(name) for name in feature["names"]]
        for column, feature in features.items()
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel" and feature.get("names")
    }


def class_names_in(schema: pa.Schema) -> dict[str, list[str]]:
    try:
        return class_names(json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"])
    except (LookupError, ValueError, TypeError, AttributeError):
        return {}


@dataclass(frozen=True)
class ParquetImages:
    origin: str
    column: str
    places: Mapping[str, tuple[Path, int]]
    """Each sample's shard, and its row in that."""

    @cached_property
    def _stamps(self) -> dict[Path, str | None]:
        return {file: file_stamp(file) for file in {file for file, _ in self.places.values()}}

    def stamp(self, sample_id: str) -> str | None:
        file, row = self.places[sample_id]
        return self._stamps[file] and f"{self._stamps[file]}:{self.column}:{row}"

    def read(self, sample_ids: Iterable[str]) -> Iterator[tuple[str, Path | bytes]]:
        wanted: defaultdict[Path, dict[int, str]] = defaultdict(dict)
        for sample_id in sample_ids:
            file, row = self.places[sample_id]
            wanted[file][row] = sample_id
        for file in sorted(wanted):
            yield from self._read_shard(file, wanted[file])

    def _read_shard(self, file: Path, ids: Mapping[int, str]) -> Iterator[tuple[str, bytes]]:
        with open_parquet(file, str(file)) as shard:
            end = 0
            for group in range(shard.num_row_groups):
                start, end = end, end + shard.metadata.row_group(group).num_rows
                if not any(row in ids for row in range(start, end)):
                    continue
                batches = shard.iter_batches(ROWS_AT_A_TIME, [group], [self.column], use_threads=False)
                for row, cell in enumerate((cell for batch in batches for cell in batch.column(0)), start):
                    if row in ids:
                        # A cell's `path` is never followed: it could name any file on this machine.
                        image = cell.as_py()
                        yield ids[row], (image["bytes"] if isinstance(image, dict) else image) or b""
