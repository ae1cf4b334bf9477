"""Telling models apart by what they are, not by what they are called."""

import hashlib
import importlib.metadata
from dataclasses import asdict, dataclass

import numpy as np
import torch

from artbench.base.digests import digest_of
from artbench.base.home import cache_folder
from artbench.base.locks import locked
from artbench.base.memos import memoized, read_memo, remembered_digest, write_memo
from artbench.plugins.contract import OptimizerSpec
from artbench.plugins.registry import Found, Plugin
from artbench.training.networks import ModelBuilder


@dataclass(frozen=True, kw_only=True)
class Identity:
    key: str
    """Changes with the model's weights, code and preprocessing."""
    weights_digest: str | None
    parameters: int
    width: int


def identify(builder: ModelBuilder, plugin: Plugin) -> Identity:
    request, preprocessing = builder.request, builder.spec.preprocessing
    file_digest = remembered_digest(request.checkpoint) if request.checkpoint else None
    if request.checkpoint_key:  # two networks of one file are different weights
        file_digest = digest_of([file_digest, request.checkpoint_key])
    versions = [importlib.metadata.version(library) for library in ("torch", "timm")]
    known = [versions, preprocessing.mean, preprocessing.std, request.image_size, file_digest]
    if not plugin.builtin:
        return _examine(builder, digest_of([known, plugin.source_digest]), file_digest, builtin=False)
    # A built-in model's `build` is plain data that describes the network. So its key is the same on every machine,
    # and a later run need not import timm and build it to know it.
    key = digest_of([known, repr(builder.spec.build)])
    return Identity(**memoized(["model", key], lambda: asdict(_examine(builder, key, file_digest, builtin=True))))


def identify_optimizer(optimizer: Found[OptimizerSpec]) -> str:
    """A built-in optimizer's name stands for its settings: one with others gets a new name."""
    return optimizer.name if optimizer.plugin.builtin else optimizer.plugin.source_digest


def _examine(builder: ModelBuilder, known: str, file_digest: str | None, builtin: bool) -> Identity:
    backbone = builder.build()
    features, key, weights_digest = builder.sample_features(backbone), known, file_digest
    if not builtin:
        tensors_digest = state_digest(backbone.encoder) if builder.request.pretrained else None
        layout = [(name, type(module).__qualname__) for name, module in backbone.encoder.named_modules()]
        key = _behaviour_key(digest_of([known, tensors_digest, layout, backbone.width]), features.flatten().tolist())
        weights_digest = file_digest or tensors_digest
    parameters = sum(parameter.numel() for parameter in backbone.encoder.parameters())
    return Identity(key=key, weights_digest=weights_digest, parameters=parameters, width=backbone.width)


def state_digest(module: torch.nn.Module) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(module.state_dict().items()):
        if isinstance(tensor, torch.Tensor):
            digest.update(f"{name}{tuple(tensor.shape)}{tensor.dtype}".encode())
            digest.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def _behaviour_key(description: str, features: list[float]) -> str:
    """Code that no digest covers, such as an installed library, shows in the features of the sample inputs.

    Rounding differs between machines, so the answer is matched against earlier ones and not simply hashed.
    """
    file = cache_folder() / "models" / f"{description}.json"

    def match(answers: dict[str, list[float]]) -> str | None:
        for key, earlier in answers.items():
            if np.abs(np.subtract(features, earlier)).max() <= 1e-4 * np.abs(earlier).max():
                return key
        return None

    if key := match(read_memo(file) or {}):
        return key
    with locked(file.with_suffix(".lock")):
        answers = read_memo(file) or {}
        key = match(answers) or digest_of([description, features])
        write_memo(file, {key: features} | answers)
    return key
