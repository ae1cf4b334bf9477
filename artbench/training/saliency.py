"""Where a classifier looks: Grad-CAM, gradient × activation and attention rollout.

Captum, grad-cam and TorchCAM have no rollout, so all that one of them would replace is `_evidence`.
"""

import math
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from artbench.plugins.contract import Saliency

Heat = NDArray[np.float32]


def heat_maps(encoder: nn.Module, head: nn.Module, saliency: Saliency, image: Tensor) -> tuple[Tensor, list[Heat]]:
    """The logits of one normalised image (1, 3, H, W), and a grid from 0 to 1 for each layer, shallowest first."""
    rollout = saliency.method == "attention-rollout"
    recorder = _Recorder()
    with ExitStack() as stack, torch.enable_grad():
        for layer in saliency.layers:
            stack.enter_context(layer.register_forward_pre_hook(recorder.enter_layer))
            stack.enter_context(layer.register_forward_hook(recorder.leave_layer))
        if rollout:
            stack.enter_context(recorder)
        logits: Tensor = head(encoder(image.clone().requires_grad_()))[0]
        outputs, attentions = recorder.outputs, recorder.attentions
        if not outputs:
            raise ValueError("the encoder calls none of its saliency layers")
        if rollout and len(attentions) < len(outputs):
            raise ValueError("a saliency layer computes no attention")
        # Against the other classes, since what all logits share decides nothing.
        score = logits.max() - logits.mean()
        gradients = torch.autograd.grad(score, outputs[-1:] if rollout else outputs)
    with torch.no_grad():
        if rollout:
            # The last gradient shows which tokens the head reads: the class token, or all patches if they are pooled.
            read = gradients[-1].norm(dim=-1).flatten()
            maps = _rollout(attentions, read, saliency.prefix_tokens)
        else:
            maps = [_evidence(*pair, saliency) for pair in zip(outputs, gradients, strict=True)]
        return logits.detach(), [_stretched(grid) for grid in maps]


def _evidence(activation: Tensor, gradient: Tensor, saliency: Saliency) -> Tensor:
    activation, gradient = _as_grid(activation[0], saliency), _as_grid(gradient[0], saliency)
    weights = gradient.mean(dim=(1, 2), keepdim=True) if saliency.method == "grad-cam" else gradient
    evidence = (weights * activation).mean(dim=0)
    # The usual cut at zero, unless the head's bias carries so much of the score that it would blank the map.
    return evidence.clamp(min=min(0, evidence.median().item()))


def _as_grid(output: Tensor, saliency: Saliency) -> Tensor:
    """A feature map or a sequence of tokens, as (channels, rows, columns)."""
    if output.ndim == 2:
        return _square(output[saliency.prefix_tokens :].T)
    return output.permute(2, 0, 1) if saliency.channels_last else output


def _square(tokens: Tensor) -> Tensor:
    side = math.isqrt(tokens.shape[-1])
    if side * side != tokens.shape[-1]:
        raise ValueError(f"{tokens.shape[-1]} tokens make no square grid, so prefix_tokens must be wrong")
    return tokens.reshape(*tokens.shape[:-1], side, side)


def _rollout(attentions: list[Tensor], read: Tensor, prefix_tokens: int) -> list[Tensor]:
    """Abnar and Zuidema's: the product of the layers' attention, each added to the skip connection."""
    flow = identity = torch.eye(len(read), device=read.device)
    maps = []
    for attention in attentions:
        if attention.shape != identity.shape:
            raise ValueError("the attention of a saliency layer is not among all its tokens")
        flow = (attention + identity) @ flow
        flow /= flow.max()
        maps.append(_square((read @ flow)[prefix_tokens:]))
    return maps


def _stretched(grid: Tensor) -> Heat:
    grid = grid - grid.min()
    return (grid / grid.max().clamp(min=torch.finfo(grid.dtype).tiny)).cpu().numpy()


class _Recorder(TorchFunctionMode):
    """Keeps each layer's output. As a mode it also keeps its attention, fused or not."""

    def __init__(self) -> None:
        super().__init__()
        self.outputs: list[Tensor] = []
        self.attentions: list[Tensor] = []
        self._latest: Tensor | None = None

    def enter_layer(self, layer: nn.Module, inputs: Any) -> None:
        self._latest = None

    def leave_layer(self, layer: nn.Module, inputs: Any, output: Any) -> Any:
        first = output[0] if isinstance(output, tuple) else output
        self.outputs.append(first)
        if self._latest is not None:
            # The strongest head, because the mean of a pretrained model's heads is too even to point anywhere.
            self.attentions.append(self._latest.detach().flatten(end_dim=-3).amax(dim=0))
        # The network goes on with a copy, which it may change in place.
        return (first.clone(), *output[1:]) if isinstance(output, tuple) else first.clone()

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is functional.multi_head_attention_forward:
            output = func(*args, **kwargs | {"need_weights": True, "average_attn_weights": False})
            self._latest = output[1]
            return output
        output = func(*args, **kwargs)
        if func is functional.scaled_dot_product_attention:
            self._latest = _fused_weights(*args, **kwargs)
        elif func in (torch.softmax, Tensor.softmax, functional.softmax):
            self._latest = output
        return output


def _fused_weights(query: Tensor, key: Tensor, value: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """The fused kernel returns weights times values, so with the identity for values it returns the weights."""
    identity = torch.eye(key.shape[-2], dtype=value.dtype, device=value.device).expand(*value.shape[:-1], -1)
    return functional.scaled_dot_product_attention(query, key, identity, *args, **kwargs)
