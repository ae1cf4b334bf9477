"""The promise in words, the same in the terminal and on the review page."""

import math
from collections.abc import Collection, Iterator

from artbench.base.errors import some_of
from artbench.base.text import percent
from artbench.collection.calibration import ReviewRule
from artbench.collection.labelling.model_file import Description
from artbench.collection.labelling.promise import Promise

# The test of a smaller batch misses most differences.
SMALL_BATCH = 20


def conditions(promise: Promise, about: Description, decided: Collection[int]) -> Iterator[str]:
    rule, target = promise.rule, percent(promise.rule.target_precision)
    waiting = sum(place not in decided for place in promise.sample)
    unmet = f"A precision of {target} cannot be promised, so every suggestion needs review."
    if promise.differences:
        yield f"This batch differs from the catalogue: {'; '.join(promise.differences)}."
    if rule.threshold is not None:
        yield from _kept(promise, about, rule.threshold)
    elif promise.withdrawn:
        yield f"So the promise of {target} precision is withdrawn, and every suggestion needs review."
    elif promise.basis == "sample":
        yield (
            f"{unmet} The reviewed sample supports a --target-precision of at most {_highest(rule)}. A larger --sample "
            "may raise that, as may fitting again after `artbench import --reviewed`."
        )
    elif rule.highest_target < rule.target_precision:
        yield f"{unmet} {limit(rule)}"
    if waiting and promise.basis == "sample":
        yield f"{waiting:,} of the {len(promise.sample):,} in the random sample are undecided, and count as mistakes."
    elif waiting:
        yield (
            f"To review fewer than all, decide the random sample of {waiting:,} on the review page, and repeat the "
            "command with --reviewed DECISIONS.csv --overwrite. The threshold is then set from those decisions."
        )


def _kept(promise: Promise, about: Description, threshold: float) -> Iterator[str]:
    rule = promise.rule
    judge = (
        "held-out catalogued images" if promise.basis == "catalogue" else f"a random sample of {len(promise.sample):,}"
    )
    yield (
        f"Suggestions with a confidence under {percent(threshold)} need review. Of those that are not marked, at least "
        f"{percent(rule.target_precision)} should be right, to judge by {judge}."
    )
    if weak := [
        f"{each.term} ({percent(each.unmarked_precision)} of {each.unmarked:,})"
        for each in sorted(rule.terms, key=lambda each: -each.unmarked)
        if each.unmarked_precision is not None and each.unmarked_precision < rule.target_precision
    ]:
        yield f"That holds for all terms together. These were right less often: {some_of(weak, 10)}."
    if promise.basis == "sample":
        return
    if about.max_distance is None:
        yield (
            "This model file is too old to tell an unfamiliar image or batch, so that holds only if the images are "
            "like the catalogued ones. Fit it again to have them checked."
        )
    elif len(promise.reasons) < SMALL_BATCH:
        yield "So few images can hardly be tested as a batch. That holds only if they are like the catalogued ones."


def limit(rule: ReviewRule) -> str:
    return (
        f"The held-out images support a --target-precision of at most {_highest(rule)}. "
        "More labelled objects or a better model would raise that."
    )


def _highest(rule: ReviewRule) -> str:
    return f"{math.floor(100 * rule.highest_target) / 100:g}"
