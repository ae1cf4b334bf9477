"""A network's family, told from its layers, since no library records it."""

from typing import Any

HEAD_COUNTS = ("num_heads", "heads", "num_attention_heads")


def family_of(encoder: Any) -> str:
    """A convolution that only cuts patches does not count."""
    from torch import nn

    layers = list(encoder.modules())
    convolves = any(isinstance(layer, nn.Conv2d) and layer.kernel_size[0] > layer.stride[0] for layer in layers)
    if any(hasattr(layer, count) for layer in layers for count in HEAD_COUNTS):
        return "hybrid" if convolves else "transformer"
    return "cnn" if convolves else "mlp"
