"""When two results are runs of the same thing. A board has one row for each configuration."""

from collections.abc import Hashable

from artbench.plugins.contract import LIBRARY_PREFIXES, ModelSpec
from artbench.plugins.registry import builtin_specs
from artbench.results.official import changed_settings
from artbench.results.schema import Result

# All that pins torchvision's files. The rest of such a digest is the signer's word, and must not make a new row.
PINNED_DIGITS = 8


def configuration_of(result: Result) -> Hashable:
    data = result.data
    images = result.task, data.test_rows_digest, data.images_digest, tuple(fold.fold for fold in result.folds)
    # Not the stored recipe, which could spell out a default in order to look like another.
    recipe = result.protocol_version, result.regime, result.recipe.tunes_lr, *changed_settings(result).items()
    return images, recipe, result.fraction, result.shots, result.seed, components_of(result)


def components_of(result: Result) -> Hashable:
    """The model and the optimizer. A plugin's go by their code too, since anyone's file may be `./mynet.py`."""
    details, builtin = result.model_details, builtin_specs(ModelSpec).get(result.model)
    weights = details.weights and details.weights.digest[:PINNED_DIGITS]
    model: Hashable = builtin.name if builtin else result.model.partition("@")[0]
    if is_from_plugin(result.model):
        model = result.model, details.provider.source_digest, details.parameters
    optimizer: Hashable = result.optimizer
    if result.optimizer_details and is_from_plugin(result.optimizer or ""):
        optimizer = result.optimizer, result.optimizer_details.provider.source_digest
    return model, weights, optimizer


def is_from_plugin(name: str) -> bool:
    return "/" in name and not name.startswith(LIBRARY_PREFIXES)
