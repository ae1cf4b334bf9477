"""Whether a batch could be a random sample of the collection that the held-out images came from."""

from collections.abc import Sequence

import numpy as np
from scipy import special, stats

from artbench.base.text import percent
from artbench.collection.calibration import Floats, Scores, independent_counts
from artbench.collection.labelling.novelty import Features, pair_cosines
from artbench.tasks.table import Rows

# An ordinary batch of any size fails one of the tests about once in a hundred times.
LEVEL = 0.01 / 4
# A large batch shows even a harmless difference, so a difference must also be this large.
LEAST_SHIFT = 0.05
LEAST_MIX_SHIFT = 0.1
# Pairs share their images, so they are less independent than their test assumes. Both its limits are stricter.
PAIRS_LEVEL = LEVEL / 25
LEAST_PAIRS_SHIFT = 0.3
# Large groups are series rather than photographs of one object. Counting each as one would leave the tests blind.
MAX_DESIGN_EFFECT = 4
PERMUTATIONS = 4_000


def design_effect(groups: Rows) -> float:
    """How many images are worth one independent image."""
    return min(len(groups) / float(independent_counts(groups)[-1]), MAX_DESIGN_EFFECT)


def differences(
    held_out: Scores,
    batch: Scores,
    max_distance: float,
    *,
    grouped: bool,
    cosines: Features | None = None,
    offsets: Sequence[Features] = (),
) -> list[str]:
    """In words. Unless the batch is `grouped` by object, it is taken to have as many photographs of each.

    `cosines` are the `pair_cosines` of held-out images, and `offsets` are those of some of the batch's objects.
    """
    effects = design_effect(held_out.groups), design_effect((batch if grouped else held_out).groups)
    found = []
    unlike = held_out.distance > max_distance, batch.distance > max_distance
    if _more_often(*(_counts(each, 2, effect) for each, effect in zip(unlike, effects, strict=True))):
        found.append(f"{percent(unlike[1].mean())} of its images are unlike anything catalogued")
    if _higher(held_out.distance, batch.distance, effects):
        found.append("its images lie further from the catalogued ones than held-out images do")
    if _higher(-held_out.confidence, -batch.confidence, effects):
        found.append("the model is less sure of them")
    terms = max(held_out.predicted.max(), batch.predicted.max()) + 1
    if _mixes_differ(_counts(held_out.predicted, terms, effects[0]), _counts(batch.predicted, terms, effects[1])):
        found.append("the suggested terms come in other proportions")
    if cosines is not None and _depart_together(cosines, offsets, 1 if grouped else effects[1]):
        found.append("its images share traits that the catalogued ones lack")
    return found


def _depart_together(usual: Features, offsets: Sequence[Features], effect: float) -> bool:
    """Strangers lie to one side of the catalogue, even where it is so varied that they do not lie far from it."""
    if len(offsets) < 2 or not len(usual):
        return False
    return _higher(usual, pair_cosines(np.stack(offsets)), (1, effect**2), LEAST_PAIRS_SHIFT, PAIRS_LEVEL)


def _counts(values: np.ndarray, kinds: int, effect: float) -> Rows:
    return np.rint(np.bincount(values, minlength=kinds) / effect).astype(np.int64)


def _more_often(usual: Rows, batch: Rows) -> bool:
    """Fisher's exact test, on counts of no and yes."""
    if not (usual.sum() and batch.sum()) or batch[1] / batch.sum() - usual[1] / usual.sum() < LEAST_SHIFT:
        return False
    return bool(stats.fisher_exact([usual, batch], alternative="greater").pvalue < LEVEL)


def _higher(
    usual: Floats | Features,
    batch: Floats | Features,
    effects: tuple[float, float],
    least: float = LEAST_SHIFT,
    level: float = LEVEL,
) -> bool:
    """Mann and Whitney's test. The shift is the chance that one of the batch is above a usual one, less a half."""
    ordered = np.sort(usual)
    below = (np.searchsorted(ordered, batch, "left") + np.searchsorted(ordered, batch, "right")) / 2
    shift = below.mean() / len(usual) - 0.5
    deviation = np.sqrt((effects[0] / len(usual) + effects[1] / len(batch)) / 12)
    return bool(shift >= least and special.ndtr(-shift / deviation) < level)


def _mixes_differ(usual: Rows, batch: Rows) -> bool:
    """A G-test by permutation, since most terms are too rare for the chi-squared table."""
    if not (usual.sum() and batch.sum()):
        return False
    if np.abs(usual / usual.sum() - batch / batch.sum()).sum() / 2 < LEAST_MIX_SHIFT:
        return False
    both = usual + batch
    drawn = np.random.default_rng(0).multivariate_hypergeometric(both, batch.sum(), PERMUTATIONS)
    counts = np.vstack([batch, drawn])
    statistics = (special.xlogy(counts, counts) + special.xlogy(both - counts, both - counts)).sum(axis=1)
    return bool(np.mean(statistics >= statistics[0] - 1e-9) < LEVEL)
