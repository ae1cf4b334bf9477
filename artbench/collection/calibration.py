"""What held-out predictions say about a model's confidence: how to scale it, and where a person should take over."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

from artbench.base.errors import ArtbenchError
from artbench.tasks.table import Rows

Floats = NDArray[np.float64]

DEFAULT_TARGET = 0.95
# The lowest threshold that just reaches a target has luck on its side, so a lower bound must reach it instead.
ASSURANCE = 0.9


def probabilities(logits: NDArray[np.floating], temperature: float) -> Floats:
    scaled: Floats = special.softmax(logits.astype(np.float64) / temperature, axis=-1)
    return scaled


@dataclass(frozen=True, kw_only=True)
class ReviewRule:
    target_precision: float
    threshold: float | None
    """A suggestion with less confidence needs review. None if the target cannot be promised, and then all do."""
    held_out_precision: float | None
    """Among the held-out suggestions at or above the threshold."""
    held_out_review_share: float
    highest_target: float
    """The highest precision that the held-out predictions support."""


@dataclass(frozen=True, kw_only=True)
class HeldOut:
    """Predictions for catalogued images, each from a model that had seen nothing of that image's group."""

    confidence: Floats
    right: NDArray[np.bool_]
    groups: Rows

    def review_rule(self, target: float) -> ReviewRule:
        if not 0 < target < 1:
            raise ArtbenchError(f"--target-precision cannot be {target:g}.", "Give a share below 1, such as 0.95.")
        order = np.argsort(-self.confidence, kind="stable")
        confidence, accepted = self.confidence[order], np.arange(1, len(order) + 1)
        precision = np.cumsum(self.right[order]) / accepted
        independent = _independent_counts(self.groups[order])
        # Clopper and Pearson's bound, which is zero while nothing is right.
        bounds = np.nan_to_num(
            special.betaincinv(precision * independent, (1 - precision) * independent + 1, 1 - ASSURANCE)
        )
        bounds[:-1][confidence[:-1] == confidence[1:]] = 0  # no threshold parts equal confidences
        last = np.flatnonzero(bounds >= target).max(initial=-1)
        return ReviewRule(
            target_precision=target,
            threshold=float(confidence[last]) if last >= 0 else None,
            held_out_precision=float(precision[last]) if last >= 0 else None,
            held_out_review_share=float(1 - (last + 1) / len(order)),
            highest_target=float(bounds.max()),
        )


def _independent_counts(groups: Rows) -> Floats:
    """Kish's effective size of each prefix, if the images of a group are all right or all wrong together."""
    by_group = np.argsort(groups, kind="stable")
    earlier = np.empty(len(groups))
    earlier[by_group] = np.arange(len(groups)) - np.searchsorted(groups[by_group], groups[by_group])
    counts: Floats = np.arange(1.0, len(groups) + 1) ** 2 / np.cumsum(2 * earlier + 1)
    return counts
