"""The mean and standard deviation of each channel in a few of an encoder's layers, spread over its depth."""

import weakref
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from artbench.plugins.blame import blamed_on_spec
from artbench.plugins.contract import Backbone
from artbench.training.devices import CPU
from artbench.training.networks import ModelBuilder
from artbench.training.speedups.onednn import fast_kernels

LAYERS = 6


class _Output(NamedTuple):
    name: str
    depth: int
    """How many convolutions and linear layers have run by then."""


def layer_names(backbone: Backbone, builder: ModelBuilder) -> list[str]:
    """Those that the plugin names, or else the outermost module that ends in each sixth of the encoder's depth."""
    with blamed_on_spec(builder.spec, "fails in its forward pass"), fast_kernels(CPU):
        outputs, depth = _outputs(backbone.encoder.eval(), builder.sample_inputs())
    if backbone.layers:
        with blamed_on_spec(builder.spec, "names layers that cannot be read"):
            return _named_layers(backbone, {output.name for output in outputs})
    names = []
    for number in range(LAYERS):
        start, end = number * depth / LAYERS, (number + 1) * depth / LAYERS
        # Reversed, so that of a convolution, its norm and its activation, the last is taken.
        if inside := [output for output in reversed(outputs) if start < output.depth <= end]:
            names.append(min(inside, key=lambda each: (each.name.count("."), abs(2 * each.depth - start - end))).name)
    return names


def _named_layers(backbone: Backbone, readable: Collection[str]) -> list[str]:
    given = set(backbone.layers)
    names = [name for name, module in backbone.encoder.named_modules() if module in given and name in readable]
    if len(names) < len(given):
        raise ValueError(
            "each of Backbone.layers must be a module of the encoder that runs once, and gives a (B, C, H, W), "
            "(B, H, W, C) or (B, tokens, C) tensor"
        )
    return names


@torch.no_grad()
def _outputs(encoder: nn.Module, sample_inputs: Tensor) -> tuple[list[_Output], int]:
    """The modules that run once and give a feature map, in the order in which they end; and the whole depth."""
    outputs: list[_Output] = []
    calls: Counter[str] = Counter()
    modules, depth = dict(encoder.named_modules()), 0

    def record(name: str, output: Any) -> None:
        nonlocal depth
        calls[name] += 1
        depth += isinstance(modules[name], nn.Conv2d | nn.Linear)
        if (values := _feature_map(output)) is not None and len(values) == len(sample_inputs):
            outputs.append(_Output(name, depth))

    scripted = torch.jit.ScriptModule  # which takes no hooks
    with _watching(encoder, [name for name, each in modules.items() if not isinstance(each, scripted)], record):
        encoder(sample_inputs)
    once = [output for output in outputs if output.name and calls[output.name] == 1]
    return once, max((output.depth for output in once), default=0)


class WithLayerStatistics(nn.Module):
    """An encoder whose features are followed by the statistics of these layers."""

    def __init__(self, encoder: nn.Module, names: Sequence[str]) -> None:
        super().__init__()
        self.encoder = encoder
        self._statistics: list[Tensor] = []
        # The hooks stay in place between passes, or torch.compile could not trace them.
        weakref.finalize(self, _watching(encoder, names, partial(_add_statistics, self._statistics)).close)

    def forward(self, images: Tensor) -> Tensor:
        self._statistics.clear()
        features = self.encoder(images)
        return torch.cat([features.float(), *self._statistics], dim=1)


def _add_statistics(statistics: list[Tensor], name: str, output: Any) -> None:
    if (values := _feature_map(output)) is None:
        raise ValueError(f"its layer {name!r} gives no (B, C, H, W), (B, H, W, C) or (B, tokens, C) tensor")
    mean, variance = _moments(values)
    statistics.extend([mean, (variance + 1e-12).sqrt()])


def _moments(values: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the variance over the positions, in fp32."""
    if not values.is_cpu or values.requires_grad or values.dtype == torch.float64 or torch.compiler.is_compiling():
        # The gradient needs a copy, since the network may go on to change the values in place.
        variance, mean = torch.var_mean(values.to(torch.float32, copy=values.requires_grad), dim=1, correction=0)
        return mean, variance
    # On a CPU, BatchNorm's kernel is twenty times as quick. It has no gradient.
    unused = torch.zeros(values.shape[2])  # running statistics, whose type decides that of the answer
    means, variances = zip(*(torch.batch_norm_update_stats(image, unused, unused, 0) for image in values), strict=True)
    return torch.stack(means), torch.stack(variances)


def _watching(encoder: nn.Module, names: Sequence[str], record: Callable[[str, Any], None]) -> ExitStack:
    hooks = ExitStack()
    for name in names:
        hook = partial(lambda name, module, inputs, output: record(name, output), name)
        hooks.enter_context(encoder.get_submodule(name).register_forward_hook(hook))
    return hooks


def _feature_map(output: Any) -> Tensor | None:
    """A module's output as (batch, positions, channels). Images are square, which tells the channels' axis."""
    if isinstance(output, Mapping | tuple | list):
        output = next(iter(output.values() if isinstance(output, Mapping) else output), None)
    if not isinstance(output, Tensor) or output.ndim not in (3, 4):
        return None
    if output.ndim == 4:
        output = output.flatten(2).mT if output.shape[2] == output.shape[3] else output.flatten(1, 2)
    values: Tensor = output
    return values if values.shape[1] > 1 and values.is_floating_point() else None
