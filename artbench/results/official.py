"""The rule for what is official. It reads a result's facts and ignores the result's own claim."""

from collections.abc import Sequence
from dataclasses import asdict

from artbench.protocol.folds import FOLDS
from artbench.protocol.recipes import OFFICIAL_FRACTIONS, OFFICIAL_SEED, PROTOCOL_VERSION, Recipe, official_recipe
from artbench.results.schema import Result
from artbench.tasks.definition import official_task


def unofficial_reasons(result: Result) -> list[str]:
    data, weights = result.data, result.model_details.weights
    builtin = official_task(data.split, data.table_digest, data.classes)
    reasons = []
    if data.synthetic:
        reasons.append("the task is synthetic")
    elif builtin is None or builtin.name != result.task:
        reasons.append("the data are not those of a built-in task")
    if result.protocol_version != PROTOCOL_VERSION:
        reasons.append(f"it follows protocol {result.protocol_version}, not {PROTOCOL_VERSION}")
    if result.recipe.pretrained != (weights is not None) or (weights and not weights.declared):
        reasons.append("the weights are not the model's declared ones")
    if (result.optimizer_details is not None) != result.recipe.uses_optimizer:
        reasons.append("the optimizer does not suit the regime")
    declared_lr = result.optimizer_details.declared_lr if result.optimizer_details else None
    expected = official_recipe(result.regime, result.model_details.sizes, declared_lr, result.recipe.tunes_lr)
    folds = [fold.fold for fold in result.folds]
    return reasons + unofficial_settings(result.recipe, expected, result.fraction, folds, result.seed)


def unofficial_settings(
    recipe: Recipe, expected: Recipe, fraction: float, folds: Sequence[int], seed: int
) -> list[str]:
    """The reasons that are known before a run starts."""
    reasons = []
    if fraction not in OFFICIAL_FRACTIONS:
        reasons.append(f"the fraction {fraction} is not an official one")
    if tuple(folds) != FOLDS:
        reasons.append(f"it has {len(set(folds))} of the {len(FOLDS)} folds")
    if seed != OFFICIAL_SEED:
        reasons.append(f"the seed is {seed}, not {OFFICIAL_SEED}")
    wanted = asdict(expected)
    return reasons + [
        f"{name} is {value}, not {wanted[name]}" for name, value in asdict(recipe).items() if value != wanted[name]
    ]
