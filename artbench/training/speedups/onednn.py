"""Quicker kernels for the same arithmetic on x86 CPUs. The network itself stays as its plugin built it."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from artbench.training.devices import CPU, Device, cpu_name
from artbench.training.speedups.attention import unfused_attention

# Below this many rows, setting oneDNN up costs more than it saves.
MIN_ROWS = 64
# On one thread, torch leaves the backward pass of a smaller batch to a slow kernel of its own.
MIN_BACKWARD_BATCH = 16
BF16_TOLERANCE = 0.02


def fast_kernels(device: Device, frozen: bool = False) -> AbstractContextManager[Any]:
    """A context for an encoder's forward passes. `frozen` promises fixed weights and no gradients."""
    if not (device.is_cpu and torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()):
        return nullcontext()
    if device.precision == "fp32":
        # torch multiplies matrices with MKL, which runs at under half of oneDNN's rate on AMD processors.
        return OneDnn(torch.float32, frozen=frozen, linear="AMD" in cpu_name())
    # In bf16 torch uses oneDNN by itself, but converts and rearranges the weights at every call.
    packs = frozen and device.precision == "bf16" and _packs_bf16()
    return OneDnn(torch.bfloat16, frozen=True, linear=True) if packs else nullcontext()


@cache
@torch.no_grad()
def _packs_bf16() -> bool:
    """Whether this processor and this torch give plain torch's answers that way."""
    with CPU.seeded(0):
        convolutions = [nn.Conv2d(3, 32, 3, padding=1), nn.Conv2d(32, 32, 3, padding=1, groups=32, bias=False)]
        layers = nn.Sequential(*convolutions, nn.Linear(16, 48))
        images = torch.randn(2, 3, 16, 16).contiguous(memory_format=torch.channels_last)
    expected = layers(images)
    try:
        with torch.autocast("cpu", torch.bfloat16), OneDnn(torch.bfloat16, frozen=True, linear=True):
            return bool((layers(images) - expected).norm() < BF16_TOLERANCE * expected.norm())
    except RuntimeError:
        return False


class OneDnn(TorchFunctionMode):
    """Sends convolutions and linear layers to oneDNN, and rearranges frozen weights for it once, not at each call."""

    def __init__(self, dtype: torch.dtype, *, frozen: bool, linear: bool) -> None:
        super().__init__()
        self._dtype, self._frozen = dtype, frozen
        self._packed: dict[tuple[int, torch.Size], tuple[Tensor, Tensor]] = {}
        self._replacements: dict[Callable[..., Any], Callable[..., Any]] = {}
        if frozen:
            self._replacements[functional.conv2d] = self._conv2d
        if linear:
            self._replacements[functional.linear] = self._linear
        if dtype == torch.bfloat16 and "AMD" in cpu_name():
            self._replacements[functional.scaled_dot_product_attention] = unfused_attention

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        return self._replacements.get(func, func)(*args, **(kwargs or {}))

    def _takes(self, inputs: Tensor, weight: Tensor) -> bool:
        """A part of a network that turns autocast off keeps its precision."""
        if self._dtype == torch.float32:
            return inputs.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        return isinstance(weight, nn.Parameter) and inputs.dtype != torch.float64 and torch.is_autocast_enabled("cpu")

    def _conv2d(self, *args: Any, **kwargs: Any) -> Tensor:
        match args:
            case (
                Tensor() as images,
                nn.Parameter() as weight,
                bias,
                (_, _) as stride,
                (_, _) as padding,
                (_, _),
                _,
            ) if self._takes(images, weight) and images.ndim == 4 and images.stride(1) == 1:
                return self._convolve(images, weight, weight, bias, (padding, stride, *args[5:]))
        return functional.conv2d(*args, **kwargs)

    def _linear(self, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        """As a 1×1 convolution, which has a backward pass too."""
        if not self._takes(input, weight) or weight.ndim != 2 or input.numel() < MIN_ROWS * weight.shape[1]:
            return functional.linear(input, weight, bias)
        outputs, inputs = weight.shape
        batch = 1 if self._frozen else math.gcd(input.numel() // inputs, MIN_BACKWARD_BATCH)
        line = input.reshape(batch, 1, -1, inputs).permute(0, 3, 1, 2)
        kernel = weight.reshape(outputs, 1, 1, inputs).permute(0, 3, 1, 2)
        product = self._convolve(line, weight, kernel, bias, ((0, 0), (1, 1), (1, 1), 1))
        return product.permute(0, 2, 3, 1).reshape(*input.shape[:-1], outputs).contiguous()

    def _convolve(
        self, images: Tensor, weight: Tensor, kernel: Tensor, bias: Tensor | None, geometry: Sequence[Any]
    ) -> Tensor:
        """`kernel` is `weight` in four dimensions; `geometry` is padding, stride, dilation and groups."""
        if not (self._frozen and isinstance(weight, nn.Parameter)):
            return torch.mkldnn_convolution(images, kernel, bias, *geometry)
        key = id(weight), images.shape
        if key not in self._packed:
            # The weight is kept too, so that its id cannot pass to another.
            self._packed[key] = weight, _pack(kernel.to(self._dtype), geometry, images.shape)
        _, packed = self._packed[key]
        return _convolve_packed(
            images.to(self._dtype), packed, None if bias is None else bias.to(self._dtype), geometry
        )


def _pack(kernel: Tensor, geometry: Sequence[Any], input_shape: torch.Size) -> Tensor:
    packed: Tensor = torch.ops.mkldnn._reorder_convolution_weight(kernel, *geometry, input_shape)
    return packed


def _convolve_packed(images: Tensor, packed: Tensor, bias: Tensor | None, geometry: Sequence[Any]) -> Tensor:
    output: Tensor = torch.ops.mkldnn._convolution_pointwise(images, packed, bias, *geometry, "none", [], "")
    return output
