"""Ridge regression of one-hot labels on two standardised blocks of features, for any mix of the blocks."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from artbench.tasks.table import Rows
from artbench.training.fitting import FoldData

Floats = NDArray[np.float32]


class Ridge:
    """Keeps the Gram matrix of the rows or of the columns, whichever is smaller.

    Every product goes through SciPy: NumPy brings another BLAS, and their idle threads spin against each other.
    """

    def __init__(self, data: FoldData, rows: Rows) -> None:
        weights = data.row_weights(rows)
        self._widths = [data.width, data.features(rows[:1]).shape[1] - data.width]
        self._mean, self._scale = data.standardisation(rows, weights)
        self._bias = np.bincount(data.labels[rows], weights, data.classes) / len(rows)
        self._is_dual = len(rows) <= sum(self._widths)
        batches = self._batches(data, rows, np.ones(len(rows)) if weights is None else weights)
        if self._is_dual:
            self._features, self._targets = map(np.concatenate, zip(*batches, strict=True))
            blocks = np.hsplit(self._features, [data.width])
            self._grams = [linalg.blas.ssyrk(1 / block.shape[1], block.T, trans=True) for block in blocks]
            return
        self._gram = np.zeros((sum(self._widths),) * 2, np.float32, order="F")
        self._products = np.zeros((len(self._gram), data.classes), np.float32)
        for features, targets in batches:
            linalg.blas.ssyrk(1, features.T, 1, self._gram, overwrite_c=True)
            self._products += linalg.blas.sgemm(1, features.T, targets)

    def _batches(self, data: FoldData, rows: Rows, weights: NDArray[np.float64]) -> Iterator[tuple[Floats, Floats]]:
        for part, features in data.feature_batches(rows):
            roots = np.sqrt(weights[part, None], dtype=np.float32)
            one_hot = data.labels[rows[part], None] == np.arange(data.classes)
            yield (features - self._mean) * self._scale * roots, (one_hot - self._bias).astype(np.float32) * roots

    def linear_map(self, share: float, strength: float) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The weight and bias for raw features, where the second block has this share of the Gram matrix."""
        variances = np.repeat(np.divide([1 - share, share], self._widths), self._widths).astype(np.float32)[:, None]
        if self._is_dual:
            duals = _solve((1 - share) * self._grams[0] + share * self._grams[1], self._targets, strength)
            weight = variances * linalg.blas.sgemm(1, self._features.T, duals)
        else:
            roots = np.sqrt(variances)
            gram = np.multiply(self._gram, roots, order="F")
            gram *= roots.T
            weight = roots * _solve(gram, roots * self._products, strength)
        raw = weight.T.astype(np.float64) * self._scale
        return raw, self._bias - (raw * self._mean).sum(axis=1)


def _solve(gram: Floats, targets: Floats, strength: float) -> Floats:
    """Reads the upper triangle of `gram`, and overwrites it."""
    # In fp32, less than this would be lost in rounding, and the matrix might not factorise.
    gram[np.diag_indices_from(gram)] += max(strength, 4 * np.finfo(np.float32).eps * gram.trace())
    factor = linalg.cho_factor(gram, overwrite_a=True, check_finite=False)
    solution: Floats = linalg.cho_solve(factor, targets, check_finite=False)
    return solution
