"""What Python callers may give as a model: a name or a path, a `ModelSpec`, or a torch module."""

import os
from typing import TYPE_CHECKING, TypeAlias

from artbench.base.errors import ArtbenchError
from artbench.base.files import PathLike
from artbench.plugins.contract import ModelSpec, Preprocessing
from artbench.plugins.registry import Found

if TYPE_CHECKING:
    from torch import nn

ModelLike: TypeAlias = "PathLike | ModelSpec | nn.Module"


def given_model(model: ModelLike, preprocessing: Preprocessing | None) -> str | Found[ModelSpec]:
    """The name to look up, or the object as a model that is found already."""
    if preprocessing is not None and isinstance(model, str | os.PathLike | ModelSpec):
        raise ArtbenchError("Only a torch module takes `preprocessing`.", "Leave it out: this model has its own.")
    if isinstance(model, str | os.PathLike):
        return os.fspath(model)

    from artbench.training.model_objects import found_module, found_spec  # torch is slow to import

    return found_spec(model) if isinstance(model, ModelSpec) else found_module(model, preprocessing)
