"""`predictions.csv.gz`: one row for each test image."""

import csv
import gzip
import io
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from artbench.base.errors import CheckFailed
from artbench.protocol.folds import FOLDS
from artbench.sheets.writing import from_cell, to_cell
from artbench.tasks.table import Rows, rows_digest

COLUMNS = ["id", "group", "fold", "label", "predicted", "confidence", "second", "third", "fourth", "fifth"]
RANKS = 5
MAX_UNPACKED_BYTES = 256_000_000
MAX_ROWS = 1_000_000


@dataclass(frozen=True, kw_only=True)
class Predictions:
    """Classes are numbered by their place in `classes`."""

    classes: Sequence[str]
    ids: Sequence[str]
    groups: Rows
    folds: Rows
    labels: Rows
    ranked: Rows
    """(images, up to five): the likeliest classes first."""
    confidence: NDArray[np.float64]

    @property
    def predicted(self) -> Rows:
        return self.ranked[:, 0]

    def answers(self) -> set[tuple[str, str]]:
        """Each id with the name of its predicted class."""
        return {(sample_id, self.classes[answer]) for sample_id, answer in zip(self.ids, self.predicted, strict=True)}

    def fold_weights(self) -> NDArray[np.float64]:
        """Each image's share in the mean over folds, which is the accuracy that a result reports."""
        sizes = np.bincount(self.folds)
        return 1 / (sizes[self.folds] * np.count_nonzero(sizes))

    def test_rows_digest(self) -> str:
        labels = [self.classes[label] for label in self.labels.tolist()]
        return rows_digest(zip(self.ids, labels, self.groups.tolist(), self.folds.tolist(), strict=True))


def ranked_classes(logits: NDArray[np.floating]) -> Rows:
    """`Predictions.ranked` for these logits. Of equal ones, the earlier class comes first."""
    return np.argsort(-logits, axis=1, kind="stable")[:, :RANKS].copy()  # a view would keep every column in memory


def pack_predictions(predictions: Predictions) -> bytes:
    names = [to_cell(name) for name in predictions.classes]
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(COLUMNS)
    for row, sample_id in enumerate(predictions.ids):
        first, *others = [names[number] for number in predictions.ranked[row]] + [""] * RANKS
        place = [predictions.groups[row], predictions.folds[row], names[predictions.labels[row]]]
        writer.writerow([to_cell(sample_id), *place, first, f"{predictions.confidence[row]:.6f}", *others[: RANKS - 1]])
    return gzip.compress(text.getvalue().encode(), compresslevel=6, mtime=0)


def unpack_predictions(packed: bytes, classes: Sequence[str]) -> Predictions:
    try:
        return _parse(packed, classes)
    except KeyError as error:
        raise _malformed(f"{error} is not one of the task's classes") from error
    except (OSError, EOFError, zlib.error, csv.Error, ValueError, OverflowError) as error:
        raise _malformed(str(error)) from error


def _malformed(reason: str) -> CheckFailed:
    return CheckFailed(f"predictions.csv.gz is not valid: {reason}.", "Use the file as the run wrote it.")


def _parse(packed: bytes, classes: Sequence[str]) -> Predictions:
    unpacked = gzip.GzipFile(fileobj=io.BytesIO(packed)).read(MAX_UNPACKED_BYTES + 1)
    lines = max(unpacked.count(b"\n"), unpacked.count(b"\r"))
    if len(unpacked) > MAX_UNPACKED_BYTES or lines > MAX_ROWS or unpacked.count(b",") > 2 * len(COLUMNS) * MAX_ROWS:
        raise ValueError(f"it is over the limit of {MAX_ROWS:,} rows or {MAX_UNPACKED_BYTES:,} bytes unpacked")
    header, *rows = list(csv.reader(io.StringIO(unpacked.decode(), newline=""))) or [[]]
    if header != COLUMNS or not rows or any(len(row) != len(COLUMNS) for row in rows):
        raise ValueError(f"it needs rows with the columns {', '.join(COLUMNS)}")
    ids, groups, folds, labels, first, confidence, *others = zip(*rows, strict=True)
    numbers = {to_cell(name): number for number, name in enumerate(classes)}
    predictions = Predictions(
        classes=classes,
        ids=[from_cell(cell) for cell in ids],
        groups=np.array(groups, np.int64),
        folds=np.array(folds, np.int64),
        labels=np.array([numbers[name] for name in labels]),
        ranked=np.array([[numbers[name] for name in rank] for rank in [first, *others][: len(classes)]]).T,
        confidence=np.array(confidence, np.float64),
    )
    if len(set(predictions.ids)) < len(rows):
        raise ValueError("an id has more than one row")
    if not np.isin(predictions.folds, FOLDS).all():
        raise ValueError("folds run from 0 to 4")
    if not ((predictions.confidence >= 0) & (predictions.confidence <= 1)).all():
        raise ValueError("confidence runs from 0 to 1")
    return predictions
