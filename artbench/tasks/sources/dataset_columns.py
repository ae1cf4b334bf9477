"""Which columns of a data set hold the image, the label, the id and the group, and the samples that they give."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from artbench.base.errors import ArtbenchError, some_of
from artbench.base.progress import say
from artbench.tasks.definition import DatasetSource
from artbench.tasks.samples import Sample

ClassNames = Mapping[str, Sequence[str]]

NEVER_LABELS = ("id", "group", "file_name")


@dataclass(frozen=True, kw_only=True)
class Columns:
    label: str
    id: str | None
    group: str | None
    class_names: Sequence[str] | None

    @property
    def names(self) -> list[str]:
        return [name for name in (self.label, self.id, self.group) if name]

    def samples(self, table: pa.Table, default_ids: Sequence[str] | None = None) -> list[Sample | None]:
        """One for each row, and None for a row without a label. By default an id is the row's number."""
        ids = _texts(table[self.id]) if self.id else default_ids or [str(row) for row in range(len(table))]
        if not all(ids):
            raise ArtbenchError(f"Some rows have nothing in the column {self.id!r}.", "Give every row an id.")
        groups = _texts(table[self.group]) if self.group else ids
        samples = [
            Sample(sample_id, label, group or sample_id) if label else None
            for sample_id, label, group in zip(ids, self._labels(table[self.label]), groups, strict=True)
        ]
        if unlabelled := samples.count(None):
            say(f"Passed over rows with no {self.label}: {unlabelled:,}.")
        return samples

    def _labels(self, column: pa.ChunkedArray) -> list[str]:
        if not pa.types.is_integer(column.type):
            return _texts(column)
        # -1 marks a row whose label is withheld.
        numbers = [None if number == -1 else number for number in column.to_pylist()]
        if self.class_names is None:
            return ["" if number is None else str(number) for number in numbers]
        names = dict(enumerate(self.class_names))
        if unknown := sorted({number for number in numbers if number is not None and number not in names}):
            raise ArtbenchError(
                f"The column {self.label!r} has {len(self.class_names)} class names, but holds {some_of(unknown)}.",
                "Use a sound copy of the data set.",
            )
        return ["" if number is None else names[number] for number in numbers]


def choose_columns(source: DatasetSource, schema: pa.Schema, class_names: ClassNames, how_to_choose: str) -> Columns:
    plain = [field.name for field in schema if _is_plain(field.type)]
    for named in (source.label_column, source.id_column, source.group_column):
        if named and named not in plain:
            raise ArtbenchError(
                f"The data set has no column {named!r} of text or whole numbers.",
                f"Those that it has: {some_of(plain, 20) or 'none'}.",
            )
    usable = [name for name in plain if name not in (*NEVER_LABELS, source.id_column, source.group_column)]
    labels = [name for name in usable if name in class_names] or [
        name for name in usable if name in ("label", "labels")
    ]
    label = source.label_column or _only(labels or usable, "label", how_to_choose)
    if not source.label_column and not labels:
        say(f"No column is marked as the label, so {label!r} is used: it is the only one of text or whole numbers.")
    # Together, as an export has them. Either alone may mean something else.
    as_exported = {"id", "group"} <= set(plain) - {label}
    return Columns(
        label=label,
        id=source.id_column or ("id" if as_exported else None),
        group=source.group_column or ("group" if as_exported else None),
        class_names=class_names.get(label),
    )


def choose_image_column(source: DatasetSource, schema: pa.Schema, how_to_choose: str) -> str:
    images = [field.name for field in schema if _is_image(field.type)]
    if source.image_column and source.image_column not in images:
        raise ArtbenchError(
            f"The data set has no column {source.image_column!r} of images.",
            f"Those that it has: {some_of(images) or 'none'}.",
        )
    return source.image_column or _only(["image"] if "image" in images else images, "image", how_to_choose)


def _only(candidates: Sequence[str], role: str, how_to_choose: str) -> str:
    if not candidates:
        raise ArtbenchError(
            f"The data set has no column that could hold the {role}.",
            "A task needs a column of images, and one with a single label for each.",
        )
    if len(candidates) > 1:
        raise ArtbenchError(f"Which column holds the {role}: {some_of(candidates, 20)}?", how_to_choose)
    return candidates[0]


def _texts(column: pa.ChunkedArray) -> list[str]:
    return ["" if value is None else str(value) for value in column.to_pylist()]


def _is_plain(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return pa.types.is_integer(kind) or kind in (pa.string(), pa.large_string(), pa.bool_())


def _is_image(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind) and kind.get_field_index("bytes") >= 0:
        kind = kind.field("bytes").type
    return kind in (pa.binary(), pa.large_binary())
