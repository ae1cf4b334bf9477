"""Which results a check runs again, and doing so within a time limit. The work is in `rerun_worker`."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from artbench.base.errors import ArtbenchError
from artbench.base.files import PathLike
from artbench.base.records import Record
from artbench.base.text import byte_size
from artbench.plugins.contract import ModelSpec, OptimizerSpec
from artbench.plugins.registry import CODELESS_NAME, builtin_specs
from artbench.results.official import declared_weights
from artbench.results.schema import Result
from artbench.results.store import SavedResult
from artbench.tasks.definition import builtin_tasks
from artbench.tasks.lookup import require_data

DEFAULT_MINUTES = 60.0
MAX_MINUTES = 10_000
MAX_IMAGES = 10_000
MAX_DOWNLOAD_BYTES = 1_000_000_000
# Built-in, in timm's own list, or in a plugin that the user has installed. Not a file, and not a place to fetch from.
INSTALLED_NAME = re.compile(r"(?!.*\.(py|safetensors|bin|pth?|tar|ckpt)$)(timm:|\w[\w.-]*/)?\w[\w.+-]*")


class Rerun(Record):
    outcome: Literal["agrees", "disagrees", "not rerun"]
    detail: str


def not_rerun(reason: str) -> Rerun:
    return Rerun(outcome="not rerun", detail=reason)


def obstacle(result: Result) -> str | None:
    """Why a result that is official on its face is not run again."""
    task, builtin = builtin_tasks()[result.task], builtin_specs(ModelSpec).get(result.model)
    if not result.recipe.frozen:
        return f"{result.regime} trains the network itself, which takes too long"
    if result.data.samples > MAX_IMAGES or getattr(task.source, "download_bytes", 0) > MAX_DOWNLOAD_BYTES:
        return f"{task.name} is over the limit of {MAX_IMAGES:,} images or {byte_size(MAX_DOWNLOAD_BYTES)}"
    if not (builtin or _is_in_timm(result.model) or CODELESS_NAME.fullmatch(result.model)):
        return "its model is neither built in nor from a library's own code"
    if result.optimizer and not (result.optimizer in builtin_specs(OptimizerSpec) or _is_in_timm(result.optimizer)):
        return "its optimizer is neither built in nor timm's"
    if builtin and declared_weights(result) != builtin.weights:
        return f"it has the weights that {builtin.name} had under an earlier protocol"
    return None


def _is_in_timm(name: str) -> bool:
    return name.startswith("timm:") and bool(INSTALLED_NAME.fullmatch(name))


def rerun_all(results: Sequence[SavedResult], data: PathLike | None, minutes: float) -> dict[Path, Rerun]:
    """By each result's folder. The results must have passed verification."""
    if not 0 < minutes <= MAX_MINUTES:
        raise ArtbenchError(f"--minutes cannot be {minutes:g}.", f"Give a number above 0, and at most {MAX_MINUTES:,}.")
    require_data(data)
    reruns = {result.path: not_rerun(reason) for result in results if (reason := obstacle(result))}
    # Small models first, so that a large one does not use up their time.
    by_size = sorted(results, key=lambda result: (result.model_details.parameters, result.model))
    waiting = [result.path for result in by_size if result.path not in reruns]
    deadline = time.monotonic() + 60 * minutes
    while waiting and (seconds := deadline - time.monotonic()) > 0:
        done = _in_another_process(waiting, data, seconds)
        reruns |= zip(waiting, done, strict=False)
        waiting = waiting[len(done) :]
    return reruns | dict.fromkeys(waiting, not_rerun(f"the time limit of {minutes:g} minutes ran out"))


def _in_another_process(folders: Sequence[Path], data: PathLike | None, seconds: float) -> list[Rerun]:
    """Of the first folders: as many as there is time for, or up to the one that crashes the process."""
    with tempfile.TemporaryDirectory() as scratch:
        answers = Path(scratch, "answers.jsonl")
        answers.touch()
        # -P keeps the working folder, which may be the submitter's checkout, off the import path.
        command = [sys.executable, "-P", "-m", "artbench.board.rerun_worker", str(answers), os.fspath(data or "")]
        try:
            status = subprocess.run([*command, *folders], stdout=sys.__stderr__, timeout=seconds).returncode
            crash = [not_rerun(f"the process ended with status {status}, perhaps for lack of memory")]
        except subprocess.TimeoutExpired:
            crash = []
        *whole_lines, _ = answers.read_bytes().split(b"\n")
    return [*map(Rerun.model_validate_json, whole_lines), *crash][: len(folders)]
