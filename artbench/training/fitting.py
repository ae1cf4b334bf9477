"""What a regime is given in order to learn, and what it gives back."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from artbench.base.digests import digest_of
from artbench.plugins.contract import OptimizerSpec
from artbench.tasks.table import Rows
from artbench.training.checkpoints import Checkpoint
from artbench.training.devices import Device
from artbench.training.inputs import Inputs, each_batch
from artbench.training.networks import ModelBuilder
from artbench.training.trials import Trial

HEAD_BATCH_SIZE = 2048


@dataclass(frozen=True, kw_only=True)
class FoldData:
    """What a regime is given for one fold. The test rows are not among it."""

    inputs: Inputs
    """Features for a frozen recipe, else images."""
    labels: Rows
    train: Rows
    validation: Rows
    device: Device
    seed: int
    balanced: bool = False
    """Whether every class is to count the same, in learning and in validation."""
    width: int = 0
    """Of the final features. Any further columns are the statistics of the layers."""
    builder: ModelBuilder | None = None
    optimizer: OptimizerSpec | None = None
    title: str = "Training"
    checkpoint: Checkpoint | None = None
    class_names: Sequence[str] = ()

    @property
    def classes(self) -> int:
        return int(self.labels.max()) + 1

    @property
    def train_and_validation(self) -> Rows:
        """Each row once, though a one-shot fold validates on its training rows."""
        return np.concatenate([self.train, self.validation[~np.isin(self.validation, self.train)]])

    def row_weights(self, rows: Rows) -> NDArray[np.float64] | None:
        """How much each of these rows counts, with a mean of 1. None if all count the same."""
        if not self.balanced:
            return None
        counts = np.bincount(self.labels[rows])
        return len(rows) / np.count_nonzero(counts) / counts[self.labels[rows]]

    def features(self, rows: Rows) -> NDArray[np.float32]:
        """A copy."""
        return self.inputs(torch.from_numpy(rows)).cpu().numpy()

    def feature_batches(self, rows: Rows) -> Iterator[tuple[slice, NDArray[np.float32]]]:
        """The features of one slice of the rows after the other, where a copy of them all would be too large."""
        for start in range(0, len(rows), HEAD_BATCH_SIZE):
            part = slice(start, start + HEAD_BATCH_SIZE)
            yield part, self.features(rows[part])

    def standardisation(
        self, rows: Rows, weights: NDArray[np.float64] | None = None
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Each feature's mean, and one over its standard deviation. That is zero for a constant feature."""
        shares = (np.ones(len(rows)) if weights is None else weights) / len(rows)

        def mean_of(function: Callable[[NDArray[np.float32]], NDArray[Any]]) -> Any:
            return sum(np.einsum("r,rf", shares[part], function(batch)) for part, batch in self.feature_batches(rows))

        mean = mean_of(np.asarray).astype(np.float32)
        deviation = np.sqrt(mean_of(lambda batch: np.square(batch - mean)), dtype=np.float32)
        varies = deviation > np.finfo(np.float32).resolution * np.abs(mean)
        return mean, np.divide(1, deviation, out=np.zeros_like(mean), where=varies)

    def linear_head(self, weight: NDArray[Any], bias: NDArray[Any]) -> nn.Module:
        head = nn.Linear(weight.shape[1], self.classes).requires_grad_(False)
        head.load_state_dict({"weight": torch.from_numpy(weight), "bias": torch.from_numpy(bias)})
        return head.to(self.device.target)

    def validate(self, head: nn.Module, value: float) -> Trial:
        """How a head that was fitted with this value does on the validation images."""
        return self.trial(self.validation_logits(head), value)

    def validation_logits(self, head: nn.Module) -> Tensor:
        return logits(head, self.inputs, self.validation, HEAD_BATCH_SIZE).cpu()

    def trial(self, outputs: Tensor, value: float) -> Trial:
        labels = torch.from_numpy(self.labels[self.validation])
        loss = cross_entropy(outputs.cpu(), labels, self.row_weights(self.validation)).item()
        return Trial(value=value, validation_loss=loss, validation_accuracy=self.validation_accuracy(outputs))

    def validation_accuracy(self, outputs: Tensor) -> float:
        right = outputs.argmax(1).cpu().numpy() == self.labels[self.validation]
        return float(np.average(right, weights=self.row_weights(self.validation)))


@dataclass
class History:
    train_loss: list[float] = field(default_factory=list)
    validation_loss: list[float] = field(default_factory=list)
    validation_accuracy: list[float] = field(default_factory=list)
    seconds: float = 0.0

    @property
    def epochs(self) -> int:
        return len(self.validation_loss)

    @property
    def best_epoch(self) -> int:
        """Counted from 1; 0 before the first."""
        return self.validation_loss.index(min(self.validation_loss)) + 1 if self.epochs else 0


@dataclass(frozen=True)
class Fit:
    network: nn.Module
    """A head for a frozen recipe, else the whole classifier."""
    chosen: float = 0.0
    trials: list[Trial] = field(default_factory=list)
    history: History = field(default_factory=History)
    hit_epoch_cap: bool = False
    batch_size: int = HEAD_BATCH_SIZE
    """How many inputs the network can take at once."""
    trained_parameters: int | None = None


def count_parameters(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


def cross_entropy(
    outputs: Tensor, labels: Tensor, weights: NDArray[np.float64] | None, label_smoothing: float = 0.0
) -> Tensor:
    """The mean over the rows, each times its weight."""
    if weights is None:
        return functional.cross_entropy(outputs, labels, label_smoothing=label_smoothing)
    losses = functional.cross_entropy(outputs, labels, label_smoothing=label_smoothing, reduction="none")
    return (losses * torch.from_numpy(weights).to(losses, non_blocking=True)).mean()


def derived_seed(*parts: object) -> int:
    return int(digest_of(parts)[:15], 16)


@torch.no_grad()
def logits(network: nn.Module, inputs: Inputs, rows: Rows, batch_size: int) -> Tensor:
    network.eval()
    return torch.cat([network(batch) for batch in each_batch(inputs, torch.from_numpy(rows).split(batch_size))])
