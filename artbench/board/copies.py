"""Finding predictions that were copied from another result.

Equal files and timings give a copy away. So do rows that match down to the sixth decimal of their confidence, and
making the same mistakes.
"""

import math
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from artbench.results.official import unofficial_reasons
from artbench.results.predictions import Predictions
from artbench.results.schema import FoldRecord, Result
from artbench.tasks.definition import builtin_tasks
from artbench.tasks.table import Rows


class Clue(NamedTuple):
    wording: str
    least_rows: int
    least_overlap: float
    """Rows that both results have, over rows that either has."""
    loss_tolerance: float
    """How far apart, relatively, the validation losses of one network may be in two runs that share this clue."""


SAME_ROWS = Clue("the same answers with the same confidence", least_rows=10, least_overlap=0.5, loss_tolerance=1e-4)
SAME_MISTAKES = Clue("the same mistakes", least_rows=100, least_overlap=0.9, loss_tolerance=0.02)


class Copy(NamedTuple):
    first: int
    second: int
    evidence: str


def find_copies(runs: Sequence[tuple[Result, Predictions]], *, strangers: bool) -> Iterator[Copy]:
    """Pairs of places in `runs`. The files cannot show which of the two is the original.

    One network under two names or two optimizers may well give the same predictions, and is no copy. Among
    `strangers`, the two must name the same weights; on a user's own runs it is enough that they trained alike.
    """
    clocks: dict[Hashable, int] = {}
    for place, (result, _) in enumerate(runs):
        earlier = clocks.setdefault(_clock(result), place)
        if _names(runs[earlier][0], strangers) != _names(result, strangers):
            yield Copy(earlier, place, "the same predictions and the same timings")
    for clue, rows_of in (SAME_MISTAKES, _telling_mistakes), (SAME_ROWS, _telling_rows):
        for first, second in _overlapping([rows_of(*run) for run in runs], clue):
            one, other = runs[first][0], runs[second][0]
            innocent = _clock(one) == _clock(other) or _network(one) == _network(other) or _trial_run(one, other)
            if not innocent and (strangers or not _trained_alike(one, other, clue)):
                yield Copy(first, second, clue.wording)


def _overlapping(row_sets: Sequence[NDArray[np.int64]], clue: Clue) -> Iterator[tuple[int, int]]:
    sizes = np.array([len(rows) for rows in row_sets])
    if not sizes.any():
        return
    _, columns = np.unique(np.concatenate(row_sets), return_inverse=True)
    holds = sparse.csr_array((np.ones(len(columns), np.int32), columns, np.r_[0, sizes.cumsum()]))
    shared = sparse.triu(holds @ holds.T, k=1)
    either = sizes[shared.row] + sizes[shared.col] - shared.data
    found = (shared.data >= clue.least_overlap * either) & (shared.data >= clue.least_rows)
    yield from zip(shared.row[found].tolist(), shared.col[found].tolist(), strict=True)


def _names(result: Result, with_signer: bool) -> Hashable:
    settings = result.regime, result.optimizer, result.fraction, result.shots, result.recipe, result.protocol_version
    return result.model, settings, with_signer and result.signer


def _clock(result: Result) -> Hashable:
    """No two runs take the same time in every fold."""
    costs = [(fold.seconds, fold.seconds_per_epoch, fold.peak_memory_bytes) for fold in result.folds]
    return result.predictions_digest, *costs


def _network(result: Result) -> Hashable:
    """With the count of training images, since two fractions of a small collection can be the same images."""
    weights = result.model_details.weights
    model = (weights.source, weights.digest) if weights else result.model.removeprefix("timm:")
    return model, result.model_details.parameters, result.regime, *(fold.train_images for fold in result.folds)


def _trial_run(first: Result, second: Result) -> bool:
    """One network, and one run that is never ranked: it may repeat some folds, or learn too little to differ."""

    def start(result: Result) -> Hashable:
        details = result.model_details
        return details.parameters, details.weights and details.weights.digest

    return start(first) == start(second) and any(map(unofficial_reasons, (first, second)))


def _trained_alike(first: Result, second: Result, clue: Clue) -> bool:
    """As a plugin file that wraps a built-in model does. It takes most of the folds that both have."""
    if (first.model_details.parameters, first.regime) != (second.model_details.parameters, second.regime):
        return False
    alike = [
        ours.train_images == theirs.train_images
        and math.isclose(_tested_loss(ours), _tested_loss(theirs), rel_tol=clue.loss_tolerance)
        for ours in first.folds
        for theirs in second.folds
        if ours.fold == theirs.fold
    ]
    return 2 * sum(alike) > len(alike)


def _tested_loss(fold: FoldRecord) -> float:
    return next((trial.validation_loss or 0 for trial in fold.trials if trial.value == fold.chosen), 0)


def _telling_rows(result: Result, predictions: Predictions) -> NDArray[np.int64]:
    # A confidence that many images have, such as 1, says nothing about where a row came from.
    millionths, rows = np.unique(np.rint(predictions.confidence * 1e6).astype(int), return_index=True)
    return _hashed(result, predictions, rows, np.column_stack([millionths, _answers(predictions)[rows]]))


def _telling_mistakes(result: Result, predictions: Predictions) -> NDArray[np.int64]:
    # In a user's collection, good models may share nearly all their mistakes: the images with wrong labels.
    mistakes = (predictions.predicted != predictions.labels) & (result.task in builtin_tasks())
    # Each fold's commonest answer is left out, as it is all that a model that failed to learn gives.
    for fold in np.unique(predictions.folds):
        rows = predictions.folds == fold
        mistakes[rows] &= predictions.predicted[rows] != np.bincount(predictions.predicted[rows]).argmax()
    return _hashed(result, predictions, np.flatnonzero(mistakes), _answers(predictions)[mistakes, :1])


def _answers(predictions: Predictions) -> NDArray[np.int64]:
    """By name, since the order of a result's classes is its signer's choice."""
    return np.array([hash(name) for name in predictions.classes])[predictions.ranked]


def _hashed(result: Result, predictions: Predictions, rows: Rows, values: NDArray[np.int64]) -> NDArray[np.int64]:
    task, pairs = result.data.test_rows_digest, zip(rows.tolist(), values.tolist(), strict=True)
    return np.array([hash((task, predictions.ids[row], *row_values)) for row, row_values in pairs], np.int64)
