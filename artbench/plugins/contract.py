"""What a plugin supplies: two hooks that return specs. Specs are plain data and import torch only in builders."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import pluggy

if TYPE_CHECKING:
    from torch import nn
    from torch.optim import Optimizer

ENTRY_POINT_GROUP = "artbench"
# How the names of other libraries' models start. The built-in plugin makes their specs on demand.
LIBRARY_PREFIXES = ("timm:", "hf:", "open_clip:")
# The regimes for which an optimizer declares a rate. Any other takes its rate from one of these.
RATE_KEYS = ("ots", "ft", "scratch")

hookspec = pluggy.HookspecMarker(ENTRY_POINT_GROUP)
hookimpl = pluggy.HookimplMarker(ENTRY_POINT_GROUP)


def _require(spec: object, fields: str, wanted: str, valid: Callable[[Any], object]) -> None:
    """A wrong value is refused where it is written, not after hours of training when the result is put together."""
    for name in fields.split():
        if not valid(value := getattr(spec, name)):
            raise TypeError(f"{type(spec).__name__}.{name} must be {wanted}, not {value!r}")


def _is_text(value: object) -> bool:
    return isinstance(value, str)


def _are_names(values: object) -> bool:
    return isinstance(values, tuple | list) and all(map(_is_text, values))


def _are_numbers(values: object, above: float = 0, kind: Any = Real) -> bool:
    return isinstance(values, tuple | list) and all(
        isinstance(each, kind) and above < each < math.inf for each in values
    )


def _check_spec(spec: ModelSpec | OptimizerSpec) -> None:
    _require(spec, "name", "a word", lambda name: _is_text(name) and name.strip())
    _require(spec, "summary", "text", _is_text)
    _require(spec, "build", "a function", callable)
    _require(spec, "aliases", "a tuple of names", lambda names: isinstance(names, tuple | list))


@dataclass(frozen=True, kw_only=True)
class Preprocessing:
    """The normalisation that the weights were trained with, for pixels from 0 to 1."""

    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    sizes: tuple[int, ...] | None = None
    """The image sizes that the model takes; the one nearest the protocol's is used. None means any."""

    def __post_init__(self) -> None:
        _require(self, "mean", "three numbers", lambda mean: _are_numbers(mean, -math.inf) and len(mean) == 3)
        _require(self, "std", "three positive numbers", lambda std: _are_numbers(std) and len(std) == 3)
        _require(
            self, "sizes", "None or a tuple such as (224,)", lambda sizes: sizes is None or _are_numbers(sizes, 0, int)
        )


@dataclass(frozen=True, kw_only=True)
class Weights:
    source: str
    revision: str | None
    licence: str
    trained_on: str | None
    """None means undisclosed."""
    fetch: Callable[[], Path] | None = None
    """Downloads the weights unless they are at hand, and returns the file. `build` then gets it as `checkpoint`."""
    sha256: str | None = None
    """The digest that the fetched file must have, or its first digits."""
    download_bytes: int | None = None

    def __post_init__(self) -> None:
        _require(self, "source licence", "text", _is_text)
        _require(self, "revision trained_on sha256", "text or None", lambda text: text is None or _is_text(text))
        _require(self, "fetch", "a function or None", lambda fetch: fetch is None or callable(fetch))


@dataclass(frozen=True, kw_only=True)
class BuildRequest:
    pretrained: bool
    image_size: int
    checkpoint: Path | None = None
    """The file to take the pretrained weights from, if there is one."""
    checkpoint_key: str | None = None
    """Which of the file's networks to take, from `--weights FILE:KEY`. `build` must raise if there is none."""


@dataclass(frozen=True, kw_only=True)
class Saliency:
    """How to draw where an encoder looks."""

    method: Literal["grad-cam", "gradient-x-activation", "attention-rollout"]
    layers: tuple[nn.Module, ...]
    """Modules of the encoder, shallowest first."""
    channels_last: bool = False
    prefix_tokens: int = 0


@dataclass(frozen=True, kw_only=True)
class Backbone:
    encoder: nn.Module
    """Maps normalised images (B, 3, H, W) to pooled features (B, width)."""
    width: int
    saliency: Saliency | None = None
    layers: tuple[nn.Module, ...] = ()
    """The modules of the encoder whose outputs `multilayer` reads. By default it picks six, spread over the depth."""


@dataclass(frozen=True, kw_only=True)
class TextSide:
    """What an image–text model needs for `zero-shot`."""

    build: Callable[[BuildRequest, Sequence[str]], nn.Module]
    """Given one text for each class, returns a module that maps the encoder's features (B, width) to logits."""
    libraries: tuple[str, ...] = ()
    """As a model's, for those that only the text side needs."""

    def __post_init__(self) -> None:
        _require(self, "build", "a function", callable)
        _require(self, "libraries", "a tuple of package names", _are_names)


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    name: str
    summary: str
    family: str
    """ "cnn", "transformer", "mlp", "hybrid" or a word of your own."""
    preprocessing: Preprocessing
    weights: Weights | None
    build: Callable[[BuildRequest], Backbone]
    aliases: tuple[str, ...] = ()
    """Other names that find this spec. A result records `name`."""
    text_side: TextSide | None = None
    libraries: tuple[str, ...] = ()
    """The packages that make the model, as pip names them. Their versions are recorded, and key the cache."""
    revision: str | None = None
    """The commit that the model's configuration was read from."""
    earlier_weights: Mapping[int, Weights] = field(default_factory=dict, hash=False)
    """What a built-in model declared under an earlier protocol, whose results stay official."""
    parameters: int | None = None
    """Of a built-in model's encoder, like `width`. The verifier holds results to both without building it."""
    width: int | None = None

    def __post_init__(self) -> None:
        _check_spec(self)
        _require(self, "family", "text", _is_text)
        _require(self, "preprocessing", "a Preprocessing", lambda value: isinstance(value, Preprocessing))
        _require(self, "weights", "a Weights or None", lambda value: isinstance(value, Weights | None))
        _require(self, "text_side", "a TextSide or None", lambda value: isinstance(value, TextSide | None))
        _require(self, "libraries", "a tuple of package names", _are_names)
        _require(self, "revision", "text or None", lambda text: text is None or _is_text(text))


@dataclass(frozen=True, kw_only=True)
class OptimizerSpec:
    name: str
    summary: str
    lr: Mapping[str, float]
    """The default learning rate for each of "ots", "ft" and "scratch"."""
    build: Callable[[Iterable[Any], float], Optimizer]
    """Takes the parameters to train, and the rate."""
    aliases: tuple[str, ...] = ()
    needs_names: bool = False
    """`build` then gets (name, parameter) pairs: `encoder.` before the model's own names, and `head.` ones last."""
    needs_closure: bool = False
    """`step` then gets a function that takes the batch's loss and gradients again, and returns the loss."""

    def __post_init__(self) -> None:
        _check_spec(self)
        _require(self, "needs_names needs_closure", "True or False", lambda flag: isinstance(flag, bool))
        _require(
            self,
            "lr",
            f"a dict of positive rates whose keys are among {', '.join(RATE_KEYS)}",
            lambda lr: isinstance(lr, Mapping) and set(lr) <= set(RATE_KEYS) and _are_numbers([*lr.values()]),
        )


@hookspec
def artbench_models(requested: str | None) -> Iterable[ModelSpec]:
    """The plugin's models.

    `requested` is the name that the user asked for, or None when listing. Only a plugin that makes specs on demand
    needs to take it.
    """
    raise NotImplementedError


@hookspec
def artbench_optimizers(requested: str | None) -> Iterable[OptimizerSpec]:
    """The plugin's optimizers. `requested` is as for `artbench_models`."""
    raise NotImplementedError
