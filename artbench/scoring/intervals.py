"""95% intervals: Wilson's score interval, extended to groups and to means over classes. Nothing here is random."""

import math
from statistics import NormalDist

import numpy as np
from scipy.optimize import brentq
from scipy.special import betaincinv, gammaincinv

from artbench.results.predictions import RANKS, Predictions
from artbench.results.schema import Interval
from artbench.scoring.design import PRIOR, Design, Floats

LEVEL = 0.95
Z_SQUARED = NormalDist().inv_cdf((1 + LEVEL) / 2) ** 2
# An interval is withheld by the table alone: a rule that looked at the answers would bias those that are left.
MIN_GROUPS = 10
MIN_DEGREES_OF_FREEDOM = 2.5
TYPICAL_CORRELATION = 0.2

# Results store these reasons and `verify` compares them, so their wording is part of the protocol.
FEW_GROUPS = "too few test images or groups carry the score"
RARE_CLASSES = "too many classes have under two test images or groups"
FEW_CLASSES = "with so few classes the score is always 100%"


def intervals(predictions: Predictions) -> dict[str, Interval | str]:
    """Each metric's interval, or why it has none."""
    design = Design(predictions.groups, predictions.labels, len(predictions.classes))
    weights = predictions.fold_weights()
    found = predictions.ranked == predictions.labels[:, None]
    shares = {
        name: _share(design, found[:, :top].any(axis=1).astype(float), weights)
        if top < len(predictions.classes)
        else FEW_CLASSES
        for name, top in (("accuracy", 1), ("top3", 3), ("top5", RANKS))
    }
    return shares | _class_means(design, predictions)


def _too_few_groups(design: Design, stratum_weights: Floats) -> bool:
    return (
        len(design.group_sizes) < MIN_GROUPS
        or round(design.degrees_of_freedom(stratum_weights, TYPICAL_CORRELATION), 9) < MIN_DEGREES_OF_FREEDOM
    )


def _share(design: Design, right: Floats, weights: Floats) -> Interval | str:
    """Wilson's interval at the effective sample size, as Korn and Graubard use it for surveys."""
    sizes, stratum_weights = design.stratum_sizes, np.bincount(design.strata, weights).astype(np.float64)
    if _too_few_groups(design, stratum_weights):
        return FEW_GROUPS
    share, correlation = min(float(weights @ right), 1.0), design.correlation(right)
    terms, squares = weights * design.residuals(right), float(weights @ weights)
    unrelated = terms**2 @ (sizes / np.maximum(sizes - 1, 1))[design.strata]
    assumed = np.average(design.design_effects(correlation), weights=stratum_weights)
    prior = PRIOR * squares / len(right)
    excess = design.variance(terms, correlation) - unrelated + prior * (assumed - 1)
    design_effect = max(1 + float(excess) / (share * (1 - share) * squares + prior), 0.1)
    t_squared = _t_squared(design, stratum_weights, correlation)
    k = t_squared * design_effect * squares
    centre, reach = share + k / 2, math.sqrt(k * share * (1 - share) + k * k / 4)
    variance = share * (1 - share) * design_effect * squares
    low, high = _skewed(
        (centre - reach) / (1 + k), (centre + reach) / (1 + k), share, _lumpiness(assumed, correlation), t_squared
    )
    return _widened_at_extremes(low, high, share, variance)


def _class_means(design: Design, predictions: Predictions) -> dict[str, Interval | str]:
    labels, predicted, count = predictions.labels, predictions.predicted, len(predictions.classes)
    right = (labels == predicted).astype(float)
    support, hits, false = (
        np.bincount(classes, each, count) for classes, each in ((labels, None), (labels, right), (predicted, 1 - right))
    )
    tested = support > 0
    strata = design.class_strata[tested]
    members = np.bincount(strata)
    if _too_few_groups(design, members / members.sum()):
        return {"balanced_accuracy": FEW_GROUPS, "macro_f1": FEW_GROUPS}
    correlation = design.correlation(right)
    effects = design.design_effects(correlation)
    lumpiness = _lumpiness(np.average(effects, weights=members), correlation)
    t_squared = _t_squared(design, members / members.sum(), correlation)

    def interval(values: Floats, sizes: Floats, classes: int, variance: float, bias: float, affected: int) -> Interval:
        """For a mean of `values`, which vary like shares of `sizes` images. A mistake lowers `affected` of them."""
        shares, weights = np.bincount(strata, values[tested]) / members, members / classes
        sizes = np.bincount(strata, sizes[tested]) / effects
        prior = PRIOR * np.mean((weights / sizes) ** 2)
        steadied = variance + affected * prior
        limit = t_squared * steadied / (weights**2 @ (shares * (1 - shares) / sizes) + prior)
        # It reaches past both the estimate and the estimate less its bias. Each can then be missed on one side only,
        # so the critical value falls (Imbens and Manski), here by half of what a known bias would allow.
        limit *= 1 - 0.15 * min(abs(bias) / math.sqrt(steadied), 1)
        mean = float(weights @ shares)
        down, up = _reach(shares, weights, sizes, limit), _reach(1 - shares, weights, sizes, limit)
        low, high = _skewed(mean - down, mean + up, mean, lumpiness, t_squared)
        return _widened_at_extremes(low - max(bias, 0), high - min(bias, 0), mean, variance)

    recall, classes = hits / np.maximum(support, 1), int(members.sum())
    variance = design.variance(design.residuals(right) / support[labels], correlation) / classes**2
    balanced = interval(recall, support.astype(np.float64), classes, variance, bias=0, affected=1)
    if (design.groups_per_class < 2).sum() > math.sqrt(count):
        return {"balanced_accuracy": balanced, "macro_f1": RARE_CLASSES}

    classes, total = int(np.count_nonzero(support + false)), np.maximum(support + hits + false, 1)
    f1 = 2 * hits / total
    # The slopes of a class's F1 in its hits and in its false positives give the variance, and its curvature the bias.
    slopes = np.where(right, ((2 - f1) / total)[labels], -(f1 / total)[predicted])
    variance = design.variance(slopes, correlation) / classes**2
    effect = np.zeros(count)
    effect[tested] = effects[strata]
    hits_variance = hits * (1 - recall) / np.maximum(1 - effect / np.maximum(support, 1), 0.5)
    bias = float(effect @ ((f1 * false - (2 - f1) * hits_variance) / total**2)) / classes
    macro_f1 = interval(f1, total / (2 - f1), classes, variance, bias, affected=2)
    return {"balanced_accuracy": balanced, "macro_f1": macro_f1}


def _reach(shares: Floats, weights: Floats, sizes: Floats, limit: float) -> float:
    """How far a weighted sum of binomial shares can fall before the score statistic reaches `limit`.

    For a Lagrange multiplier m, the likeliest shares have a closed form, and the statistic is m times the fall.
    """
    if not shares.any():
        return 0.0

    def fall(multiplier: float) -> float:
        k = multiplier * weights / sizes
        return float(weights @ (shares - 2 * shares / (1 + k + np.sqrt((1 - k) ** 2 + 4 * k * (1 - shares)))))

    high = limit
    while high * fall(high) < limit:
        high *= 8
    return fall(brentq(lambda multiplier: multiplier * fall(multiplier) - limit, 0, high))


def _lumpiness(design_effect: float, correlation: float) -> float:
    """How much more skewed a beta-binomial count is than a binomial one of the same variance, as a share of it."""
    return float((1 - 1 / design_effect) * (1 - correlation) / (1 + correlation))


def _skewed(low: float, high: float, estimate: float, lumpiness: float, t_squared: float) -> Interval:
    """Mistakes that come in lumps of varying size add skew, so the interval's longer side grows in step."""
    growth = (low + high - 2 * estimate) * lumpiness * Z_SQUARED / t_squared
    return low + min(growth, 0), high + max(growth, 0)


def _widened_at_extremes(low: float, high: float, estimate: float, variance: float) -> Interval:
    """After one or two mistakes or hits, a score interval stops short. Poisson's bound caps its misses at 7%."""
    if variance < 1e-20:
        return low, high
    distances = np.array([estimate, 1 - estimate])
    counts = np.maximum(distances**2 / variance, 1e-3)
    from_zero, from_one = distances * gammaincinv(counts, 0.07) / counts
    return min(low, float(from_zero)), max(high, float(1 - from_one))


def _t_squared(design: Design, stratum_weights: Floats, correlation: float) -> float:
    """The square of Student's critical value. SciPy's own quantile is good to only eight digits in some releases."""
    # Where a few outsize groups are what takes the count under five, it is too cautious.
    least = min(design.degrees_of_freedom(stratum_weights, 0), 5)
    degrees = max(design.degrees_of_freedom(stratum_weights, correlation), least)
    x = betaincinv(0.5, degrees / 2, LEVEL)
    return float(degrees * x / (1 - x))
