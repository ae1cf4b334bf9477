"""What a frozen model makes of each image when it has learned from the other folds alone."""

import os
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from artbench.base.errors import ArtbenchError
from artbench.base.files import PathLike
from artbench.collection.calibration import probabilities
from artbench.plugins.registry import find_model
from artbench.protocol.folds import FOLDS
from artbench.protocol.recipes import OFFICIAL_SEED
from artbench.results.predictions import Predictions, ranked_classes
from artbench.runner.plan import Plan, RunOptions, make_plan
from artbench.tasks.lookup import TaskLike
from artbench.tasks.table import Rows, Table

if TYPE_CHECKING:
    from artbench.training.learner import Learner


def probe_plan(task: TaskLike, model: PathLike, data: PathLike | None) -> Plan:
    if (found := find_model(os.fspath(model))).spec.weights is None:
        raise ArtbenchError(
            f"{found.name} has no pretrained weights.", "Choose one for which `artbench list models` shows a licence."
        )
    return make_plan(RunOptions(task=task, model=os.fspath(model), regime="probe", data=data))


def held_out_logits(learner: "Learner", table: Table, fraction: float = 1.0) -> tuple[Rows, NDArray[np.float32]]:
    """The test rows of each fold in turn, and their logits."""
    rows, logits = [], []
    for number in FOLDS:
        fold, title = table.fold(number, fraction), f"Testing {learner.blueprint.spec.name}, fold {number}"
        head = learner.learn(fold.train, fold.validation, seed=OFFICIAL_SEED, lr=None, title=title).network
        rows.append(fold.test)
        logits.append(learner.logits(head, fold.test))
    return np.concatenate(rows), np.concatenate(logits)


def predict_held_out(learner: "Learner", table: Table, fraction: float = 1.0) -> Predictions:
    rows, logits = held_out_logits(learner, table, fraction)
    return Predictions(
        classes=table.classes,
        ids=[table.ids[row] for row in rows.tolist()],
        groups=table.groups[rows],
        folds=np.repeat(FOLDS, [len(table.fold(fold).test) for fold in FOLDS]),
        labels=table.labels[rows],
        ranked=ranked_classes(logits),
        confidence=probabilities(logits, 1).max(axis=1),
    )
