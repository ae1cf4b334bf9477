"""Trying one model after another on the same folds, within a time budget."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from artbench.base.errors import ArtbenchError
from artbench.base.progress import say
from artbench.base.text import duration, percent
from artbench.collection.defaults import with_usable_regime
from artbench.collection.recommend.answer import (
    PassedOver,
    Recommendation,
    Scored,
    held_out_predictions,
    recommendation,
)
from artbench.collection.recommend.sampling import affordable_images, sample_of
from artbench.runner.dry_run import DECODED_IMAGES_PER_SECOND, model_seconds
from artbench.runner.job import prepare_job
from artbench.runner.plan import Plan
from artbench.scoring.metrics import score
from artbench.tasks.definition import Pins
from artbench.tasks.loading import TaskData, list_task, load_task
from artbench.tasks.samples import Task
from artbench.training.devices import Device
from artbench.training.features import cached_features
from artbench.training.throughput import images_per_second

DOWNLOADED_BYTES_PER_SECOND = 20_000_000


class ModelSearch:
    """A model is tried if its estimated time fits before the deadline, and is stopped if it runs past it."""

    def __init__(self, task: Task, device: Device, models: int, seconds: float, started: float) -> None:
        self._task, self._device, self._started, self._deadline = task, device, started, started + seconds
        self._models = models
        self._whole = self._listing = list_task(task)
        self._data: dict[int, TaskData] = {}
        self._scored: list[Scored] = []
        self._passed_over: list[PassedOver] = []

    def try_model(self, plan: Plan) -> None:
        """A model that fails is passed over, but a fault in the task is raised."""
        size, rate = plan.recipe.image_size, None
        with self._passing_over(plan):
            rate = self._rate_if_in_time(plan)
        if rate is None:
            return
        if size not in self._data:
            self._data[size] = load_task(self._task_of_listing(), [size], self._listing, plan.recipe.framing)
        with self._passing_over(plan):
            job = with_usable_regime(prepare_job(plan, self._data[size]))
            device = job.adapted(self._device)
            say(f"Trying {plan.model.name} on {len(job.data.table):,} images.")
            # The first model may run late, so that there is an answer.
            deadline = self._deadline if self._scored else math.inf
            _, speed = cached_features(job.builder, job.identity, job.data, device, deadline)
            if speed.hardware == self._device.hardware:
                rate = max(rate, speed.images_per_second)  # other programs may have slowed either measurement
            predictions = held_out_predictions(job, device)
            self._scored.append(Scored(job, device, predictions, score(predictions), rate))
            say(f"{plan.model.name} is right for {percent(self._scored[-1].metrics.accuracy.mean)}.")

    def recommendation(self) -> Recommendation:
        if not self._scored:
            raise ArtbenchError(
                "No model could be tried.",
                "Allow more --minutes, or check your connection: each model is downloaded the first time it is used.",
                [f"{each.model}: {each.detail}" for each in self._passed_over],
            )
        return recommendation(
            self._scored,
            self._passed_over,
            images=len(self._whole.samples),
            sampled=len(self._listing.samples) < len(self._whole.samples),
            minutes=(self._deadline - self._started) / 60,
            started=self._started,
        )

    def _task_of_listing(self) -> Task:
        """A sample cannot come to the rows that a task's pins ask for."""
        definition = self._task.definition
        if not definition.pins or len(self._listing.samples) == len(self._whole.samples):
            return self._task
        pins = Pins(classes=definition.pins.classes)
        return replace(self._task, definition=definition.model_copy(update={"pins": pins}))

    def _rate_if_in_time(self, plan: Plan) -> float:
        """The model's images a second. Raises TimeoutError if it would not finish."""
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError
        rate, whole = images_per_second(plan.model.spec, plan.recipe, self._device), self._whole
        per_image = model_seconds(plan, whole.split, len(whole.samples), rate) / len(whole.samples) + (
            0 if self._data else 1 / DECODED_IMAGES_PER_SECOND
        )
        if not self._data:
            share = affordable_images(left / per_image, self._models) / len(whole.samples)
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
