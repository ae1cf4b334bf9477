"""Folding BatchNorm into the convolution before it, which saves a frozen network a pass over each feature map."""

import copy
from collections import Counter, OrderedDict
from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights


@torch.no_grad()
def fold_batch_norms(encoder: nn.Module, sample_inputs: Tensor, keep: Collection[str] = ()) -> nn.Module:
    """A folded copy if that gives the same features, else the encoder itself. The encoder is never changed.

    The convolutions named in `keep` go on giving their own outputs.
    """
    if not any(isinstance(module, nn.BatchNorm2d) for module in encoder.modules()):
        return encoder
    try:
        folded = copy.deepcopy(encoder).eval()
        pairs, expected = _trace_pairs(folded, sample_inputs)
        for convolution, norm in pairs:
            if convolution not in keep:
                _fold(folded, convolution, norm)
        same = (folded(sample_inputs) - expected).abs().max() <= 1e-4 * expected.abs().max()
    except Exception:  # whatever a plugin's network has against this, it can still run as it is
        return encoder
    return folded if same else encoder


def _trace_pairs(encoder: nn.Module, sample_inputs: Tensor) -> tuple[list[tuple[str, str]], Tensor]:
    """Watches one forward pass, since many networks cannot be traced symbolically."""
    names = {module: name for name, module in encoder.named_modules()}
    calls: Counter[str] = Counter()
    pairs: list[tuple[str, str]] = []
    latest: tuple[str, Tensor | None] = ("", None)

    def watch(module: nn.Module, inputs: tuple[Any, ...], output: Tensor) -> None:
        nonlocal latest
        calls[names[module]] += 1
        if isinstance(module, nn.Conv2d):
            latest = names[module], output
        elif inputs[0] is latest[1]:
            pairs.append((latest[0], names[module]))

    hooks = [module.register_forward_hook(watch) for module in names if isinstance(module, nn.Conv2d | nn.BatchNorm2d)]
    features = encoder(sample_inputs)
    for hook in hooks:
        hook.remove()
    return [pair for pair in pairs if calls[pair[0]] == calls[pair[1]] == 1], features


def _fold(encoder: nn.Module, convolution_name: str, norm_name: str) -> None:
    convolution: Any = encoder.get_submodule(convolution_name)
    norm: Any = encoder.get_submodule(norm_name)
    convolution.weight, convolution.bias = fuse_conv_bn_weights(
        convolution.weight, convolution.bias, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
    )
    # timm's norm layers carry their activation as a child.
    encoder.set_submodule(norm_name, nn.Sequential(OrderedDict(norm.named_children())))
