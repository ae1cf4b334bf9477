"""What held-out predictions say about a model's confidence: how to scale it, and where a person should take over."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

from artbench.base.errors import ArtbenchError
from artbench.tasks.table import Rows

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

DEFAULT_TARGET = 0.95
# The lowest threshold that just reaches a target has luck on its side, so a lower bound must reach it instead.
ASSURANCE = 0.9
# The share of ordinary images that are marked as unlike the catalogued ones.
UNLIKE_SHARE = 0.02
SLICES = 5


def probabilities(logits: NDArray[np.floating], temperature: float) -> Floats:
    scaled: Floats = special.softmax(logits.astype(np.float64) / temperature, axis=-1)
    return scaled


def require_target(target: float) -> None:
    if not 0 < target < 1:
        raise ArtbenchError(f"--target-precision cannot be {target:g}.", "Give a share below 1, such as 0.95.")


def distance_limit(distances: Floats) -> float:
    """What a further image of the same kind exceeds with a chance of `UNLIKE_SHARE`, as nearly as these can tell."""
    rank = math.ceil((len(distances) + 1) * (1 - UNLIKE_SHARE))
    return float(np.sort(distances)[min(rank, len(distances)) - 1])


@dataclass(frozen=True, kw_only=True)
class TermPrecision:
    term: str
    suggested: int
    precision: float | None
    unmarked: int
    unmarked_precision: float | None


@dataclass(frozen=True, kw_only=True)
class ReviewRule:
    target_precision: float
    threshold: float | None
    """A suggestion with less confidence needs review. None if the target cannot be promised, and then all do."""
    held_out_precision: float | None
    """Among the held-out suggestions that are not marked, each by a threshold that was set without it."""
    held_out_review_share: float
    highest_target: float
    """The highest precision that the held-out predictions support."""
    terms: list[TermPrecision]


@dataclass(frozen=True, kw_only=True)
class Scores:
    """What a model says about each of some images or objects."""

    predicted: Rows
    confidence: Floats
    distance: Floats
    """From the catalogued images."""
    groups: Rows

    def among(self, wanted: Mask) -> Self:
        return replace(self, **{name: column[wanted] for name, column in vars(self).items()})


@dataclass(frozen=True, kw_only=True)
class HeldOut(Scores):
    """Predictions that were checked against a person's labels, by a model that had seen nothing of their groups."""

    right: Mask

    def review_rule(self, target: float, terms: Sequence[str] = (), marked: Mask | None = None) -> ReviewRule:
        """`marked` are those that need review whatever their confidence."""
        require_target(target)
        eligible = np.ones(len(self.right), bool) if marked is None else ~marked
        threshold, highest = self._threshold(eligible, target)
        unmarked = np.zeros_like(eligible) if threshold is None else self._unmarked(eligible, target)
        return ReviewRule(
            target_precision=target,
            threshold=threshold,
            held_out_precision=self._precision(unmarked),
            held_out_review_share=float(1 - unmarked.mean()),
            highest_target=highest,
            terms=[self._of_term(term, self.predicted == number, unmarked) for number, term in enumerate(terms)],
        )

    def _threshold(self, among: Mask, target: float, weight: float = 1) -> tuple[float | None, float]:
        """The lowest that reaches the target, and the highest target that any reaches."""
        order = np.flatnonzero(among)[np.argsort(-self.confidence[among], kind="stable")]
        confidence = self.confidence[order]
        precision = np.cumsum(self.right[order]) / np.arange(1, len(order) + 1)
        independent = weight * independent_counts(self.groups[order])
        # Clopper and Pearson's bound, which is zero while nothing is right.
        bounds = np.nan_to_num(
            special.betaincinv(precision * independent, (1 - precision) * independent + 1, 1 - ASSURANCE)
        )
        bounds[:-1][confidence[:-1] == confidence[1:]] = 0  # no threshold parts equal confidences
        reaching = confidence[bounds >= target]
        return float(reaching[-1]) if len(reaching) else None, float(bounds.max(initial=0))

    def _unmarked(self, eligible: Mask, target: float) -> Mask:
        """A threshold flatters the rows that it was set on, so each slice is judged by that of the others."""
        slices, unmarked = np.unique(self.groups, return_inverse=True)[1] % SLICES, np.zeros_like(eligible)
        for number in range(SLICES):
            # The others weigh as much as the whole, or their threshold would be more cautious than the real one.
            threshold, _ = self._threshold(eligible & (slices != number), target, SLICES / (SLICES - 1))
            if threshold is not None:
                unmarked |= eligible & (slices == number) & (self.confidence >= threshold)
        return unmarked

    def _precision(self, among: Mask) -> float | None:
        return float(self.right[among].mean()) if among.any() else None

    def _of_term(self, term: str, suggested: Mask, unmarked: Mask) -> TermPrecision:
        return TermPrecision(
            term=term,
            suggested=int(suggested.sum()),
            precision=self._precision(suggested),
            unmarked=int((suggested & unmarked).sum()),
            unmarked_precision=self._precision(suggested & unmarked),
        )


def independent_counts(groups: Rows) -> Floats:
    """Kish's effective size of each prefix, if the images of a group are all right or all wrong together."""
    by_group = np.argsort(groups, kind="stable")
    earlier = np.empty(len(groups))
    earlier[by_group] = np.arange(len(groups)) - np.searchsorted(groups[by_group], groups[by_group])
    counts: Floats = np.arange(1.0, len(groups) + 1) ** 2 / np.cumsum(2 * earlier + 1)
    return counts
