"""Training and testing a job fold by fold. Every command that holds images out does so through this."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from artbench.base.errors import Diverged, some_of
from artbench.base.progress import say
from artbench.protocol.recipes import Recipe, WeightedRecipe
from artbench.results.predictions import Predictions, ranked_classes
from artbench.results.schema import Curves, FoldRecord
from artbench.runner.job import Job
from artbench.runner.workspace import FoldOutcome
from artbench.tasks.shots import with_shots
from artbench.tasks.table import Fold, Rows, Table
from artbench.training.checkpoints import Checkpoint
from artbench.training.devices import Device
from artbench.training.features import Speed, cached_features
from artbench.training.fitting import Fit, FoldData, derived_seed, logits
from artbench.training.identity import require_declared_weights
from artbench.training.inputs import FeatureInputs, Inputs, Normaliser, image_inputs


@dataclass(frozen=True)
class TestedFold:
    fit: Fit
    rows: Rows
    """The test rows, in the order of `logits`."""
    logits: NDArray[np.float32]
    outcome: FoldOutcome


class CrossValidation:
    """Loads a job's features once, on first use. A `recipe` argument takes the place of the plan's."""

    def __init__(self, job: Job, device: Device) -> None:
        self.job, self.device = job, job.adapted(device)
        self.speed: Speed | None = None

    @cached_property
    def inputs(self) -> Inputs:
        job, recipe = self.job, self.job.plan.recipe
        with self.device.working():
            if recipe.frozen:
                features, self.speed = cached_features(
                    job.builder, job.identity, job.data, self.device, with_layers=job.plan.regime.uses_layers
                )
                return FeatureInputs(features, self.device)
            normalise = Normaliser(job.builder.spec.preprocessing, self.device)
            return image_inputs(job.data.pixels(recipe.image_size), job.data.digests, normalise, self.device)

    def fit(
        self, recipe: Recipe, train: Rows, validation: Rows, seed: int, title: str, checkpoint: Path | None = None
    ) -> Fit:
        job, plan = self.job, self.job.plan
        if not recipe.frozen:
            require_declared_weights(job.builder, job.identity)
        data = FoldData(
            inputs=self.inputs,
            labels=job.data.table.labels,
            train=train,
            validation=validation,
            balanced=isinstance(recipe, WeightedRecipe) and recipe.class_weights == "balanced",
            device=self.device,
            seed=seed,
            width=job.identity.width,
            builder=job.builder,
            optimizer=plan.optimizer.spec if plan.optimizer else None,
            title=title,
            class_names=job.data.table.classes,
            checkpoint=Checkpoint(checkpoint) if checkpoint else None,
        )
        started = time.perf_counter()
        with self.device.working(), self.device.seeded(seed):
            fit = plan.regime.learn(recipe, data)
        # The training loop counts its own time, across interruptions.
        fit.history.seconds = fit.history.seconds or time.perf_counter() - started
        return fit

    def test_folds(self, recipe: Recipe | None = None, fraction: float | None = None) -> list[TestedFold]:
        return [self.test_fold(fold, recipe, fraction=fraction) for fold in self.job.folds]

    def test_fold(
        self, fold: int, recipe: Recipe | None = None, checkpoint: Path | None = None, fraction: float | None = None
    ) -> TestedFold:
        plan, device = self.job.plan, self.device
        recipe, rows = recipe or plan.recipe, self._rows(fold, fraction)
        title = f"Fold {fold} at {plan.regime.candidates(recipe)[0]:g}" if plan.tunes_lr else f"Fold {fold}"
        fit = self.fit(recipe, rows.train, rows.validation, derived_seed(plan.options.seed, fold), title, checkpoint)
        with device.working():
            outputs = logits(fit.network, self.inputs, rows.test, fit.batch_size).cpu().numpy()
        if not np.isfinite(outputs).all():
            raise Diverged(
                f"Fold {fold} diverged: its outputs are not numbers.", "Nothing was scored. Try a lower --lr."
            )
        history = fit.history
        record = FoldRecord(
            fold=fold,
            train_images=len(rows.train),
            validation_images=len(np.setdiff1d(rows.validation, rows.train)),
            test_images=len(rows.test),
            chosen=fit.chosen,
            trials=fit.trials,
            epochs=history.epochs,
            best_epoch=history.best_epoch,
            hit_epoch_cap=fit.hit_epoch_cap,
            curves=Curves(
                **{name: [round(value, 5) for value in getattr(history, name)] for name in Curves.model_fields}
            ),
            seconds=round(history.seconds, 3),
            seconds_per_epoch=round(history.seconds / history.epochs, 5) if history.epochs else None,
            peak_memory_bytes=device.peak_memory(),
            precision=device.precision,
            hardware=device.hardware,
        )
        exact = outputs.astype(np.float64)
        confidence = 1 / np.exp(exact - exact.max(axis=1, keepdims=True)).sum(axis=1)
        ranked = ranked_classes(exact).tolist()
        outcome = FoldOutcome(
            record=record,
            ranked=ranked,
            confidence=confidence.tolist(),
            speed=self.speed,
            trained_parameters=fit.trained_parameters,
        )
        return TestedFold(fit, rows.test, outputs, outcome)

    def _rows(self, fold: int, fraction: float | None) -> Fold:
        table, options = self.job.data.table, self.job.plan.options
        rows = table.fold(fold, fraction or options.fraction)
        if not options.shots:
            return rows
        counts = np.bincount(np.delete(table.labels, rows.test), minlength=len(table.classes))
        if short := [
            f"{name!r} ({count})" for name, count in zip(table.classes, counts, strict=True) if count < options.shots
        ]:
            say(f"Fold {fold} has under {options.shots} images of these classes, and takes all: {some_of(short)}.")
        return with_shots(table, rows, options.shots, options.seed)


def held_out_logits(folds: Sequence[TestedFold]) -> tuple[Rows, NDArray[np.float32]]:
    return np.concatenate([fold.rows for fold in folds]), np.concatenate([fold.logits for fold in folds])


def predictions_of(table: Table, outcomes: Sequence[FoldOutcome]) -> Predictions:
    rows = np.concatenate([table.fold(outcome.record.fold).test for outcome in outcomes])
    return Predictions(
        classes=table.classes,
        ids=[table.ids[row] for row in rows.tolist()],
        groups=table.groups[rows],
        folds=np.concatenate([np.full(len(outcome.ranked), outcome.record.fold) for outcome in outcomes]),
        labels=table.labels[rows],
        ranked=np.concatenate([outcome.ranked for outcome in outcomes]),
        confidence=np.concatenate([outcome.confidence for outcome in outcomes]),
    )
