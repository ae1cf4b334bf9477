"""Whether a result's numbers follow from its predictions, and its predictions cover the task's test rows."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from artbench.base.errors import some_of
from artbench.protocol.folds import folds_of
from artbench.protocol.recipes import PROTOCOL_VERSION
from artbench.regimes import REGIMES
from artbench.results.predictions import Predictions
from artbench.results.schema import Result
from artbench.scoring.metrics import score
from artbench.tasks.definition import official_task

MAX_CLASSES = 20_000
MAX_TEXT_LENGTH = 4_000
# A loss can be as large as a 32-bit float. Beyond that, arithmetic on a stranger's numbers could overflow.
MAX_NUMBER = 1e39

WRONG_ROWS = "some are missing, extra or relabelled"


def implausible_fields(result: Result) -> list[str]:
    """Checked first, since rescoring takes time and memory in proportion to the classes."""
    if not min(REGIMES[result.regime].recipes) <= result.protocol_version <= PROTOCOL_VERSION:
        return [f"This artbench knows no {result.regime} in protocol {result.protocol_version}: it may need an update."]
    if len(result.data.classes) > MAX_CLASSES:
        return [f"It is over the limit of {MAX_CLASSES:,} classes."]
    if len(result.folds) > len(folds := folds_of(result.data.split)):
        return [f"It records more folds than its split has, which is {len(folds)}."]
    fields = result.model_dump(exclude={"metrics", "seed"})
    if wrong := [name for name, value in fields.items() if not _plausible(value)]:
        return [f"These fields hold a number out of range, or over {MAX_TEXT_LENGTH:,} characters: {some_of(wrong)}."]
    return []


def inconsistencies(result: Result, predictions: Predictions) -> list[str]:
    problems = list(_wrong_rows(result, predictions))
    claimed, rescored = result.metrics.model_dump(), score(predictions, result.protocol_version).model_dump()
    if wrong := [name for name in claimed if not _close(claimed[name], rescored[name])]:
        problems.append(f"These metrics do not follow from the predictions: {', '.join(wrong)}.")
    return problems


def _wrong_rows(result: Result, predictions: Predictions) -> Iterator[str]:
    data = result.data
    tested = sorted(Counter(predictions.folds.tolist()).items())
    if tested != [(fold.fold, fold.test_images) for fold in result.folds]:
        yield "The folds that it records do not have the test rows that its predictions have."
    per_class = np.bincount(predictions.labels, minlength=len(data.classes)).tolist()
    if data.samples != sum(data.classes.values()) or any(map(int.__gt__, per_class, data.classes.values())):
        yield "Its class counts do not agree with its samples and predictions."
    builtin = official_task(data.split, data.table_digest, data.classes)
    if builtin and builtin.pins and builtin.pins.test_rows not in (None, data.test_rows_digest):
        yield f"Its test rows are not the pinned ones of {builtin.name}: {WRONG_ROWS}."
    elif len(tested) == len(folds_of(data.split)) and predictions.test_rows_digest() != data.test_rows_digest:
        yield f"The predictions do not cover the task's test rows: {WRONG_ROWS}."


def _plausible(value: object) -> bool:
    if isinstance(value, int | float):
        return abs(value) <= MAX_NUMBER
    if isinstance(value, dict):
        return all(map(_plausible, [*value, *value.values()]))
    if isinstance(value, list | tuple):
        return all(map(_plausible, value))
    return not isinstance(value, str) or len(value) <= MAX_TEXT_LENGTH


def _close(claimed: object, actual: object) -> bool:
    if isinstance(claimed, dict) and isinstance(actual, dict):
        return claimed.keys() == actual.keys() and all(_close(claimed[key], actual[key]) for key in actual)
    if isinstance(claimed, list | tuple) and isinstance(actual, list | tuple):
        return len(claimed) == len(actual) and all(map(_close, claimed, actual))
    if isinstance(claimed, float) and isinstance(actual, float):
        return math.isclose(claimed, actual, abs_tol=1e-9)
    return claimed == actual
