"""Protocol 1's intervals, kept so that its results verify: a bootstrap over groups, with draws from SHAKE."""

import hashlib
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from artbench.results.predictions import Predictions
from artbench.results.schema import Interval
from artbench.scoring.tallies import SCORES, fold_scores, tally_cells
from artbench.tasks.table import Rows

RESAMPLES = 1000
# Resamples are made in blocks of about this many numbers, which bounds memory on large tasks.
BLOCK_NUMBERS = 4_000_000


def bootstrap_intervals(predictions: Predictions) -> dict[str, Interval]:
    images, cells, shape = tally_cells(predictions)
    blocks = _resampled_counts(predictions.groups, images, cells, int(np.prod(shape)))
    means = np.concatenate([np.nanmean(fold_scores(block.reshape(-1, *shape)), axis=-1) for block in blocks], axis=1)
    ends = np.quantile(means, [0.025, 0.975], axis=1).T.tolist()
    return {name: (low, high) for name, (low, high) in zip(SCORES, ends, strict=True)}


def _resampled_counts(groups: Rows, images: Rows, cells: Rows, cell_count: int) -> Iterator[NDArray[np.float64]]:
    """Blocks of (resamples, cell_count) tallies, in which image `images[i]` counts once towards `cells[i]`."""
    _, numbered = np.unique(groups, return_inverse=True)
    group_count = int(numbered.max()) + 1
    ones = np.ones(len(cells), np.float32)
    tallies = sparse.csr_array((ones, (cells, numbered[images])), shape=(cell_count, group_count))
    block = max(1, BLOCK_NUMBERS // max(group_count, cell_count))
    for start in range(0, RESAMPLES, block):
        yield (tallies @ _times_drawn(group_count, start, min(start + block, RESAMPLES))).T.astype(np.float64)


@lru_cache(maxsize=4)
def _times_drawn(group_count: int, start: int, stop: int) -> NDArray[np.float32]:
    """(groups, resamples): how often each resample drew each group."""
    times = np.empty((stop - start, group_count), np.float32)
    for resample in range(start, stop):
        noise = np.frombuffer(hashlib.shake_128(f"resample {resample}".encode()).digest(4 * group_count), "<u4")
        times[resample - start] = np.bincount((noise.astype(np.int64) * group_count) >> 32, minlength=group_count)
    return np.ascontiguousarray(times.T)
