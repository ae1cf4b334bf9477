"""The tuned path gives what plain PyTorch gives, within rounding."""

import copy
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
from torch import nn
from torch.nn import functional

from artbench import Backbone
from artbench.plugins.registry import find_model, find_optimizer
from artbench.regimes import REGIMES
from artbench.training.devices import CPU, choose_device
from artbench.training.features import Extractor
from artbench.training.fitting import FoldData
from artbench.training.inputs import Normaliser
from artbench.training.loop import Training
from artbench.training.networks import ModelBuilder, classifier
from artbench.training.speedups.batch_norm import fold_batch_norms
from artbench.training.speedups.frozen import FrozenKernels
from artbench.training.speedups.onednn import conv2d_with_quick_gradient, linear_as_convolution, mkl_is_slow
from support import TINY

SIZE = 64
PIXELS = np.random.default_rng(0).integers(0, 256, (24, SIZE, SIZE, 3), np.uint8)
PLAIN_IMAGES = ((torch.from_numpy(PIXELS).permute(0, 3, 1, 2) / 255 - 0.5) / 0.1).contiguous()
NETWORKS = {"test_resnet": {}, "test_efficientnet": {}, "test_convnext": {}, "test_vit": {"img_size": SIZE}}
DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")),
    pytest.param("mps", marks=pytest.mark.skipif(not torch.backends.mps.is_available(), reason="no MPS device")),
]


def builder_of(encoder):
    """Each build is a fresh copy of `encoder`."""
    width = encoder.eval()(PLAIN_IMAGES[:1]).shape[1]
    spec = replace(find_model(TINY).spec, build=lambda _: Backbone(encoder=copy.deepcopy(encoder), width=width))
    return ModelBuilder.of(spec, SIZE, pretrained=False)


def timm_encoder(name):
    torch.manual_seed(0)
    encoder = timm.create_model(name, num_classes=0, **NETWORKS[name])
    for module in encoder.modules():
        if isinstance(module, nn.BatchNorm2d):  # away from the identity that a new one is
            for tensor in (module.weight, module.bias, module.running_mean, module.running_var):
                tensor.data.uniform_(0.5, 1.5)
    return encoder


def tolerance(device):
    return 1e-4 if device.precision == "fp32" else 5e-2


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", NETWORKS)
def test_features_are_the_plain_ones(name, device):
    encoder, device = timm_encoder(name), choose_device(device)
    expected = encoder.eval()(PLAIN_IMAGES).detach().numpy()
    features = Extractor(builder_of(encoder), device)(PIXELS)
    assert np.abs(features - expected).max() <= tolerance(device) * np.abs(expected).max()


@pytest.mark.parametrize("name", NETWORKS)
def test_features_do_not_depend_on_the_other_images_in_the_batch(name):
    extract = Extractor(builder_of(timm_encoder(name)), CPU)
    assert np.array_equal(extract(PIXELS[[13, 2, 7]]), extract(PIXELS)[[13, 2, 7]])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", NETWORKS)
def test_training_losses_are_the_plain_ones(name, device):
    encoder, device = timm_encoder(name), choose_device(device)
    builder, labels, rows = builder_of(encoder), np.arange(24) % 3, np.arange(24)
    network, normalise = classifier(builder, 3, 0, device).train(), Normaliser(builder.spec.preprocessing, device)
    plain = nn.Sequential(encoder, copy.deepcopy(network.head).cpu()).train()
    plain_optimizer = torch.optim.Adam(plain.parameters(), 1e-4)
    data = FoldData(
        inputs=lambda rows: normalise(PIXELS[rows]),
        labels=labels,
        train=rows,
        validation=rows,
        device=device,
        seed=0,
        optimizer=find_optimizer("adam").spec,
    )
    training = Training(network, REGIMES["ft"].recipe(lr=1e-4), data)
    for batch in torch.arange(24).repeat(2).split(8):
        loss = functional.cross_entropy(
            plain(PLAIN_IMAGES[batch]), torch.from_numpy(labels[batch]), label_smoothing=0.1
        )
        plain_optimizer.zero_grad()
        loss.backward()
        plain_optimizer.step()
        training.loss_sum.zero_()
        training.step(data.inputs(batch), batch)
        assert training.loss_sum.item() / 8 == pytest.approx(loss.item(), rel=10 * tolerance(device))


@pytest.mark.parametrize("shape", [(3, 48), (100, 48), (4, 50, 48), (2, 7, 7, 48)])
def test_a_linear_layer_as_a_convolution_has_the_same_values_and_gradients(shape):
    layer, inputs = nn.Linear(48, 20), torch.randn(shape, requires_grad=True)
    ours = linear_as_convolution(inputs, layer.weight, layer.bias)
    plain, wanted = layer(inputs), [inputs, *layer.parameters()]
    torch.testing.assert_close(ours, plain)
    gradients = [torch.autograd.grad(outputs.square().sum(), wanted) for outputs in (ours, plain)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("kernel", "stride", "is_exact"), [(5, 1, True), (3, 2, True), (3, 1, False)])
def test_slow_depthwise_convolutions_learn_in_fp32(kernel, stride, is_exact):
    layer, maps = nn.Conv2d(8, 8, kernel, stride, groups=8), torch.randn(2, 8, 12, 12).bfloat16().requires_grad_()
    with torch.autocast("cpu", torch.bfloat16):
        ours = conv2d_with_quick_gradient(maps, layer.weight, layer.bias, layer.stride, (0, 0), (1, 1), 8)
    gradient, exact = (torch.autograd.grad(each.sum(), layer.weight)[0] for each in (ours, layer(maps.float())))
    assert ours.dtype == torch.bfloat16
    assert torch.equal(gradient, exact) == is_exact
    assert (gradient - exact).norm() < 0.03 * exact.norm()


@pytest.mark.parametrize("name", ["test_resnet", "test_efficientnet"])
def test_batch_norms_are_folded_away(name):
    folded = fold_batch_norms(timm_encoder(name), PLAIN_IMAGES[:2])
    assert not any(isinstance(module, nn.BatchNorm2d) for module in folded.modules())


class Awkward(nn.Module):
    """Uses its convolution's output twice, and views a feature map."""

    def __init__(self):
        super().__init__()
        self.convolution, self.norm = nn.Conv2d(3, 4, 16, stride=16), nn.BatchNorm2d(4)
        self.norm.running_mean += 1

    def forward(self, images):
        maps = self.convolution(images)
        return (maps + self.norm(maps)).view(len(images), -1)


def test_a_network_that_allows_neither_folding_nor_channels_last_still_runs():
    encoder = Awkward().eval()
    features = Extractor(builder_of(encoder), CPU)(PIXELS)
    np.testing.assert_allclose(features, encoder(PLAIN_IMAGES).detach(), atol=1e-4)


@pytest.mark.parametrize("name", [*NETWORKS, "resnet26"])
def test_frozen_kernels_fuse_activations_and_shortcuts_and_change_nothing(name):
    encoder = timm_encoder(name) if name in NETWORKS else timm.create_model(name, num_classes=0, zero_init_last=False)
    encoder = fold_batch_norms(encoder.eval(), PLAIN_IMAGES[:2]).to(memory_format=torch.channels_last)
    images = PLAIN_IMAGES[:8].contiguous(memory_format=torch.channels_last)

    def passed(kernels):
        with torch.no_grad(), torch.profiler.profile() as profile, kernels:
            features = encoder(images)
        separate = ("aten::relu_", "aten::silu_", "aten::gelu", "aten::add_")
        return features, sum(event.name in separate for event in profile.events())

    (plain, before), (fused, after) = passed(nullcontext()), passed(FrozenKernels(torch.float32))
    torch.testing.assert_close(fused, plain, atol=1e-4 * plain.abs().max(), rtol=0)
    assert after < before or not mkl_is_slow()


class BeforeAndAfter(nn.Module):
    """Uses its convolution's output both before and after the activation."""

    def __init__(self):
        super().__init__()
        self.convolution = nn.Conv2d(3, 4, 16, stride=16)

    def forward(self, images):
        maps = self.convolution(images)
        return (functional.relu(maps) + maps).mean((2, 3))


def test_a_network_that_cannot_be_fused_gives_its_own_features():
    encoder = BeforeAndAfter().eval()
    features = Extractor(builder_of(encoder), CPU)(PIXELS)
    np.testing.assert_allclose(features, encoder(PLAIN_IMAGES).detach(), atol=1e-4)


class SideBranch(nn.Module):
    """Uses a linear layer's output again in a way that hides NaN. Two images are too few rows to fuse that layer."""

    def __init__(self, gate):
        super().__init__()
        self.linear, self.gate = nn.Linear(768, 4), gate

    def forward(self, images):
        tokens = self.linear(images.reshape(len(images), 16, 768))
        return self.gate(tokens).mean(1)


def gated(tokens):
    return functional.relu(tokens) + (tokens > 0)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("scripted", [False, True])
def test_an_output_that_was_never_computed_cannot_reach_the_features(monkeypatch, scripted):
    monkeypatch.setattr("artbench.training.speedups.frozen.mkl_is_slow", lambda: True)
    encoder = SideBranch(gated).eval()
    if scripted:
        script = torch.jit.script(gated)
        encoder.gate = lambda tokens: script(tokens)
    features = Extractor(builder_of(encoder), CPU)(PIXELS)
    np.testing.assert_allclose(features, encoder(PLAIN_IMAGES).detach(), atol=1e-4)
