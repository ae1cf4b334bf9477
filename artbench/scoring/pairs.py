"""Paired comparisons on the same test images: `compare`, the board's ties and `recommend` all come from here."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from artbench.base.errors import CheckFailed
from artbench.results.predictions import Predictions

ERROR_RATE = 0.05
"""How often equal models may be told apart, over all the comparisons of one table."""
MARGIN = 0.01
"""The least difference in accuracy that counts. The interval covers the test images, not the luck of training."""


@dataclass(frozen=True, kw_only=True)
class Difference:
    """The first model's accuracy minus the second's."""

    mean: float
    interval: tuple[float, float]

    @property
    def decisive(self) -> bool:
        low, high = self.interval
        return (low > 0 or high < 0) and round(abs(self.mean), 9) >= MARGIN


def paired_difference(first: Predictions, second: Predictions, comparisons: int = 1) -> Difference:
    """The interval is widened so that `comparisons` of them hold together (Bonferroni)."""
    return _difference(_gains(first, second), _weights(first), first.groups, comparisons)


def class_differences(first: Predictions, second: Predictions) -> dict[str, Difference]:
    """The difference in each tested class's recall, corrected for the number of classes."""
    gains = _gains(first, second)
    labels, starts = np.unique(np.sort(first.labels), return_index=True)
    by_class = np.split(np.argsort(first.labels), starts[1:])
    return {
        first.classes[label]: _difference(
            gains[rows], np.full(len(rows), 1 / len(rows)), first.groups[rows], len(labels)
        )
        for label, rows in zip(labels, by_class, strict=True)
    }


def tied_with_leader(predictions: Sequence[Predictions]) -> list[bool]:
    """For each model, whether the data cannot tell it from the one with the highest mean accuracy."""
    if not predictions:
        return []
    leader = max(predictions, key=lambda each: round(float(_weights(each) @ _hits(each)), 12))
    # The same images chose the leader, so any pair could have been the one that is compared.
    pairs = max(1, math.comb(len(predictions), 2))
    return [not paired_difference(leader, other, pairs).decisive for other in predictions]


def _difference(
    gains: NDArray[np.int64], weights: NDArray[np.float64], groups: NDArray[np.int64], comparisons: int
) -> Difference:
    """McNemar's test with groups as its units, inverted: the interval holds each d that it would not reject.

    With s the gain and w the weight of a group, those are the d with (Σs − d)² ≤ z² Σ(s − dw)². Unlike a bootstrap,
    this stays cautious when a few large groups carry the difference, and reaches the far tails that large tables need.
    """
    _, numbered = np.unique(groups, return_inverse=True)
    s, w = np.bincount(numbered, gains * weights), np.bincount(numbered, weights)
    mean, z_squared = float(s.sum()), NormalDist().inv_cdf(ERROR_RATE / 2 / comparisons) ** 2
    a, b, c = 1 - z_squared * (w @ w), mean - z_squared * (s @ w), mean**2 - z_squared * (s @ s)
    if a <= 0:  # too few groups to rule anything out
        return Difference(mean=mean, interval=(-1.0, 1.0))
    # One image more on each side, without which whole counts push the error rate a little over its level.
    centre, reach = float(b / a), float(math.sqrt(max(b * b - a * c, 0)) / a) + 1 / len(gains)
    return Difference(mean=mean, interval=(max(centre - reach, -1.0), min(centre + reach, 1.0)))


def _hits(predictions: Predictions) -> NDArray[np.int64]:
    hits: NDArray[np.int64] = (predictions.predicted == predictions.labels).astype(np.int64)
    return hits


def _weights(predictions: Predictions) -> NDArray[np.float64]:
    """Each image's share in the mean over folds, which is the accuracy that a result reports."""
    sizes = np.bincount(predictions.folds)
    return 1 / (sizes[predictions.folds] * np.count_nonzero(sizes))


def _gains(first: Predictions, second: Predictions) -> NDArray[np.int64]:
    """For each of the first's rows: 1 if it alone is right, −1 if the second alone is, else 0."""
    if first.ids == second.ids:
        return _hits(first) - _hits(second)
    row_of = {sample_id: row for row, sample_id in enumerate(second.ids)}
    if row_of.keys() != set(first.ids):
        raise CheckFailed("The predictions are not on the same test images.", "Compare runs of one task and folds.")
    return _hits(first) - _hits(second)[[row_of[sample_id] for sample_id in first.ids]]
