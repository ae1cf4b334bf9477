"""What keeps an official result pending until the maintainer has looked at it."""

import shlex
from collections.abc import Iterator

from artbench.board.rules import ACCEPTED_FILE, AcceptedData, Board
from artbench.plugins.contract import LIBRARY_PREFIXES, ModelSpec, OptimizerSpec
from artbench.plugins.registry import builtin_specs
from artbench.results.schema import Result
from artbench.tasks.definition import builtin_tasks


def reasons_to_wait(result: Result, board: Board) -> list[str]:
    reasons = list(_unaccepted_data(result, board))
    for kind, name, known in [
        ("model", result.model, builtin_specs(ModelSpec)),
        ("optimizer", result.optimizer, builtin_specs(OptimizerSpec)),
    ]:
        if name is not None and name not in known and "/" not in name and not name.startswith(LIBRARY_PREFIXES):
            reasons.append(f"this version of artbench has no built-in {kind} named {name!r}")
    if not _is_plain_run(result.command):
        reasons.append("its recorded command is not a plain `artbench run`")
    return reasons


def _unaccepted_data(result: Result, board: Board) -> Iterator[str]:
    if board.accepted is None:
        return
    data, pins = result.data, builtin_tasks()[result.task].pins
    accepted = board.accepted.get(result.task, AcceptedData())
    if data.images_digest not in accepted.images:
        others = ", which lists other files: this may be a resized or stand-in copy" if accepted.images else " yet"
        yield f"its images (digest {data.images_digest}) are not in {ACCEPTED_FILE}{others}"
    if not (pins and pins.test_rows) and data.test_rows_digest != accepted.test_rows:
        yield f"its test rows (digest {data.test_rows_digest}) are not in {ACCEPTED_FILE}"


def _is_plain_run(command: str) -> bool:
    """Readers paste the command into a shell, where it must start artbench and nothing else."""
    try:
        return command.startswith("artbench run ") and shlex.join(shlex.split(command)) == command
    except ValueError:
        return False
