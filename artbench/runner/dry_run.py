"""`--dry-run`: what a run would download and do, and about how long it would take here."""

import math

from artbench.base.records import Record
from artbench.protocol.folds import DEFAULT_SPLIT, HELD_OUT_PARTS, PARTS, Split
from artbench.results.official import reasons_before_training
from artbench.results.schema import RecipeRecord
from artbench.runner.plan import Plan
from artbench.runner.result import run_settings
from artbench.tasks.definition import official_task
from artbench.tasks.loading import list_task, listed_table
from artbench.tasks.sources import download_bytes
from artbench.training.devices import Device
from artbench.training.identity import Identity
from artbench.training.throughput import images_per_second

# Rough rates for the cheap steps, which are not worth measuring.
HEAD_IMAGES_PER_SECOND = 400_000
PROBE_IMAGES_PER_SECOND = 2_000
DECODED_IMAGES_PER_SECOND = 200
# A forward pass takes about a third of a training step.
EVALUATION_COST = 1 / 3


class DryRun(Record):
    command: str
    task: str
    licence: str
    samples: int
    classes: int
    split: Split
    folds: tuple[int, ...]
    recipe: RecipeRecord
    hardware: str
    precision: str
    unofficial_reasons: list[str]
    data_download_bytes: int
    weights_download_bytes: int | None
    """Unless they are at hand already. None if the model does not say."""
    images_per_second: float
    assumed_epochs: int
    estimated_seconds: float
    """From an empty cache, without the downloads."""


def estimate_run(plan: Plan, device: Device) -> DryRun:
    options, recipe, definition, weights = plan.options, plan.recipe, plan.task.definition, plan.model.spec.weights
    if definition.pins:
        classes, table_digest = definition.pins.classes, definition.pins.table or ""
        split = definition.split or DEFAULT_SPLIT
    else:
        table = listed_table(plan.task, list_task(plan.task))
        classes, table_digest, split = table.class_counts, table.digest, table.split
    # The weights are not fetched here. A run checks that their digest starts as declared.
    digest = ((weights and weights.sha256) or "").ljust(64, "0") if recipe.pretrained else None
    settings = run_settings(plan, Identity(key="", weights_digest=digest, parameters=0, width=0))
    builtin_task = official_task(split, table_digest, classes)
    with plan.blaming_image_size():
        samples, rate = sum(classes.values()), images_per_second(plan.model.spec, recipe, device)
    kept = sum(min(count, options.shots or count) for count in classes.values())
    return DryRun(
        command=plan.command,
        task=definition.name,
        licence=definition.licence,
        samples=samples,
        classes=len(classes),
        split=split,
        folds=plan.folds(split),
        recipe=settings.recipe,
        hardware=device.hardware,
        precision=device.precision,
        unofficial_reasons=reasons_before_training(
            settings, definition.synthetic, builtin_task, split, plan.folds(split)
        ),
        data_download_bytes=download_bytes(plan.task),
        weights_download_bytes=weights.download_bytes if weights and recipe.pretrained and not options.weights else 0,
        images_per_second=rate,
        assumed_epochs=plan.regime.usual_epochs(recipe),
        estimated_seconds=samples / DECODED_IMAGES_PER_SECOND + model_seconds(plan, split, samples, rate, kept),
    )


def model_seconds(plan: Plan, split: Split, samples: int, rate: float, kept: int | None = None) -> float:
    """About how long the plan's folds take with a model that runs at `rate`, from decoded images.

    `kept` is how many of the samples --shots leaves.
    """
    tested, validated = HELD_OUT_PARTS[split]
    part = (kept or samples) * plan.options.fraction / PARTS
    trained = (PARTS - tested - validated) * part
    one_epoch = (
        trained * plan.regime.passes_per_epoch(plan.recipe, math.ceil(trained)) + validated * part * EVALUATION_COST
    )
    per_epoch, epochs = (
        one_epoch * len(plan.folds(split)) * len(plan.trial_recipes),
        plan.regime.usual_epochs(plan.recipe),
    )
    if not plan.recipe.frozen:
        return per_epoch * epochs / rate
    return samples / rate + per_epoch * (epochs / HEAD_IMAGES_PER_SECOND if epochs else 1 / PROBE_IMAGES_PER_SECOND)
