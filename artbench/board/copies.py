"""Finds predictions that were copied from another result, in time linear in the number of results.

Two things give a copy away: rows that match down to the sixth decimal of their confidence, and making the same
mistakes. Each result's rows become a set of numbers, and MinHash brings only similar sets together.
"""

import hashlib
import math
import zlib
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from artbench.results.official import unofficial_reasons
from artbench.results.predictions import Predictions
from artbench.results.schema import FoldRecord, Result
from artbench.tasks.definition import builtin_tasks

Tokens = NDArray[np.uint64]


class Clue(NamedTuple):
    wording: str
    least_rows: int
    least_overlap: float
    """Rows that both results have, over rows that either has."""
    band: int
    """How many minima must match for two results to be compared. More suit a higher overlap."""
    loss_tolerance: float
    """How far apart, relatively, the validation losses of one network may be in two runs that share this clue."""


SAME_ROWS = Clue(
    "the same answers with the same confidence", least_rows=10, least_overlap=0.5, band=3, loss_tolerance=1e-4
)
SAME_MISTAKES = Clue("the same mistakes", least_rows=100, least_overlap=0.9, band=8, loss_tolerance=0.02)
MULTIPLIERS = np.frombuffer(hashlib.shake_128(b"copies").digest(8 * 96), "<u8") | np.uint64(1)


class Copy(NamedTuple):
    first: int
    second: int
    evidence: str


def find_copies(runs: Sequence[tuple[Result, Predictions]], *, strangers: bool) -> Iterator[Copy]:
    """Pairs of places in `runs`. The files cannot show which of the two is the original.

    One network under two names or two optimizers may well give the same predictions, and is no copy. Among
    `strangers`, the two must name the same weights; on a user's own runs it is enough that they trained alike.
    """
    clocks: dict[Hashable, int] = {}
    buckets: defaultdict[Hashable, dict[Hashable, tuple[int, Tokens]]] = defaultdict(dict)
    for place, (result, predictions) in enumerate(runs):
        earlier = clocks.setdefault(_clock(result), place)
        if _names(runs[earlier][0], strangers) != _names(result, strangers):
            yield Copy(earlier, place, "the same predictions and the same timings")
            continue
        network = _network(result)
        for clue, tokens in _clues(result, predictions):
            bands = [buckets[result.data.test_rows_digest, clue, band] for band in enumerate(_bands(tokens, clue))]
            others = dict(member for band in bands for owner, member in band.items() if owner != network)
            match = next((each for each in others if _overlap(tokens, others[each]) >= clue.least_overlap), None)
            if match is None:
                for band in bands:
                    band.setdefault(network, (place, tokens))
                continue
            other = runs[match][0]
            if not _trial_run(result, other) and (strangers or not _trained_alike(result, other, clue)):
                yield Copy(match, place, clue.wording)
                break


def _names(result: Result, with_signer: bool) -> Hashable:
    return result.model, result.regime, result.optimizer, result.fraction, result.recipe, with_signer and result.signer


def _clock(result: Result) -> Hashable:
    """No two runs take the same time in every fold."""
    costs = [(fold.seconds, fold.seconds_per_epoch, fold.peak_memory_bytes) for fold in result.folds]
    return result.predictions_digest, *costs


def _lesson(result: Result) -> Hashable:
    """By the count of images, since two fractions of a small collection can be the same images."""
    return result.regime, *(fold.train_images for fold in result.folds)


def _network(result: Result) -> Hashable:
    weights = result.model_details.weights
    model = (weights.source, weights.digest) if weights else result.model.removeprefix("timm:")
    return model, result.model_details.parameters, _lesson(result)


def _trial_run(first: Result, second: Result) -> bool:
    """One network, and one run that is never ranked: it may repeat some folds, or learn too little to differ."""

    def start(result: Result) -> Hashable:
        details = result.model_details
        return details.parameters, details.weights and details.weights.digest

    return start(first) == start(second) and any(map(unofficial_reasons, (first, second)))


def _trained_alike(first: Result, second: Result, clue: Clue) -> bool:
    """As a plugin file that wraps a built-in model does. It takes most of the folds that both have."""
    if (first.model_details.parameters, first.regime) != (second.model_details.parameters, second.regime):
        return False
    alike = [
        ours.train_images == theirs.train_images
        and math.isclose(_tested_loss(ours), _tested_loss(theirs), rel_tol=clue.loss_tolerance)
        for ours in first.folds
        for theirs in second.folds
        if ours.fold == theirs.fold
    ]
    return 2 * sum(alike) > len(alike)


def _tested_loss(fold: FoldRecord) -> float:
    return next((trial.validation_loss or 0 for trial in fold.trials if trial.value == fold.chosen), 0)


def _clues(result: Result, predictions: Predictions) -> Iterator[tuple[Clue, Tokens]]:
    images = np.array([zlib.crc32(name.encode()) for name in predictions.ids], np.uint64)
    answers = np.array([zlib.crc32(name.encode()) for name in predictions.classes], np.uint64)[predictions.ranked]
    millionths = np.rint(predictions.confidence * 1e6).astype(np.uint64)
    # A confidence that many images have, such as 1, says nothing about where a row came from.
    telling = np.unique(millionths, return_index=True)[1]
    found = {SAME_ROWS: _mixed(images, millionths, *answers.T)[telling]}
    # In a user's collection, good models may share nearly all their mistakes: the images with wrong labels.
    if result.task in builtin_tasks():
        found[SAME_MISTAKES] = _mixed(images, answers[:, 0])[_telling_mistakes(predictions)]
    return ((clue, np.unique(tokens)) for clue, tokens in found.items() if len(tokens) >= clue.least_rows)


def _telling_mistakes(predictions: Predictions) -> NDArray[np.bool_]:
    """Without each fold's commonest answer, which is all that any model that failed to learn gives."""
    mistakes: NDArray[np.bool_] = predictions.predicted != predictions.labels
    for fold in np.unique(predictions.folds):
        rows = predictions.folds == fold
        mistakes[rows] &= predictions.predicted[rows] != np.bincount(predictions.predicted[rows]).argmax()
    return mistakes


def _mixed(*columns: Tokens) -> Tokens:
    tokens = np.zeros_like(columns[0])
    for column, multiplier in zip(columns, MULTIPLIERS, strict=False):
        tokens = (tokens ^ column) * multiplier
        tokens ^= tokens >> np.uint64(32)
    return tokens


def _bands(tokens: Tokens, clue: Clue) -> list[bytes]:
    minima = np.array([(tokens * multiplier).min() for multiplier in MULTIPLIERS])
    return [band.tobytes() for band in minima.reshape(-1, clue.band)]


def _overlap(first: Tokens, second: Tokens) -> float:
    shared = len(np.intersect1d(first, second, assume_unique=True))
    return shared / (len(first) + len(second) - shared)
