"""Claims that an honest run would hardly make. They prove nothing, so the result waits for the maintainer."""

import math
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from statistics import fmean

import numpy as np

from artbench.base.text import percent
from artbench.plugins.contract import ModelSpec
from artbench.plugins.registry import builtin_specs
from artbench.protocol.folds import HELD_OUT_PARTS, PARTS
from artbench.regimes import REGIMES
from artbench.results.predictions import Predictions
from artbench.results.schema import FoldRecord, Result

FIRST_DAY = datetime(2027, 1, 1, tzinfo=UTC)
CLOCK_SLACK = timedelta(days=1)
# The distribution and the entry point of the built-in plugin. A run records its models without either.
OWN_PREFIXES = ("artbench/", "zoo/")
# Positions for another image size, or another version of timm, move a count by less.
BUILTIN_SIZE_TOLERANCE = 0.01
# Another library may keep a projection or a pooler that timm leaves out.
NAMESAKE_SIZE_TOLERANCE = 0.1
# Less than one small convolution has.
MIN_PARAMETERS = 100

# How far large groups can take the validation parts from their share of the images.
UNEVEN_PARTS = 1.5

# Test accuracy may pass validation accuracy by this much, since some heads are refitted on more images,
USUAL_GAIN = 0.03
# and by so many standard errors.
STANDARD_ERRORS = 3.5
# How much being right on one image of a group says about the others. Groups by artist are the worst case.
GROUP_CORRELATION = 0.15


def implausible_claims(result: Result, predictions: Predictions) -> list[str]:
    """For a result that is official on its face."""
    return [*_names(result), *_sizes(result), *_date(result), *_validation(result, predictions)]


def _names(result: Result) -> Iterator[str]:
    for kind, name in ("model", result.model), ("optimizer", result.optimizer or ""):
        if name.lower().startswith(OWN_PREFIXES):
            yield f"its {kind} is named {name!r}, and a run records a built-in one under its bare name"
    builtin = builtin_specs(ModelSpec).get(result.model)
    if builtin and result.model_details.summary != builtin.summary:
        yield f"it describes {builtin.name} as {result.model_details.summary!r}, and not as {builtin.summary!r}"
    namesake, owner = _namesake(result), _owner_of_weights(result)
    if namesake and owner and namesake.name != owner.name:
        yield f"it is named after {namesake.name}, and has the weights of {owner.name}"


def _sizes(result: Result) -> Iterator[str]:
    details, builtin = result.model_details, builtin_specs(ModelSpec).get(result.model)
    known = builtin or _owner_of_weights(result) or _namesake(result)
    tolerance = BUILTIN_SIZE_TOLERANCE if builtin else NAMESAKE_SIZE_TOLERANCE
    if known and known.parameters and not math.isclose(details.parameters, known.parameters, rel_tol=tolerance):
        yield f"it gives {details.parameters:,} parameters, and {known.name} has {known.parameters:,}"
    elif builtin and builtin.width not in (None, details.width):
        yield f"it gives a width of {details.width:,}, and that of {builtin.name} is {builtin.width:,}"
    elif details.width < 1 or details.parameters < max(details.width, MIN_PARAMETERS):
        yield f"it gives {details.parameters:,} parameters for {details.width:,} features"
    least = details.width * len(result.data.classes) if REGIMES[result.regime].has_weights else 0
    if result.trained_parameters is not None and result.trained_parameters < least:
        yield f"it trained {result.trained_parameters:,} parameters, and its head alone has over {least:,}"


def _namesake(result: Result) -> ModelSpec | None:
    """The built-in model that a reader would take another model for."""

    def letters(name: str) -> str:
        return re.sub(r"[\W_]", "", name).lower()

    own = letters(re.split("[/:]", result.model.partition("@")[0])[-1])
    return next((spec for spec in builtin_specs(ModelSpec).values() if letters(spec.name) == own), None)


def _owner_of_weights(result: Result) -> ModelSpec | None:
    digest = result.model_details.weights.digest if result.model_details.weights else ""
    pins = {spec.weights.sha256: spec for spec in builtin_specs(ModelSpec).values() if spec.weights}
    return next((spec for pin, spec in pins.items() if pin and digest.startswith(pin)), None)


def _date(result: Result) -> Iterator[str]:
    try:
        possible = FIRST_DAY <= datetime.fromisoformat(result.created) <= datetime.now(UTC) + CLOCK_SLACK
    except (TypeError, ValueError):  # no time zone, or no date
        possible = False
    if not possible:
        yield f"its date, {result.created!r}, is not a time between artbench's start and now"


def _validation(result: Result, predictions: Predictions) -> Iterator[str]:
    if not REGIMES[result.regime].uses_labels:
        return
    if unsound := [fold.fold for fold in result.folds if not _counts_images(fold)]:
        yield f"the validation accuracy of fold {unsound[0]} is not a share of its validation images"
        return
    if not _usual_validation_size(result):
        yield f"it has too many validation images, or too few, for the fraction {result.fraction:g}"
        return
    test = result.metrics.accuracy.mean
    for validation in validation_accuracies(result):
        allowed = allowed_gain(result, predictions, validation)
        # Choosing by the validation images flatters them, so a loss is less odd than a gain.
        if not -2 * allowed <= test - validation <= allowed:
            yield f"its test accuracy, {percent(test)}, is too far from its validation accuracy, {percent(validation)}"
            return


def _counts_images(fold: FoldRecord) -> bool:
    """The record of a run on more images has shares that so few cannot give."""
    counts = [(trial.validation_accuracy or 0) * fold.validation_images for trial in fold.trials]
    whole = all(math.isclose(count, round(count), abs_tol=1e-3) for count in counts)
    return whole and fold.validation_images > 0


def _usual_validation_size(result: Result) -> bool:
    """Fewer would widen the allowed gain, and more would let the record of a larger fraction pass."""
    if result.data.split == "given":
        return True
    expected = result.fraction * result.data.samples * HELD_OUT_PARTS[result.data.split][1] / PARTS
    recorded = fmean(fold.validation_images for fold in result.folds)
    rounding = len(result.data.classes)
    return expected / UNEVEN_PARTS <= recorded <= expected * UNEVEN_PARTS + rounding


def validation_accuracies(result: Result) -> list[float]:
    """The mean over folds for the tested models: by the folds' trials and, if there are curves, by those."""
    chosen = [next(trial for trial in fold.trials if trial.value == fold.chosen) for fold in result.folds]
    readings = [fmean(trial.validation_accuracy or 0 for trial in chosen)]
    if REGIMES[result.regime].uses_optimizer:
        best = [dict(enumerate(fold.curves.validation_accuracy, 1)).get(fold.best_epoch, 0) for fold in result.folds]
        readings.append(fmean(best))
    return readings


def allowed_gain(result: Result, predictions: Predictions, validation: float) -> float:
    """Wider where the validation images are few, or come in large groups."""
    test, images = result.metrics.accuracy.mean, sum(fold.validation_images for fold in result.folds)
    _, sizes = np.unique(predictions.groups, return_counts=True)
    others_in_group = result.fraction * (float(np.average(sizes, weights=sizes)) - 1)
    share = (test + validation) / 2
    # The last term is for an accuracy near 0 or 1, where the first vanishes.
    variance = share * (1 - share) * (1 + GROUP_CORRELATION * others_in_group) / images + 1 / images**2
    return USUAL_GAIN + STANDARD_ERRORS * math.sqrt(variance)
