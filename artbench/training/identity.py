"""Telling models apart by what they are, not by what they are called."""

import hashlib
import importlib.metadata
from dataclasses import asdict, dataclass

import numpy as np
import torch

from artbench.base.digests import digest_of
from artbench.base.home import cache_folder
from artbench.base.locks import locked
from artbench.base.memos import read_memo, remembered_digest, write_memo
from artbench.plugins.contract import Backbone
from artbench.plugins.registry import Plugin
from artbench.training.devices import CPU
from artbench.training.networks import Blueprint

LIBRARIES = ("torch", "torchvision", "timm")


@dataclass(frozen=True, kw_only=True)
class Identity:
    key: str
    """Changes with the model's weights, code and preprocessing."""
    weights_digest: str | None
    parameters: int
    width: int


def identify(blueprint: Blueprint, plugin: Plugin) -> Identity:
    request, preprocessing = blueprint.request, blueprint.spec.preprocessing
    file_digest = remembered_digest(request.checkpoint) if request.checkpoint else None
    versions = [importlib.metadata.version(library) for library in LIBRARIES]
    known = [plugin.source_digest, versions, preprocessing.mean, preprocessing.std, request.image_size, file_digest]
    if not plugin.builtin or (request.pretrained and not file_digest):
        return _examine(blueprint, digest_of(known), file_digest)
    # A built-in model depends on nothing else. So its key is the same on every machine, and a later run need not
    # import timm and build it to know it.
    spec = blueprint.spec
    key = digest_of([known, spec.summary, [spec.weights.source, spec.weights.revision] if spec.weights else spec.name])
    memo = cache_folder() / "models" / f"{key}.json"
    if remembered := read_memo(memo):
        return Identity(**remembered)
    identity = _identity(_tried(blueprint)[0], key, file_digest)
    write_memo(memo, asdict(identity))
    return identity


def _examine(blueprint: Blueprint, known: str, file_digest: str | None) -> Identity:
    backbone, features = _tried(blueprint)
    tensors_digest = state_digest(backbone.encoder) if blueprint.request.pretrained else None
    layout = [(name, type(module).__qualname__) for name, module in backbone.encoder.named_modules()]
    key = _behaviour_key(digest_of([known, tensors_digest, layout, backbone.width]), features.flatten().tolist())
    return _identity(backbone, key, file_digest or tensors_digest)


def _tried(blueprint: Blueprint) -> tuple[Backbone, torch.Tensor]:
    with CPU.seeded(0):
        backbone = blueprint.build()
        return backbone, blueprint.test_features(backbone)


def _identity(backbone: Backbone, key: str, weights_digest: str | None) -> Identity:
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
    """Code that no digest covers, such as an installed library, shows in what the model makes of the test card.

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
