"""The variance of a sum over test images, when the images of a group tend to be right or wrong together."""

import numpy as np
from numpy.typing import NDArray

from artbench.tasks.table import Rows

Floats = NDArray[np.float64]

PRIOR = 0.25
"""In mistakes, the weight of what is assumed where there are almost none: that a group fails as a whole."""


class Design:
    """How the test images fall into groups and strata. A cell is the images of one group in one stratum.

    Each class is a stratum, but the classes with a single group share one, since one group shows no spread.
    """

    def __init__(self, groups: Rows, labels: Rows, class_count: int) -> None:
        _, groups, self.group_sizes = np.unique(groups, return_inverse=True, return_counts=True)
        pairs, _ = np.unique(groups * class_count + labels, return_counts=True)  # quicker than without counts
        self.groups_per_class = np.bincount(pairs % class_count, minlength=class_count)
        own = self.groups_per_class > 1
        self.class_strata = np.where(own, np.cumsum(own) - 1, own.sum())
        self.strata = self.class_strata[labels]
        self.stratum_sizes = np.bincount(self.strata)
        count = len(self.stratum_sizes)
        cells, self._cells, self._sizes = np.unique(
            groups * count + self.strata, return_inverse=True, return_counts=True
        )
        self._cell_groups, self._cell_strata = np.divmod(cells, count)
        self._shares = self._sizes / self.stratum_sizes[self._cell_strata]

    def residuals(self, values: Floats) -> Floats:
        return values - (np.bincount(self.strata, values) / self.stratum_sizes)[self.strata]

    def correlation(self, right: Floats) -> float:
        """Between two images of a cell, as a one-way analysis of variance estimates it."""
        images, cells, residuals = len(right), len(self._sizes), self.residuals(right)
        if cells == images:
            return 0.0
        squares = residuals @ residuals
        within = (squares - (np.bincount(self._cells, residuals) ** 2 / self._sizes).sum()) / (images - cells)
        excess = max(squares - within * (images - len(self.stratum_sizes)), 0)
        between = excess / max(images - float(self._shares @ self._sizes), 1) + PRIOR / images
        return float(between / (between + within))

    def design_effects(self, correlation: float) -> Floats:
        """For each stratum, how many times the variance of as many unrelated images its mean has."""
        return np.bincount(self._cell_strata, self._cell_variances(correlation)) / self.stratum_sizes

    def variance(self, terms: Floats, correlation: float) -> float:
        """The cluster-robust variance of the sum of `terms`, less biased by Bell and McCaffrey's correction."""
        variances, shares = self._cell_variances(correlation), self._shares
        # A residual is smaller than an error, because its own cell pulls the stratum's mean towards it.
        kept = np.where(shares < 1, 1 - 2 * shares + shares**2 * self._stratum_totals(variances) / variances, 1)
        sums = np.bincount(self._cell_groups, np.bincount(self._cells, self.residuals(terms)) / np.sqrt(kept))
        return float(sums @ sums)

    def degrees_of_freedom(self, stratum_weights: Floats, correlation: float) -> float:
        """Satterthwaite's, for the variance of a weighted mean of the strata's means."""
        parts = self._cell_variances(correlation) * ((stratum_weights / self.stratum_sizes) ** 2)[self._cell_strata]
        parts /= parts.sum()
        spread = np.bincount(self._cell_groups, parts / np.sqrt(np.maximum(1 - self._shares, 0.5)))
        # An outsize group moves the estimate and its variance together, which thins the tails again. The factor is
        # the Edgeworth term 2(z² − 1)/(z² + 1).
        shared = np.bincount(self._cell_groups, parts - self._shares * self._stratum_totals(parts))
        # The variance of a lone image follows from its mean, so it costs no degree of freedom.
        inverse = (spread**2 - 1.17 * shared**2)[self.group_sizes > 1].sum()
        return float(1 / max(inverse, 1e-6))

    def _cell_variances(self, correlation: float) -> Floats:
        variances: Floats = self._sizes * (1 + (self._sizes - 1.0) * correlation)
        return variances

    def _stratum_totals(self, of_cells: Floats) -> Floats:
        return np.bincount(self._cell_strata, of_cells).astype(np.float64)[self._cell_strata]
