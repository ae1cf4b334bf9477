"""Fused attention for Swin, which timm leaves off."""

from typing import Any

from torch import nn

from artbench.training.devices import Device


def fuse_attention(encoder: nn.Module, device: Device, frozen: bool) -> None:
    """On a CPU, the fused kernel gives no gradient for the position bias, and has been measured in fp32 only."""
    if not (device.is_cuda or (device.is_cpu and frozen and device.precision == "fp32")):
        return
    module: Any
    for module in encoder.modules():
        if type(module).__name__ == "WindowAttention" and hasattr(module, "fused_attn"):
            module.fused_attn = True
