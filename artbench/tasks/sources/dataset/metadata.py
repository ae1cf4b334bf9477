"""Reading metadata.csv, metadata.jsonl and metadata.parquet: the tables that label a data set's image files."""

import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from artbench.base.errors import ArtbenchError, some_of
from artbench.tasks.sources.parquet import open_parquet

# With the ".0" that pandas writes in a column that has gaps. "007" is text.
WHOLE_NUMBER = re.compile(r"(0|-?[1-9][0-9]{0,17})(\.0)?")
# What `datasets` reads as no value in a CSV file.
NO_VALUE = re.compile(r"#?N/A|#?NA|<NA>|n/a|NULL|null|None|-?NaN|-?nan|")
FILE_COLUMN = re.compile(r"(?:(.+)_)?file_name")


def read_metadata(name: str, content: bytes) -> pa.Table:
    """The columns of single values, as text or whole numbers."""
    features = None
    if name.endswith(".parquet"):
        with open_parquet(io.BytesIO(content), name) as file:
            plain = [field.name for field in file.schema_arrow if not pa.types.is_nested(field.type)]
            rows, features = file.read(plain).to_pylist(), file.schema_arrow.metadata
    else:
        try:
            lines = io.StringIO(content.decode("utf-8-sig"), newline="")
            is_csv = name.endswith(".csv")
            rows = list(
                _csv_rows(name, lines) if is_csv else (dict(**json.loads(line)) for line in lines if line.strip())
            )
        except (ValueError, TypeError, csv.Error) as error:
            raise ArtbenchError(
                f"Cannot read {name} ({error}).", "It must be UTF-8, with one record in each row, as the Hub requires."
            ) from error
    columns = {key: _column([row.get(key) for row in rows]) for key in {key: 0 for row in rows for key in row}}
    return pa.table({key: column for key, column in columns.items() if column is not None}, metadata=features)


def no_file_column(name: str) -> ArtbenchError:
    return ArtbenchError(
        f"{name} has no column file_name.",
        "The Hub requires that exact name. A CSV file must have it in its first row, with commas between the columns.",
    )


class _Cell(str):
    """Of a CSV file, where text and numbers look alike."""


def _csv_rows(name: str, lines: io.StringIO) -> Iterator[dict[str, str]]:
    rows = [(number, cells) for number, cells in enumerate(csv.reader(lines, strict=True), 1) if "".join(cells).strip()]
    header = rows.pop(0)[1] if rows else []
    if not any(map(FILE_COLUMN.fullmatch, header)):
        raise no_file_column(name)
    if shifted := [number for number, cells in rows if len(cells) > len(header)]:
        raise ArtbenchError(
            f"In {name}, these rows have more cells than the header, so their values may have shifted: "
            f"{some_of(shifted, 10)}.",
            'Put "quotation marks" around any value that holds a comma.',
        )
    return (dict(zip(header, map(_Cell, cells), strict=False)) for _, cells in rows)


def _column(values: Sequence[Any]) -> pa.Array | None:
    values = [None if _is_missing(value) else value for value in values]
    present = [value for value in values if value is not None]
    if present and all(type(value) is not str and WHOLE_NUMBER.fullmatch(str(value)) for value in present):
        return pa.array([None if value is None else int(str(value).removesuffix(".0")) for value in values])
    if all(isinstance(value, str | int) for value in present):
        return pa.array([None if value is None else str(value) for value in values], pa.string() if present else None)
    return None


def _is_missing(value: object) -> bool:
    return isinstance(value, _Cell | float) and bool(NO_VALUE.fullmatch(str(value)))
