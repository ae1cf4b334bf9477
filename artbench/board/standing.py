"""Whether a result may be ranked: its facts, held against what the verifier knows for itself."""

import math
import shlex
from collections.abc import Iterator
from functools import cache

from artbench.board.rules import ACCEPTED_FILE, AcceptedData, Board
from artbench.plugins.contract import ModelSpec, OptimizerSpec
from artbench.plugins.registry import Spec, installed_plugins
from artbench.results.official import unofficial_reasons
from artbench.results.schema import FoldRecord, Result
from artbench.tasks.definition import builtin_tasks


def reasons_against(result: Result) -> list[str]:
    """Why the result is not official, whatever it says of itself."""
    reasons = [*unofficial_reasons(result), *_model_departures(result), *_optimizer_departures(result)]
    return reasons or [reason for fold in result.folds for reason in _fold_departures(result, fold)][:3]


def reasons_to_wait(result: Result, board: Board) -> list[str]:
    """What keeps an official result pending until the maintainer has looked at it."""
    reasons = list(_unaccepted_data(result, board))
    for kind, name, known in [
        ("model", result.model, _builtin(ModelSpec)),
        ("optimizer", result.optimizer, _builtin(OptimizerSpec)),
    ]:
        if name is not None and name not in known and "/" not in name and not name.startswith("timm:"):
            reasons.append(f"this version of artbench has no built-in {kind} named {name!r}")
    if not _is_plain_run(result.command):
        reasons.append("its recorded command is not a plain `artbench run`")
    return reasons


@cache
def _builtin(kind: type[Spec]) -> dict[str, Spec]:
    """Plain data from artbench's own zoo. No other plugin is loaded."""
    return {spec.name: spec for spec in installed_plugins()[0].specs(kind)}


def _model_departures(result: Result) -> Iterator[str]:
    details, weights = result.model_details, result.model_details.weights
    spec = _builtin(ModelSpec).get(result.model)
    if result.model.startswith("timm:"):
        source = "hf:timm/" + result.model.removeprefix("timm:")
        named = _builtin(ModelSpec).values()
        spec = next((spec for spec in named if spec.weights and spec.weights.source == source), None)
    if spec is None:
        return
    wanted = spec.preprocessing
    facts: dict[str, tuple[object, object]] = {
        "family": (details.family, spec.family),
        "normalisation": ((details.mean, details.std), (tuple(wanted.mean), tuple(wanted.std))),
        "image sizes": (tuple(details.sizes or ()), tuple(wanted.sizes or ())),
    }
    if weights and weights.declared:
        declared = spec.weights
        # Some weights are pinned by the start of their digest only, and some not at all.
        digest = (declared and declared.sha256) or ""
        facts["weights"] = (
            (weights.source, weights.digest[: len(digest)], weights.trained_on),
            declared and (declared.source, digest, declared.trained_on),
        )
    for fact, (claimed, known) in facts.items():
        if claimed != known:
            yield f"it departs from the built-in {spec.name} in its {fact}"


def _optimizer_departures(result: Result) -> Iterator[str]:
    details, spec = result.optimizer_details, _builtin(OptimizerSpec).get(result.optimizer or "")
    if (details is None) != (result.optimizer is None):
        yield "its optimizer's name and details do not go together"
    elif details and spec and details.declared_lr != spec.lr.get(result.regime):
        yield f"the declared rate of {spec.name} is {spec.lr.get(result.regime)}, not {details.declared_lr}"
    elif details and not details.declared_lr:
        yield "its optimizer declares no rate for this regime"


def _fold_departures(result: Result, fold: FoldRecord) -> Iterator[str]:
    """Where the record of training shows another recipe or fraction than the one that is claimed."""
    recipe = result.recipe
    kept = fold.train_images + fold.validation_images
    share = result.fraction * (result.data.samples - fold.test_images)
    # Each class is rounded up, in training and in validation.
    rounding = 0 if result.fraction == 1 else 2 * len(result.data.classes)
    if not math.floor(share) <= kept <= share + rounding:
        yield f"fold {fold.fold} learned from {kept:,} images, which is not the fraction {result.fraction}"
    candidates = recipe.probe_strengths or [(recipe.lr or 0) * factor for factor in recipe.lr_factors]
    tried = [trial.value for trial in fold.trials]
    if len(tried) != len(candidates) or not all(map(math.isclose, tried, candidates)) or fold.chosen not in tried:
        yield f"fold {fold.fold} did not try the recipe's {'rates' if recipe.uses_optimizer else 'values of C'}"
    last_epoch = min(recipe.max_epochs, fold.best_epoch + (recipe.patience or recipe.max_epochs))
    if not fold.best_epoch <= fold.epochs == last_epoch == len(fold.curves.validation_loss):
        yield f"fold {fold.fold} did not stop where the recipe does"


def _unaccepted_data(result: Result, board: Board) -> Iterator[str]:
    if board.accepted is None:
        return
    data, pins = result.data, builtin_tasks()[result.task].pins
    accepted = board.accepted.get(result.task, AcceptedData())
    if data.images_digest not in accepted.images:
        others = ", which lists other files: this may be a resized or stand-in copy" if accepted.images else " yet"
        yield f"its images (digest {data.images_digest}) are not in {ACCEPTED_FILE}{others}"
    if not (pins and pins.test_rows) and data.test_rows_digest != accepted.test_rows:
        yield f"its test rows (digest {data.test_rows_digest}) are not in {ACCEPTED_FILE}"


def _is_plain_run(command: str) -> bool:
    """Readers paste the command into a shell, where it must start artbench and nothing else."""
    try:
        return command.startswith("artbench run ") and shlex.join(shlex.split(command)) == command
    except ValueError:
        return False
