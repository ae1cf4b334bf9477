"""`--compile`: one compilation for a whole run."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor, nn

from artbench.plugins.blame import blamed_on

# By default torch stops compiling after eight, and a sweep may have more.
MAX_NETWORKS = 256


class FixedShapeCompiler:
    """Compiles for the shape of the first batch. A short last batch is left to run as it is."""

    def __init__(self) -> None:
        self._shape: torch.Size | None = None

    def takes(self, images: Tensor) -> bool:
        self._shape = self._shape or images.shape
        return images.shape == self._shape

    def __call__(self, encoder: nn.Module, images: Tensor) -> Tensor:
        with (
            blamed_on("torch could not compile the model", "Leave out --compile. On a CPU, it needs a C++ compiler."),
            torch._dynamo.config.patch(recompile_limit=MAX_NETWORKS),
        ):
            return _compiled_call()(encoder, images)


@cache
def _compiled_call() -> Callable[[nn.Module, Tensor], Tensor]:
    """The encoder is an argument, so the next fold's, which has the same layers, finds the work done."""
    return torch.compile(lambda encoder, images: encoder(images), dynamic=False)
