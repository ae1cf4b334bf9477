"""Signed statements that a result was run again and agreed. They lie in the result's `reproductions` folder."""

from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import Annotated, Literal

import asyncssh
from pydantic import Field

from artbench.base.digests import content_digest
from artbench.base.errors import CheckFailed
from artbench.base.files import write_atomically
from artbench.base.records import Digest, Record, Share
from artbench.results.schema import Result, Signer
from artbench.results.signing import sign
from artbench.results.store import SavedResult, read_signed, signature_of

STATEMENT_NAMESPACE = "artbench-reproduction"
STATEMENTS_FOLDER = "reproductions"
MAX_STATEMENT_BYTES = 16_000
MAX_STATEMENTS = 100


class Statement(Record):
    schema_version: Literal[1] = 1
    result_digest: Digest
    """Of the `result.json` that was reproduced."""
    accuracy: Annotated[dict[int, Share], Field(min_length=1)]
    """Of the second run, by fold."""
    hardware: str
    precision: str
    versions: dict[str, str]
    created: str
    signer: Signer


def tolerance(result: Result, folds: int) -> float:
    """How far the mean accuracy of so many folds may move between two honest runs.

    Other hardware rounds differently. A frozen network only passes that on; training a whole one amplifies it.
    """
    return (0.01 if result.recipe.frozen else 0.02) * (1 if folds == len(result.folds) > 1 else 2)


def claimed_accuracy(result: Result) -> dict[int, float]:
    return dict(zip((fold.fold for fold in result.folds), result.metrics.accuracy.folds, strict=True))


def agrees(result: Result, accuracy: Mapping[int, float]) -> bool:
    claimed = claimed_accuracy(result)
    if not accuracy.keys() <= claimed.keys():
        return False
    gap = fmean(accuracy[fold] - claimed[fold] for fold in accuracy)
    return round(abs(gap), 9) <= tolerance(result, len(accuracy))


def statement_of(result: SavedResult, second: Result) -> Statement:
    """That `second` reproduces the result."""
    facts = second.model_dump(include={"hardware", "precision", "versions", "created", "signer"})
    return Statement(result_digest=result.digest, accuracy=claimed_accuracy(second), **facts)


def write_statement(result: SavedResult, statement: Statement, key: asyncssh.SSHKey) -> Path:
    content = statement.model_dump_json(indent=2).encode() + b"\n"
    file = result.path / STATEMENTS_FOLDER / f"{content_digest(content)[:16]}.json"
    # The signature first: without its statement it is passed over.
    write_atomically(signature_of(file), sign(content, key, STATEMENT_NAMESPACE))
    write_atomically(file, content)
    return file


def read_statements(result: SavedResult) -> dict[Path, Statement]:
    """Each is checked against its signature and against the result. Whether its key is listed is for the caller."""
    remedy = "Remove the statement, or make it again with `artbench reproduce`."
    files = sorted((result.path / STATEMENTS_FOLDER).glob("[!.]*.json"))
    if len(files) > MAX_STATEMENTS:
        raise CheckFailed(f"It is over the limit of {MAX_STATEMENTS} reproductions.", remedy)
    statements = {file: read_signed(file, Statement, STATEMENT_NAMESPACE, MAX_STATEMENT_BYTES) for file in files}
    for file, statement in statements.items():
        if statement.result_digest != result.digest:
            raise CheckFailed(f"{file} is about another result.", remedy)
        if not agrees(result, statement.accuracy):
            raise CheckFailed(f"{file} reports an accuracy that does not agree with the result.", remedy)
    return statements
