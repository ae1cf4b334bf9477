"""Ridge regression of one-hot labels on two standardised blocks of features, for any mix of the blocks."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from artbench.tasks.table import Rows
from artbench.training.fitting import FoldData

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]


class Ridge:
    """Keeps the Gram matrix of the rows or of the columns, whichever is smaller.

    Every product goes through SciPy: NumPy brings another BLAS, and their idle threads spin against each other.
    """

    def __init__(self, data: FoldData, rows: Rows) -> None:
        self._data, self._rows, self._weights = data, rows, data.row_weights(rows)
        self._roots = np.sqrt(np.ones(len(rows)) if self._weights is None else self._weights, dtype=np.float32)[:, None]
        self._widths = [data.width, data.features(rows[:1]).shape[1] - data.width]
        self._mean, self._scale = data.standardisation(rows, self._weights)
        self._one_hot = data.labels[rows, None] == np.arange(data.classes)
        self._features: Floats | None = None
        self._is_dual = len(rows) <= sum(self._widths)
        if self._is_dual:
            self._features = np.concatenate([batch for _, batch in self._batches()])
            blocks = np.hsplit(self._features, [data.width])
            self._grams = [linalg.blas.ssyrk(1 / block.shape[1], block.T, trans=True) for block in blocks]
        else:
            self._gram = np.zeros((sum(self._widths),) * 2, np.float32, order="F")
            for _, batch in self._batches():
                linalg.blas.ssyrk(1, batch.T, 1, self._gram, overwrite_c=True)
            self._label_products = self._products(self._centred(self._one_hot)[1])

    def linear_map(self, share: float, strength: float, hinge_rounds: int = 0) -> tuple[Doubles, Doubles]:
        """The weight and bias for raw features, where the second block has this share of the Gram matrix.

        Each further round forgives the outputs that are past their targets, which leads to the squared hinge loss.
        """
        variances = np.repeat(np.divide([1 - share, share], self._widths), self._widths).astype(np.float32)[:, None]
        solve, roots = _solver(self._mixed_gram(share, variances), strength), np.sqrt(variances)

        def weight_for(targets: Floats, products: Floats | None = None) -> Any:
            if self._is_dual:
                return variances * self._products(solve(targets))
            return roots * solve(roots * (self._products(targets) if products is None else products))

        bias, targets = self._centred(self._one_hot)
        weight = weight_for(targets, None if self._is_dual else self._label_products)
        for _ in range(hinge_rounds):
            outputs = [linalg.blas.sgemm(1, batch.T, weight, trans_a=True) for _, batch in self._batches()]
            fitted = np.concatenate(outputs) / self._roots + bias
            bias, targets = self._centred(np.where(self._one_hot, np.maximum(fitted, 1), np.minimum(fitted, 0)))
            weight = weight_for(targets)
        raw = weight.T.astype(np.float64) * self._scale
        return raw, bias - (raw * self._mean).sum(axis=1)

    def _mixed_gram(self, share: float, variances: Floats) -> Any:
        if self._is_dual:
            return (1 - share) * self._grams[0] + share * self._grams[1]
        gram = np.multiply(self._gram, np.sqrt(variances), order="F")
        gram *= np.sqrt(variances).T
        return gram

    def _batches(self) -> Iterator[tuple[slice, Floats]]:
        """The standardised features, with each row times the root of its weight."""
        if self._features is not None:
            yield slice(None), self._features
            return
        for part, batch in self._data.feature_batches(self._rows):
            batch -= self._mean
            batch *= self._scale
            batch *= self._roots[part]
            yield part, batch

    def _centred(self, targets: NDArray[Any]) -> tuple[Doubles, Floats]:
        mean = np.average(targets, axis=0, weights=self._weights)
        return mean, (targets - mean).astype(np.float32) * self._roots

    def _products(self, targets: Floats) -> Any:
        return sum(linalg.blas.sgemm(1, batch.T, targets[part]) for part, batch in self._batches())


def _solver(gram: Floats, strength: float) -> Callable[[Floats], Floats]:
    """Reads the upper triangle of `gram`, and overwrites it."""
    # In fp32, less than this would be lost in rounding, and the matrix might not factorise.
    gram[np.diag_indices_from(gram)] += max(strength, 4 * np.finfo(np.float32).eps * gram.trace())
    return partial(linalg.cho_solve, linalg.cho_factor(gram, overwrite_a=True, check_finite=False), check_finite=False)
