"""Files of every released format keep opening, whole. Never write these samples again: add others beside them."""

import json
import shutil
import tomllib
from pathlib import Path

import pytest

import artbench
from artbench.tasks.definition import read_definition
from support import REPOSITORY

STORED = Path(__file__).with_name("stored")


def holds(read, stored):
    """A later format may add fields, but must keep every value."""
    if isinstance(stored, dict):
        return all(key in read and holds(read[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(read) == len(stored) and all(map(holds, read, stored))
    return read == stored


def test_a_result_of_the_first_format_opens_and_verifies():
    result = artbench.load_result(STORED / "result-1")
    assert holds(result.model_dump(mode="json"), json.loads((result.path / "result.json").read_bytes()))
    assert len(result.predictions().ids) == 30
    assert artbench.verify(result.path).ok


@pytest.mark.parametrize("name", ["protocol-1-ft", "protocol-1-probe", "protocol-2-multilayer"])
def test_an_official_result_of_each_protocol_stays_official(name):
    result = artbench.load_result(STORED / name)
    assert holds(result.model_dump(mode="json"), json.loads((result.path / "result.json").read_bytes()))
    [verdict] = artbench.verify(result.path).results
    assert (verdict.ok, verdict.standing) == (True, "official")


def test_a_task_file_of_the_first_format_gives_the_rows_that_it_gave_then(run_tiny):
    file = STORED / "task-1.toml"
    assert holds(read_definition(file).model_dump(mode="json"), tomllib.loads(file.read_text()))
    now, then = run_tiny(task=shutil.copy(file, ".")), artbench.load_result(STORED / "result-1")
    assert now.predictions().test_rows_digest() == then.predictions().test_rows_digest()


def test_every_result_on_the_board_verifies():
    board = REPOSITORY / "leaderboard"
    verification = artbench.verify(board / "results", signers=board / "allowed_signers", official_only=True)
    assert [verdict.problems for verdict in verification.results if not verdict.ok] == []
