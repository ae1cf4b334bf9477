"""Finding the code for a model file's weights. The file may come from a stranger, so it cannot choose what runs."""

import re
from collections.abc import Sequence
from dataclasses import replace
from os import fspath
from typing import TYPE_CHECKING

from artbench.base.errors import ArtbenchError
from artbench.base.files import PathLike
from artbench.collection.labelling.model_file import Arrays, ModelFile
from artbench.plugins.contract import Backbone, ModelSpec
from artbench.plugins.registry import find_model, installed_plugins, pinned_name

if TYPE_CHECKING:
    from artbench.training.networks import ModelBuilder

# An architecture within timm itself: no Hub id, folder or Python file.
TIMM_ARCHITECTURE = re.compile(r"timm:\w+(\.(?!py$)[\w-]+)?")


def find_code(files: Sequence[ModelFile], given: Sequence[PathLike]) -> list[ModelSpec]:
    """For each file, the model of its name among those that the user gave, or else among the installed ones."""
    offered = {model.name: model.spec for model in (find_model(fspath(each)) for each in given)}
    if len(files) == len(offered) == 1:  # whatever it is called by now: `restore` finds out if it is the same
        return list(offered.values())
    specs = []
    for file in files:
        name = file.description.model
        if not (spec := offered.get(name) or _installed(name, file.description.model_details.revision)):
            raise ArtbenchError(
                f"{file.path} was fitted with {name!r}, which no installed plugin lists, and a model file never runs "
                "or fetches code by itself.",
                "If you have that code and trust it, name it yourself with --model. Otherwise install its plugin.",
            )
        specs.append(spec)
    return specs


def _installed(name: str, revision: str | None) -> ModelSpec | None:
    if pinned := pinned_name(name, revision):
        return find_model(pinned).spec
    if TIMM_ARCHITECTURE.fullmatch(name):
        return find_model(name).spec
    for plugin in installed_plugins():
        if plugin.builtin or name.startswith(f"{plugin.name}/"):
            for spec in plugin.specs(ModelSpec):
                if plugin.full_name(spec.name) == name:
                    return spec
    return None


def restore(file: ModelFile, spec: ModelSpec) -> tuple[Backbone, "ModelBuilder"]:
    details = file.description.model_details
    # The preprocessing is that of the fit, whatever the plugin declares today.
    preprocessing = replace(spec.preprocessing, mean=details.mean, std=details.std)
    provider = details.provider
    origin = f"{provider.package} {provider.version}" if provider.package else provider.plugin
    remedy = f"Use the code that {file.path} was fitted with ({origin}), or fit it again."
    return restore_from(file.arrays, replace(spec, preprocessing=preprocessing), file.description.image_size, remedy)


def restore_from(arrays: Arrays, spec: ModelSpec, image_size: int, remedy: str) -> tuple[Backbone, "ModelBuilder"]:
    """No weights are fetched."""
    from artbench.training.networks import ModelBuilder
    from artbench.training.saved_classifier import restore_backbone

    builder = ModelBuilder.of(spec, image_size, pretrained=False)
    return restore_backbone(builder, arrays, remedy), builder
