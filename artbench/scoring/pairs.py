"""Paired comparisons on the same test images: `compare`, the board's ties and `recommend` all come from here."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from artbench.base.errors import CheckFailed
from artbench.results.predictions import Predictions
from artbench.results.schema import Interval

ERROR_RATE = 0.05
"""How often equal models may be told apart, over all the comparisons of one table."""
MARGIN = 0.01
"""The least difference in accuracy that counts. The interval covers the test images, not the luck of training."""
MIN_DISAGREEMENTS = 10
"""With fewer images or groups on which the models differ, whole counts keep the interval far from its level."""
MIN_CLASS_GROUPS = 100
FEW_DISAGREEMENTS = "the two differ on too few test images or groups"
SMALL_CLASS = "the class has too few test images or groups"


@dataclass(frozen=True, kw_only=True)
class Difference:
    """The first model's accuracy minus the second's."""

    mean: float
    interval: Interval | None
    """95%, for this difference alone."""
    no_interval: str | None
    decisive: bool
    """Whether the test, corrected for the number of comparisons, rejects zero, and the mean reaches `MARGIN`."""


def paired_difference(first: Predictions, second: Predictions, comparisons: int = 1) -> Difference:
    """The test is stricter so that `comparisons` of them hold together (Bonferroni)."""
    return _difference(_gains(first, second), first.fold_weights(), first.groups, comparisons)


def class_differences(first: Predictions, second: Predictions) -> dict[str, Difference]:
    """The difference in each tested class's recall, with the test corrected for the number of classes."""
    gains = _gains(first, second)
    labels, starts = np.unique(np.sort(first.labels), return_index=True)
    differences = {}
    for label, rows in zip(labels, np.split(np.argsort(first.labels), starts[1:]), strict=True):
        difference = _difference(gains[rows], np.full(len(rows), 1 / len(rows)), first.groups[rows], len(labels))
        if len(set(first.groups[rows].tolist())) < MIN_CLASS_GROUPS:
            difference = replace(difference, interval=None, no_interval=SMALL_CLASS)
        differences[first.classes[label]] = difference
    return differences


def tied_with_leader(predictions: Sequence[Predictions]) -> list[bool]:
    """For each model, whether the data cannot tell it from the one with the highest mean accuracy."""
    if not predictions:
        return []
    leader = max(predictions, key=lambda each: round(float(each.fold_weights() @ _hits(each)), 12))
    # The same images chose the leader, so any pair could have been the one that is compared.
    pairs = max(1, math.comb(len(predictions), 2))
    return [not paired_difference(leader, other, pairs).decisive for other in predictions]


def later_differences(models: Sequence[Sequence[Predictions]], comparisons: int = 1) -> Iterator[list[Difference]]:
    """For each model, its `paired_difference` from each one after it. A model's runs, such as seeds, are averaged."""
    first = models[0][0]
    _, numbered = np.unique(first.groups, return_inverse=True)
    weights = first.fold_weights()
    w = np.bincount(numbered, weights)
    # Each model is summed over groups once, against the first, and not again for every pair.
    behind = [np.bincount(numbered, np.mean([_gains(first, run) for run in runs], axis=0) * weights) for runs in models]
    for place, ours in enumerate(behind):
        yield [_test(theirs - ours, w, len(weights), comparisons) for theirs in behind[place + 1 :]]


def _difference(
    gains: NDArray[np.int64], weights: NDArray[np.float64], groups: NDArray[np.int64], comparisons: int
) -> Difference:
    _, numbered = np.unique(groups, return_inverse=True)
    return _test(np.bincount(numbered, gains * weights), np.bincount(numbered, weights), len(gains), comparisons)


def _test(s: NDArray[Any], w: NDArray[Any], images: int, comparisons: int) -> Difference:
    """McNemar's test with groups as its units, inverted: the interval holds each d that it would not reject.

    With s the gain and w the weight of a group, those are the d with (Σs − d)² ≤ z² Σ(s − dw)². Unlike a bootstrap,
    this stays cautious when a few large groups carry the difference, and reaches the far tails that large tables need.
    """
    mean, squares = float(s.sum()), float(s @ s)
    # Half an image more on each side, without which whole counts push the error rate a little over its level.
    continuity = 0.5 / images
    strict = -NormalDist().inv_cdf(ERROR_RATE / 2 / comparisons)
    decisive = abs(mean) - continuity > strict * math.sqrt(squares) and round(abs(mean), 9) >= MARGIN
    # Counted so that a few outsize groups weigh as few. This also keeps `a` above zero.
    disagreements = np.abs(s).sum() ** 2 / squares if squares else 0
    if round(min(disagreements, 1 / float(w @ w)), 9) < MIN_DISAGREEMENTS:
        return Difference(mean=mean, interval=None, no_interval=FEW_DISAGREEMENTS, decisive=decisive)
    z_squared = NormalDist().inv_cdf(ERROR_RATE / 2) ** 2

    def end(side: int) -> float:
        total = mean + side * continuity
        a, b, c = 1 - z_squared * (w @ w), total - z_squared * (s @ w), total**2 - z_squared * squares
        return float((b + side * math.sqrt(max(b * b - a * c, 0))) / a)

    interval = max(end(-1), -1.0), min(end(1), 1.0)
    return Difference(mean=mean, interval=interval, no_interval=None, decisive=decisive)


def _hits(predictions: Predictions) -> NDArray[np.int64]:
    hits: NDArray[np.int64] = (predictions.predicted == predictions.labels).astype(np.int64)
    return hits


def _gains(first: Predictions, second: Predictions) -> NDArray[np.int64]:
    """For each of the first's rows: 1 if it alone is right, −1 if the second alone is, else 0."""
    if first.ids == second.ids:
        return _hits(first) - _hits(second)
    row_of = {sample_id: row for row, sample_id in enumerate(second.ids)}
    if row_of.keys() != set(first.ids):
        raise CheckFailed("The predictions are not on the same test images.", "Compare runs of one task and folds.")
    return _hits(first) - _hits(second)[[row_of[sample_id] for sample_id in first.ids]]
