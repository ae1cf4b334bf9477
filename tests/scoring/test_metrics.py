import gzip
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sklearn

from artbench.base.errors import CheckFailed
from artbench.results.predictions import Predictions, pack_predictions, unpack_predictions
from artbench.scoring.metrics import score


def predictions_from(outputs, labels, folds, groups=None, classes=None, ids=None):
    return Predictions(
        classes=classes or [f"class {number}" for number in range(outputs.shape[1])],
        ids=ids or [str(row) for row in range(len(labels))],
        groups=np.arange(len(labels)) if groups is None else groups,
        folds=folds,
        labels=labels,
        ranked=np.argsort(-outputs, axis=1)[:, :5],
        confidence=np.full(len(labels), 0.5),
    )


def right_or_wrong(right, groups=None):
    rows = np.arange(len(right))
    return predictions_from(np.eye(2)[np.where(right, 0, 1)], rows * 0, rows * 5 // len(rows), groups)


@given(st.integers(0, 10**6), st.integers(6, 12), st.integers(10, 120), st.sampled_from([1, 2]))
def test_metrics_agree_with_scikit_learn(seed, classes, images, protocol):
    chance = np.random.default_rng(seed)
    labels, folds = chance.integers(classes, size=images), np.arange(images) % 5
    outputs = chance.normal(size=(images, classes)) + np.eye(classes)[labels]
    ours = score(predictions_from(outputs, labels, folds), protocol)
    references = {
        "accuracy": lambda y, out: sklearn.accuracy_score(y, out.argmax(1)),
        "balanced_accuracy": lambda y, out: sklearn.balanced_accuracy_score(y, out.argmax(1)),
        "macro_f1": lambda y, out: sklearn.f1_score(y, out.argmax(1), average="macro"),
        "top3": lambda y, out: sklearn.top_k_accuracy_score(y, out, k=3, labels=range(classes)),
        "top5": lambda y, out: sklearn.top_k_accuracy_score(y, out, k=5, labels=range(classes)),
    }
    with warnings.catch_warnings(action="ignore"):
        for name, reference in references.items():
            expected = [reference(labels[folds == fold], outputs[folds == fold]) for fold in range(5)]
            got = getattr(ours, name)
            assert got.folds == pytest.approx(expected)
            assert got.sd == pytest.approx(np.std(expected, ddof=1))
            pooled = protocol == 2 and name in ("balanced_accuracy", "macro_f1")
            assert got.mean == pytest.approx(reference(labels, outputs) if pooled else np.mean(expected))
        confusion = sklearn.confusion_matrix(labels, outputs.argmax(1), labels=range(classes))
    for true in set(labels):
        row = confusion[true]
        assert ours.confusion[f"class {true}"] == {f"class {n}": count for n, count in enumerate(row) if count}
        assert ours.per_class_recall[f"class {true}"] == pytest.approx(row[true] / row.sum())
    assert ours.majority_accuracy == pytest.approx(
        np.mean([np.mean(labels[folds == fold] == np.bincount(labels).argmax()) for fold in range(5)])
    )


@pytest.mark.parametrize("protocol", [1, 2])
def test_the_interval_has_the_binomial_width(protocol):
    low, high = score(right_or_wrong(np.arange(2000) % 10 < 7), protocol).accuracy.interval
    half_width = 1.96 * np.sqrt(0.7 * 0.3 / 2000)
    assert (low, high) == pytest.approx((0.7 - half_width, 0.7 + half_width), abs=0.003)


@pytest.mark.parametrize("protocol", [1, 2])
def test_the_interval_counts_whole_groups(protocol):
    groups = np.arange(2000) // 16
    right = groups % 5 < 3
    grouped, alone = (np.ptp(score(right_or_wrong(right, each), protocol).accuracy.interval) for each in (groups, None))
    assert grouped / alone == pytest.approx(4, rel=0.2)


@given(st.lists(st.text(st.characters(codec="utf-8")), min_size=2, max_size=7, unique=True))
def test_any_text_survives_the_predictions_file(names):
    rows = np.arange(len(names))
    written = predictions_from(np.eye(len(names)), rows, rows % 5, classes=names, ids=names)
    read = unpack_predictions(pack_predictions(written), names)
    assert read.ids == names
    assert np.array_equal(read.labels, rows)
    assert np.array_equal(read.ranked, written.ranked)


def test_no_cell_of_the_predictions_file_is_a_formula():
    names = ["=cmd|x", "@sum"]
    packed = pack_predictions(predictions_from(np.eye(2), np.arange(2), np.arange(2), classes=names, ids=names))
    assert gzip.decompress(packed).splitlines()[1].startswith(b"'=cmd|x,0,0,'=cmd|x,'=cmd|x,")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"\n1,", b"\n0,", "more than one row"),
        (b"0.500000", b"nan", "confidence"),
        (b"class 1", b"other", "not one of"),
        (b"\n0,0,0", b"\n0,0,7", "folds run"),
        (b"id,", b"", "columns"),
    ],
)
def test_malformed_predictions_are_named(old, new, message):
    predictions = right_or_wrong(np.arange(10) < 5)
    edited = gzip.decompress(pack_predictions(predictions)).replace(old, new)
    with pytest.raises(CheckFailed, match=message):
        unpack_predictions(gzip.compress(edited), predictions.classes)
