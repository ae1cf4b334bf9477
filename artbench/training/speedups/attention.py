"""The quicker of fused and unfused attention, which depends on the device."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from artbench.training.devices import Device

# Beyond this, the scores of all pairs no longer fit the processor's cache.
MAX_UNFUSED_TOKENS = 600
PIECES_OF_A_BATCH = 8


def fuse_attention(encoder: nn.Module, device: Device, frozen: bool) -> None:
    """timm leaves Swin's unfused. On a CPU, the fused kernel is slower in bf16 and has no gradient for the bias."""
    if not (device.is_cuda or (device.is_cpu and frozen and device.precision == "fp32")):
        return
    module: Any
    for module in encoder.modules():
        if type(module).__name__ == "WindowAttention" and hasattr(module, "fused_attn"):
            module.fused_attn = True


def unfused_attention(query: Tensor, key: Tensor, value: Tensor, *args: Any, **options: Any) -> Tensor:
    """In bf16, torch's fused kernel multiplies with MKL, which takes twice as long as this on AMD processors."""
    others = [*args, *(option for name, option in options.items() if name != "scale")]
    is_plain = not any(isinstance(option, Tensor) or option for option in others)  # no mask, dropout or causality
    if not is_plain or value.dtype != torch.bfloat16 or key.shape[-2] > MAX_UNFUSED_TOKENS:
        return functional.scaled_dot_product_attention(query, key, value, *args, **options)
    scale = query.shape[-1] ** -0.5 if options.get("scale") is None else options["scale"]
    is_batch = query.ndim > 2 and query.shape[:-2] == key.shape[:-2] == value.shape[:-2]
    if not (is_batch and torch.is_grad_enabled()):
        return _attend(query * scale, key, value)
    # A whole batch's scores, kept for the backward pass, would add a quarter to training's memory.
    pieces = zip(*(each.chunk(PIECES_OF_A_BATCH) for each in (query * scale, key, value)), strict=True)
    return torch.cat([checkpoint(_attend, *piece, use_reentrant=False) for piece in pieces])


def _attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    return (query @ key.mT).softmax(-1) @ value
