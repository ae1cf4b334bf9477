"""Trying one model after another on the same folds, within a time budget."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from artbench.base.errors import ArtbenchError
from artbench.base.progress import say
from artbench.base.text import duration, percent
from artbench.collection.defaults import with_usable_regime
from artbench.results.predictions import Predictions
from artbench.results.schema import Metrics
from artbench.runner.cross_validation import CrossValidation, predictions_of
from artbench.runner.dry_run import DECODED_IMAGES_PER_SECOND, model_seconds
from artbench.runner.job import Job, prepare_job
from artbench.runner.plan import Plan
from artbench.scoring.metrics import score
from artbench.scoring.pairs import MIN_DISAGREEMENTS, Difference, paired_difference, tied_with_leader
from artbench.tasks.loading import TaskData, list_task, load_task
from artbench.tasks.samples import Sample, Task
from artbench.tasks.splits import name_hash
from artbench.tasks.table import MIN_GROUPS_PER_CLASS
from artbench.training.devices import Device
from artbench.training.features import cached_features
from artbench.training.throughput import images_per_second

CURVE_FRACTIONS = (0.32, 0.56)
# A large collection is sampled so that the first model takes at most this share of the time, leaving some for others.
FIRST_MODELS_SHARE = 0.4
MIN_SAMPLE = 300
# Where no difference shows but one of this size could hide, the images are too few to tell.
NOTABLE_GAIN = 0.05
DOWNLOADED_BYTES_PER_SECOND = 20_000_000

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
    """Fewer than `images` if some are damaged, or if the budget only allowed a sample."""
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


class _Scored(NamedTuple):
    job: Job
    device: Device
    predictions: Predictions
    metrics: Metrics
    images_per_second: float


class ModelSearch:
    """A model is tried if its estimated time fits before the deadline, and is stopped if it runs past it."""

    def __init__(self, task: Task, device: Device, seconds: float, started: float) -> None:
        self._task, self._device, self._started, self._deadline = task, device, started, started + seconds
        self._whole = self._listing = list_task(task)
        self._data: dict[int, TaskData] = {}
        self._scored: list[_Scored] = []
        self._passed_over: list[PassedOver] = []

    def try_model(self, plan: Plan) -> None:
        """A model that fails is passed over, but a fault in the task is raised."""
        size, rate = plan.recipe.image_size, None
        with self._passing_over(plan):
            rate = self._rate_if_in_time(plan)
        if rate is None:
            return
        if size not in self._data:
            self._data[size] = load_task(self._task, [size], self._listing, plan.recipe.framing)
        with self._passing_over(plan):
            job = with_usable_regime(prepare_job(plan, self._data[size]))
            device = job.adapted(self._device)
            say(f"Trying {plan.model.name} on {len(job.data.table):,} images.")
            # The first model may run late, so that there is an answer.
            deadline = self._deadline if self._scored else math.inf
            _, speed = cached_features(job.builder, job.identity, job.data, device, deadline)
            if speed.hardware == self._device.hardware:
                rate = max(rate, speed.images_per_second)  # other programs may have slowed either measurement
            predictions = _predictions(job, device)
            self._scored.append(_Scored(job, device, predictions, score(predictions), rate))
            say(f"{plan.model.name} is right for {percent(self._scored[-1].metrics.accuracy.mean)}.")

    def recommendation(self) -> Recommendation:
        if not self._scored:
            raise ArtbenchError(
                "No model could be tried.",
                "Allow more --minutes, or check your connection: each model is downloaded the first time it is used.",
                [f"{each.model}: {each.detail}" for each in self._passed_over],
            )
        ranking = sorted(self._scored, key=lambda each: -each.metrics.accuracy.mean)
        best, ties = ranking[0], tied_with_leader([each.predictions for each in ranking])
        curve = [_predictions(best.job, best.device, share) for share in CURVE_FRACTIONS]
        gains = [paired_difference(best.predictions, predictions) for predictions in curve]
        groups = len(set(best.predictions.groups.tolist()))
        rivals = [each.predictions for each, tied in zip(ranking[1:], ties[1:], strict=True) if tied]
        leads = [paired_difference(best.predictions, rival) for rival in rivals]
        accuracies = [best.metrics.accuracy.mean - gain.mean for gain in gains] + [best.metrics.accuracy.mean]
        return Recommendation(
            task=self._task.definition.name,
            model=best.job.plan.model.name,
            model_argument=str(best.job.plan.options.model),
            images=len(self._whole.samples),
            images_used=len(best.job.data.table),
            sampled=len(self._listing.samples) < len(self._whole.samples),
            majority_accuracy=best.metrics.majority_accuracy,
            tried=[_described(scored, tied) for scored, tied in zip(ranking, ties, strict=True)],
            too_few_to_tell=any(_could_be_notable(lead, groups) for lead in leads),
            passed_over=self._passed_over,
            curve=[CurvePoint(fraction=f, accuracy=a) for f, a in zip((*CURVE_FRACTIONS, 1), accuracies, strict=True)],
            more_labels_help=_more_labels_help(gains, groups),
            minutes=(self._deadline - self._started) / 60,
            seconds=time.monotonic() - self._started,
        )

    def _rate_if_in_time(self, plan: Plan) -> float:
        """The model's images a second. Raises TimeoutError if it would not finish."""
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError
        rate, whole = images_per_second(plan.model.spec, plan.recipe, self._device), self._whole
        per_image = model_seconds(plan, whole.split, len(whole.samples), rate) / len(whole.samples) + (
            0 if self._data else 1 / DECODED_IMAGES_PER_SECOND
        )
        if not self._data:
            share = FIRST_MODELS_SHARE * left / (per_image * len(whole.samples))
            self._listing = replace(whole, samples=sample_of(whole.samples, share))
        weights = plan.model.spec.weights
        download = ((weights and weights.download_bytes) or 0) / DOWNLOADED_BYTES_PER_SECOND
        if (needed := download + per_image * len(self._listing.samples)) > left:
            raise TimeoutError(f"it needs about {duration(math.ceil(needed))} here")
        return rate

    @contextmanager
    def _passing_over(self, plan: Plan) -> Iterator[None]:
        try:
            yield
        except TimeoutError as late:
            self._passed_over.append(
                PassedOver(model=plan.model.name, cause="time", detail=str(late) or "no time was left")
            )
        except ArtbenchError as error:
            self._passed_over.append(PassedOver(model=plan.model.name, cause="failed", detail=error.cause))


def _predictions(job: Job, device: Device, fraction: float = 1.0) -> Predictions:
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


def sample_of(samples: Sequence[Sample], share: float) -> list[Sample]:
    """About `share` of each class's groups, but enough for five folds even if some prove damaged or identical."""
    share = max(share, MIN_SAMPLE / len(samples))
    groups: defaultdict[str, set[str]] = defaultdict(set)
    for sample in samples:
        groups[sample.label].add(sample.group)
    kept = {
        (label, group)
        for label, names in groups.items()
        for group in sorted(names, key=name_hash)[: max(math.ceil(share * len(names)), 2 * MIN_GROUPS_PER_CLASS)]
    }
    return [sample for sample in samples if (sample.label, sample.group) in kept]


def _described(scored: _Scored, tied: bool) -> Tried:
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
