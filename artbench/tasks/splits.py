"""Parts, class caps and fractions. All follow from SHA-256 of names, so they are the same on every machine."""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction

from artbench.protocol.folds import PARTS
from artbench.tasks.definition import Selection
from artbench.tasks.samples import Sample


def name_hash(name: str) -> bytes:
    return hashlib.sha256(name.encode()).digest()


def in_hash_order(samples: Iterable[Sample]) -> list[Sample]:
    return sorted(samples, key=lambda sample: name_hash(sample.id))


def select(samples: Sequence[Sample], selection: Selection, uncapped_split: str | None = None) -> list[Sample]:
    """The commonest classes, each cut to its first samples in hash order. `uncapped_split` stays whole."""
    counts = Counter(sample.label for sample in samples)
    commonest = sorted(counts, key=lambda label: (-counts[label], label))[: selection.commonest_classes]
    quotas = {label: selection.max_per_class or counts[label] for label in commonest}
    ordered = in_hash_order(sample for sample in samples if sample.split != uncapped_split)
    whole = [sample for sample in samples if sample.split == uncapped_split and sample.label in quotas]
    return [ordered[row] for row in _first_of_each_class([sample.label for sample in ordered], quotas)] + whole


def keep_fraction(labels: Sequence[str], fraction: float) -> list[int]:
    """The positions of the first ceil(fraction·n) samples of each class, for labels in their ids' hash order."""
    # As a float, 0.56 × 25 is a shade over 14 and would round up to 15.
    exact = Fraction(str(fraction))
    return _first_of_each_class(labels, {label: math.ceil(exact * count) for label, count in Counter(labels).items()})


def _first_of_each_class(labels: Sequence[str], quotas: Mapping[str, int]) -> list[int]:
    seen: Counter[str] = Counter()
    kept = []
    for position, label in enumerate(labels):
        seen[label] += 1
        if seen[label] <= quotas.get(label, 0):
            kept.append(position)
    return kept


def cut_into_parts(samples: Sequence[Sample]) -> dict[str, int]:
    """Each group's part, with the groups in hash order.

    A group goes to the part with the least sum, over classes, of the part's share of the class times the group's
    share of it. Ties go to the smallest part, then to the first.
    """
    totals = Counter(sample.label for sample in samples)
    groups: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for sample in samples:
        groups[sample.group][sample.label] += 1
    held = {label: [0] * PARTS for label in totals}
    sizes = [0] * PARTS
    parts = {}
    for group in sorted(groups, key=name_hash):
        counts = groups[group]
        # Whole numbers over a common denominator, so that ties are exact.
        scale = math.lcm(*(totals[label] ** 2 for label in counts))
        overlap = [0] * PARTS
        for label, count in counts.items():
            weight = count * scale // totals[label] ** 2
            overlap = [so_far + weight * in_part for so_far, in_part in zip(overlap, held[label], strict=True)]
        *_, part = min(zip(overlap, sizes, range(PARTS), strict=True))
        for label, count in counts.items():
            held[label][part] += count
            sizes[part] += count
        parts[group] = part
    return parts
