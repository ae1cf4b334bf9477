"""Carrying out a job: through its folds to a result, alone or beside other processes that do the same."""

import shutil
from contextlib import suppress
from pathlib import Path

import asyncssh

from artbench.base.errors import ArtbenchError, Diverged
from artbench.base.files import writing
from artbench.base.locks import Busy, locked
from artbench.base.memos import read_memo, write_memo
from artbench.base.progress import progress, say
from artbench.protocol.recipes import Recipe
from artbench.results.store import KEPT_FOLDER, SavedResult, load_result, write_folder
from artbench.runner.cross_validation import CrossValidation
from artbench.runner.job import Job
from artbench.runner.kept import write_kept
from artbench.runner.result import result_files
from artbench.runner.workspace import FoldOutcome, Workspace
from artbench.training.devices import Device
from artbench.training.trials import Trial


def carry_out(job: Job, out: Path, device: Device, key: asyncssh.SSHKey, *, keep: bool = False) -> SavedResult:
    """Train the folds that nobody has finished, and sign the result."""
    workspace = Workspace(out, job.name)
    if workspace.result_folder.exists():
        say("This run is done already. To do it again, choose another --out.")
    else:
        _train_folds(FoldTrainer(job, workspace, device, keep=keep), list(job.folds))
    result = finish(job, workspace, key)
    if keep and not result.kept:
        # Training again need not give the network whose predictions were signed, on a GPU or another machine.
        raise ArtbenchError(
            f"{result.path} has no logits or weights: it was finished without --keep, or they were deleted.",
            "Choose another --out to train it again with --keep. The result was not changed.",
        )
    return result


def _train_folds(trainer: "FoldTrainer", folds: list[int]) -> None:
    with progress("Folds", len(folds)) as bar:
        # Folds that another process is training come last, and only then is it waited for.
        for wait in (False, True):
            for fold in list(folds):
                with suppress(Busy):
                    if not trainer.train(fold, wait=wait):
                        say(f"Fold {fold} is done already.")
                    folds.remove(fold)
                    bar.advance()


class FoldTrainer:
    """Trains a job's folds one at a time, and keeps each finished trial in the workspace. Needs no signing key."""

    def __init__(self, job: Job, workspace: Workspace, device: Device, *, keep: bool = False) -> None:
        device.reset_peak_memory()
        self._table, self._keep = job.data.table, keep
        self._plan, self._workspace, self._cross_validation = job.plan, workspace, CrossValidation(job, device)

    def train(self, fold: int, *, wait: bool = True) -> bool:
        """Returns whether there was anything to do. Without `wait`, raises Busy if another process has the fold."""
        workspace, scratch = self._workspace, self._workspace.folder / f"fold-{fold}"
        with locked(workspace.lock_file(scratch.name), wait=wait):
            if not workspace.needs(fold, self._keep):
                return False
            workspace.forget(scratch.name)  # if it was finished without --keep
            shutil.rmtree(workspace.kept_fold(fold), ignore_errors=True)
            # Every kill in the middle of a save leaves a draft as large as a checkpoint.
            for draft in scratch.rglob(".*.tmp"):
                draft.unlink()
            recipes = enumerate(self._plan.trial_recipes)
            try:
                tried = [self._trial(fold, recipe, f"{scratch.name}/trial-{number}") for number, recipe in recipes]
                number, outcome = self._best(fold, tried)
                workspace.keep(scratch.name, outcome)
                if (kept := scratch / f"trial-{number}").exists():
                    _move(kept, workspace.kept_fold(fold))
            except ArtbenchError:
                # Where a lock is a lease, another process may have finished the fold and cleared its folder away.
                if workspace.needs(fold, self._keep):
                    raise
            shutil.rmtree(scratch, ignore_errors=True)
        return True

    def _trial(self, fold: int, recipe: Recipe, name: str) -> FoldOutcome | str:
        """The outcome with one recipe, or how it diverged."""
        workspace = self._workspace
        checkpoint, verdict = workspace.folder / f"{name}.pt", workspace.folder / f"{name}-diverged.json"
        kept = workspace.folder / name
        if self._keep and not kept.exists():
            workspace.forget(name)
        outcome: FoldOutcome | str | None = workspace.outcome(name) or read_memo(verdict)
        if outcome is None:
            shutil.rmtree(kept, ignore_errors=True)  # files count only once their outcome is written
            try:
                tested = self._cross_validation.test_fold(fold, recipe, checkpoint)
                if self._keep:
                    write_kept(kept, tested, self._table)
                outcome = tested.outcome
                workspace.keep(name, outcome)
            except Diverged as error:
                outcome = error.cause
                write_memo(verdict, outcome)
        checkpoint.unlink(missing_ok=True)
        return outcome

    def _best(self, fold: int, tried: list[FoldOutcome | str]) -> tuple[int, FoldOutcome]:
        """The number of the trial with the lowest loss on this fold's validation images, and the fold's outcome."""
        if len(tried) == 1:
            if isinstance(tried[0], str):
                raise self._workspace.give_up(tried[0])
            return 0, tried[0]
        rates, outcomes, trials = self._plan.regime.candidates(self._plan.recipe), [], []
        for lr, outcome in zip(rates, tried, strict=True):
            if isinstance(outcome, FoldOutcome):
                outcomes.append(outcome)
                trials += outcome.record.trials
            else:
                say(f"Fold {fold} diverged at the rate {lr:g}, which is passed over.")
                trials.append(Trial(value=lr, validation_loss=None, validation_accuracy=None))
        if not outcomes:
            raise self._workspace.give_up(f"Fold {fold} diverged at every rate from {rates[0]:g} to {rates[-1]:g}.")
        best = min(outcomes, key=lambda outcome: outcome.record.trials[0].validation_loss or 0)
        seconds = sum(outcome.record.seconds for outcome in outcomes)
        record = best.record.model_copy(update={"trials": trials, "seconds": seconds})
        return tried.index(best), best.model_copy(update={"record": record})


def finish(job: Job, workspace: Workspace, key: asyncssh.SSHKey) -> SavedResult:
    """Score and sign the finished folds, unless another process has, and clear the unfinished work away."""
    with locked(workspace.lock_file("result")):
        if not workspace.result_folder.exists():
            outcomes = [outcome for fold in job.folds if (outcome := workspace.finished_fold(fold))]
            if len(outcomes) < len(job.folds):
                raise ArtbenchError(f"Some finished folds have gone from {workspace.folder}.", "Repeat the command.")
            # Drafted inside the workspace, so that whatever a kill leaves of it is cleared away with the rest.
            write_folder(workspace.result_folder, result_files(job, outcomes, key), drafts=workspace.folder)
        if all(workspace.kept_fold(fold).exists() for fold in job.folds):
            _move(workspace.kept, workspace.result_folder / KEPT_FOLDER)
    result = load_result(workspace.result_folder)
    workspace.clear_away()
    return result


def _move(folder: Path, target: Path) -> None:
    with writing(target):
        shutil.rmtree(target, ignore_errors=True)
        target.parent.mkdir(exist_ok=True)
        folder.rename(target)
