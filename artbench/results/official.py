"""The one rule for what is official, for `run`, `--dry-run` and `verify`. It ignores a result's own claim."""

import math
from collections.abc import Iterator, Sequence

from artbench.plugins.contract import ModelSpec, OptimizerSpec, Weights
from artbench.plugins.objects import OBJECT_PREFIX
from artbench.plugins.registry import builtin_specs
from artbench.protocol.folds import Split, folds_of
from artbench.protocol.recipes import OFFICIAL_FRACTIONS, OFFICIAL_SEED, Recipe
from artbench.protocol.settings import as_text
from artbench.regimes import REGIMES
from artbench.results.schema import FoldRecord, Result, RunSettings, WeightsRecord
from artbench.tasks.definition import TaskDefinition, builtin_tasks, official_task

FOLD_REASONS_SHOWN = 3


def unofficial_reasons(result: Result) -> list[str]:
    data = result.data
    builtin = official_task(data.split, data.table_digest, data.classes)
    task = builtin if builtin and builtin.name == result.task else None
    reasons = reasons_before_training(result, data.synthetic, task, data.split, [fold.fold for fold in result.folds])
    in_folds = (f"fold {fold.fold} {reason}" for fold in result.folds for reason in _fold_departures(result, fold))
    return reasons or list(in_folds)[:FOLD_REASONS_SHOWN]


def reasons_before_training(
    run: RunSettings, synthetic: bool, builtin_task: TaskDefinition | None, split: Split, folds: Sequence[int]
) -> list[str]:
    reasons, weights = [], run.model_details.weights
    if synthetic:
        reasons.append("the task is synthetic")
    elif builtin_task is None:
        reasons.append("the data are not those of a built-in task")
    if run.recipe.pretrained != (weights is not None) or (weights and not weights.declared):
        reasons.append("the weights are not the model's declared ones")
    if run.fraction not in OFFICIAL_FRACTIONS:
        reasons.append(f"the fraction {run.fraction} is not an official one")
    elif run.fraction != 1 and not REGIMES[run.regime].uses_labels:
        reasons.append(f"{run.regime} has no fractions")
    if run.shots:
        reasons.append(f"it is a {run.shots}-shot run")
    if tuple(folds) != folds_of(split):
        reasons.append(f"it has {len(set(folds))} of the {len(folds_of(split))} folds")
    if run.seed != OFFICIAL_SEED:
        reasons.append(f"the seed is {run.seed}, not {OFFICIAL_SEED}")
    # Any other task is unofficial as it is, and may have whichever prompt it likes.
    recipe = REGIMES[run.regime].with_settings_of(builtin_task or run.recipe, official_recipe(run))
    return [
        *reasons,
        *run.recipe.departures_from(recipe),
        *_model_departures(run),
        *_optimizer_departures(run),
    ]


def official_recipe(run: RunSettings) -> Recipe:
    """The recipe that the run's own protocol prescribes for it."""
    lr = run.optimizer_details.declared_lr if run.optimizer_details else None
    recipe: Recipe = REGIMES[run.regime].recipe(run.protocol_version, run.model_details.sizes, lr, run.recipe.tunes_lr)
    return recipe


def changed_settings(run: RunSettings) -> dict[str, str]:
    """What `--set` takes to turn the official recipe into the run's."""
    task = builtin_tasks().get(run.task) if isinstance(run, Result) else None
    recipe = REGIMES[run.regime].with_settings_of(task, official_recipe(run))
    return {name: as_text(ours) for name, (ours, _) in sorted(run.recipe.differences(recipe).items())}


def _model_departures(run: RunSettings) -> Iterator[str]:
    details, weights, spec = run.model_details, run.model_details.weights, builtin_specs(ModelSpec).get(run.model)
    if run.model.startswith(OBJECT_PREFIX):
        yield "the model was a Python object, which nobody else can run"
    if spec is None:
        return
    wanted = spec.preprocessing
    facts: dict[str, tuple[object, object]] = {
        "family": (details.family, spec.family),
        "normalisation": ((details.mean, details.std), (tuple(wanted.mean), tuple(wanted.std))),
        "image sizes": (tuple(details.sizes or ()), tuple(wanted.sizes or ())),
    }
    if weights and weights.declared:
        facts["weights"] = declared_weights(run) is not None, True
    for fact, (claimed, known) in facts.items():
        if claimed != known:
            yield f"it departs from the built-in {spec.name} in its {fact}"


def declared_weights(run: RunSettings) -> Weights | None:
    """The built-in model's weights that the run has, if it has them."""
    weights, spec = run.model_details.weights, builtin_specs(ModelSpec).get(run.model)
    if weights is None or spec is None:
        return None
    declared = [spec.weights, spec.earlier_weights.get(run.protocol_version)]
    return next((each for each in declared if each and _are_declared(weights, each)), None)


def _are_declared(weights: WeightsRecord, declared: Weights) -> bool:
    # Some weights are pinned by the start of their digest only, and some not at all.
    same_file = weights.digest.startswith(declared.sha256 or "")
    return same_file and (weights.source, weights.trained_on) == (declared.source, declared.trained_on)


def _optimizer_departures(run: RunSettings) -> Iterator[str]:
    regime, details = REGIMES[run.regime], run.optimizer_details
    spec = builtin_specs(OptimizerSpec).get(run.optimizer or "")
    if (details is None) != (run.optimizer is None):
        yield "its optimizer's name and details do not go together"
    elif (details is not None) != regime.uses_optimizer:
        yield "the optimizer does not suit the regime"
    elif details and spec and details.declared_lr != regime.declared_lr(spec.lr):
        yield f"the declared rate of {spec.name} is {regime.declared_lr(spec.lr)}, not {details.declared_lr}"
    elif details and not details.declared_lr:
        yield "its optimizer declares no rate for this regime"


def _fold_departures(result: Result, fold: FoldRecord) -> Iterator[str]:
    """Where the record of training shows another fraction or recipe than the one that is claimed."""
    kept = fold.train_images + fold.validation_images
    share = result.fraction * (result.data.samples - fold.test_images)
    # Each class is rounded up, in training and in validation.
    rounding = 0 if result.fraction == 1 else 2 * len(result.data.classes)
    if not math.floor(share) <= kept <= share + rounding:
        yield f"learned from {kept:,} images, which is not the fraction {result.fraction}"
    yield from REGIMES[result.regime].check_fold(official_recipe(result), fold)
