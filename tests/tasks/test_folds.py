import math
import random
from collections import Counter
from fractions import Fraction
from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from artbench.base.errors import ArtbenchError
from artbench.protocol.folds import FOLDS, HELD_OUT_PARTS, held_out_parts
from artbench.protocol.recipes import OFFICIAL_FRACTIONS
from artbench.tasks.definition import Selection
from artbench.tasks.grouping import group_identical
from artbench.tasks.samples import Sample
from artbench.tasks.splits import cut_into_parts, keep_fraction, name_hash, select
from artbench.tasks.table import Table, require_enough

splits = st.sampled_from([split for split in HELD_OUT_PARTS if split != "given"])
grouped_samples = st.lists(st.tuples(st.sampled_from("abcd"), st.integers(0, 60)), min_size=40, max_size=250).map(
    lambda rows: [Sample(f"id{number}", label, f"group{group}") for number, (label, group) in enumerate(rows)]
)


def lone_samples(**counts):
    return [Sample(f"{label}/{n}", label, f"{label}/{n}") for label, count in counts.items() for n in range(count)]


@given(grouped_samples, splits, st.sampled_from(OFFICIAL_FRACTIONS))
def test_no_id_or_group_is_on_two_sides_of_a_fold(samples, split, fraction):
    table = Table(samples, split)
    for fold in FOLDS:
        for one, other in combinations(table.fold(fold, fraction), 2):
            assert not {table.samples[row].id for row in one} & {table.samples[row].id for row in other}
            assert not {table.samples[row].group for row in one} & {table.samples[row].group for row in other}


@given(grouped_samples, splits)
def test_no_image_is_tested_twice(samples, split):
    table = Table(samples, split)
    tested = np.concatenate([table.fold(fold).test for fold in FOLDS])
    assert len(set(tested)) == len(tested)
    assert split == "80/10/10" or len(tested) == len(samples)


@given(grouped_samples, splits, st.sampled_from(FOLDS))
def test_fractions_nest_and_keep_every_class_and_the_whole_test_set(samples, split, fold):
    table = Table(samples, split)
    for larger, smaller in pairwise(table.fold(fold, fraction) for fraction in OFFICIAL_FRACTIONS):
        assert list(smaller.test) == list(larger.test)
        for kept, whole in [(smaller.train, larger.train), (smaller.validation, larger.validation)]:
            assert set(kept) <= set(whole)
            assert set(table.labels[kept]) == set(table.labels[whole])


@given(grouped_samples, st.integers())
def test_listing_order_changes_nothing(samples, seed):
    shuffled = random.Random(seed).sample(samples, len(samples))
    selection = Selection(commonest_classes=3, max_per_class=9)
    assert Table(shuffled, "70/10/20").digest == Table(samples, "70/10/20").digest
    assert select(shuffled, selection) == select(samples, selection)


@given(grouped_samples)
def test_the_cut_follows_the_written_rule(samples):
    totals = Counter(sample.label for sample in samples)
    parts, expected = [Counter() for _ in range(10)], {}
    for group in sorted({sample.group for sample in samples}, key=name_hash):
        counts = Counter(sample.label for sample in samples if sample.group == group)
        costs = [
            (sum(Fraction(part[label] * count, totals[label] ** 2) for label, count in counts.items()), part.total())
            for part in parts
        ]
        expected[group] = costs.index(min(costs))
        parts[expected[group]] += counts
    assert cut_into_parts(samples) == expected


def test_parts_are_stratified():
    table = Table(lone_samples(a=103, b=27, c=5), "70/10/20")
    for label in range(3):
        assert np.ptp(np.bincount(table.parts[table.labels == label], minlength=10)) <= 1


@pytest.mark.parametrize(
    ("split", "fold", "parts"),
    [("80/10/10", 1, ([2], [3])), ("60/20/20", 4, ([8, 9], [0, 1])), ("70/10/20", 4, ([8, 9], [0]))],
)
def test_folds_rotate_through_the_parts(split, fold, parts):
    assert held_out_parts(split, fold) == parts


@given(st.integers(1, 2000), st.sampled_from([56, 32, 18, 10, 7]))
def test_a_fraction_is_rounded_up_exactly(count, hundredths):
    assert len(keep_fraction(["a"] * count, hundredths / 100)) == math.ceil(Fraction(hundredths * count, 100))


def test_a_float_product_just_over_a_whole_number_is_not_rounded_up():
    assert 0.56 * 25 > 14
    assert len(keep_fraction(["a"] * 25, 0.56)) == 14


@given(grouped_samples, st.randoms(use_true_random=False))
def test_identical_images_share_a_group_and_groups_stay_whole(samples, chance):
    digests = {sample.id: str(chance.randrange(4 * len(samples))) for sample in samples}
    merged = group_identical(samples, digests)
    assert len({(digests[sample.id], sample.group) for sample in merged}) == len(set(digests.values()))
    moves = {(before.group, after.group) for before, after in zip(samples, merged, strict=True)}
    assert len(moves) == len({sample.group for sample in samples})
    assert sorted(group_identical(samples[::-1], digests)) == sorted(merged)


def test_distinct_images_keep_their_groups():
    samples = lone_samples(a=5, b=5)
    assert group_identical(samples, {sample.id: sample.id for sample in samples}) == samples


@pytest.mark.parametrize(("counts", "message"), [({"a": 30}, "at least two"), ({"a": 30, "b": 4}, r"'b' \(4\)")])
def test_too_few_images_are_refused(counts, message):
    with pytest.raises(ArtbenchError, match=message):
        require_enough(lone_samples(**counts))
