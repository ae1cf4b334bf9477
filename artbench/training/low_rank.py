"""Converting a network for LoRA, and back.

An update is a parametrization of the weight and not a wrapper around the layer, because nn.MultiheadAttention, BEiT and
Swin V2 use some layers' weights without calling them.
"""

import math
from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

LAYERS = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.ConvTranspose2d)
ATTENTION_WEIGHTS = ("in_proj_weight", "q_proj_weight", "k_proj_weight", "v_proj_weight")


class LowRankUpdate(nn.Module):
    """Adds `up @ down`, at first zero. A kernel counts as a matrix with a row for each output, whatever its groups."""

    def __init__(self, weight: Tensor, rank: int) -> None:
        super().__init__()
        outputs, inputs = weight.flatten(1).shape
        rank, bound = min(rank, outputs, inputs), 1 / math.sqrt(inputs)
        self.down = nn.Parameter(weight.new_empty(rank, inputs).uniform_(-bound, bound))
        self.up = nn.Parameter(weight.new_zeros(outputs, rank))

    def forward(self, weight: Tensor) -> Tensor:
        return weight + (self.up @ self.down).view(weight.shape)


def add_updates(encoder: nn.Module, rank: int) -> None:
    """Leave nothing to train but the updates. A layer that the model has frozen itself gets none."""
    weights = [(layer, name, weight) for layer, name, weight in _weights(encoder) if weight.requires_grad]
    encoder.requires_grad_(False)
    # Layers that share a weight share its update.
    updates = {weight: LowRankUpdate(weight, rank) for _, _, weight in weights}
    for layer, name, weight in weights:
        parametrize.register_parametrization(layer, name, updates[weight])


def _weights(encoder: nn.Module) -> Iterator[tuple[nn.Module, str, nn.Parameter]]:
    for layer in encoder.modules():
        for name, weight in layer.named_parameters(recurse=False):
            is_attention = isinstance(layer, nn.MultiheadAttention) and name in ATTENTION_WEIGHTS
            if is_attention or (isinstance(layer, LAYERS) and name == "weight"):
                yield layer, name, weight


@torch.no_grad()
def merge_updates(network: nn.Module) -> None:
    updated = [
        (layer, name, getattr(layer, name))
        for layer in network.modules()
        for name, chain in getattr(layer, "parametrizations", {}).items()
        if isinstance(chain[0], LowRankUpdate)
    ]
    # All are computed before any is stored, or a shared weight would get its update twice.
    for layer, name, weight in updated:
        parametrize.remove_parametrizations(layer, name, leave_parametrized=False)
        getattr(layer, name).copy_(weight)
