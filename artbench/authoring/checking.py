"""`artbench plugin check`: trying a plugin as the runner will."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from artbench.authoring.targets import Target, find_targets
from artbench.base.errors import ArtbenchError
from artbench.base.progress import progress
from artbench.plugins.blame import CHECK_PLUGIN
from artbench.plugins.contract import RATE_KEYS, ModelSpec, OptimizerSpec
from artbench.plugins.registry import Found, find_optimizer, installed_plugins, name_clash
from artbench.plugins.weights import fetch_weights
from artbench.protocol.recipes import DEFAULT_OPTIMIZER
from artbench.regimes import REGIMES

if TYPE_CHECKING:
    from artbench.training.devices import Device

# Lists a plugin in a new interpreter, where nothing else has imported torch.
LISTING = """
import sys
from artbench.authoring.targets import find_targets
find_targets(sys.argv[1])[int(sys.argv[2])].specs()
print("torch" in sys.modules)
"""


@dataclass(frozen=True, kw_only=True)
class Check:
    subject: str
    """The plugin, model or optimizer."""
    name: str
    passed: bool
    detail: str | None = None
    """What is wrong, or a remark on a check that passed."""
    remedy: str | None = None


@dataclass(frozen=True, kw_only=True)
class PluginReport:
    ok: bool
    checks: list[Check]


def check_plugin(plugin: str | os.PathLike[str] | None = None, *, device: str | None = None) -> PluginReport:
    """Check an installed plugin, a package's folder, a `.py` file, or one model or optimizer by its name.

    With no argument, check every installed plugin but the built-in one.
    """
    targets = find_targets(None if plugin is None else os.fspath(plugin))

    from artbench.training.devices import choose_device

    chosen = choose_device(device)
    checks = []
    with progress("Checks", None) as bar:
        for target in targets:
            for check in _plugin_checks(target, chosen):
                checks.append(check)
                bar.update(len(checks), None, check.subject)
    return PluginReport(ok=all(check.passed for check in checks), checks=checks)


def _attempt(subject: str, name: str, check: Callable[[], object], remedy: str = "Mend the line named.") -> Check:
    """`remedy` is for an error in the plugin's own code."""
    try:
        remark = check()
    except ArtbenchError as error:
        advice = error.remedy.replace(CHECK_PLUGIN, remedy)
        return Check(subject=subject, name=name, passed=False, detail=error.cause, remedy=advice)
    return Check(subject=subject, name=name, passed=True, detail=remark if isinstance(remark, str) else None)


def _plugin_checks(target: Target, device: "Device") -> Iterator[Check]:
    attempt = partial(_attempt, target.plugin.name)
    yield (loading := attempt("hooks", target.specs))
    if not loading.passed:
        return
    if target.plugin.package:
        yield attempt("name", partial(_require_own_name, target))
    if target.listed:
        yield attempt("listing without torch", partial(_require_light_listing, target))
    models, optimizers = target.specs()
    for model in models:
        yield from _model_checks(model, device)
    for optimizer in optimizers:
        yield from _optimizer_checks(optimizer, device)


def _require_own_name(target: Target) -> None:
    if clash := name_clash(target.plugin, installed_plugins()):
        raise ArtbenchError(clash, "Rename the entry point in pyproject.toml, and install the package again.")


def _require_light_listing(target: Target) -> None:
    command = [sys.executable, "-P", "-c", LISTING, target.reference, str(target.position)]
    listing = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if listing.returncode:
        fault = listing.stderr.strip().rpartition("\n")[2]
        raise ArtbenchError(f"It does not load in a new process: {fault}", "Import all that it needs in its own code.")
    if listing.stdout.rstrip().endswith("True"):
        raise ArtbenchError(
            "Listing its specs imports torch, which makes `artbench list` wait for seconds.",
            "Import torch, and libraries that bring it, inside the build functions. Define nn.Module classes there "
            "too, or in a second module that those functions import.",
        )


def _model_checks(model: Found[ModelSpec], device: "Device") -> Iterator[Check]:
    from artbench.training import plugin_checks as checks
    from artbench.training.networks import ModelBuilder
    from artbench.training.saved_classifier import restorable_arrays

    spec, attempt = model.spec, partial(_attempt, model.name)
    adam = find_optimizer(DEFAULT_OPTIMIZER).spec
    recipes = {
        name: regime.recipe(sizes=spec.preprocessing.sizes, lr=regime.declared_lr(adam.lr))
        for name, regime in REGIMES.items()
        if spec.weights or not regime.recipe().pretrained
    }
    recipes = {name: recipe for name, recipe in recipes.items() if not REGIMES[name].refusal(recipe, model)}
    builders = {regime: ModelBuilder.of(spec, recipe.image_size, False) for regime, recipe in recipes.items()}

    def weights() -> str | None:
        pretrained = ModelBuilder.of(spec, recipes["ots"].image_size, True, fetch_weights(model))
        remark = checks.check_weights(pretrained)
        # Only now: if that check fails, the others make do with random weights.
        builders.update({name: pretrained for name, recipe in recipes.items() if recipe.pretrained})
        return remark

    if spec.weights:
        yield attempt("declared weights", weights, "Load the declared weights when request.pretrained is true.")
    by_size = {builder.request.image_size: builder for builder in builders.values()}
    for size, builder in by_size.items():
        remedy = (
            "Return Backbone(encoder=…, width=…), where the encoder maps (B, 3, H, W) to one tensor (B, width). "
            "If it takes only some sizes, list them in Preprocessing.sizes."
        )
        yield (shapes := attempt(f"shapes at {size} px", partial(checks.check_shapes, builder), remedy))
        if not shapes.passed:
            return
    first = next(iter(by_size.values()))
    any_batch = "Let the encoder take a batch of any size."
    yield attempt("same features in any batch", partial(checks.checked_backbone, first), any_batch)
    # Of each kind of build, since it may be only the pretrained network that is loaded once.
    kinds = {builder.request.pretrained: builder for builder in builders.values()}.values()
    yield (separate := attempt("a new network from each build", lambda: list(map(checks.check_separate_builds, kinds))))
    if not separate.passed:
        return
    differentiable = "Make the forward pass differentiable in train mode: avoid NumPy and in-place changes."
    yield attempt("gradients", partial(checks.check_gradients, first), differentiable)
    yield attempt("saving and restoring", partial(restorable_arrays, first))
    for name, recipe in recipes.items():
        remedy = f"Make the encoder work on {device.target.type}, and return one tensor in train mode too."
        yield attempt(name, partial(checks.check_regime, builders[name], REGIMES[name], recipe, adam, device), remedy)


def _optimizer_checks(optimizer: Found[OptimizerSpec], device: "Device") -> Iterator[Check]:
    from artbench.training import plugin_checks as checks

    spec, attempt = optimizer.spec, partial(_attempt, optimizer.name)
    remedy = "Let build take a list of parameters and a rate. With needs_names=True, the list is of (name, parameter)."
    yield (built := attempt("build", partial(checks.check_optimizer_build, spec), remedy))
    if not built.passed:
        return
    remedy = (
        "Let step() work under torch.no_grad(), with reshape instead of view on gradients, and with no closure unless "
        "the spec has needs_closure=True."
    )
    recipes = {name: REGIMES[name].recipe(lr=spec.lr.get(name)) for name in RATE_KEYS}
    learning = [
        attempt(regime, partial(checks.check_learning, spec, recipe, device), remedy)
        for regime, recipe in recipes.items()
    ]
    yield from learning
    if learning[0].passed:
        remedy = "Keep only tensors and plain values in the optimizer's state."
        yield attempt("saving and restoring", partial(checks.check_resuming, spec, recipes["ots"], device), remedy)
