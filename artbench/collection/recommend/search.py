"""Trying one model after another on the same folds, within a time budget."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from artbench.base.errors import ArtbenchError
from artbench.base.progress import say
from artbench.base.text import duration, percent
from artbench.collection.probing import predict_held_out
from artbench.protocol.folds import FOLDS
from artbench.results.predictions import Predictions
from artbench.results.schema import Metrics
from artbench.runner.dry_run import DECODED_IMAGES_PER_SECOND, PROBE_IMAGES_PER_SECOND
from artbench.runner.job import Job, prepare_job
from artbench.runner.plan import Plan
from artbench.scoring.metrics import score
from artbench.scoring.pairs import paired_difference, tied_with_leader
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
DOWNLOADED_BYTES_PER_SECOND = 20_000_000
USUAL_WIDTH = 768
PACE_CHECKS = (0.1, 0.5)
# Each check builds the model once more.
SECONDS_WORTH_CHECKING = 30


@dataclass(frozen=True, kw_only=True)
class Tried:
    model: str
    summary: str
    licence: str
    accuracy: float
    interval: tuple[float, float]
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
    passed_over: list[PassedOver]
    curve: list[CurvePoint]
    """The recommended model's accuracy after learning from a share of the labels."""
    more_labels_help: Literal["yes", "perhaps", "no sign"]
    minutes: float
    seconds: float


class Finisher(NamedTuple):
    job: Job
    predictions: Predictions
    metrics: Metrics
    images_per_second: float
    head_seconds: float


class Contest:
    def __init__(self, task: Task, device: Device, seconds: float, started: float) -> None:
        self._task, self._device, self._seconds, self._started = task, device, seconds, started
        self._whole = self._listing = list_task(task)
        self._data: dict[int, TaskData] = {}
        self._finishers: list[Finisher] = []
        self._passed_over: list[PassedOver] = []
        self._least_needed = 0.0

    def enter(self, plan: Plan) -> None:
        """Test the model if there is time. One that fails is passed over, but a fault in the task is raised."""
        try:
            rate = self._rate_if_in_time(plan)
        except ArtbenchError as error:
            return self._pass_over(plan, "failed", error.cause)
        if rate is None:
            return None
        size = plan.recipe.image_size
        if size not in self._data:
            self._data[size] = load_task(self._task, [size], self._listing)
        try:
            job = prepare_job(plan, self._data[size])
            say(f"Trying {plan.model.name} on {len(job.data.table):,} images.")
            if not self._finishers or self._keeps_pace(job, rate):
                self._test(job, rate)
        except ArtbenchError as error:
            self._pass_over(plan, "failed", error.cause)
        return None

    def recommendation(self) -> Recommendation:
        if not self._finishers:
            raise ArtbenchError(
                "\n".join(["No model could be tried.", *(f"  {p.model}: {p.detail}" for p in self._passed_over)]),
                "Allow more --minutes, or check your connection: each model is downloaded the first time it is used.",
            )
        ranking = sorted(self._finishers, key=lambda each: -each.metrics.accuracy.mean)
        best, ties = ranking[0], tied_with_leader([each.predictions for each in ranking])
        learner, table = best.job.learner(self._device), best.job.data.table
        with_fewer = [predict_held_out(learner, table, fraction) for fraction in CURVE_FRACTIONS]
        gains = [paired_difference(best.predictions, fewer) for fewer in with_fewer]
        rose_early, still_rising = (gain.decisive and gain.mean > 0 for gain in gains)
        accuracies = [best.metrics.accuracy.mean - gain.mean for gain in gains] + [best.metrics.accuracy.mean]
        return Recommendation(
            task=self._task.definition.name,
            model=best.job.plan.model.name,
            model_argument=best.job.plan.options.model,
            images=len(self._whole.samples),
            images_used=len(table),
            sampled=len(self._listing.samples) < len(self._whole.samples),
            majority_accuracy=best.metrics.majority_accuracy,
            tried=[_described(finisher, tied) for finisher, tied in zip(ranking, ties, strict=True)],
            passed_over=self._passed_over,
            curve=[CurvePoint(fraction=f, accuracy=a) for f, a in zip((*CURVE_FRACTIONS, 1), accuracies, strict=True)],
            more_labels_help="yes" if still_rising else "perhaps" if rose_early else "no sign",
            minutes=self._seconds / 60,
            seconds=time.monotonic() - self._started,
        )

    def _rate_if_in_time(self, plan: Plan) -> float | None:
        # Even timing a model takes seconds, which are wasted once the quickest so far would no longer fit.
        if self._left() <= self._least_needed:
            self._pass_over(plan, "time", "no time was left")
            return None
        rate = images_per_second(plan.model.spec, plan.recipe, self._device)
        decoding = 0.0
        if not self._data:
            self._listing = self._whole
            whole_cost = self._cost(rate) + len(self._whole.samples) / DECODED_IMAGES_PER_SECOND
            share = FIRST_MODELS_SHARE * self._left() / whole_cost
            self._listing = replace(self._whole, samples=sample_of(self._whole.samples, share))
            decoding = len(self._listing.samples) / DECODED_IMAGES_PER_SECOND
        weights = plan.model.spec.weights
        download = ((weights and weights.download_bytes) or 0) / DOWNLOADED_BYTES_PER_SECOND
        return rate if self._fits(plan, decoding + download + self._cost(rate)) else None

    def _keeps_pace(self, job: Job, rate: float) -> bool:
        """Checks the time again on the way, since downloads drag, laptops grow hot and other programs start."""
        keys, width, done = job.data.digests, job.identity.width, 0
        for share in PACE_CHECKS if len(keys) / rate > SECONDS_WORTH_CHECKING else ():
            if not self._fits(job.plan, self._cost(rate, width, done)):
                return False
            started, stage = time.monotonic(), keys[done : math.ceil(share * len(keys))]
            _, speed = cached_features(job.blueprint, job.identity, stage, self._device)
            # The first leaves out building the model; the second is higher if an earlier call did the work.
            rate = max(speed.images_per_second, len(stage) / max(time.monotonic() - started, 1e-3))
            done += len(stage)
        return self._fits(job.plan, self._cost(rate, width, done))

    def _test(self, job: Job, rate: float) -> None:
        learner = job.learner(self._device)
        if learner.speed and learner.speed.hardware == self._device.hardware:
            rate = max(rate, learner.speed.images_per_second)  # other programs may have slowed either measurement
        started = time.monotonic()
        predictions = predict_held_out(learner, job.data.table)
        finisher = Finisher(job, predictions, score(predictions), rate, time.monotonic() - started)
        self._finishers.append(finisher)
        self._least_needed = min(self._cost(each.images_per_second) for each in self._finishers)
        say(f"{job.plan.model.name} is right for {percent(finisher.metrics.accuracy.mean)}.")

    def _cost(self, rate: float, width: int = USUAL_WIDTH, done: int = 0) -> float:
        """Seconds for a model's features and heads, and for the curve if it should win."""
        images = len(self._listing.samples)
        heads = len(FOLDS) * images / PROBE_IMAGES_PER_SECOND
        if self._finishers:
            heads = width * min(each.head_seconds / each.job.identity.width for each in self._finishers)
        return (images - done) / rate + heads * (1 + sum(CURVE_FRACTIONS))

    def _left(self) -> float:
        return self._started + self._seconds - time.monotonic()

    def _fits(self, plan: Plan, seconds: float) -> bool:
        if not (fits := seconds <= self._left()):
            self._pass_over(plan, "time", f"it needs about {duration(math.ceil(seconds))} here")
        return fits

    def _pass_over(self, plan: Plan, cause: Literal["time", "failed"], detail: str) -> None:
        self._passed_over.append(PassedOver(model=plan.model.name, cause=cause, detail=detail))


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


def _described(finisher: Finisher, tied: bool) -> Tried:
    model = finisher.job.plan.model
    assert model.spec.weights
    return Tried(
        model=model.name,
        summary=model.spec.summary,
        licence=model.spec.weights.licence,
        accuracy=finisher.metrics.accuracy.mean,
        interval=finisher.metrics.accuracy.interval,
        balanced_accuracy=finisher.metrics.balanced_accuracy.mean,
        images_per_second=finisher.images_per_second,
        tied=tied,
    )
