"""Training one fold. What is finished stays on disk, so the same command carries on after a kill."""

import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from artbench.base.errors import Diverged
from artbench.base.memos import read_memo, write_memo
from artbench.base.progress import say
from artbench.results.predictions import ranked_classes
from artbench.results.schema import Curves, FoldRecord, Record, Trial
from artbench.runner.job import Job
from artbench.training.features import Speed
from artbench.training.learner import Learner
from artbench.training.loop import derived_seed

UNFINISHED = ".unfinished"


class FoldOutcome(Record):
    record: FoldRecord
    ranked: list[list[int]]
    confidence: list[float]
    speed: Speed | None


class Workspace:
    """The unfinished work of one run, in a hidden folder beside the place of its result."""

    def __init__(self, out: Path, name: str) -> None:
        self.result_folder = out / name
        self.folder = out / UNFINISHED / name
        self._verdict = self.folder / "diverged.json"

    def lock_file(self, part: str) -> Path:
        """Outside `folder`, so that a lock outlives the clean-up at the end of the run."""
        return self.folder.with_name(f"{self.folder.name}.{part}.lock")

    def outcome(self, name: str) -> FoldOutcome | None:
        try:
            return FoldOutcome.model_validate(read_memo(self.folder / f"{name}.json"))
        except ValidationError:
            return None

    def keep(self, name: str, outcome: FoldOutcome) -> None:
        write_memo(self.folder / f"{name}.json", outcome.model_dump(mode="json"))

    def finished_fold(self, fold: int) -> FoldOutcome | None:
        return self.outcome(f"fold-{fold}")

    def needs(self, fold: int) -> bool:
        """Whether the fold is still to be trained. Raises Diverged if the run has, since it would do so again."""
        if cause := read_memo(self._verdict):
            raise self._diverged(cause)
        # In this order, since the result appears before the finished folds are cleared away.
        return not (self.finished_fold(fold) or self.result_folder.exists())

    def give_up(self, cause: str) -> Diverged:
        write_memo(self._verdict, cause)
        return self._diverged(cause)

    def _diverged(self, cause: str) -> Diverged:
        return Diverged(
            cause, f"Nothing was scored. Try a lower --lr, or --tune-lr. To try it unchanged, delete {self.folder}."
        )

    def clear_away(self) -> None:
        """Only once the result exists: whoever takes a lock from then on finds it and does nothing."""
        shutil.rmtree(self.folder, ignore_errors=True)
        for lock_file in self.folder.parent.glob(self.lock_file("*").name):
            with suppress(OSError):  # Windows keeps a file that is open
                lock_file.unlink()


def train_fold(job: Job, learner: Learner, fold: int, workspace: Workspace) -> FoldOutcome:
    """Try each of the plan's rates, and keep the one with the lowest loss on this fold's validation images.

    The caller holds the fold's lock.
    """
    rates, scratch = job.plan.rates, workspace.folder / f"fold-{fold}"
    # Every kill in the middle of a save leaves a draft as large as a checkpoint.
    for draft in scratch.glob(".*.tmp"):
        draft.unlink()
    outcomes: list[FoldOutcome] = []
    trials: list[Trial] = []
    for number, lr in enumerate(rates):
        outcome = _trial(job, learner, fold, lr, workspace, f"{scratch.name}/trial-{number}")
        if isinstance(outcome, FoldOutcome):
            outcomes.append(outcome)
            trials += outcome.record.trials
        elif lr is None or len(rates) == 1:
            raise workspace.give_up(outcome)
        else:
            say(f"Fold {fold} diverged at the rate {lr:g}, which is passed over.")
            trials.append(Trial(value=lr, validation_loss=None, validation_accuracy=None))
    if not outcomes:
        raise workspace.give_up(f"Fold {fold} diverged at every rate from {rates[0]:g} to {rates[-1]:g}.")
    best = min(outcomes, key=lambda outcome: outcome.record.trials[0].validation_loss or 0)
    seconds = sum(outcome.record.seconds for outcome in outcomes)
    best = best.model_copy(update={"record": best.record.model_copy(update={"trials": trials, "seconds": seconds})})
    workspace.keep(f"fold-{fold}", best)
    shutil.rmtree(scratch, ignore_errors=True)
    return best


def _trial(
    job: Job, learner: Learner, fold: int, lr: float | None, workspace: Workspace, name: str
) -> FoldOutcome | str:
    """The outcome at one rate, or how it diverged."""
    checkpoint, verdict = workspace.folder / f"{name}.pt", workspace.folder / f"{name}-diverged.json"
    outcome: FoldOutcome | str | None = workspace.outcome(name) or read_memo(verdict)
    if outcome is None:
        try:
            outcome = _train_trial(job, learner, fold, lr, checkpoint)
            workspace.keep(name, outcome)
        except Diverged as error:
            outcome = error.cause
            write_memo(verdict, outcome)
    checkpoint.unlink(missing_ok=True)
    return outcome


def _train_trial(job: Job, learner: Learner, fold: int, lr: float | None, checkpoint: Path) -> FoldOutcome:
    options, recipe, device = job.plan.options, job.plan.recipe, learner.device
    rows = job.data.table.fold(fold, options.fraction)
    title = f"Fold {fold}" + (f" at {lr:g}" if recipe.tunes_lr else "")
    seed = derived_seed(options.seed, fold)
    learned = learner.learn(rows.train, rows.validation, seed=seed, lr=lr, title=title, checkpoint=checkpoint)
    logits = learner.logits(learned.network, rows.test).astype(np.float64)
    if not np.isfinite(logits).all():
        raise Diverged(f"Fold {fold} diverged: its outputs are not numbers.", "Nothing was scored. Try a lower --lr.")
    history = learned.history
    record = FoldRecord(
        fold=fold,
        train_images=len(rows.train),
        validation_images=len(rows.validation),
        test_images=len(rows.test),
        chosen=learned.chosen,
        trials=learned.trials,
        epochs=history.epochs,
        best_epoch=history.best_epoch,
        hit_epoch_cap=recipe.patience is not None and not history.out_of_patience(recipe),
        curves=Curves(**{name: [round(value, 5) for value in getattr(history, name)] for name in Curves.model_fields}),
        seconds=round(history.seconds, 3),
        seconds_per_epoch=round(history.seconds / history.epochs, 5) if history.epochs else None,
        peak_memory_bytes=device.peak_memory(),
        precision=device.precision,
        hardware=device.hardware,
    )
    return FoldOutcome(
        record=record,
        ranked=ranked_classes(logits).tolist(),
        confidence=(1 / np.exp(logits - logits.max(axis=1, keepdims=True)).sum(axis=1)).tolist(),
        speed=learner.speed,
    )
