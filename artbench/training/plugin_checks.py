"""Trying a plugin's model or optimizer on the runner's own code, with a few made-up images.

Each check raises an ArtbenchError that says what to change, or returns a remark or None.
"""

import tempfile
from collections import OrderedDict
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from artbench.base.errors import ArtbenchError, some_of
from artbench.plugins.blame import blamed_on_spec
from artbench.plugins.contract import Backbone, OptimizerSpec
from artbench.protocol.recipes import Recipe, TrainingRecipe
from artbench.training.checkpoints import Checkpoint
from artbench.training.devices import CPU, Device
from artbench.training.features import Extractor
from artbench.training.fitting import FoldData, History
from artbench.training.inputs import FeatureInputs, Inputs, Normaliser
from artbench.training.layers import layer_names
from artbench.training.loop import Training
from artbench.training.networks import ModelBuilder, suited_device
from artbench.training.optimizers import build_optimizer, trainable_parameters

if TYPE_CHECKING:
    from artbench.regimes.regime import Regime

CLASSES = 2
# A share of the features' size. Rounding stays far below it.
TOLERANCE = 1e-3
SOLVED_LOSS = 0.25


def _close(first: Tensor, second: Tensor) -> bool:
    return bool((first - second).norm() <= TOLERANCE * second.norm())


def _differing(first: nn.Module, second: nn.Module) -> list[str]:
    others = second.state_dict()
    tensors = {name: tensor for name, tensor in first.state_dict().items() if isinstance(tensor, Tensor)}
    return [name for name, tensor in tensors.items() if name not in others or not torch.equal(tensor, others[name])]


def reads_checkpoint(builder: ModelBuilder) -> bool:
    """Whatever format a model's checkpoints have, one that reads them cannot be built from an empty file."""
    with tempfile.TemporaryDirectory() as folder:
        empty = Path(folder, "empty.safetensors")
        empty.touch()
        try:
            ModelBuilder.of(builder.spec, builder.request.image_size, True, empty).build()
        except ArtbenchError:
            return True
    return False


def reads_checkpoint_key(builder: ModelBuilder) -> bool:
    """A model that takes the network by its key cannot be built with a key that no file has."""
    try:
        ModelBuilder(builder.spec, replace(builder.request, checkpoint_key="no such network")).build()
    except ArtbenchError:
        return True
    return False


def check_weights(builder: ModelBuilder) -> str | None:
    first, second = builder.build().encoder, builder.build(seed=1).encoder
    if random := _differing(first, second):
        raise ArtbenchError(
            f"Two pretrained builds differ in {some_of(random, 3)}, so these are random.",
            "When request.pretrained is true, load every tensor of the encoder, and drop the layers that have none.",
        )
    fresh = ModelBuilder.of(builder.spec, builder.request.image_size, pretrained=False).build(seed=2).encoder
    if any(parameter.ndim > 1 for parameter in first.parameters()) and not _differing(first, fresh):
        raise ArtbenchError(
            "It has the pretrained weights even when request.pretrained is false, as it is in scratch.",
            "Load weights only if request.pretrained, and leave the seeding of torch to the runner.",
        )
    if reads_checkpoint(builder):
        return None
    if builder.request.checkpoint:
        raise ArtbenchError("build ignores the file that Weights.fetch gives.", "Load request.checkpoint in build.")
    return "build ignores request.checkpoint, so --weights cannot be used with this model."


def check_shapes(builder: ModelBuilder) -> None:
    backbone = builder.build()
    builder.sample_features(backbone)
    with torch.no_grad(), blamed_on_spec(builder.spec, "fails on one image"):
        shape = tuple(backbone.encoder(builder.sample_inputs()[:1]).shape)
    if shape != (1, backbone.width):
        raise ArtbenchError(
            f"For one image, the encoder returns the shape {shape} instead of {1, backbone.width}.",
            "Keep the batch dimension: use flatten(1), not squeeze().",
        )
    if backbone.saliency and not set(backbone.saliency.layers) <= set(backbone.encoder.modules()):
        raise ArtbenchError("A saliency layer is not part of the encoder.", "Give modules of that same encoder.")


def checked_backbone(builder: ModelBuilder) -> Backbone:
    """A backbone, once it is shown that an image's features depend neither on chance nor on the other images."""
    backbone, inputs = builder.build(), builder.sample_inputs()
    with CPU.seeded(0):
        features, again = builder.sample_features(backbone).clone(), builder.sample_features(backbone).clone()
        among_others = builder.sample_features(backbone, torch.cat([inputs[1:] + 2, inputs[1:] / 4, inputs[:1]]))[-1]
    if not _close(again, features):
        raise ArtbenchError(
            f"In eval mode, {builder.spec.name!r} gives the same images other features each time.",
            "Tie dropout and noise to self.training, as nn.Dropout does.",
        )
    if not _close(among_others, features[0]):
        raise ArtbenchError(
            f"In eval mode, the features that {builder.spec.name!r} gives an image depend on the others in its batch.",
            "Do not pool, attend or normalise across the batch: check for dim=0, a missing batch_first=True, "
            "and BatchNorm with track_running_stats=False.",
        )
    return backbone


def check_separate_builds(builder: ModelBuilder) -> None:
    first, second = builder.build().encoder, builder.build().encoder
    memory = {parameter.untyped_storage().data_ptr() for parameter in first.parameters() if parameter.requires_grad}
    if shared := [
        name for name, each in second.named_parameters() if each.numel() and each.untyped_storage().data_ptr() in memory
    ]:
        raise ArtbenchError(
            f"Two builds of {builder.spec.name!r} share {some_of(shared, 3)}, so each fold would start from the one "
            "before, which has trained on its test images.",
            "Make build return a new network each time, such as copy.deepcopy of one that is loaded once.",
        )


def check_gradients(builder: ModelBuilder) -> str | None:
    encoder = builder.build().encoder.train()
    sizes = {name: each.numel() for name, each in encoder.named_parameters() if each.requires_grad}
    frozen = [name for name, _ in encoder.named_parameters() if name not in sizes]
    if frozen and not sizes:
        raise ArtbenchError(
            "The whole encoder has requires_grad=False, so ft and scratch would train only the head.",
            "Freeze a part at most: the runner freezes the whole encoder where it should.",
        )
    if not sizes:
        return "The encoder has no parameters, so only the head learns."
    # A `detach` cuts off every layer before it, so the first trainable layer to run is the one to watch.
    order: list[nn.Module] = []
    for layer in encoder.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear) and any(each.requires_grad for each in layer.parameters()):
            layer.register_forward_pre_hook(lambda layer, _: order.append(layer))
    with CPU.seeded(0), torch.enable_grad(), blamed_on_spec(builder.spec, "fails in train mode"):
        features = encoder(builder.sample_inputs())
        if features.requires_grad:
            features.backward(torch.randn_like(features))
    gradients = {name: each.grad for name, each in encoder.named_parameters() if each.grad is not None}
    idle = [name for name in sizes if name not in gradients]
    cut_off = order and any(each.requires_grad and each.grad is None for each in order[0].parameters())
    if cut_off or sum(map(sizes.__getitem__, idle)) > sum(sizes.values()) / 2:
        raise ArtbenchError(
            f"No gradient reaches {some_of(idle, 3)}, which ft and scratch are to train.",
            "Remove detach() and no_grad(). To freeze a part on purpose, give it requires_grad=False.",
        )
    if broken := [name for name, gradient in gradients.items() if not gradient.isfinite().all()]:
        raise ArtbenchError(
            f"The gradients of {some_of(broken, 3)} are not numbers.",
            "Look for a root, a logarithm or a division at zero, and add a small epsilon there.",
        )
    untrained = {"Frozen": frozen, "Never trained": idle}
    return " ".join(f"{kind}: {some_of(names, 3)}." for kind, names in untrained.items() if names) or None


def check_regime(
    builder: ModelBuilder, regime: "Regime[Any]", recipe: Recipe, optimizer: OptimizerSpec, device: Device
) -> str | None:
    """The regime's own way of learning, on four images."""
    backbone = builder.build()
    device = suited_device(builder, device, backbone.encoder)
    if regime.uses_layers and not layer_names(backbone, builder):
        return f"No layer gives a feature map or a sequence of tokens, so {regime.name} refuses this model."
    size = recipe.image_size
    pixels = np.random.default_rng(0).integers(256, size=(2 * CLASSES, size, size, 3), dtype=np.uint8)
    inputs: Inputs
    with device.working(), device.seeded(0):
        if recipe.frozen:
            extract = Extractor.with_layers(builder, device) if regime.uses_layers else Extractor(builder, device)
            inputs = FeatureInputs(extract(pixels), device)
        else:
            normalise = Normaliser(builder.spec.preprocessing, device)
            inputs = lambda rows: normalise(pixels[rows.numpy()])  # noqa: E731
        if isinstance(recipe, TrainingRecipe):
            recipe = replace(recipe, max_epochs=1, min_epoch_steps=0, batch_size=CLASSES)
        data, names = _halves(inputs, len(pixels), device), [f"class {number}" for number in range(CLASSES)]
        data = replace(data, width=backbone.width, builder=builder, optimizer=optimizer, class_names=names)
        regime.learn(recipe, data)
    return None


def _halves(inputs: Inputs, count: int, device: Device) -> FoldData:
    train, validation = np.split(np.arange(count), 2)
    labels = np.arange(count) % CLASSES
    return FoldData(inputs=inputs, labels=labels, train=train, validation=validation, device=device, seed=0)


def _small_network() -> nn.Module:
    """With the parts and the layout that the runner's networks have."""
    convolution = nn.Conv2d(3, 8, 3)
    convolution.weight.data = convolution.weight.data.contiguous(memory_format=torch.channels_last)
    encoder = nn.Sequential(convolution, nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    return nn.Sequential(OrderedDict(encoder=encoder, head=nn.Linear(8, CLASSES)))


def _small_training(
    optimizer: OptimizerSpec, recipe: TrainingRecipe, device: Device, epochs: int, checkpoint: Checkpoint | None = None
) -> History:
    """On two classes that differ in brightness."""
    with device.working(), device.seeded(0):
        network = _small_network()
        images = (torch.randn(32, 3, 8, 8) + 2 * (torch.arange(32) % CLASSES).view(-1, 1, 1, 1) - 1).to(device.target)
        plain = replace(
            recipe, batch_size=4, max_epochs=epochs, min_epoch_steps=0, patience=None, flip=False, rotation_degrees=0
        )
        data = _halves(lambda rows: images[rows], len(images), device)
        return Training(
            network.to(device.target), plain, replace(data, optimizer=optimizer, checkpoint=checkpoint)
        ).run()


def check_optimizer_build(optimizer: OptimizerSpec) -> None:
    lr = 0.0123
    with CPU.seeded(0):
        built = build_optimizer(optimizer, trainable_parameters(_small_network()), lr)
    if not isinstance(built, torch.optim.Optimizer):
        raise ArtbenchError(f"build returns a {type(built).__name__}.", "Return a torch.optim.Optimizer.")
    if not any(group.get("lr") == lr for group in built.param_groups):
        raise ArtbenchError(
            "The optimizer does not have the rate that build was given.",
            'Keep it as "lr" in the parameter groups, where --lr, --tune-lr and the schedule of ft set it.',
        )


def check_learning(optimizer: OptimizerSpec, recipe: TrainingRecipe, device: Device) -> None:
    if recipe.lr is None:
        raise ArtbenchError("It declares no rate for this regime.", "Add one to OptimizerSpec.lr.")
    losses = _small_training(optimizer, recipe, device, epochs=10).validation_loss
    # One such as L-BFGS has solved it within the first epoch.
    if min(losses[1:]) >= losses[0] > SOLVED_LOSS:
        raise ArtbenchError(
            f"At the rate {recipe.lr:g}, the loss on an easy task went from {losses[0]:.3f} to {losses[-1]:.3f}.",
            "Check the sign of the update, that step changes the parameters in place, and the declared rate.",
        )


def check_resuming(optimizer: OptimizerSpec, recipe: TrainingRecipe, device: Device) -> None:
    remedy = "Keep all that step remembers in self.state or self.param_groups, as tensors, numbers, lists and dicts."
    with tempfile.TemporaryDirectory() as folder:
        checkpoint = Checkpoint(Path(folder, "state.pt"))
        _small_training(optimizer, recipe, device, 2, Checkpoint(checkpoint.path, every_step=True))
        if checkpoint.load() is None:
            raise ArtbenchError("Its saved state holds Python objects, which a resumed run does not load.", remedy)
        resumed = _small_training(optimizer, recipe, device, 4, checkpoint).validation_loss
    whole = _small_training(optimizer, recipe, device, 4).validation_loss
    if not np.allclose(resumed, whole, rtol=1e-5, atol=0):
        raise ArtbenchError("A run that is stopped and resumed ends elsewhere than one that is not.", remedy)
