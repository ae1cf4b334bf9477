"""A vote among the nearest labelled images."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from artbench.tasks.table import Rows
from artbench.training.fitting import FoldData

# What a class's nearest image adds to its votes at most. It settles ties, and ranks the classes that have no vote.
TIE_BREAK = 0.01


class NeighbourVote(nn.Module):
    """Features to the logarithm of each class's votes, for one number of neighbours after the other."""

    directions: Tensor
    labels: Tensor

    def __init__(self, data: FoldData, rows: Rows, counts: Sequence[int]) -> None:
        super().__init__()
        self._counts, self._classes = counts, data.classes
        features = data.inputs(torch.from_numpy(rows))
        self.register_buffer("directions", functional.normalize(features, out=features))
        self.register_buffer("labels", data.device.put(torch.from_numpy(data.labels[rows])))

    def forward(self, features: Tensor) -> Tensor:
        cosines = functional.normalize(features) @ self.directions.T
        nearest = self.labels[cosines.topk(min(max(self._counts), len(self.labels))).indices]
        closest = cosines.new_full((len(features), self._classes), -1)
        closest.scatter_reduce_(1, self.labels.expand_as(cosines), cosines, "amax")
        tie_breaks, ones = TIE_BREAK * (closest + 2) / 3, torch.ones_like(nearest, dtype=cosines.dtype)
        return torch.cat([tie_breaks.scatter_add(1, nearest[:, :count], ones) for count in self._counts], dim=1).log()
