"""How far an image lies from the catalogued ones: a Mahalanobis distance, under probabilistic PCA of their features.

It needs only the catalogue's mean and main directions, so a model file can hold it without any image's features.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from artbench.collection.calibration import Floats
from artbench.tasks.table import Rows

Features = NDArray[np.float32]

MAX_IMAGES = 5_000
MAX_COMPONENTS = 64
# With nearly as many components as objects, the objects' own features could be worked out from them.
GROUPS_PER_COMPONENT = 10
TINY = 1e-6
# Images are compared in pairs, so only this many of a fold or a batch.
MAX_COMPARED = 100


@dataclass(frozen=True, kw_only=True)
class Novelty:
    mean: Features
    scale: Features
    components: Features
    variances: Features
    """Along each component, and last in each other direction."""

    @classmethod
    def of(cls, features: Features, groups: Rows, rows: Rows) -> "Novelty":
        """From these rows of the catalogue, which stand in random order."""
        from sklearn.utils.extmath import randomized_svd

        rows = rows[:MAX_IMAGES]
        sample, width = features[rows], features.shape[1]
        mean, deviation = sample.mean(axis=0), sample.std(axis=0)
        # A feature that hardly varies in the catalogue must not outweigh all others.
        scale = 1 / (deviation + deviation.mean() / 10 + TINY)
        sample = (sample - mean) * scale
        # Or one strange image would get a component of its own, which would show it and make its like look ordinary.
        lengths = np.linalg.norm(sample, axis=1, keepdims=True) + TINY
        sample *= np.minimum(1, np.median(lengths) / lengths)
        count = min(MAX_COMPONENTS, len(np.unique(groups[rows])) // GROUPS_PER_COMPONENT, width // 2)
        _, singular, components = randomized_svd(sample, max(count, 1), n_iter=2, random_state=0)
        along = singular[:count] ** 2 / len(rows)
        elsewhere = (np.square(sample).sum(axis=1).mean() - along.sum()) / (width - count)
        variances = np.maximum(np.append(along, elsewhere), TINY).astype(np.float32)
        return cls(mean=mean, scale=scale, components=components[:count], variances=variances)

    def distances(self, features: Features) -> Floats:
        distances: Floats = np.sqrt(np.square(self.offsets(features)).mean(axis=1, dtype=np.float64))
        return distances

    def offsets(self, features: Features) -> Features:
        """From the catalogue's mean, in units of its spread in each direction."""
        centred, deviations = (features - self.mean) * self.scale, np.sqrt(self.variances)
        along = centred @ self.components.T
        elsewhere = centred - along @ self.components
        offsets: Features = (along / deviations[:-1]) @ self.components + elsewhere / deviations[-1]
        return offsets


def pair_cosines(offsets: Features) -> Features:
    """For each pair of images, how far they depart from the catalogue in the same direction."""
    directions = offsets / (np.linalg.norm(offsets, axis=1, keepdims=True) + TINY)
    cosines: Features = (directions @ directions.T)[np.triu_indices(len(offsets), 1)]
    return cosines
