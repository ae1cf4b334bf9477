"""`--dry-run`: what a run would download and do, and about how long it would take here."""

from artbench.protocol.folds import HELD_OUT_PARTS, PARTS
from artbench.protocol.recipes import Recipe
from artbench.results.official import unofficial_settings
from artbench.results.schema import Record
from artbench.runner.plan import Plan
from artbench.tasks.definition import official_task
from artbench.tasks.loading import list_task
from artbench.tasks.sources import source_of
from artbench.training.devices import Device
from artbench.training.throughput import images_per_second

# Early stopping decides the real number of epochs; these are usual ones.
USUAL_EPOCHS = {"ots": 150, "ft": 20}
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
    folds: tuple[int, ...]
    recipe: Recipe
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
    options, recipe, definition = plan.options, plan.recipe, plan.task.definition
    pins, weights = definition.pins, plan.model.spec.weights
    if pins:
        samples, classes = sum(pins.classes.values()), len(pins.classes)
    else:
        listed = list_task(plan.task).samples
        samples, classes = len(listed), len({sample.label for sample in listed})
    builtin = pins and official_task(definition.split, pins.table or "", pins.classes)
    reasons = [] if builtin else ["the data are not those of a built-in task"]
    reasons += ["the weights are not the model's declared ones"] * bool(options.weights)
    rate = images_per_second(plan.model.spec, recipe, device)
    epochs = min(recipe.max_epochs, USUAL_EPOCHS.get(options.regime, recipe.max_epochs))
    return DryRun(
        command=plan.command,
        task=definition.name,
        licence=definition.licence,
        samples=samples,
        classes=classes,
        folds=options.folds,
        recipe=recipe,
        hardware=device.hardware,
        precision=device.precision,
        unofficial_reasons=reasons
        + unofficial_settings(recipe, plan.official_recipe, options.fraction, options.folds, options.seed),
        data_download_bytes=source_of(plan.task).download_bytes(plan.task),
        weights_download_bytes=weights.download_bytes if weights and recipe.pretrained and not options.weights else 0,
        images_per_second=rate,
        assumed_epochs=epochs,
        estimated_seconds=samples / DECODED_IMAGES_PER_SECOND + _model_seconds(plan, samples, rate, epochs),
    )


def _model_seconds(plan: Plan, samples: int, rate: float, epochs: int) -> float:
    tested, validated = HELD_OUT_PARTS[plan.task.definition.split]
    share = (PARTS - tested - validated + validated * EVALUATION_COST) / PARTS
    per_epoch = samples * share * plan.options.fraction * len(plan.options.folds) * len(plan.rates)
    if not plan.recipe.frozen:
        return per_epoch * epochs / rate
    return samples / rate + per_epoch * (epochs / HEAD_IMAGES_PER_SECOND if epochs else 1 / PROBE_IMAGES_PER_SECOND)
