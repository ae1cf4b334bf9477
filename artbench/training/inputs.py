"""Batches for a network: cached pixels, normalised and augmented on the device, or cached features."""

import math
from collections.abc import Iterable, Iterator, Sequence
from threading import Lock
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from artbench.base.parallel import chunks, in_parallel
from artbench.base.row_store import ROWS_PER_SHARD, RowStore
from artbench.plugins.contract import Preprocessing
from artbench.protocol.recipes import TrainingRecipe
from artbench.training.devices import Device


class Inputs(Protocol):
    def __call__(self, rows: Tensor) -> Tensor:
        """The batch for these rows of the table. `rows` is on the host, the batch on the device."""


class Normaliser:
    """uint8 (B, H, W, 3) to normalised float32 (B, 3, H, W) on the device, channels last."""

    def __init__(self, preprocessing: Preprocessing, device: Device) -> None:
        self._device = device
        self._mean = device.put(255 * torch.tensor(preprocessing.mean, dtype=torch.float32))
        self._std = device.put(255 * torch.tensor(preprocessing.std, dtype=torch.float32))

    def __call__(self, pixels: NDArray[np.uint8] | Tensor) -> Tensor:
        """An array is on the host, and a tensor on the device."""
        if isinstance(pixels, np.ndarray):
            pixels = self._device.put(torch.from_numpy(pixels))
        batch, height, width, _ = pixels.shape
        # Whole lines at a time: with three values as the inner loop, a CPU cannot vectorise.
        lines = pixels.reshape(batch, height, -1).float()
        lines.sub_(self._mean.repeat(width)).div_(self._std.repeat(width))
        return lines.view(pixels.shape).permute(0, 3, 1, 2)


def image_inputs(pixels: RowStore, keys: Sequence[str], normalise: Normaliser, device: Device) -> Inputs:
    """From the device's memory if the task's pixels fit there, and else from the cache."""
    first = pixels.read(keys[:1])
    if len(keys) * first.nbytes > device.spare_bytes():
        return StreamedImages(pixels, keys, normalise)
    resident = torch.empty(len(keys), *first.shape[1:], dtype=torch.uint8, device=device.target)
    for rows, shard in zip(resident.split(ROWS_PER_SHARD), chunks(keys, ROWS_PER_SHARD), strict=True):
        rows.copy_(torch.from_numpy(pixels.read(shard)))
    return lambda rows: normalise(resident.index_select(0, device.put(rows)))


class StreamedImages:
    def __init__(self, pixels: RowStore, keys: Sequence[str], normalise: Normaliser) -> None:
        pixels.keep_open(keys)
        self._pixels, self._keys, self.normalise, self._reading = pixels, keys, normalise, Lock()

    def __call__(self, rows: Tensor) -> Tensor:
        return self.normalise(self.read(rows.tolist()))

    def read(self, rows: Sequence[int]) -> NDArray[np.uint8]:
        with self._reading:
            return self._pixels.read([self._keys[row] for row in rows])


def each_batch(inputs: Inputs, batches: Iterable[Tensor]) -> Iterator[Tensor]:
    """`map(inputs, batches)`, where files are read ahead on another thread."""
    if not isinstance(inputs, StreamedImages):
        return map(inputs, batches)
    return map(inputs.normalise, in_parallel(inputs.read, (rows.tolist() for rows in batches), workers=1))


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
