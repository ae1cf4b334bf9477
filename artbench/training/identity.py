"""Telling models and optimizers apart by what they are and do, not by what they are called."""

import hashlib
import importlib.metadata
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import nn

from artbench.base.digests import digest_of
from artbench.base.errors import ArtbenchError
from artbench.base.home import cache_folder
from artbench.base.locks import locked
from artbench.base.memos import memoized, read_memo, write_memo
from artbench.plugins.contract import Backbone, OptimizerSpec
from artbench.plugins.registry import Found, Plugin
from artbench.tasks.loading import TaskData
from artbench.training.devices import CPU
from artbench.training.inputs import Normaliser
from artbench.training.layers import layer_names
from artbench.training.networks import ModelBuilder
from artbench.training.optimizers import build_optimizer

COMPARED_IMAGES = 8
# Rounding on another machine stays below this share of the largest value.
TOLERANCE = 1e-4
SAMPLE_LR, SAMPLE_STEPS = 0.0137, 12
SAMPLE_SHAPES = {"encoder.blocks.0.weight": (4, 4, 3, 3), "head.weight": (4, 4), "head.bias": (4,)}

Behaviour = dict[str, list[float]]


@dataclass(frozen=True, kw_only=True)
class Identity:
    key: str
    """Changes with the model's weights, code and preprocessing."""
    weights_digest: str | None
    parameters: int
    width: int
    state_digest: str | None = None
    """Of a plugin's pretrained tensors."""


def identify_builtin(builder: ModelBuilder) -> Identity:
    """Its `build` is plain data that describes the network, so a later run need not import timm to know it."""

    def sizes() -> tuple[int, int]:
        backbone = builder.build()
        builder.sample_features(backbone)
        return _parameters(backbone), backbone.width

    key = digest_of([_description(builder), repr(builder.spec.build)])
    parameters, width = memoized(["model", key], sizes)
    return Identity(key=key, weights_digest=builder.checkpoint_digest, parameters=parameters, width=width)


def identify_plugin_model(builder: ModelBuilder, backbone: Backbone, plugin: Plugin, data: TaskData) -> Identity:
    """Code and settings that no digest covers show in what the model makes of a few of the task's own images."""
    encoder, spec = backbone.encoder, builder.spec
    tensors_digest = state_digest(encoder) if builder.request.pretrained else None
    layout = [(name, type(module).__qualname__, _numbers(module)) for name, module in encoder.named_modules()]
    description = [_description(builder), plugin.source_digest, spec.name, tensors_digest, layout, backbone.width]
    description += layer_names(backbone, builder) if backbone.layers else []
    pixels, normalise = data.pixels(builder.request.image_size), Normaliser(spec.preprocessing, CPU)

    def features_of(digests: list[str]) -> Behaviour:
        features = builder.sample_features(backbone, normalise(pixels.read(digests)).contiguous())
        return dict(zip(digests, features.tolist(), strict=True))

    return Identity(
        key=_behaviour_key(description, set(data.digests), features_of),
        weights_digest=builder.checkpoint_digest or tensors_digest,
        parameters=_parameters(backbone),
        width=backbone.width,
        state_digest=tensors_digest,
    )


def require_declared_weights(builder: ModelBuilder, identity: Identity) -> None:
    """A plugin that keeps tensors between builds would carry one fold's training, and test images, into the next."""
    if identity.state_digest and state_digest(builder.build().encoder) != identity.state_digest:
        raise ArtbenchError(
            f"The model {builder.spec.name!r} no longer has the weights that it had when the run began.",
            "Make its build return a new network each time, with the same weights.",
        )


def identify_optimizer(optimizer: Found[OptimizerSpec]) -> str:
    """A plugin's settings may come from a file or the environment, so they are read from the optimizer itself."""
    if optimizer.plugin.builtin:  # with other settings, it would have another name
        return optimizer.name
    settings: list[object] = []
    moves = [0.0]
    # One that needs a GPU cannot be tried here. Any other fault shows again in training, with its cause.
    with CPU.seeded(0), suppress(Exception):
        named = {name: nn.Parameter(torch.randn(shape)) for name, shape in SAMPLE_SHAPES.items()}
        parameters = list(named.values())
        start, built = nn.utils.parameters_to_vector(parameters), build_optimizer(optimizer.spec, named, SAMPLE_LR)
        settings += [type(built).__qualname__, _numbers(getattr(built, "__dict__", None))]
        if callable(train := getattr(built, "train", None)):
            train()
        for step in range(SAMPLE_STEPS):
            for parameter in parameters:
                parameter.grad = torch.randn_like(parameter) * 10.0 ** (step % 4 - 2)
            if optimizer.spec.needs_closure:
                closure = partial(_sample_loss, parameters, [torch.randn_like(each) for each in parameters])
                closure()
                built.step(closure)
            else:
                built.step()
        moves = (nn.utils.parameters_to_vector(parameters) - start).nan_to_num(0, 0, 0).tolist()
    return _behaviour_key(
        [optimizer.plugin.source_digest, optimizer.name, settings], ["steps"], lambda _: {"steps": moves}
    )


@torch.enable_grad()
def _sample_loss(parameters: list[nn.Parameter], targets: list[torch.Tensor]) -> Any:
    for parameter in parameters:
        parameter.grad = None
    loss: Any = sum((each - target).square().sum() for each, target in zip(parameters, targets, strict=True))
    loss.backward()
    return loss.detach()


def state_digest(module: torch.nn.Module) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(module.state_dict().items()):
        if isinstance(tensor, torch.Tensor):
            digest.update(f"{name}{tuple(tensor.shape)}{tensor.dtype}".encode())
            digest.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def _parameters(backbone: Backbone) -> int:
    return sum(parameter.numel() for parameter in backbone.encoder.parameters())


def _description(builder: ModelBuilder) -> object:
    versions = [importlib.metadata.version(library) for library in ("torch", "timm", *builder.spec.libraries)]
    preprocessing = builder.spec.preprocessing
    return versions, preprocessing.mean, preprocessing.std, builder.request.image_size, builder.checkpoint_digest


def _numbers(value: object, depth: int = 5) -> object:
    """The numbers among an object's attributes, such as a rate of dropout or of weight decay."""
    if isinstance(value, Real):
        return float(value)
    if depth and isinstance(value, list | tuple):
        return [_numbers(each, depth - 1) for each in value]
    if depth and isinstance(value, Mapping):
        # A module's children are described by themselves.
        return {
            key: _numbers(each, depth - 1) for key, each in value.items() if isinstance(key, str) and key != "_modules"
        }
    return _numbers(vars(value), depth) if isinstance(value, nn.Module | torch.optim.Optimizer) else None


def _behaviour_key(description: object, cases: Collection[str], observe: Callable[[list[str]], Behaviour]) -> str:
    """The key of an earlier run that had this description and behaved alike on some of these cases, or a new one.

    Rounding differs between machines, so behaviour is compared and not simply hashed.
    """
    file = cache_folder() / "models" / f"{digest_of(description)}.json"
    with locked(file.with_suffix(".lock")):
        known: dict[str, Behaviour] = read_memo(file) or {}
        for key, earlier in known.items():
            shared = [case for case in earlier if case in cases]
            if 2 * len(shared) > len(earlier) and all(
                _close(now, earlier[case]) for case, now in observe(shared).items()
            ):
                return key
        behaviour = observe(sorted(cases)[:COMPARED_IMAGES])
        key = digest_of([description, behaviour])
        write_memo(file, known | {key: behaviour})
    return key


def _close(now: list[float], earlier: list[float]) -> bool:
    return len(now) == len(earlier) and np.allclose(now, earlier, rtol=0, atol=TOLERANCE * np.abs(earlier).max())
