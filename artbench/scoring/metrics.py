"""The one place where scores are computed, for `run` and `verify` alike."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from artbench.results.predictions import Predictions
from artbench.results.schema import Interval, Metrics, Score
from artbench.scoring.bootstrap import bootstrap_intervals
from artbench.scoring.design import Floats
from artbench.scoring.intervals import intervals
from artbench.scoring.tallies import HITS, SCORES, SUPPORT, fold_scores, tally_cells

# A fold holds too few images of a rare class, or none, so a mean of these over folds would be biased.
POOLED = ("balanced_accuracy", "macro_f1")


def score(predictions: Predictions, protocol: int = 2) -> Metrics:
    _, cells, shape = tally_cells(predictions)
    counts = np.bincount(cells, minlength=int(np.prod(shape))).reshape(shape).astype(np.float64)
    by_fold = dict(zip(SCORES, fold_scores(counts), strict=True))
    means = {name: float(folds.mean()) for name, folds in by_fold.items()}
    if protocol == 1:
        ends: Mapping[str, Interval | str] = bootstrap_intervals(predictions)
    else:
        pooled = dict(zip(SCORES, fold_scores(counts.sum(axis=1, keepdims=True))[:, 0].tolist(), strict=True))
        means |= {name: pooled[name] for name in POOLED}
        ends = {name: _around(means[name], each) for name, each in intervals(predictions).items()}
    support, hits = counts[SUPPORT].sum(axis=0), counts[HITS].sum(axis=0)
    return Metrics(
        **{name: _summary(means[name], by_fold[name], ends[name]) for name in SCORES},
        majority_accuracy=np.mean(counts[SUPPORT][:, support.argmax()] / counts[SUPPORT].sum(axis=1)),
        per_class_recall={name: hits[n] / support[n] for n, name in enumerate(predictions.classes) if support[n]},
        confusion=_confusion(predictions),
    )


def _around(mean: float, interval: Interval | str) -> Interval | str:
    """Within 0 and 1, and holding the mean, which rounding can leave just outside at either extreme."""
    if isinstance(interval, str):
        return interval
    return max(min(interval[0], mean), 0), min(max(interval[1], mean), 1)


def _summary(mean: float, folds: Floats, interval: Interval | str) -> Score:
    sd = folds.std(ddof=1) if len(folds) > 1 else None
    if isinstance(interval, str):
        return Score(mean=mean, sd=sd, interval=None, no_interval=interval, folds=folds.tolist())
    return Score(mean=mean, sd=sd, interval=interval, folds=folds.tolist())


def _confusion(predictions: Predictions) -> dict[str, dict[str, int]]:
    pairs = Counter(zip(predictions.labels.tolist(), predictions.predicted.tolist(), strict=True))
    confusion: dict[str, dict[str, int]] = {}
    for (label, predicted), count in sorted(pairs.items()):
        confusion.setdefault(predictions.classes[label], {})[predictions.classes[predicted]] = count
    return confusion
