import json
import runpy
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom, binomtest

import artbench
from artbench.base.digests import digest_of
from artbench.scoring.metrics import score
from artbench.scoring.pairs import (
    ERROR_RATE,
    FEW_DISAGREEMENTS,
    SMALL_CLASS,
    class_differences,
    paired_difference,
    tied_with_leader,
)
from board.forgery import forge, guesses, make_result, taking
from support import REPOSITORY, cli

simulation = runpy.run_path(REPOSITORY / "benchmarks" / "ties_simulated.py")
told_apart = simulation["told_apart"]


@pytest.mark.parametrize("case", [{"images": 500}, {"images": 500, "groups": 100}, {"images": 200, "models": 8}])
def test_equal_models_are_told_apart_no_more_often_than_stated(case):
    assert told_apart(1500, **case) <= ERROR_RATE


def test_five_points_on_two_thousand_images_are_found():
    assert told_apart(200, gap=0.05) >= 0.95


def with_hits(hits):
    [model] = simulation["simulate"](np.random.default_rng(0), [0.5], len(hits), 0, None)
    return replace(model, ranked=1 - np.array(hits, int)[:, None])


@given(st.integers(0, 80), st.integers(1, 80))
def test_single_images_give_mcnemars_test(wins, losses):
    rest = [0] * (500 - wins - losses)
    first, second = with_hits([1] * wins + [0] * losses + rest), with_hits([0] * wins + [1] * losses + rest)
    exact = binomtest(wins, wins + losses).pvalue
    mid_p = exact - binom.pmf(wins, wins + losses, 0.5)
    if exact < 0.04 or mid_p > 0.06:
        assert paired_difference(first, second).decisive == (exact < 0.05)


def test_a_difference_has_no_interval_with_few_disagreements_or_in_a_small_class():
    first = with_hits([1] * 200)
    assert paired_difference(first, with_hits([0] * 9 + [1] * 191)).no_interval == FEW_DISAGREEMENTS
    assert paired_difference(first, with_hits([0] * 10 + [1] * 190)).interval == pytest.approx(
        (0.0169, 0.0831), abs=2e-4
    )
    [small] = class_differences(with_hits([1] * 99), with_hits([0] * 20 + [1] * 79)).values()
    assert (small.interval, small.no_interval, small.decisive) == (None, SMALL_CLASS, True)


def test_a_certain_gap_under_the_margin_is_a_tie():
    models = [with_hits([1] * right + [0] * (20_000 - right)) for right in (10_000, 9_801, 9_800)]
    assert paired_difference(models[0], models[1]).interval[0] > 0
    assert tied_with_leader(models) == [True, True, False]


def test_a_gap_within_one_group_is_a_tie():
    better, worse = with_hits([1] * 1000), with_hits([0] * 100 + [1] * 900)
    groups = np.maximum(np.arange(1000), 99)
    assert tied_with_leader([worse, better]) == [False, True]
    assert tied_with_leader([replace(worse, groups=groups), replace(better, groups=groups)]) == [True, True]


@given(st.integers(0, 1000), st.integers(1, 600))
def test_the_difference_is_that_of_the_scores_in_any_order_of_rows(seed, size):
    rows = np.random.default_rng(seed).permutation(600)[:size]
    first, second = taking(guesses(seed), rows), taking(guesses(seed + 1, 0.7), rows[::-1])
    forward, backward = paired_difference(first, second), paired_difference(second, first)
    assert forward.mean == pytest.approx(score(first).accuracy.mean - score(second).accuracy.mean)
    assert forward.decisive == backward.decisive
    if forward.interval is None:
        assert size < 100 and forward.no_interval == backward.no_interval == FEW_DISAGREEMENTS
        return
    assert forward.decisive == (forward.interval[0] * forward.interval[1] > 0 and abs(forward.mean) >= 0.01)
    assert -1 <= forward.interval[0] <= forward.mean + 1e-9 and forward.mean - 1e-9 <= forward.interval[1] <= 1
    assert forward.interval == pytest.approx((-backward.interval[1], -backward.interval[0]), abs=1e-6)


def test_compare_names_the_better_one_and_the_class(tmp_path):
    weak = guesses(0, accuracy=0.4)
    strong = replace(guesses(1), ranked=np.where((weak.labels == 2)[:, None], guesses(1, 1).ranked, weak.ranked))
    a, b = make_result(tmp_path / "a", "resnet18", weak), make_result(tmp_path / "b", "resnet50", strong)
    comparison = artbench.compare(a, b / "result.json")
    assert comparison.better == "b"
    assert comparison.difference == pytest.approx(comparison.a.accuracy - comparison.b.accuracy)
    assert [(each.name, each.recall_b) for each in comparison.classes if each.differs] == [("c", 1)]
    assert comparison.settings == {"model": ("resnet18", "resnet50")}
    assert artbench.compare(a, a).better is None


def test_compare_says_why_it_refuses(result, run_tiny, tmp_path):
    whole, part = run_tiny().path, run_tiny(fold=1).path
    resized = forge(make_result(tmp_path / "resized"), {"data.images_digest": digest_of("resized")})
    inflated = forge(make_result(tmp_path / "inflated"), {"metrics.accuracy.mean": 1.0})
    for pair, reason in [
        ((result, whole), "one is on six-styles and the other on pictures"),
        ((whole, part), r"the other \[1\]"),
        ((result, resized), "image files differ"),
        ((result, inflated), "does not verify"),
        ((result, "results"), "There are 2 results"),
    ]:
        with pytest.raises(artbench.ArtbenchError, match=reason):
            artbench.compare(*pair)
    shown = cli("compare", whole, whole).stdout
    assert "A tie" in shown and FEW_DISAGREEMENTS in shown
    assert json.loads(cli("compare", part, part, "--json").stdout)["difference"] == 0
