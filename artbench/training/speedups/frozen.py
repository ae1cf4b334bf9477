"""oneDNN's kernels for a frozen network: weights that are packed once, and fused activations and shortcuts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from artbench.training.speedups.attention import unfused_attention
from artbench.training.speedups.onednn import POINTWISE, as_maps, as_rows, is_large, mkl_is_slow

ACTIVATIONS: dict[Callable[..., Any], str] = {
    functional.relu: "relu",
    functional.silu: "swish",
    functional.hardswish: "hardswish",
    functional.gelu: "gelu",
}

# On a CPU, a small batch keeps the feature maps in the processor's cache.
CPU_BATCH_SIZE = 8
# Code that no mode sees, such as TorchScript, fails on this shape. NaN would not do: oneDNN's ReLU turns it into 0.
PLACEHOLDER_SHAPE = (0,) * 6


class FusedAway(Tensor):
    """The output of a layer that ran together with its activation, and so was never computed."""

    @classmethod
    def __torch_function__(cls, *args: Any, **kwargs: Any) -> Any:
        raise RuntimeError("a layer's output is used again after it was fused with its activation")


@dataclass
class Convolution:
    """One that has been asked for, and has not run yet."""

    images: Tensor
    packed_weight: Tensor
    bias: Tensor | None
    geometry: Sequence[Any]
    """Padding, stride, dilation and groups."""
    placeholder: Tensor
    """What the network was given for the output. It is empty until it is filled."""
    linear_input: Tensor | None = None
    shortcut: Tensor | None = None

    def takes_shortcut(self, other: Any) -> bool:
        """Only a 1×1 convolution of stride 1, as at the end of a bottleneck, whose output's shape is plain to see."""
        batch, _, *sides = self.images.shape
        outputs, _, *kernel = self.packed_weight.shape
        is_pointwise = kernel == [1, 1] and tuple(self.geometry[:2]) == POINTWISE[:2] and self.linear_input is None
        is_alike = isinstance(other, Tensor) and other.dtype == self.images.dtype
        return is_pointwise and is_alike and other.shape == (batch, outputs, *sides) and self.shortcut is None

    def run(self, activation: str = "none", approximate: str = "none") -> Tensor:
        operands = self.packed_weight, self.bias, *self.geometry
        algorithm = approximate if activation == "gelu" else ""
        convolve = torch.ops.mkldnn._convolution_pointwise
        if self.shortcut is None:
            maps: Tensor = convolve(self.images, *operands, activation, [], algorithm)
        else:
            maps = convolve.binary(self.images, self.shortcut, *operands, "add", None, activation, [], algorithm)
        return maps if self.linear_input is None else as_rows(maps, self.linear_input)

    def filled(self, output: Tensor) -> Tensor:
        self.placeholder.data = output
        return self.placeholder


class FrozenKernels(TorchFunctionMode):
    """Holds each convolution or linear layer back until the next operation shows what can be fused with it.

    It needs fixed weights and no gradients. A network that uses a layer's output both before and after its activation
    raises an error, so the caller tries a batch first.
    """

    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self._dtype = dtype
        self._packed: dict[tuple[int, torch.Size], tuple[Tensor, Tensor]] = {}
        self._waiting: Convolution | None = None
        self._layers: dict[Callable[..., Any], Callable[..., Convolution | None]] = {functional.conv2d: self._conv2d}
        if dtype == torch.bfloat16 or mkl_is_slow():
            self._layers[functional.linear] = self._linear

    def __exit__(self, *exception: Any) -> None:
        super().__exit__(*exception)  # type: ignore[no-untyped-call]
        self._fill()

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs, waiting = kwargs or {}, self._waiting
        if waiting and args and args[0] is waiting.placeholder:
            if func is Tensor.add_ and not kwargs and waiting.takes_shortcut(args[1]):
                waiting.shortcut = args[1]
                return waiting.placeholder
            if func in ACTIVATIONS and (waiting.shortcut is None or func is functional.relu):
                self._waiting = None
                output = waiting.run(ACTIVATIONS[func], kwargs.get("approximate", "none"))
                if kwargs.get("inplace"):
                    return waiting.filled(output)
                waiting.placeholder.__class__ = FusedAway
                return output
        self._fill()
        if func in self._layers and (convolution := self._layers[func](*args, **kwargs)):
            self._waiting = convolution
            return convolution.placeholder
        if func is functional.scaled_dot_product_attention and mkl_is_slow():
            return unfused_attention(*args, **kwargs)
        return func(*args, **kwargs)

    def _fill(self) -> None:
        if waiting := self._waiting:
            self._waiting = None
            waiting.filled(waiting.run())

    def _takes(self, inputs: Tensor, weight: Tensor) -> bool:
        """A part of a network that turns autocast off keeps its precision."""
        in_bf16 = self._dtype == torch.bfloat16
        castable = inputs.dtype == torch.float32 or (in_bf16 and inputs.dtype == torch.bfloat16)
        return isinstance(weight, nn.Parameter) and castable and torch.is_autocast_enabled("cpu") == in_bf16

    def _conv2d(self, *args: Any, **kwargs: Any) -> Convolution | None:
        match args:
            case (images, weight, bias, (_, _) as stride, (_, _) as padding, (_, _) as dilation, groups):
                if self._takes(images, weight) and images.ndim == 4 and images.stride(1) == 1:
                    return self._convolution(images, weight, bias, (padding, stride, dilation, groups))
        return None

    def _linear(self, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Convolution | None:
        if self._takes(input, weight) and is_large(input, weight):
            return self._convolution(as_maps(input, 1), weight, bias, POINTWISE, input)
        return None

    def _convolution(
        self, images: Tensor, weight: Tensor, bias: Tensor | None, geometry: Sequence[Any], rows: Tensor | None = None
    ) -> Convolution:
        key = id(weight), images.shape
        if key not in self._packed:
            kernel = (weight if rows is None else as_maps(weight, len(weight))).to(self._dtype)
            # The weight is kept too, so that its id cannot pass to another.
            self._packed[key] = weight, torch.ops.mkldnn._reorder_convolution_weight(kernel, *geometry, images.shape)
        bias = None if bias is None else bias.to(self._dtype)
        placeholder = torch.empty(PLACEHOLDER_SHAPE, dtype=self._dtype)
        return Convolution(images.to(self._dtype), self._packed[key][1], bias, geometry, placeholder, rows)
