"""`artbench reproduce`: runs a result again from its fields. Its recorded command is never used."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

from artbench.base.errors import ArtbenchError, CheckFailed
from artbench.base.files import PathLike, require_writable
from artbench.base.home import cache_folder
from artbench.board.rerun import INSTALLED_NAME
from artbench.board.rules import key_identity
from artbench.board.statements import agrees, claimed_accuracy, statement_of, tolerance, write_statement
from artbench.board.verification import check_one
from artbench.plugins.registry import pinned_name
from artbench.results.official import changed_settings
from artbench.results.schema import Result
from artbench.results.signing import signing_key
from artbench.runner.options import RunOptions
from artbench.runner.plan import make_plan
from artbench.tasks.definition import builtin_tasks, official_task

if TYPE_CHECKING:
    from artbench.runner.job import Job


@dataclass(frozen=True, kw_only=True)
class Reproduction:
    agrees: bool
    folds: list[int]
    claimed: float
    """The mean accuracy of those folds, in the result."""
    reproduced: float
    tolerance: float
    same_answers: float
    """The share of test images that got the same class in both runs."""
    independent: bool
    """False if the result is signed by the same key, in which case no board counts the statement."""
    statement: Path | None
    second_run: Path | None
    """Kept only if it does not agree."""


def reproduce(
    result: PathLike,
    *,
    fold: int | Sequence[int] | None = None,
    task: PathLike | None = None,
    model: PathLike | None = None,
    optimizer: PathLike | None = None,
    weights: PathLike | None = None,
    data: PathLike | None = None,
    device: str | None = None,
) -> Reproduction:
    """Run a result again and, if it agrees, add a signed statement to its folder.

    A file that the result names is never opened: give your own copy as `task`, `model`, `optimizer` or `weights`.
    """
    first, first_rows = check_one(result)
    claimed, recipe = claimed_accuracy(first), first.recipe
    folds = list(claimed) if fold is None or fold in ([], ()) else fold
    if weights is None and first.model_details.weights and not first.model_details.weights.declared:
        raise ArtbenchError(
            f"The result was run with a weights file of its own, {first.model_details.weights.source!r}.",
            "Give your copy of it as --weights, with the same :KEY if it has one.",
        )
    options = RunOptions.of(
        task=task or _builtin_task(first),
        model=model or pinned_name(first.model, first.model_details.revision) or _chosen("model", None, first.model),
        regime=first.regime,
        optimizer=first.optimizer and _chosen("optimizer", optimizer, first.optimizer),
        fraction=first.fraction,
        shots=first.shots,
        data=data,
        split=first.data.split,
        group_by=first.data.group_by,
        seed=first.seed,
        folds=folds,
        # A declared rate is left to the optimizer here, so that another one shows as a departure.
        settings=changed_settings(first),
        weights=weights,
        tune_lr=recipe.tunes_lr,
        protocol=first.protocol_version,
    )
    if not set(options.folds) <= claimed.keys():
        raise ArtbenchError(f"The result has only the folds {list(claimed)}.", "Give one of those as --fold.")
    plan = make_plan(options)
    if departures := recipe.departures_from(plan.recipe):
        raise CheckFailed(
            f"The result's recipe cannot be run here: {'; '.join(departures)}.",
            "Use the versions of artbench and of the plugin that the result records.",
        )

    # Only now, so that a mistake is reported without the wait for torch.
    from artbench.runner.execution import carry_out
    from artbench.runner.job import prepare_job
    from artbench.training.devices import choose_device

    chosen_device, key = choose_device(device), signing_key()
    require_writable(first.path)
    job = prepare_job(plan)
    _require_same_inputs(first, job)
    # A place of its own, where finished folds outlive a kill but no finished run can stand in for this one.
    out = cache_folder() / "reproductions" / first.digest[:16]
    shutil.rmtree(out / job.name, ignore_errors=True)
    second = carry_out(job, out, chosen_device, key)

    accuracy, answers = claimed_accuracy(second), second.predictions().answers()
    statement = None
    if agrees(first, accuracy):
        statement = write_statement(first, statement_of(first, second), key)
        shutil.rmtree(second.path)
    return Reproduction(
        agrees=statement is not None,
        folds=list(accuracy),
        claimed=fmean(claimed[number] for number in accuracy),
        reproduced=second.metrics.accuracy.mean,
        tolerance=tolerance(first, len(accuracy)),
        same_answers=len(answers & first_rows.answers()) / len(answers),
        independent=key.public_data != key_identity(first.signer.public_key),
        statement=statement,
        second_run=None if statement else second.path,
    )


def _builtin_task(result: Result) -> str:
    data = result.data
    if builtin := official_task(data.split, data.table_digest, data.classes):
        return builtin.name
    if data.reference in builtin_tasks():
        return data.reference
    raise ArtbenchError(
        f"The result is on {data.reference!r}, which is not a built-in task.", "Give your copy of it as --task."
    )


def _chosen(kind: str, given: PathLike | None, recorded: str) -> str:
    if given is not None:
        return os.fspath(given)
    if INSTALLED_NAME.fullmatch(recorded):
        return recorded
    raise ArtbenchError(
        f"The result's {kind} is {recorded!r}, and artbench runs no file because a result names it.",
        f"Get the code from its author, read it, and give it as --{kind}.",
    )


def _require_same_inputs(result: Result, job: "Job") -> None:
    details, table, preprocessing = result.model_details, job.data.table, job.plan.model.spec.preprocessing
    for what, ours, theirs, option in [
        ("rows", (table.split, table.digest), (result.data.split, result.data.table_digest), "--task or --data"),
        ("image files", job.data.images_digest, result.data.images_digest, "--data"),
        ("weights", job.identity.weights_digest, details.weights and details.weights.digest, "--model or --weights"),
        ("parameters", job.identity.parameters, details.parameters, "--model"),
        ("input statistics", [*preprocessing.mean, *preprocessing.std], [*details.mean, *details.std], "--model"),
    ]:
        if ours != theirs:
            raise ArtbenchError(
                f"The {what} here are not those of the result, so a run would not test it.",
                f"Give the same ones with {option}.",
            )
