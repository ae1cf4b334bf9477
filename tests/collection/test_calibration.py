import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from artbench import ArtbenchError
from artbench.collection.calibration import HeldOut, distance_limit, probabilities
from artbench.training.temperature import fit_temperature


def held_out(right, confidence=None, groups=None):
    count = len(right)
    return HeldOut(
        confidence=np.linspace(1, 0.5, count) if confidence is None else np.array(confidence),
        right=np.array(right, bool),
        predicted=np.arange(count) % 2,
        distance=np.zeros(count),
        groups=np.arange(count) if groups is None else np.array(groups),
    )


@pytest.mark.parametrize("scale", [0.05, 1, 20])
def test_the_temperature_undoes_a_wrong_scale(scale):
    chance = np.random.default_rng(0)
    logits = chance.normal(0, 2, (4000, 5))
    labels = (logits + chance.gumbel(size=logits.shape)).argmax(axis=1)
    assert fit_temperature(logits * scale, labels) == pytest.approx(scale, rel=0.06)


def test_a_few_right_answers_do_not_make_for_certainty():
    labels = np.arange(10) % 2
    logits = 50 * np.eye(2)[labels]
    assert probabilities(logits, fit_temperature(logits, labels)).max() == pytest.approx(11 / 12, abs=1e-3)


def test_a_target_of_95_percent_takes_45_right_answers_in_a_row():
    assert held_out([True] * 45).review_rule(0.95).threshold == 0.5
    rule = held_out([True] * 44).review_rule(0.95)
    assert (rule.threshold, rule.held_out_precision, rule.held_out_review_share) == (None, None, 1)
    assert rule.highest_target == pytest.approx(0.1 ** (1 / 44))


def test_photographs_of_one_object_count_as_one():
    rule = held_out([True] * 200, groups=np.arange(200) % 20).review_rule(0.95)
    assert rule.threshold is None
    assert rule.highest_target == pytest.approx(0.1 ** (1 / 20))


def test_no_threshold_falls_between_equal_confidences():
    assert held_out([True] * 100 + [False] * 100, confidence=[0.9] * 200).review_rule(0.9).threshold is None


def test_the_promise_holds_on_new_images_and_is_not_far_too_cautious():
    """With calibrated confidences spread evenly from 0.5 to 1, the true precision above t is (1 + t) / 2."""
    chance, precisions = np.random.default_rng(0), []
    for _ in range(200):
        confidence = chance.uniform(0.5, 1, 1000)
        rule = held_out(chance.random(1000) < confidence, confidence).review_rule(0.9)
        precisions.append((1 + rule.threshold) / 2)
    assert np.mean(np.array(precisions) >= 0.9) >= 0.85
    assert np.mean(precisions) < 0.925


@given(
    st.lists(st.tuples(st.booleans(), st.sampled_from([0.4, 0.6, 0.9, 1.0]), st.integers(0, 30)), min_size=1),
    st.floats(0.05, 0.99),
)
def test_a_threshold_reaches_its_target_and_the_terms_add_up(rows, target):
    predictions = held_out(*zip(*rows, strict=True))
    rule = predictions.review_rule(target, "ab")
    assert (rule.threshold is None) == (rule.highest_target < target)
    if rule.threshold is not None:
        assert predictions.right[predictions.confidence >= rule.threshold].mean() > target
    assert sum(term.suggested for term in rule.terms) == len(rows)
    assert sum(term.unmarked for term in rule.terms) == pytest.approx((1 - rule.held_out_review_share) * len(rows))


def test_the_reported_precision_is_not_that_of_the_rows_that_set_the_threshold():
    """Confidence says nothing here, so any run of luck that reaches the target is no more than luck."""
    chance, reported = np.random.default_rng(0), []
    for _ in range(100):
        rule = held_out(chance.random(300) < 0.75).review_rule(0.8)
        reported += [rule.held_out_precision] if rule.held_out_precision else []
    assert len(reported) > 5
    assert min(reported) < 0.8


def test_each_term_has_its_own_precision_and_marked_rows_set_no_threshold():
    predictions = held_out([True, False] * 100)
    assert predictions.review_rule(0.9).threshold is None
    good, bad = predictions.review_rule(0.9, "ab", marked=predictions.predicted == 1).terms
    assert (good.suggested, good.precision, good.unmarked_precision) == (100, 1, 1)
    assert (bad.suggested, bad.precision, bad.unmarked, bad.unmarked_precision) == (100, 0, 0, None)


@pytest.mark.parametrize(("count", "limit"), [(1, 1), (20, 20), (99, 98), (999, 980)])
def test_one_further_image_in_fifty_lies_beyond_the_limit(count, limit):
    assert distance_limit(np.arange(count, 0.0, -1)) == limit


@pytest.mark.parametrize("target", [0, 1, 95, float("nan")])
def test_a_target_that_is_no_share_is_refused(target):
    with pytest.raises(ArtbenchError, match="--target-precision"):
        held_out([True]).review_rule(target)
