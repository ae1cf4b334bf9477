"""Which columns of a data set hold the image, the label, the id, the group and the split, and their samples."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import pyarrow as pa

from artbench.base.errors import ArtbenchError, some_of
from artbench.base.progress import say
from artbench.tasks.definition import DatasetSource
from artbench.tasks.samples import Sample
from artbench.tasks.sources.parquet import class_names_in

ClassNames = Mapping[str, Sequence[str]]
Value = TypeVar("Value")

NEVER_LABELS = ("id", "group", "split", "file_name")
WITHHELD = ("", "-1")


class Rows(NamedTuple):
    """Rows of one split, without their images."""

    origin: str
    split: str
    table: pa.Table
    ids: Sequence[str] | None = None
    """For want of an id column. By default an id is the row's number in the whole data set."""


@dataclass(frozen=True, kw_only=True)
class Columns:
    label: str
    id: str | None
    group: str | None
    split: str | None
    class_names: ClassNames

    def among(self, names: Collection[str]) -> list[str]:
        """The columns to read from a table that has these. One without labels gives no samples, and needs none."""
        return [name for name in (self.label, self.id, self.group, self.split) if name and self.label in names]

    def samples(self, parts: Sequence[Rows]) -> list[Sample | None]:
        """One for each row, and None for a row without a label."""
        samples: list[Sample | None] = []
        labelled = []
        for rows in parts:
            if any(labels := self._values(rows.table, self.label)):
                labelled.append(rows)
                samples += self._samples(rows, labels, len(samples))
            else:
                samples += [None] * len(labels)
        self._require_one_numbering(labelled)
        if unlabelled := samples.count(None):
            say(f"Passed over rows with no {self.label}: {unlabelled:,}.")
        return samples

    def _samples(self, rows: Rows, labels: Sequence[str], start: int) -> list[Sample | None]:
        table = rows.table
        ids = _texts(table, self.id) if self.id else rows.ids or [str(start + row) for row in range(len(table))]
        if not all(ids):
            raise ArtbenchError(f"Some rows have nothing in the column {self.id!r}.", "Give every row an id.")
        groups = _texts(table, self.group) if self.group else ids
        splits = self._values(table, self.split) if self.split else [rows.split] * len(table)
        return [
            Sample(sample_id, label, group or sample_id, split) if label else None
            for sample_id, label, group, split in zip(ids, labels, groups, splits, strict=True)
        ]

    def _values(self, table: pa.Table, column: str) -> list[str]:
        """With a class's name for its number, and empty where the value is withheld."""
        texts, names = _texts(table, column), self.class_names.get(column)
        if names is None or set(texts) <= set(WITHHELD):
            return ["" if text in WITHHELD else text for text in texts]
        meanings = dict.fromkeys(WITHHELD, "") | {str(number): name for number, name in enumerate(names)}
        if not pa.types.is_integer(table[column].type):
            meanings |= {name: name for name in names}
        if unknown := sorted(set(texts) - meanings.keys()):
            raise ArtbenchError(
                f"The column {column!r} has {len(names)} class names, but holds {some_of(unknown)}.",
                "Use a sound copy of the data set.",
            )
        return [meanings[text] for text in texts]

    def _require_one_numbering(self, parts: Sequence[Rows]) -> None:
        named = [(rows.origin, own) for rows in parts if (own := class_names_in(rows.table.schema).get(self.label))]
        if odd := [origin for origin, names in named if names != named[0][1]]:
            raise ArtbenchError(f"{odd[0]} numbers its classes unlike {named[0][0]}.", "Choose one of them.")
        # The types in a metadata file are only guesses.
        kinds = {pa.types.is_integer(rows.table[self.label].type): rows.origin for rows in parts if not rows.ids}
        if len(kinds) > 1 and self.label not in self.class_names:
            raise ArtbenchError(f"{kinds[True]} has other column types than {kinds[False]}.", "Choose one of them.")


def by_id(samples: Sequence[Sample | None], values: Iterable[Value]) -> dict[str, Value]:
    return {sample.id: value for sample, value in zip(samples, values, strict=True) if sample}


def choose_columns(
    source: DatasetSource, schemas: Mapping[str, pa.Schema], card_names: ClassNames, how_to_choose: str
) -> Columns:
    """`schemas` has each split's. A test split may lack the label, or name no classes, so the training split leads."""
    ordered = [schemas[split] for split in sorted(schemas, key=lambda split: split == "train")]
    class_names = {name: names for schema in ordered for name, names in class_names_in(schema).items()} | {**card_names}
    kinds = {field.name: field.type for schema in ordered for field in schema if _is_plain(field.type)}
    plain = list(kinds)
    for named in (source.label_column, source.id_column, source.group_column):
        if named and named not in plain:
            raise ArtbenchError(
                f"The data set has no column {named!r} of text or whole numbers.",
                f"Those that it has: {some_of(plain, 20) or 'none'}.",
            )
    taken = (*NEVER_LABELS, source.id_column, source.group_column)
    usable = [name for name in plain if name not in taken and not name.endswith("_file_name")]
    labels = [name for name in usable if name in class_names] or [
        name for name in usable if name in ("label", "labels")
    ]
    label = source.label_column or only(labels or usable, "label", how_to_choose)
    if not source.label_column and not labels:
        say(f"No column is marked as the label, so {label!r} is used: it is the only one of text or whole numbers.")
    # Together, as an export has them. Either alone may mean something else.
    as_exported = {"id", "group"} <= set(plain) - {label}
    names_splits = "split" in class_names or ("split" in kinds and not pa.types.is_integer(kinds["split"]))
    return Columns(
        label=label,
        id=source.id_column or ("id" if as_exported else None),
        group=source.group_column or ("group" if as_exported else None),
        split="split" if names_splits and len(schemas) == 1 and label != "split" else None,
        class_names=class_names,
    )


def choose_image_column(source: DatasetSource, schemas: Iterable[pa.Schema], how_to_choose: str) -> str:
    images = list({field.name: 0 for schema in schemas for field in schema if _is_image(field.type)})
    if source.image_column and source.image_column not in images:
        raise ArtbenchError(
            f"The data set has no column {source.image_column!r} of images.",
            f"Those that it has: {some_of(images) or 'none'}.",
        )
    return source.image_column or only(["image"] if "image" in images else images, "image", how_to_choose)


def only(candidates: Sequence[str], role: str, how_to_choose: str) -> str:
    if not candidates:
        raise ArtbenchError(
            f"The data set has no column that could hold the {role}.",
            "A task needs a column of images, and one with a single label for each.",
        )
    if len(candidates) > 1:
        raise ArtbenchError(f"Which column holds the {role}: {some_of(candidates, 20)}?", how_to_choose)
    return candidates[0]


def _texts(table: pa.Table, column: str) -> list[str]:
    values = table[column].to_pylist() if column in table.column_names else [None] * len(table)
    return ["" if value is None else str(value) for value in values]


def _is_plain(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return pa.types.is_integer(kind) or kind in (pa.string(), pa.large_string(), pa.bool_())


def _is_image(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind) and kind.get_field_index("bytes") >= 0:
        return kind.field("bytes").type in (pa.binary(), pa.large_binary(), pa.null())
    return kind in (pa.binary(), pa.large_binary())
