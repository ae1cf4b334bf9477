"""Splits that come with the data: what their names mean, and whether a task is scored on them."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache

from artbench.base.errors import ArtbenchError, some_of
from artbench.base.progress import say
from artbench.protocol.folds import DEFAULT_SPLIT, Split
from artbench.tasks.samples import Listing, Sample
from artbench.tasks.splits import cut_into_parts

# In the order of a given split's parts.
SIDES = TEST, VALIDATION, TRAIN = "test", "validation", "train"
SPELLINGS = {
    TRAIN: re.compile(r"(train(ing|val)?|trn)(set|data|images)?"),
    VALIDATION: re.compile(r"(val(id(ation|ate)?)?|dev(el(opment)?)?|eval(uation)?)(set|data|images)?"),
    TEST: re.compile(r"(test(ing)?|tst|holdout|heldout)(set|data|images)?"),
}
POOL = f"--split {DEFAULT_SPLIT} pools the splits and cuts five folds"


@cache
def side_of(name: str) -> str | None:
    """What a split's name stands for: `Training`, `val2017`, `seg_test` and `TestSet` each stand for a side."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
    sides = [side for side, spelling in SPELLINGS.items() if any(map(spelling.fullmatch, words))]
    return sides[0] if len(sides) == 1 else None


def has_test_split(names: Collection[str]) -> bool:
    """Whether splits of these names have one to train on and one to test on."""
    return {TRAIN, TEST} <= set(_sides(names).values())


def with_split(listing: Listing, wanted: Split | None) -> Listing:
    """Decide the split, unless the task does. On a given split, each sample's `split` becomes its side."""
    counts = Counter(sample.split for sample in listing.samples)
    sides, has_test = _sides(counts), has_test_split(counts)
    names = tuple(sorted(filter(None, counts)))
    if wanted == "given" and not has_test:
        raise ArtbenchError(
            f"The data has no labelled training and test splits (it has: {some_of(names) or 'none'}).",
            "Give it train and test folders or a `split` column, or leave out the given split.",
        )
    if not (has_test and wanted in (None, "given")):
        pooled = names if len(counts) > 1 else ()
        if pooled:
            why = "" if has_test else " To be scored on them, it needs one called train and one called test."
            say(f"The data's own splits ({some_of(pooled)}) are pooled, and cut into five folds.{why}")
        return replace(listing, split=wanted or DEFAULT_SPLIT, pooled_splits=pooled)
    if unplaced := [sample.id for sample in listing.samples if not sample.split]:
        raise ArtbenchError(
            f"These images are in none of the data's splits: {some_of(unplaced)}.", f"Give each one a split. Or {POOL}."
        )
    for name in sorted(counts.keys() - sides.keys()):
        say(
            f"Left out: the split {name!r} ({counts[name]:,} images), which is not for training, validation or testing."
        )
    tested = [name for name, side in sides.items() if side == TEST]
    say(f"Testing on the given split {some_of(list(map(repr, tested)))}. {POOL}.")
    samples = [sample._replace(split=sides[sample.split]) for sample in listing.samples if sample.split in sides]
    return replace(listing, samples=samples, split="given")


def _sides(names: Collection[str]) -> dict[str, str]:
    sides = {name: side for name in sorted(names) if (side := side_of(name))}
    if TEST not in sides.values():
        # The only held-out split is the test split. Beside another, `eval` is.
        held_out = [name for name, side in sides.items() if side == VALIDATION]
        sides |= dict.fromkeys([name for name in held_out if "eval" in name.lower()] or held_out, TEST)
    return sides


def given_parts(samples: Sequence[Sample]) -> list[int]:
    """Each sample's part. Without a validation split, that is a tenth of the training groups."""
    training = [sample for sample in samples if sample.split == TRAIN]
    validating = set() if any(sample.split == VALIDATION for sample in samples) else _a_tenth(training)
    return [
        SIDES.index(VALIDATION if sample.split == TRAIN and sample.group in validating else sample.split)
        for sample in samples
    ]


def _a_tenth(training: Sequence[Sample]) -> set[str]:
    groups = {group for group, part in cut_into_parts(training).items() if part == 0}
    still_trained = {sample.label for sample in training if sample.group not in groups}
    # No class gives up its only training images.
    return groups - {sample.group for sample in training if sample.label not in still_trained}


def require_usable_sides(samples: Sequence[Sample]) -> None:
    trained = {sample.label for sample in samples if sample.split == TRAIN}
    if untrained := sorted({sample.label for sample in samples} - trained):
        raise ArtbenchError(
            f"These classes have no sound image in the training split: {some_of(list(map(repr, untrained)))}.",
            f"Spell each class alike in every split, or leave these out. Or {POOL}.",
        )
    if len(set(given_parts(samples))) < len(SIDES):
        raise ArtbenchError(
            "The given splits have too few sound images to train, validate and test on.", f"Add images. Or {POOL}."
        )
