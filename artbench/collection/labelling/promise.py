"""Which rows of a batch need a person, so that the others reach the target precision."""

import heapq
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Literal

import numpy as np

from artbench.base.digests import content_digest, digest_of
from artbench.collection.calibration import Floats, HeldOut, Mask, ReviewRule, distance_limit
from artbench.collection.labelling.batch_check import differences
from artbench.collection.labelling.model_file import Description, ModelFile
from artbench.collection.labelling.suggestions import Suggestions
from artbench.sheets.spelling import spelling_key
from artbench.tasks.table import Rows

Basis = Literal["catalogue", "sample"]

# A sample has room for about this many mistakes at the target.
MISTAKES_IN_SAMPLE = 10
LEAST_SAMPLE = 100

UNREADABLE = "cannot be read"
UNLIKE = "unlike anything catalogued"
OTHER = "stands for many terms"
SAMPLED = "in the random sample"
WITHDRAWN = "the batch differs from the catalogue"
AWAITING = "the sample is not yet reviewed"
OUT_OF_REACH = "the target is out of reach"
UNSURE = "low confidence"


@dataclass(frozen=True, kw_only=True)
class Promise:
    rule: ReviewRule
    basis: Basis
    """What the rule was set from: the catalogue's held-out images, or the reviewed random sample."""
    differences: list[str]
    """How the batch differs from the catalogue."""
    sample: list[int]
    """The places of the objects in the random sample."""
    reasons: list[str | None]
    """Why each object needs a person, or None."""

    @property
    def withdrawn(self) -> bool:
        return bool(self.differences) and self.basis == "catalogue"


def catalogue_rule(file: ModelFile, target: float, *, combines: bool = False) -> ReviewRule:
    """A batch that `combines` photographs may have fewer of each object than the catalogue, so it meets both rules."""
    about = file.description
    terms = list(about.classes) if file.novelty else []
    rules = [
        each.review_rule(target, terms, _unlike(each.distance, about.max_distance) | _is_other(each.predicted, about))
        for each in (file.held_out, file.held_out_objects if combines else None)
        if each
    ]
    strictest = max(rules, key=lambda rule: np.inf if rule.threshold is None else rule.threshold)
    return replace(strictest, highest_target=min(rule.highest_target for rule in rules))


def make_promise(
    file: ModelFile,
    ids: Sequence[str],
    suggestions: Suggestions,
    target: float,
    *,
    by_object: bool = False,
    decided: Mapping[int, str] | None = None,
    learnt: Sequence[int] = (),
    sample_size: int | None = None,
) -> Promise:
    """`decided` holds a reviewer's labels by place. With a `sample_size`, the catalogue's rule is never relied on.

    Objects that the model has `learnt` would flatter it, so they count neither in the batch's test nor in its sample.
    """
    about, photographs, decided = file.description, suggestions.photographs, decided or {}
    readable, is_other = suggestions.ranked[:, 0] >= 0, _is_other(suggestions.ranked[:, 0], about)
    rule = catalogue_rule(file, target, combines=len(photographs.groups) > readable.sum())
    max_distance, found = about.max_distance, []
    unseen = readable & ~np.isin(np.arange(len(ids)), learnt)
    if max_distance is not None and unseen.any():
        found = differences(
            file.held_out,
            photographs.among(unseen[photographs.groups]),
            max_distance,
            grouped=by_object,
            cosines=file.arrays.get("cosines"),
            offsets=[offset for place, offset in suggestions.offsets.items() if unseen[place]],
        )
    basis: Basis = "catalogue"
    sample = []
    if found or rule.threshold is None or sample_size:
        rule = replace(rule, threshold=None, held_out_precision=None, held_out_review_share=1, terms=[])
        candidates = np.flatnonzero(unseen & ~is_other).tolist()
        size = sample_size or max(LEAST_SAMPLE, round(MISTAKES_IN_SAMPLE / (1 - target)))
        if sample_size or size < len(candidates):  # otherwise it would save no work
            sample = _random_sample(file, ids, candidates, size, decided)
    if any(place in decided for place in sample):
        rule, max_distance = _sample_rule(about, suggestions, sample, decided, target)
        basis = "sample"
    everything = np.ones(len(ids), bool)
    marks = {
        UNREADABLE: np.isin(np.arange(len(ids)), list(suggestions.errors)),
        UNLIKE: _unlike(suggestions.distance, max_distance),
        OTHER: is_other,
        SAMPLED: np.isin(np.arange(len(ids)), sample),
    }
    if rule.threshold is not None:
        marks[UNSURE] = suggestions.chances[:, 0] < rule.threshold
    elif basis == "catalogue" and (found or sample_size):
        marks[WITHDRAWN if found else AWAITING] = everything
    else:
        marks[OUT_OF_REACH] = everything
    reasons = [next((reason for reason, marked in marks.items() if marked[place]), None) for place in range(len(ids))]
    for place, label in decided.items():
        reasons[place] = OTHER if about.other_class and spelling_key(label) == spelling_key(about.other_class) else None
    return Promise(rule=rule, basis=basis, differences=found, sample=sample, reasons=reasons)


def _unlike(distance: Floats, max_distance: float | None) -> Mask:
    return distance > (np.inf if max_distance is None else max_distance)


def _is_other(predicted: Rows, about: Description) -> Mask:
    return np.isin(predicted, [number for number, name in enumerate(about.classes) if name == about.other_class])


def _random_sample(
    file: ModelFile, ids: Sequence[str], candidates: Sequence[int], size: int, decided: Mapping[int, str]
) -> list[int]:
    """The first in one fixed random order, so that a later call finds the same sample, and a larger one contains it.

    Each model has its own order, since one that was fitted again may have learnt an earlier sample.
    """
    model = content_digest(file.arrays["head.weight"].tobytes())
    ordered = heapq.nsmallest(size + len(decided), candidates, key=lambda place: digest_of([model, ids[place]]))
    return ordered[:size] + list(takewhile(decided.__contains__, ordered[size:]))


def _sample_rule(
    about: Description, suggestions: Suggestions, sample: Sequence[int], decided: Mapping[int, str], target: float
) -> tuple[ReviewRule, float | None]:
    """Also the distance up to which the reviewer has found the model's terms.

    A row of the sample with no decision counts as a mistake, or skipping the hard ones would raise the precision.
    """
    numbers = {spelling_key(name): number for number, name in enumerate(about.classes)}
    labels = np.array([numbers.get(spelling_key(decided.get(place, "")), -1) for place in sample])
    predicted, distance = suggestions.ranked[sample, 0], suggestions.distance[sample]
    max_distance, known = about.max_distance, (labels >= 0) & ~_is_other(labels, about)
    if max_distance is not None and known.any():
        max_distance = max(max_distance, distance_limit(distance[known]))
    checked = HeldOut(
        predicted=predicted,
        confidence=suggestions.chances[sample, 0],
        distance=distance,
        groups=np.arange(len(sample)),
        right=predicted == labels,
    )
    return checked.review_rule(target, list(about.classes), _unlike(distance, max_distance)), max_distance
