import runpy
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom, binomtest

from artbench.results.predictions import Predictions
from artbench.scoring.intervals import FEW_CLASSES, FEW_GROUPS, RARE_CLASSES
from artbench.scoring.metrics import score
from artbench.scoring.shown import UNSOUND, shown_metrics
from artbench.scoring.tallies import SCORES
from support import REPOSITORY

benchmark = runpy.run_path(REPOSITORY / "benchmarks" / "interval_coverage.py")


def answers(labels, right, groups=None, classes=None):
    labels, classes = np.asarray(labels), classes or max(labels) + 1
    groups = np.arange(len(labels)) if groups is None else groups
    return Predictions(
        classes=[str(number) for number in range(classes)],
        ids=[str(row) for row in range(len(labels))],
        groups=groups,
        folds=groups % 5,
        labels=labels,
        ranked=(np.where(right, labels, labels + 1)[:, None] + np.arange(min(classes, 5))) % classes,
        confidence=np.ones(len(labels)),
    )


def simulated(name):
    case, chance = benchmark["CASES"][name], np.random.default_rng(0)
    model = benchmark["Model"](case, case.table())
    return model.predict(model.noise(chance), chance)


def reasons(metrics):
    return {name: getattr(metrics, name).no_interval for name in SCORES if getattr(metrics, name).interval is None}


@pytest.mark.parametrize("case", ["long tail", "4 classes of 8 groups", "100 images, one class of 5"])
def test_intervals_cover_the_truth(case):
    found = benchmark["coverage"](benchmark["CASES"][case], 400)
    for name in ("accuracy", "balanced_accuracy", "macro_f1", "difference"):
        assert 0.92 <= found[name].covered <= 0.98, name
        assert found[name].withheld < 0.05


@pytest.mark.parametrize("hits", [0, 20, 70, 95, 100])
def test_unrelated_images_get_wilsons_interval(hits):
    wilson = binomtest(hits, 100).proportion_ci(method="wilson")
    assert score(answers(np.arange(100) % 2, np.arange(100) < hits)).accuracy.interval == pytest.approx(
        wilson, abs=1e-5
    )


def test_few_mistakes_never_take_the_exact_coverage_under_92_percent():
    rows, mistakes = np.arange(200), np.arange(25)
    low, high = np.array([score(answers(rows % 2, rows >= count)).accuracy.interval for count in mistakes]).T
    for truth in np.linspace(0.97, 0.9999, 300):
        assert binom.pmf(mistakes, 200, 1 - truth) @ ((low <= truth) & (truth <= high)) >= 0.92


def test_a_rare_class_that_is_all_right_still_widens_the_interval():
    low, _ = score(answers([0] * 295 + [1] * 5, np.ones(300, bool))).balanced_accuracy.interval
    assert low == pytest.approx((1 + binomtest(5, 5).proportion_ci(method="wilson").low) / 2, abs=1e-5)


@given(st.integers(0, 10**6), st.integers(2, 30), st.integers(1, 300), st.integers(1, 300), st.floats(0, 1))
def test_an_interval_holds_its_estimate_has_width_and_ignores_the_order_of_rows(seed, classes, images, groups, skill):
    chance = np.random.default_rng(seed)
    labels, right = chance.geometric(0.2, images) % classes, chance.random(images) < skill
    grouped, order = chance.integers(groups, size=images), chance.permutation(images)
    with np.errstate(all="raise", under="ignore"):
        metrics = score(answers(labels, right, grouped, classes))
    shuffled = score(answers(labels[order], right[order], grouped[order], classes))
    for name in SCORES:
        each = getattr(metrics, name)
        assert (each.interval is None) != (each.no_interval is None)
        assert getattr(shuffled, name).interval == pytest.approx(each.interval, abs=1e-11)
        if each.interval:
            assert each.interval[0] <= each.mean <= each.interval[1] and np.ptp(each.interval) > 0


def test_an_interval_that_cannot_be_had_gives_its_reason():
    assert reasons(score(simulated("4 classes of 8 groups"))) == {"top5": FEW_CLASSES}
    assert reasons(score(simulated("long tail, fold 0"))) == {"macro_f1": RARE_CLASSES}
    assert score(simulated("4 classes of 8 groups, fold 0")).accuracy.no_interval == FEW_GROUPS
    rows = np.arange(1000)
    assert score(answers(rows % 2, rows % 3 > 0, np.maximum(rows, 949))).accuracy.no_interval == FEW_GROUPS


def test_the_intervals_of_stored_results_stay_as_they_are():
    rows = np.arange(600)
    metrics = score(answers(np.sqrt(rows).astype(int) % 7, (rows * rows % 11 < 5) | (rows % 90 < 30), rows // 6))
    assert [*metrics.accuracy.interval, *metrics.balanced_accuracy.interval, *metrics.macro_f1.interval] == (
        pytest.approx(
            [0.72333217488, 0.80139384584, 0.72032608286, 0.79841796499, 0.71996257364, 0.7988891354], abs=1e-10
        )
    )


def test_protocol_1s_faulty_intervals_are_not_shown():
    def withheld(predictions):
        found = reasons(shown_metrics(score(predictions, 1), predictions, 1))
        assert set(found.values()) <= {UNSOUND}
        return set(found)

    rows = np.arange(2000)
    even = answers(rows // 250, rows % 3 > 0)
    all_right = {"top3", "top5"}
    assert withheld(replace(even, ranked=even.ranked[:, :1])) == set()
    assert withheld(replace(even, ranked=np.stack([even.predicted, even.labels], axis=1))) == all_right
    assert withheld(simulated("long tail")) == {"balanced_accuracy", "macro_f1"}
    assert withheld(simulated("4 classes of 8 groups")) == set(SCORES)
