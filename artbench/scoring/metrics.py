"""The one place where scores are computed, for `run` and `verify` alike."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from artbench.results.predictions import Predictions
from artbench.results.schema import Metrics, Score
from artbench.scoring.resampling import resampled_counts
from artbench.tasks.table import Rows

Floats = NDArray[np.float64]

SCORES = ("accuracy", "balanced_accuracy", "macro_f1", "top3", "top5")
# Every score follows from these tallies, kept for each fold and class.
SUPPORT, PREDICTED, HITS, TOP3_HITS, TOP5_HITS = TALLIES = range(5)


def score(predictions: Predictions) -> Metrics:
    images, cells, shape = _tally_cells(predictions)
    cell_count = int(np.prod(shape))
    counts = np.bincount(cells, minlength=cell_count).reshape(shape).astype(np.float64)
    by_fold = _fold_scores(counts)
    resampled = np.concatenate(
        [
            np.nanmean(_fold_scores(block.reshape(-1, *shape)), axis=-1)
            for block in resampled_counts(predictions.groups, images, cells, cell_count)
        ],
        axis=1,
    )
    intervals = np.quantile(resampled, [0.025, 0.975], axis=1).T
    support, hits = counts[SUPPORT].sum(axis=0), counts[HITS].sum(axis=0)
    return Metrics(
        **{name: _summary(by_fold[number], intervals[number]) for number, name in enumerate(SCORES)},
        majority_accuracy=np.mean(counts[SUPPORT][:, support.argmax()] / counts[SUPPORT].sum(axis=1)),
        per_class_recall={name: hits[n] / support[n] for n, name in enumerate(predictions.classes) if support[n]},
        confusion=_confusion(predictions),
    )


def _tally_cells(predictions: Predictions) -> tuple[Rows, Rows, tuple[int, int, int]]:
    """Pairs of an image and a flat cell of (tally, fold, class) that it counts towards."""
    fold_numbers, folds = np.unique(predictions.folds, return_inverse=True)
    shape = len(TALLIES), len(fold_numbers), len(predictions.classes)
    found = predictions.ranked == predictions.labels[:, None]
    everyone = np.ones(len(found), bool)
    tallies, images = np.nonzero([everyone, everyone, found[:, 0], found[:, :3].any(axis=1), found.any(axis=1)])
    classes = np.where(tallies == PREDICTED, predictions.predicted[images], predictions.labels[images])
    return images, np.ravel_multi_index((tallies, folds[images], classes), shape), shape


def _fold_scores(counts: Floats) -> Floats:
    """(..., tally, fold, class) to (score, ..., fold). A fold that a resample left empty gets NaN."""
    support, predicted, hits, top3_hits, top5_hits = np.moveaxis(counts, -3, 0)
    images, involved = support.sum(axis=-1), support + predicted
    with np.errstate(invalid="ignore"):
        return np.stack(
            [
                hits.sum(axis=-1) / images,
                (hits / np.maximum(support, 1)).sum(axis=-1) / (support > 0).sum(axis=-1),
                (2 * hits / np.maximum(involved, 1)).sum(axis=-1) / (involved > 0).sum(axis=-1),
                top3_hits.sum(axis=-1) / images,
                top5_hits.sum(axis=-1) / images,
            ]
        )


def _summary(folds: Floats, interval: Floats) -> Score:
    sd = folds.std(ddof=1) if len(folds) > 1 else None
    return Score(mean=folds.mean(), sd=sd, interval=(interval[0], interval[1]), folds=folds.tolist())


def _confusion(predictions: Predictions) -> dict[str, dict[str, int]]:
    pairs = Counter(zip(predictions.labels.tolist(), predictions.predicted.tolist(), strict=True))
    confusion: dict[str, dict[str, int]] = {}
    for (label, predicted), count in sorted(pairs.items()):
        confusion.setdefault(predictions.classes[label], {})[predictions.classes[predicted]] = count
    return confusion
