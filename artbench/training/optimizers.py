"""Building a plugin's optimizer, and the rate that a recipe gives it at each step."""

import math
from collections.abc import Mapping

from torch import nn
from torch.optim import Optimizer

from artbench.base.errors import ArtbenchError
from artbench.plugins.blame import blamed_on_spec
from artbench.plugins.contract import OptimizerSpec
from artbench.protocol.recipes import TrainingRecipe


def trainable_parameters(network: nn.Module) -> dict[str, nn.Parameter]:
    """By the names that an optimizer is given: `encoder.` before the model's own, `head.weight` and `head.bias`."""
    named = network.named_parameters("head" if isinstance(network, nn.Linear) else "")
    return {name.replace("encoder.inner.", "encoder.", 1): each for name, each in named if each.requires_grad}


def build_optimizer(spec: OptimizerSpec, parameters: Mapping[str, nn.Parameter], lr: float) -> Optimizer:
    if spec.needs_closure:
        # L-BFGS flattens gradients with `view`, which the channels-last layout does not allow.
        for parameter in parameters.values():
            parameter.data = parameter.data.contiguous()
    with blamed_on_spec(spec, "could not be built"):
        return spec.build(list(parameters.items() if spec.needs_names else parameters.values()), lr)


def set_weight_decay(optimizer: Optimizer, name: str, weight_decay: float) -> None:
    """Groups that the optimizer exempts from a decay that others have, such as the biases, stay exempt."""
    groups = [group for group in optimizer.param_groups if "weight_decay" in group]
    if not groups:
        raise ArtbenchError(f"{name} has no weight decay to set.", "Choose another --optimizer, such as adamw.")
    for group in [group for group in groups if group["weight_decay"]] or groups:
        group["weight_decay"] = weight_decay


def rate_factor(recipe: TrainingRecipe, step: int, steps_per_epoch: int) -> float | None:
    """The share of the full rate at a step, counted from 0. None where the rate is left as it stands."""
    warmup, steps = recipe.warmup_epochs * steps_per_epoch, recipe.max_epochs * steps_per_epoch
    if step < warmup:
        return (step + 1) / warmup
    if recipe.schedule == "cosine":
        return (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2
    return None
