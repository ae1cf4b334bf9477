"""A trained network's weights as a safetensors file."""

import re
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from artbench.base.files import write_atomically


def write_weights(path: Path, network: nn.Module) -> None:
    """After `encoder.` come the names that the model's own code gives, without the runner's wrapper."""
    # Copied, since the format holds neither tied tensors nor the channels-last layout.
    tensors = {
        re.sub(r"^encoder\.inner\.", "encoder.", name): tensor.cpu().clone(memory_format=torch.contiguous_format)
        for name, tensor in network.state_dict().items()
        if isinstance(tensor, Tensor)
    }
    write_atomically(path, safetensors.torch.save(tensors))
