"""A task's rows (id, label, group, part), and the folds that rotate through the parts."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from artbench.base.digests import digest_of
from artbench.base.errors import ArtbenchError, some_of
from artbench.protocol.folds import DEFAULT_SPLIT, PARTS, Split, folds_of, held_out_parts
from artbench.tasks.given_splits import given_parts, require_usable_sides
from artbench.tasks.samples import Sample
from artbench.tasks.splits import cut_into_parts, in_hash_order, keep_fraction, name_hash

Rows = NDArray[np.int64]

# A fold holds out at most four parts, so a class in five groups has something to train on.
MIN_GROUPS_PER_CLASS = 5


class Fold(NamedTuple):
    train: Rows
    validation: Rows
    test: Rows


def rows_digest(rows: Iterable[tuple[str, str, int, int]]) -> str:
    """The digest of (id, label, group, part or fold) rows, whatever their order."""
    return digest_of(sorted(rows))


class Table:
    """Rows stand in the hash order of their ids, classes in alphabetical order, and groups are numbered."""

    def __init__(self, samples: Iterable[Sample], split: Split) -> None:
        self.samples = in_hash_order(samples)
        self.split = split
        self.ids = [sample.id for sample in self.samples]
        self.class_counts = dict(sorted(Counter(sample.label for sample in self.samples).items()))
        self.classes = list(self.class_counts)
        groups = sorted({sample.group for sample in self.samples}, key=name_hash)
        class_numbers = {label: number for number, label in enumerate(self.classes)}
        group_numbers = {group: number for number, group in enumerate(groups)}
        self.labels: Rows = np.array([class_numbers[sample.label] for sample in self.samples], np.int64)
        self.groups: Rows = np.array([group_numbers[sample.group] for sample in self.samples], np.int64)
        self.folds = folds_of(split)
        if split == "given":
            self.parts: Rows = np.array(given_parts(self.samples), np.int64)
        else:
            parts = cut_into_parts(self.samples)
            self.parts = np.array([parts[sample.group] for sample in self.samples], np.int64)

    def __len__(self) -> int:
        return len(self.ids)

    def fold(self, fold: int, fraction: float = 1.0) -> Fold:
        tested, validated = (np.isin(self.parts, parts) for parts in held_out_parts(self.split, fold))
        train, validation = (self._thin(np.flatnonzero(side), fraction) for side in (~tested & ~validated, validated))
        return Fold(train, validation, np.flatnonzero(tested))

    @cached_property
    def digest(self) -> str:
        return rows_digest(self._row(row, part) for row, part in enumerate(self.parts.tolist()))

    @cached_property
    def test_rows_digest(self) -> str:
        return rows_digest(self._row(row, fold) for fold in self.folds for row in self.fold(fold).test.tolist())

    def _row(self, row: int, place: int) -> tuple[str, str, int, int]:
        return self.ids[row], self.samples[row].label, int(self.groups[row]), place

    def _thin(self, rows: Rows, fraction: float) -> Rows:
        if fraction == 1:
            return rows
        return rows[keep_fraction([self.samples[row].label for row in rows.tolist()], fraction)]


def require_enough(samples: Sequence[Sample], split: Split = DEFAULT_SPLIT, classes: Iterable[str] = ()) -> None:
    """Refuse samples that do not fill the split's folds, or that lack one of `classes` altogether."""
    if repeated := [name for name, count in Counter(sample.id for sample in samples).items() if count > 1]:
        raise ArtbenchError(f"These samples are listed more than once: {some_of(repeated)}.", "Keep one of each.")
    groups = Counter(label for label, _ in {(sample.label, sample.group) for sample in samples})
    groups.update(dict.fromkeys(classes, 0))
    if len(groups) < 2:
        raise ArtbenchError(
            f"The task has images of {len(groups)} class(es), and needs at least two.",
            "Give each class its own folder of images, or its own label in the sheet.",
        )
    if split == "given" and all(groups.values()):
        require_usable_sides(samples)
        return
    counted = (
        "Identical and near-identical images, and those that share a group, count as one; damaged files do not count."
    )
    if rare := [f"{label!r} ({count})" for label, count in sorted(groups.items()) if count < MIN_GROUPS_PER_CLASS]:
        raise ArtbenchError(
            f"Five folds need at least {MIN_GROUPS_PER_CLASS} images of each class, and these have fewer: "
            f"{some_of(rare)}. {counted}",
            "Add images to those classes, or leave them out.",
        )
    if len({sample.group for sample in samples}) < PARTS:
        raise ArtbenchError(f"Five folds need at least {PARTS} groups. {counted}", "Add images, or group more finely.")
