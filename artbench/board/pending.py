"""What keeps an official result pending until the maintainer has looked at it."""

import shlex
from collections.abc import Iterator

from artbench.board.plausibility import implausible_claims
from artbench.board.rules import ACCEPTED_FILE, AcceptedData, AcceptedFile, AcceptedModel, Board
from artbench.plugins.contract import LIBRARY_PREFIXES, ModelSpec, OptimizerSpec
from artbench.plugins.registry import builtin_specs
from artbench.results.official import declared_weights
from artbench.results.predictions import Predictions
from artbench.results.schema import Result
from artbench.results.store import SavedResult
from artbench.tasks.definition import builtin_tasks


def reasons_to_wait(result: SavedResult, predictions: Predictions, board: Board) -> list[str]:
    accepted = board.accepted
    reasons = [*_unaccepted_data(result, accepted), *_unaccepted_weights(result, accepted)] if accepted else []
    if (claims := implausible_claims(result, predictions)) and not (accepted and result.digest in accepted.results):
        reasons += [*claims, f"the result itself (digest {result.digest}) is not in {ACCEPTED_FILE}"]
    for kind, name, known in [
        ("model", result.model, builtin_specs(ModelSpec)),
        ("optimizer", result.optimizer, builtin_specs(OptimizerSpec)),
    ]:
        if name is not None and name not in known and "/" not in name and not name.startswith(LIBRARY_PREFIXES):
            reasons.append(f"this version of artbench has no built-in {kind} named {name!r}")
    if not _is_plain_run(result.command):
        reasons.append("its recorded command is not a plain `artbench run`")
    return reasons


def _unaccepted_data(result: Result, listed: AcceptedFile) -> Iterator[str]:
    data, pins = result.data, builtin_tasks()[result.task].pins
    accepted = listed.tasks.get(result.task, AcceptedData())
    if data.images_digest not in accepted.images:
        others = ", which lists other files: this may be a resized or stand-in copy" if accepted.images else " yet"
        yield f"its images (digest {data.images_digest}) are not in {ACCEPTED_FILE}{others}"
    if not (pins and pins.test_rows) and data.test_rows_digest != accepted.test_rows:
        yield f"its test rows (digest {data.test_rows_digest}) are not in {ACCEPTED_FILE}"


def _unaccepted_weights(result: Result, listed: AcceptedFile) -> Iterator[str]:
    weights, declared = result.model_details.weights, declared_weights(result)
    if weights and declared and not declared.sha256:
        name = builtin_specs(ModelSpec)[result.model].name
        if weights.digest not in listed.models.get(name, AcceptedModel()).weights:
            yield f"its weights (digest {weights.digest}) are neither pinned by {name} nor in {ACCEPTED_FILE}"


def _is_plain_run(command: str) -> bool:
    """Readers paste the command into a shell, where it must start artbench and nothing else."""
    try:
        return command.startswith("artbench run ") and shlex.join(shlex.split(command)) == command
    except ValueError:
        return False
