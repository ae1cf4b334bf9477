"""`--shots`: the few images of each class that a fold learns from."""

import math

import numpy as np

from artbench.base.digests import digest_of
from artbench.tasks.table import Fold, Rows, Table

VALIDATION_SHARE = 0.2


def with_shots(table: Table, fold: Fold, shots: int, seed: int) -> Fold:
    """The fold with `shots` images of each class, or all that it has, in training and validation together.

    Each image stays on its own side, so groups stay apart. A single shot has to serve for validation too.
    """

    def shuffled_by_class(rows: Rows) -> list[Rows]:
        rows = rows[np.argsort([digest_of([seed, table.ids[row]]) for row in rows.tolist()])]
        return [rows[table.labels[rows] == label] for label in range(len(table.classes))]

    wanted_for_validation = min(shots - 1, math.ceil(shots * VALIDATION_SHARE))
    train, validation = [], []
    for to_train, to_validate in zip(shuffled_by_class(fold.train), shuffled_by_class(fold.validation), strict=True):
        train.append(to_train[: shots - min(wanted_for_validation, len(to_validate))])
        validation.append(to_validate[: shots - len(train[-1])])
    trained, validated = np.sort(np.concatenate(train)), np.sort(np.concatenate(validation))
    return Fold(trained, validated if shots > 1 else trained, fold.test)
