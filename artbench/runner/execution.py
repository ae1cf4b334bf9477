"""Carrying out a job: through its folds to a result, alone or beside other processes that do the same."""

import shutil
from contextlib import suppress
from pathlib import Path

import asyncssh

from artbench.base.errors import ArtbenchError, Diverged
from artbench.base.locks import Busy, locked
from artbench.base.memos import read_memo, write_memo
from artbench.base.progress import progress, say
from artbench.protocol.recipes import Recipe
from artbench.results.store import SavedResult, load_result, write_folder
from artbench.runner.cross_validation import CrossValidation
from artbench.runner.job import Job
from artbench.runner.result import result_files
from artbench.runner.workspace import FoldOutcome, Workspace
from artbench.training.devices import Device
from artbench.training.trials import Trial


def carry_out(job: Job, out: Path, device: Device, key: asyncssh.SSHKey) -> SavedResult:
    """Train the folds that nobody has finished, and sign the result."""
    workspace, folds = Workspace(out, job.name), list(job.folds)
    if workspace.result_folder.exists():
        say("This run is done already. To do it again, choose another --out.")
        return finish(job, workspace, key)
    trainer = FoldTrainer(job, workspace, device)
    with progress("Folds", len(folds)) as bar:
        # Folds that another process is training come last, and only then is it waited for.
        for wait in (False, True):
            for fold in list(folds):
                with suppress(Busy):
                    if not trainer.train(fold, wait=wait):
                        say(f"Fold {fold} is done already.")
                    folds.remove(fold)
                    bar.advance()
    return finish(job, workspace, key)


class FoldTrainer:
    """Trains a job's folds one at a time, and keeps each finished trial in the workspace. Needs no signing key."""

    def __init__(self, job: Job, workspace: Workspace, device: Device) -> None:
        device.reset_peak_memory()
        self._plan, self._workspace, self._cross_validation = job.plan, workspace, CrossValidation(job, device)

    def train(self, fold: int, *, wait: bool = True) -> bool:
        """Returns whether there was anything to do. Without `wait`, raises Busy if another process has the fold."""
        workspace, scratch = self._workspace, self._workspace.folder / f"fold-{fold}"
        with locked(workspace.lock_file(scratch.name), wait=wait):
            if not workspace.needs(fold):
                return False
            # Every kill in the middle of a save leaves a draft as large as a checkpoint.
            for draft in scratch.glob(".*.tmp"):
                draft.unlink()
            recipes = enumerate(self._plan.trial_recipes)
            try:
                tried = [self._trial(fold, recipe, f"{scratch.name}/trial-{number}") for number, recipe in recipes]
                workspace.keep(scratch.name, self._best(fold, tried))
            except ArtbenchError:
                # Where a lock is a lease, another process may have finished the fold and cleared its folder away.
                if workspace.needs(fold):
                    raise
            shutil.rmtree(scratch, ignore_errors=True)
        return True

    def _trial(self, fold: int, recipe: Recipe, name: str) -> FoldOutcome | str:
        """The outcome with one recipe, or how it diverged."""
        workspace = self._workspace
        checkpoint, verdict = workspace.folder / f"{name}.pt", workspace.folder / f"{name}-diverged.json"
        outcome: FoldOutcome | str | None = workspace.outcome(name) or read_memo(verdict)
        if outcome is None:
            try:
                outcome = self._cross_validation.test_fold(fold, recipe, checkpoint).outcome
                workspace.keep(name, outcome)
            except Diverged as error:
                outcome = error.cause
                write_memo(verdict, outcome)
        checkpoint.unlink(missing_ok=True)
        return outcome

    def _best(self, fold: int, tried: list[FoldOutcome | str]) -> FoldOutcome:
        """Of several rates, the one with the lowest loss on this fold's validation images."""
        if len(tried) == 1:
            if isinstance(tried[0], str):
                raise self._workspace.give_up(tried[0])
            return tried[0]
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
        return best.model_copy(update={"record": best.record.model_copy(update={"trials": trials, "seconds": seconds})})


def finish(job: Job, workspace: Workspace, key: asyncssh.SSHKey) -> SavedResult:
    """Score and sign the finished folds, unless another process has, and clear the unfinished work away."""
    with locked(workspace.lock_file("result")):
        if not workspace.result_folder.exists():
            outcomes = [outcome for fold in job.folds if (outcome := workspace.finished_fold(fold))]
            if len(outcomes) < len(job.folds):
                raise ArtbenchError(f"Some finished folds have gone from {workspace.folder}.", "Repeat the command.")
            # Drafted inside the workspace, so that whatever a kill leaves of it is cleared away with the rest.
            write_folder(workspace.result_folder, result_files(job, outcomes, key), drafts=workspace.folder)
    result = load_result(workspace.result_folder)
    workspace.clear_away()
    return result
