"""Taking a job through its folds to a result, alone or beside other processes that do the same."""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

import asyncssh

from artbench.base.errors import ArtbenchError
from artbench.base.files import writing
from artbench.base.locks import Busy, locked
from artbench.base.progress import progress, say
from artbench.results.store import SavedResult, load_result
from artbench.runner.job import Job
from artbench.runner.result import write_result
from artbench.runner.workspace import Workspace, train_fold
from artbench.training.devices import Device
from artbench.training.learner import Learner


class FoldTrainer:
    """Trains a job's folds one at a time, and loads its features once. Needs no signing key."""

    def __init__(self, job: Job, workspace: Workspace, device: Device) -> None:
        self.job, self.workspace, self.device = job, workspace, device

    @cached_property
    def _learner(self) -> Learner:
        return self.job.learner(self.device)

    def train(self, fold: int, *, wait: bool = True) -> bool:
        """Returns whether there was anything to do. Without `wait`, raises Busy if another process has the fold."""
        with locked(self.workspace.lock_file(f"fold-{fold}"), wait=wait):
            if needed := self.workspace.needs(fold):
                train_fold(self.job, self._learner, fold, self.workspace)
        return needed


def train_folds(job: Job, folds: Iterable[int], workspace: Workspace, device: Device) -> None:
    """Train those of the folds that nobody has finished. Needs no signing key."""
    trainer, folds = FoldTrainer(job, workspace, device), list(folds)
    with progress("Folds", len(folds)) as bar:
        # Folds that another process is training come last, and only then is it waited for.
        for wait in (False, True):
            for fold in list(folds):
                with suppress(Busy):
                    if not trainer.train(fold, wait=wait):
                        say(f"Fold {fold} is done already.")
                    folds.remove(fold)
                    bar.advance()


def finish(job: Job, workspace: Workspace, key: asyncssh.SSHKey) -> SavedResult:
    """Score and sign the finished folds, unless another process has, and clear the unfinished work away."""
    if not workspace.result_folder.exists():
        with locked(workspace.lock_file("result")):
            if not workspace.result_folder.exists():
                _publish(job, workspace, key)
    result = load_result(workspace.result_folder)
    workspace.clear_away()
    return result


def _publish(job: Job, workspace: Workspace, key: asyncssh.SSHKey) -> None:
    outcomes = [outcome for fold in job.plan.options.folds if (outcome := workspace.finished_fold(fold))]
    if len(outcomes) < len(job.plan.options.folds):
        raise ArtbenchError(f"Some finished folds have gone from {workspace.folder}.", "Repeat the command.")
    # Written inside the workspace, so that whatever a kill leaves of it is cleared away with the rest.
    draft = workspace.folder / "result"
    shutil.rmtree(draft, ignore_errors=True)
    write_result(job, outcomes, draft, key)
    with writing(workspace.result_folder):
        draft.rename(workspace.result_folder)
