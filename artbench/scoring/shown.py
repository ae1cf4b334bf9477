"""Which of a result's stored intervals may be shown. Some of protocol 1's miss the truth far too often."""

import numpy as np

from artbench.results.predictions import Predictions
from artbench.results.schema import Interval, Metrics
from artbench.scoring.design import Design
from artbench.scoring.intervals import intervals
from artbench.scoring.tallies import SCORES

UNSOUND = "protocol 1's interval is unreliable on these test images"
MIN_GROUPS = 50
TOLERANCE = 0.3
"""How far an end may lie from protocol 2's, in half-widths."""


def shown_metrics(metrics: Metrics, predictions: Predictions, protocol: int) -> Metrics:
    """`metrics`, with each faulty interval replaced by None and the reason."""
    if protocol != 1:
        return metrics
    fewest = min(
        Design(predictions.groups[rows], predictions.labels[rows], len(predictions.classes)).groups_per_class.min()
        for rows in (predictions.folds == fold for fold in np.unique(predictions.folds))
    )
    # The groups that each class needs in each fold. F1's bias in a fold does not shrink with more classes, as the
    # interval does.
    needed = {"balanced_accuracy": 3, "macro_f1": max(30, len(predictions.classes))}
    enough = len(np.unique(predictions.groups)) >= MIN_GROUPS
    sound, withheld = intervals(predictions), {}
    for name in SCORES:
        score = getattr(metrics, name)
        if not (enough and fewest >= needed.get(name, 0) and _agree(score.interval, sound[name])):
            withheld[name] = score.model_copy(update={"interval": None, "no_interval": UNSOUND})
    return metrics.model_copy(update=withheld)


def _agree(stored: Interval | None, sound: Interval | str) -> bool:
    """They part where there are few mistakes or few hits, which a bootstrap cannot allow for."""
    if stored is None or isinstance(sound, str):
        return False
    return bool(np.abs(np.subtract(stored, sound)).max() <= TOLERANCE * (sound[1] - sound[0]) / 2)
