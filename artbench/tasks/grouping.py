"""Grouping the copies of an image, so that no fold tests on what it has learned from."""

from collections import Counter
from collections.abc import Mapping, Sequence

from artbench.tasks.samples import Sample
from artbench.tasks.table import MIN_GROUPS_PER_CLASS


def group_identical(samples: Sequence[Sample], digests: Mapping[str, str]) -> list[Sample]:
    """Merge the groups that share a byte-identical image. A merged group takes the least of their names."""
    merged_into: dict[str, str] = {}

    def final(group: str) -> str:
        while group in merged_into:
            # Skipping a link on the way keeps chains short.
            merged_into[group] = merged_into.get(merged_into[group], merged_into[group])
            group = merged_into[group]
        return group

    first_group: dict[str, str] = {}
    for sample in samples:
        least, most = sorted([final(sample.group), final(first_group.setdefault(digests[sample.id], sample.group))])
        if least != most:
            merged_into[most] = least
    return [sample._replace(group=final(sample.group)) for sample in samples]


def too_rare(samples: Sequence[Sample], sound_digests: Mapping[str, str]) -> dict[str, int]:
    """The classes that five folds cannot use, each with its number of groups, counted as a run counts them."""
    sound = group_identical([sample for sample in samples if sample.id in sound_digests], sound_digests)
    groups = Counter(label for label, _ in {(sample.label, sample.group) for sample in sound})
    labels = sorted({sample.label for sample in samples})
    return {label: groups[label] for label in labels if groups[label] < MIN_GROUPS_PER_CLASS}
