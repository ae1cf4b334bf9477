"""The counts, for each fold and class, that every score follows from."""

import numpy as np

from artbench.results.predictions import Predictions
from artbench.scoring.design import Floats
from artbench.tasks.table import Rows

SCORES = ("accuracy", "balanced_accuracy", "macro_f1", "top3", "top5")
SUPPORT, PREDICTED, HITS, TOP3_HITS, TOP5_HITS = TALLIES = range(5)


def tally_cells(predictions: Predictions) -> tuple[Rows, Rows, tuple[int, int, int]]:
    """Pairs of an image and a flat cell of (tally, fold, class) that it counts towards."""
    fold_numbers, folds = np.unique(predictions.folds, return_inverse=True)
    shape = len(TALLIES), len(fold_numbers), len(predictions.classes)
    found = predictions.ranked == predictions.labels[:, None]
    everyone = np.ones(len(found), bool)
    tallies, images = np.nonzero([everyone, everyone, found[:, 0], found[:, :3].any(axis=1), found.any(axis=1)])
    classes = np.where(tallies == PREDICTED, predictions.predicted[images], predictions.labels[images])
    return images, np.ravel_multi_index((tallies, folds[images], classes), shape), shape


def fold_scores(counts: Floats) -> Floats:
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
