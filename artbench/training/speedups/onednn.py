"""Quicker kernels for some kinds of layer on x86 CPUs. The network itself stays as its plugin built it."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from artbench.training.devices import Device, cpu_name
from artbench.training.speedups.attention import unfused_attention

Replacements = dict[Callable[..., Any], Callable[..., Any]]

# Below this many rows, setting oneDNN up costs more than it saves.
MIN_ROWS = 64
# On one thread, torch leaves the backward pass of a smaller batch to a slow kernel of its own.
MIN_BACKWARD_BATCH = 16
POINTWISE = (0, 0), (1, 1), (1, 1), 1
"""The padding, stride, dilation and groups of a 1×1 convolution."""


def has_onednn(device: Device) -> bool:
    return device.is_cpu and torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()


def mkl_is_slow() -> bool:
    """torch multiplies fp32 matrices with MKL, which runs at under half of oneDNN's rate on AMD processors."""
    return "AMD" in cpu_name()


def fast_kernels(device: Device) -> AbstractContextManager[Any]:
    """A context for an encoder's forward passes, with or without gradients."""
    if not has_onednn(device):
        return nullcontext()
    if device.precision == "fp32":
        return Replacing({functional.linear: linear_as_convolution}) if mkl_is_slow() else nullcontext()
    replacements: Replacements = {functional.conv2d: conv2d_with_quick_gradient}
    if mkl_is_slow():
        replacements[functional.scaled_dot_product_attention] = attention_with_quick_gradient
    return Replacing(replacements)


class Replacing(TorchFunctionMode):
    def __init__(self, replacements: Replacements) -> None:
        super().__init__()
        self._replacements = replacements

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        return self._replacements.get(func, func)(*args, **(kwargs or {}))


def attention_with_quick_gradient(*args: Any, **kwargs: Any) -> Tensor:
    """Without gradients it stays torch's own, which a frozen network's kernels are checked against."""
    attend = unfused_attention if torch.is_grad_enabled() else functional.scaled_dot_product_attention
    return attend(*args, **kwargs)


def conv2d_with_quick_gradient(*args: Any, **kwargs: Any) -> Tensor:
    """In bf16, the gradient of a depthwise convolution is up to 40 times as slow, unless it is 3×3 with stride 1."""
    match args:
        case (images, weight, bias, stride, padding, dilation, groups) if images.requires_grad:
            if groups > 1 and weight.shape[1] == 1 and (weight.shape[2:], stride) != ((3, 3), (1, 1)):
                with torch.autocast("cpu", enabled=False):
                    maps = functional.conv2d(images.to(weight.dtype), weight, bias, stride, padding, dilation, groups)
                return maps.to(images.dtype)
    return functional.conv2d(*args, **kwargs)


def linear_as_convolution(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """A 1×1 convolution has a backward pass too."""
    if input.dtype != torch.float32 or torch.is_autocast_enabled("cpu") or not is_large(input, weight):
        return functional.linear(input, weight, bias)
    batch = math.gcd(input.numel() // weight.shape[1], MIN_BACKWARD_BATCH)
    product = torch.mkldnn_convolution(as_maps(input, batch), as_maps(weight, len(weight)), bias, *POINTWISE)
    return as_rows(product, input)


def is_large(input: Tensor, weight: Tensor) -> bool:
    return weight.ndim == 2 and input.numel() >= MIN_ROWS * weight.shape[1]


def as_maps(rows: Tensor, batch: int) -> Tensor:
    """A view as channels-last feature maps that are one line high."""
    return rows.reshape(batch, 1, -1, rows.shape[-1]).permute(0, 3, 1, 2)


def as_rows(maps: Tensor, like: Tensor) -> Tensor:
    return maps.permute(0, 2, 3, 1).reshape(*like.shape[:-1], -1).contiguous()
