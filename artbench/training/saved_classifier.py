"""A fitted classifier as plain arrays, and back again."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from artbench.base.errors import ArtbenchError
from artbench.plugins.blame import blamed_on, blamed_on_spec
from artbench.plugins.contract import Backbone
from artbench.training.devices import CPU, Device
from artbench.training.features import Extractor
from artbench.training.inputs import Normaliser
from artbench.training.layers import WithLayerStatistics, layer_names
from artbench.training.networks import ModelBuilder, suited_device
from artbench.training.saliency import Heat, heat_maps
from artbench.training.speedups.onednn import fast_kernels

Floats = NDArray[np.float32]
Arrays = dict[str, NDArray[Any]]

# Rounding on another machine stays far below this share of the features' length.
TOLERANCE = 1e-3


def encoder_arrays(encoder: nn.Module, builder: ModelBuilder) -> Arrays:
    """The weights, and two pictures with their features, by which `restore_backbone` recognises the code."""
    size = builder.request.image_size
    chance = np.random.default_rng(0)
    blocks = chance.integers(256, size=(8, 8, 3), dtype=np.uint8)[np.ix_(*[np.arange(size) * 8 // size] * 2)]
    pictures = np.stack([blocks, chance.integers(256, size=blocks.shape, dtype=np.uint8)])
    state = encoder.cpu().eval().state_dict()
    return {f"encoder.{name}": _array(tensor) for name, tensor in state.items() if isinstance(tensor, Tensor)} | {
        "check.pictures": pictures,
        "check.features": _features(encoder, builder, pictures),
    }


def head_arrays(head: nn.Module) -> Arrays:
    return {f"head.{name}": _array(head.get_parameter(name)) for name in ("weight", "bias")}


def layer_arrays(builder: ModelBuilder) -> Arrays:
    """The layers whose statistics follow the features, by their places among the encoder's modules."""
    backbone = builder.build()
    names = [name for name, _ in backbone.encoder.named_modules()]
    return {"layers": np.array(list(map(names.index, layer_names(backbone, builder))), np.int64)}


def _layers(backbone: Backbone, arrays: Arrays) -> list[str]:
    names = [name for name, _ in backbone.encoder.named_modules()]
    return [names[place] for place in arrays.get("layers", ())]


def _array(tensor: Tensor) -> NDArray[Any]:
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).detach().cpu().contiguous().numpy()


@torch.no_grad()
def _features(encoder: nn.Module, builder: ModelBuilder, pictures: NDArray[np.uint8]) -> Floats:
    images = Normaliser(builder.spec.preprocessing, CPU)(pictures).contiguous()
    with fast_kernels(CPU):
        features: Floats = encoder(images).float().contiguous().numpy()
    return features


def restore_backbone(builder: ModelBuilder, arrays: Arrays, remedy: str) -> Backbone:
    """Refuses code that does not compute from these weights what was computed when they were stored."""
    changed = f"The code of {builder.spec.name!r} does not compute what it did with the fitted weights"
    backbone = builder.build(seed=1)  # not the seed of any stored encoder, so that a tensor left unrestored shows
    encoder, expected = backbone.encoder.eval(), arrays["check.features"]
    with blamed_on(changed, remedy):
        encoder.load_state_dict(_tensors(arrays, "encoder."))
        features = _features(encoder, builder, arrays["check.pictures"])
        same = np.linalg.norm(features - expected) <= TOLERANCE * np.linalg.norm(expected)
    if not same:
        raise ArtbenchError(f"{changed}: it gives other features for the same pictures.", remedy)
    return backbone


def restorable_arrays(builder: ModelBuilder) -> Arrays:
    """`encoder_arrays` of a fresh encoder, once it is shown that one with other random weights can be restored."""
    arrays = encoder_arrays(builder.build().encoder, builder)
    remedy = (
        "Make every tensor a parameter or a buffer, keep layers in an nn.ModuleList instead of a list, and build the "
        "same network whether or not request.pretrained is true."
    )
    restore_backbone(ModelBuilder.of(builder.spec, builder.request.image_size, pretrained=False), arrays, remedy)
    return arrays


def _tensors(arrays: Arrays, prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): torch.from_numpy(arrays[name]) for name in arrays if name.startswith(prefix)}


def _head(arrays: Arrays) -> nn.Module:
    classes, width = arrays["head.weight"].shape
    head = nn.Linear(width, classes, device="meta")
    head.load_state_dict(_tensors(arrays, "head."), assign=True)
    return head.requires_grad_(False)


def head_logits(arrays: Arrays, features: Floats) -> Floats:
    """A head may read the final features alone, which come first."""
    logits: Floats = _head(arrays)(torch.from_numpy(features[:, : arrays["head.weight"].shape[1]])).numpy()
    return logits


def feature_extractor(backbone: Backbone, builder: ModelBuilder, arrays: Arrays, device: Device) -> Extractor:
    device = suited_device(builder, device, backbone.encoder)
    return Extractor(builder, device, backbone.encoder, _layers(backbone, arrays))


class Explainer:
    """uint8 pixels (size, size, 3) to their logits and a map for each layer. Always in fp32."""

    def __init__(self, backbone: Backbone, builder: ModelBuilder, arrays: Arrays, device: Device) -> None:
        self._spec, self._device = builder.spec, device
        if backbone.saliency is None:
            raise ArtbenchError(
                f"The model {self._spec.name!r} does not say which layers to draw saliency maps from.",
                "Fit another model or, if it is your plugin, give its Backbone a `saliency` (see docs/labelling.md).",
            )
        self.saliency = backbone.saliency
        reads_layers = arrays["head.weight"].shape[1] > backbone.width
        self._encoder = WithLayerStatistics(backbone.encoder, _layers(backbone, arrays) if reads_layers else [])
        self._encoder.requires_grad_(False).to(device.target)
        self._head = _head(arrays).to(device.target)
        self._normalise = Normaliser(builder.spec.preprocessing, device)

    def __call__(self, pixels: NDArray[np.uint8]) -> tuple[Floats, list[Heat]]:
        with self._device.working(), blamed_on_spec(self._spec, "gives no saliency map"):
            image = self._normalise(pixels[None]).contiguous()
            logits, maps = heat_maps(self._encoder, self._head, self.saliency, image)
        return logits.cpu().numpy(), maps
