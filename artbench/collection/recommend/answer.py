"""What the tried models add up to: the best, its ties, and whether more labels would help."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from artbench.results.predictions import Predictions
from artbench.results.schema import Metrics
from artbench.runner.cross_validation import CrossValidation, predictions_of
from artbench.runner.job import Job
from artbench.scoring.pairs import MIN_DISAGREEMENTS, Difference, paired_difference, tied_with_leader
from artbench.training.devices import Device

CURVE_FRACTIONS = (0.32, 0.56)
# Where no difference shows but one of this size could hide, the images are too few to tell.
NOTABLE_GAIN = 0.05

MoreLabelsHelp = Literal["yes", "perhaps", "no sign", "too few to tell"]


@dataclass(frozen=True, kw_only=True)
class Tried:
    model: str
    regime: str
    summary: str
    licence: str
    accuracy: float
    interval: tuple[float, float] | None
    no_interval: str | None
    balanced_accuracy: float
    images_per_second: float
    tied: bool
    """The test images cannot tell it from the best."""


@dataclass(frozen=True, kw_only=True)
class PassedOver:
    model: str
    cause: Literal["time", "failed"]
    detail: str


@dataclass(frozen=True, kw_only=True)
class CurvePoint:
    fraction: float
    accuracy: float


@dataclass(frozen=True, kw_only=True)
class Recommendation:
    task: str
    model: str
    model_argument: str
    """What to give as `model` to `fit`. For a plugin file, it has the folder that the name lacks."""
    images: int
    images_used: int
    """Those that were tested: fewer than `images` in a sample, if some are damaged, or with a split of 80/10/10."""
    sampled: bool
    majority_accuracy: float
    tried: list[Tried]
    """The most accurate first."""
    too_few_to_tell: bool
    """Whether a model that ties with the best may yet be worse or better by `NOTABLE_GAIN`."""
    passed_over: list[PassedOver]
    curve: list[CurvePoint]
    """The recommended model's accuracy after learning from a share of the labels."""
    more_labels_help: MoreLabelsHelp
    minutes: float
    seconds: float


class Scored(NamedTuple):
    job: Job
    device: Device
    predictions: Predictions
    metrics: Metrics
    images_per_second: float


def recommendation(
    scored_models: Sequence[Scored],
    passed_over: list[PassedOver],
    *,
    images: int,
    sampled: bool,
    minutes: float,
    started: float,
) -> Recommendation:
    ranking = sorted(scored_models, key=lambda each: -each.metrics.accuracy.mean)
    best, ties = ranking[0], tied_with_leader([each.predictions for each in ranking])
    curve = [held_out_predictions(best.job, best.device, share) for share in CURVE_FRACTIONS]
    gains = [paired_difference(best.predictions, predictions) for predictions in curve]
    groups = len(set(best.predictions.groups.tolist()))
    rivals = [each.predictions for each, tied in zip(ranking[1:], ties[1:], strict=True) if tied]
    leads = [paired_difference(best.predictions, rival) for rival in rivals]
    accuracies = [best.metrics.accuracy.mean - gain.mean for gain in gains] + [best.metrics.accuracy.mean]
    return Recommendation(
        task=best.job.plan.task.definition.name,
        model=best.job.plan.model.name,
        model_argument=str(best.job.plan.options.model),
        images=images,
        images_used=len(best.predictions.ids),
        sampled=sampled,
        majority_accuracy=best.metrics.majority_accuracy,
        tried=[_described(scored, tied) for scored, tied in zip(ranking, ties, strict=True)],
        too_few_to_tell=any(_could_be_notable(lead, groups) for lead in leads),
        passed_over=passed_over,
        curve=[CurvePoint(fraction=f, accuracy=a) for f, a in zip((*CURVE_FRACTIONS, 1), accuracies, strict=True)],
        more_labels_help=_more_labels_help(gains, groups),
        minutes=minutes,
        seconds=time.monotonic() - started,
    )


def held_out_predictions(job: Job, device: Device, fraction: float = 1.0) -> Predictions:
    tested = CrossValidation(job, device).test_folds(fraction=fraction)
    return predictions_of(job.data.table, [fold.outcome for fold in tested])


def _could_be_notable(gain: Difference, groups: int) -> bool:
    """With too few disagreements for an interval, the gain could be about as many objects as an interval needs."""
    return (gain.interval[1] if gain.interval else gain.mean + MIN_DISAGREEMENTS / groups) > NOTABLE_GAIN


def _more_labels_help(gains: Sequence[Difference], groups: int) -> MoreLabelsHelp:
    rose_early, still_rising = (gain.decisive and gain.mean > 0 for gain in gains)
    if still_rising or rose_early:
        return "yes" if still_rising else "perhaps"
    return "too few to tell" if _could_be_notable(gains[-1], groups) else "no sign"


def _described(scored: Scored, tied: bool) -> Tried:
    model = scored.job.plan.model
    assert model.spec.weights
    return Tried(
        model=model.name,
        regime=scored.job.plan.regime.name,
        summary=model.spec.summary,
        licence=model.spec.weights.licence,
        accuracy=scored.metrics.accuracy.mean,
        interval=scored.metrics.accuracy.interval,
        no_interval=scored.metrics.accuracy.no_interval,
        balanced_accuracy=scored.metrics.balanced_accuracy.mean,
        images_per_second=scored.images_per_second,
        tied=tied,
    )
