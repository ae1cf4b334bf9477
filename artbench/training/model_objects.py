"""Models that a Python caller gives as objects: a torch module, or a `ModelSpec`."""

import sys
from copy import deepcopy
from functools import cache
from itertools import chain
from typing import Any

import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from artbench.base.errors import ArtbenchError
from artbench.plugins.blame import blamed_on
from artbench.plugins.contract import Backbone, BuildRequest, ModelSpec, Preprocessing
from artbench.plugins.objects import MODULE_WEIGHTS, ObjectPlugin
from artbench.plugins.registry import Found
from artbench.training.devices import CPU
from artbench.training.object_digest import object_digest


def found_spec(spec: ModelSpec, code: object = None) -> Found[ModelSpec]:
    digest = object_digest(spec.build if code is None else code)
    return Found(spec, ObjectPlugin("python", None, None, lambda: sys.modules[__name__], digest))


def found_module(module: object, preprocessing: Preprocessing | None) -> Found[ModelSpec]:
    """A model whose every build is a copy of the module as it is now. The module itself is only read."""
    if not isinstance(module, nn.Module):
        raise ArtbenchError(
            f"The model cannot be a {type(module).__name__}.", "Give a name, a path, a torch module or a ModelSpec."
        )
    if not isinstance(preprocessing, Preprocessing | None):
        raise ArtbenchError(
            f"`preprocessing` cannot be a {type(preprocessing).__name__}.", "Give an artbench.Preprocessing."
        )
    name = type(module).__name__
    with blamed_on(f"The module {name!r} cannot be copied", "Give one that copy.deepcopy can copy to the CPU."):
        original = deepcopy(module).cpu().float().eval()

    @cache
    def width(size: int) -> int:
        with _NotUsing(module):
            return _width(original, size)

    def build(request: BuildRequest) -> Backbone:
        return Backbone(width=width(request.image_size), encoder=deepcopy(original))

    spec = ModelSpec(
        name=name,
        summary="A torch module that was given in Python",
        family="unknown",
        preprocessing=preprocessing or _preprocessing(original),
        weights=MODULE_WEIGHTS,
        build=build,
    )
    return found_spec(spec, original)


def _preprocessing(module: Any) -> Preprocessing:
    config = getattr(module, "pretrained_cfg", {})
    sizes = None
    if config.get("fixed_input_size") and not getattr(module, "dynamic_img_size", False):
        # timm leaves the config as it was when a model is created with another `img_size`.
        sizes = ((getattr(getattr(module, "patch_embed", None), "img_size", None) or config["input_size"])[-1],)
    return Preprocessing(
        mean=config.get("mean", IMAGENET_DEFAULT_MEAN), std=config.get("std", IMAGENET_DEFAULT_STD), sizes=sizes
    )


def _width(module: nn.Module, size: int) -> int:
    name = type(module).__name__
    remedy = "It must take (B, 3, size, size). For another size, give preprocessing=Preprocessing(…, sizes=(N,))."
    with blamed_on(f"The module {name!r} fails on {size}-pixel images", remedy), CPU.seeded(0), torch.no_grad():
        output = module(torch.zeros(2, 3, size, size))
    if not isinstance(output, Tensor) or output.ndim != 2:
        got = f"the shape {tuple(output.shape)}" if isinstance(output, Tensor) else f"a {type(output).__name__}"
        raise ArtbenchError(
            f"For two images, the module {name!r} returns {got}.", "Wrap it in one that returns a tensor (B, width)."
        )
    return output.shape[1]


class _NotUsing(TorchFunctionMode):
    """Stops a copy before it touches the module that it was copied from, as it does through a closure."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self._tensors = set(map(id, chain(module.parameters(), module.buffers())))

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not self._tensors.isdisjoint(map(id, chain(args, kwargs.values()))):
            raise ArtbenchError(
                "A copy of the module still uses the original's weights, as it does if `forward` is a lambda.",
                "Wrap it in a subclass of nn.Module whose forward reaches its layers through self.",
            )
        return func(*args, **kwargs)
