from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
from timm.layers import BatchNormAct2d
from torch import nn

from artbench import ArtbenchError, Backbone
from artbench.plugins.registry import find_model
from artbench.training.devices import CPU
from artbench.training.features import Extractor
from artbench.training.layers import WithLayerStatistics, layer_names
from artbench.training.networks import ModelBuilder
from artbench_zoo.models import MODELS
from support import TINY

BUILDER = ModelBuilder.of(find_model(TINY).spec, 32, pretrained=True)
PIXELS = np.random.default_rng(0).integers(0, 256, (5, 32, 32, 3), np.uint8)
IMAGES = (torch.from_numpy(PIXELS).permute(0, 3, 1, 2) / 255 - 0.5) / 0.1


def picked(encoder, monkeypatch, size=224):
    monkeypatch.setattr(ModelBuilder, "sample_inputs", lambda _: torch.empty(2, 3, size, size, device="meta"))
    monkeypatch.setattr("artbench.training.layers.fast_kernels", lambda _: torch.device("meta"))
    return layer_names(Backbone(encoder=encoder, width=1), BUILDER)


@pytest.mark.parametrize(
    ("name", "layers"),
    [
        ("resnet18", "maxpool layer1 layer2 layer3.0 layer3 layer4"),
        ("deit_tiny_patch16_224", "norm_pre blocks.2 blocks.4 blocks.6 blocks.8 norm"),
        ("swin_tiny_patch4_window7_224", "patch_embed layers.0 layers.1 layers.2.blocks.2 layers.2 norm"),
    ],
)
def test_the_layers_of_protocol_2(name, layers, monkeypatch):
    with torch.device("meta"):
        encoder = timm.create_model(name, num_classes=0)
    assert picked(encoder, monkeypatch) == layers.split()


@pytest.mark.parametrize("spec", MODELS, ids=lambda spec: spec.name)
def test_every_built_in_model_has_six_layers_and_its_declared_size(spec, monkeypatch):
    size = 224 if spec.weights else 256
    encoder = spec.build.outline(size)
    assert sum(each.numel() for each in encoder.parameters()) == spec.parameters
    assert encoder.head_hidden_size == spec.width
    assert len(set(picked(encoder, monkeypatch, size))) == 6


@pytest.mark.parametrize("needs_gradient", [False, True])
@pytest.mark.parametrize(
    "arrange",
    [lambda maps: maps, lambda maps: maps.permute(0, 2, 3, 1), lambda maps: (maps.flatten(2).mT, None)],
    ids=["channels first", "channels last", "tokens in a tuple"],
)
def test_statistics_are_taken_over_the_positions(arrange, needs_gradient):
    layer, pool = nn.Identity(), nn.Identity()
    layer.forward, pool.forward = arrange, lambda _: torch.ones(len(IMAGES), 1)
    features = WithLayerStatistics(nn.Sequential(layer, pool), ["0"])(IMAGES.clone().requires_grad_(needs_gradient))
    expected = [torch.ones(len(IMAGES), 1), IMAGES.mean((2, 3)), IMAGES.std((2, 3), correction=0)]
    torch.testing.assert_close(features, torch.cat(expected, 1))
    assert features.requires_grad == needs_gradient


def test_a_plugin_names_its_layers_and_gets_their_own_outputs():
    def build(request):
        backbone = BUILDER.build()
        backbone.encoder[1].running_mean += 1  # so that folding it into the convolution would show
        return replace(backbone, layers=(backbone.encoder[0],))

    builder = replace(BUILDER, spec=replace(BUILDER.spec, build=build))
    encoder = builder.build().encoder.eval().requires_grad_(False)
    maps = encoder[0](IMAGES)
    expected = torch.cat([encoder(IMAGES), maps.mean((2, 3)), maps.std((2, 3), correction=0)], 1)
    np.testing.assert_allclose(Extractor.with_layers(builder, CPU)(PIXELS), expected, atol=1e-5)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_scripted_encoder_still_gives_its_features():
    encoder = torch.jit.script(BUILDER.build().encoder.eval())
    builder = replace(BUILDER, spec=replace(BUILDER.spec, build=lambda _: Backbone(encoder=encoder, width=16)))
    np.testing.assert_allclose(Extractor.with_layers(builder, CPU)(PIXELS), encoder(IMAGES).detach(), atol=1e-5)


def builder_of(encoder, layers):
    backbone = Backbone(encoder=encoder, width=16, layers=layers)
    return replace(BUILDER, spec=replace(BUILDER.spec, build=lambda _: backbone))


@pytest.mark.parametrize(
    "pick",
    [lambda net: (net[0], nn.ReLU()), lambda net: ("0",), lambda net: net[0], lambda net: (net[4],)],
    ids=["of another network", "a name", "no tuple", "no feature map"],
)
def test_layers_that_cannot_be_read_are_refused(pick):
    encoder = BUILDER.build().encoder
    with pytest.raises(ArtbenchError, match="'tiny' names layers that cannot be read"):
        Extractor.with_layers(builder_of(encoder, pick(encoder)), CPU)


def test_the_activation_inside_a_folded_norm_can_be_named():
    encoder = nn.Sequential(nn.Conv2d(3, 16, 3), BatchNormAct2d(16), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    features = Extractor.with_layers(builder_of(encoder, (encoder[1].act,)), CPU)(PIXELS)
    np.testing.assert_allclose(features[:, 16:32], features[:, :16], atol=1e-5)


def test_a_layer_may_compute_in_fp64():
    encoder = nn.Sequential(nn.Identity(), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    features = WithLayerStatistics(encoder, ["0"])(IMAGES.double())
    torch.testing.assert_close(features[:, 3:6], IMAGES.mean((2, 3)))


def test_a_layer_that_is_changed_in_place_afterwards_has_a_gradient():
    encoder = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(inplace=True), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    images = IMAGES.clone().requires_grad_()
    WithLayerStatistics(encoder, ["0"])(images).sum().backward()
    assert images.grad.abs().sum() > 0
