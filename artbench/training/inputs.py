"""Batches for a network: cached pixels, normalised and augmented on the device, or cached features."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from artbench.base.row_store import RowStore
from artbench.plugins.contract import Preprocessing
from artbench.protocol.recipes import TrainingRecipe
from artbench.training.devices import Device


class Inputs(Protocol):
    def __call__(self, rows: Tensor) -> Tensor:
        """The batch for these rows of the table. `rows` is on the host, the batch on the device."""


class Normaliser:
    """uint8 (B, H, W, 3) on the host to normalised float32 (B, 3, H, W) on the device, channels last."""

    def __init__(self, preprocessing: Preprocessing, device: Device) -> None:
        self._device = device
        self._mean = device.put(255 * torch.tensor(preprocessing.mean, dtype=torch.float32))
        self._std = device.put(255 * torch.tensor(preprocessing.std, dtype=torch.float32))

    def __call__(self, pixels: NDArray[np.uint8]) -> Tensor:
        batch, height, width, _ = pixels.shape
        # Whole lines at a time: with three values as the inner loop, a CPU cannot vectorise.
        lines = self._device.put(torch.from_numpy(pixels)).reshape(batch, height, -1).float()
        lines.sub_(self._mean.repeat(width)).div_(self._std.repeat(width))
        return lines.view(pixels.shape).permute(0, 3, 1, 2)


@dataclass(frozen=True)
class ImageInputs:
    pixels: RowStore
    keys: Sequence[str]
    normalise: Normaliser

    def __call__(self, rows: Tensor) -> Tensor:
        return self.normalise(self.pixels.read([self.keys[row] for row in rows.tolist()]))


class FeatureInputs:
    def __init__(self, features: NDArray[np.float32], device: Device) -> None:
        self._device = device
        self._features = torch.from_numpy(features).to(device.target)

    def __call__(self, rows: Tensor) -> Tensor:
        return self._features.index_select(0, self._device.put(rows))


def draw_transforms(recipe: TrainingRecipe, count: int, generator: torch.Generator) -> Tensor | None:
    """(count, 2, 3): each image's own flip and rotation, as one affine map."""
    if not recipe.flip and not recipe.rotation_degrees:
        return None
    turn, coin = torch.rand(2, count, generator=generator)
    angle = (2 * turn - 1) * math.radians(recipe.rotation_degrees)
    mirror = torch.where((coin < 0.5) & recipe.flip, -1.0, 1.0)
    cos, sin, zero = angle.cos(), angle.sin(), torch.zeros(count)
    return torch.stack([mirror * cos, -mirror * sin, zero, sin, cos, zero], dim=1).view(count, 2, 3)


def augment(images: Tensor, transforms: Tensor) -> Tensor:
    """Corners fill with zero, which is the mean colour."""
    grid = functional.affine_grid(transforms, list(images.shape), align_corners=False)
    return functional.grid_sample(images, grid, mode="bilinear", padding_mode="zeros", align_corners=False)
