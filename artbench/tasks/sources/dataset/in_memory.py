"""The samples of a `datasets.Dataset` or `DatasetDict`. Rows are counted through the splits by their names."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from artbench.base.parallel import chunks
from artbench.tasks.definition import DatasetSource
from artbench.tasks.samples import Listing, Task
from artbench.tasks.sources.dataset.columns import Rows, by_id, choose_columns, choose_image_column
from artbench.tasks.sources.parquet import ROWS_AT_A_TIME

HOW_TO_CHOOSE = "Keep only one of them, with the data set's remove_columns."


@dataclass(frozen=True)
class _DatasetImages:
    splits: Mapping[str, Any]
    column: str
    places: Mapping[str, tuple[str, int]]
    origin: str = "datasets.Dataset"

    def stamp(self, sample_id: str) -> str | None:
        return None

    def read(self, sample_ids: Iterable[str]) -> Iterator[tuple[str, Path | bytes]]:
        wanted = defaultdict(list)
        for sample_id in sorted(sample_ids, key=self.places.__getitem__):
            wanted[self.places[sample_id][0]].append(sample_id)
        for split, all_ids in wanted.items():
            for ids in chunks(all_ids, ROWS_AT_A_TIME):
                cells = self.splits[split][[self.places[sample_id][1] for sample_id in ids]][self.column].to_pylist()
                for sample_id, cell in zip(ids, cells, strict=True):
                    # The caller built this data set, so the files that it names are theirs to read.
                    image = (cell["bytes"] or (cell["path"] and Path(cell["path"]))) if isinstance(cell, dict) else cell
                    yield sample_id, image or b""


def list_samples(task: Task) -> Listing:
    source = task.source(DatasetSource)
    splits = {split: task.dataset[split].with_format("arrow") for split in sorted(task.dataset)}
    schemas = {split: dataset.features.arrow_schema for split, dataset in splits.items()}
    image = choose_image_column(source, schemas.values(), HOW_TO_CHOOSE)
    columns = choose_columns(source, schemas, {}, HOW_TO_CHOOSE)

    def read_rows(split: str, dataset: Any) -> Rows:
        # With no column at all, a table would forget its length.
        wanted = columns.among(dataset.column_names)
        table = dataset.select_columns(wanted)[:] if wanted else pa.table({"": pa.nulls(len(dataset))})
        return Rows(f"The split {split!r}", split, table.replace_schema_metadata(schemas[split].metadata))

    samples = columns.samples([read_rows(split, dataset) for split, dataset in splits.items()])
    places = by_id(samples, [(split, row) for split, dataset in splits.items() for row in range(len(dataset))])
    return Listing(list(filter(None, samples)), lambda: _DatasetImages(splits, image, places))
