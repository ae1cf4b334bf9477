"""Grouping the copies of an image, so that no fold tests on what it has learned from."""

from collections import Counter
from collections.abc import Mapping, Sequence

from artbench.base.memos import memoized
from artbench.images.pixel_cache import cached_pixels, pixel_key
from artbench.images.sets import ImageSet
from artbench.protocol.recipes import PRETRAINED_SIZE
from artbench.tasks.samples import Sample
from artbench.tasks.table import MIN_GROUPS_PER_CLASS

NEAR_COPIES_FORMAT = 1


def picture_names(images: ImageSet, digests: Mapping[str, str]) -> dict[str, str]:
    """For each of these sound images, a name that it shares with its copies, exact or near."""
    keys = sorted(set(digests.values()))

    def originals() -> dict[str, str]:
        from artbench.images.near_copies import linked_sets, near_copies  # brings SciPy, which a warm run does without

        # At one size for every model, so that a task has the same groups in every run.
        numbers = linked_sets(len(keys), near_copies(cached_pixels(images, digests, PRETRAINED_SIZE), keys))
        first: dict[int, str] = {}
        return {
            key: first[number]
            for key, number in zip(keys, numbers, strict=True)
            if first.setdefault(number, key) != key
        }

    original = memoized([NEAR_COPIES_FORMAT, pixel_key(PRETRAINED_SIZE, "crop"), keys], originals)
    return {sample_id: original.get(digest, digest) for sample_id, digest in digests.items()}


def group_identical(samples: Sequence[Sample], names: Mapping[str, str]) -> list[Sample]:
    """Merge the groups of images that have one name, such as a digest. The least of the groups names the whole."""
    merged_into: dict[str, str] = {}

    def final(group: str) -> str:
        while group in merged_into:
            # Skipping a link on the way keeps chains short.
            merged_into[group] = merged_into.get(merged_into[group], merged_into[group])
            group = merged_into[group]
        return group

    first_group: dict[str, str] = {}
    for sample in samples:
        least, most = sorted([final(sample.group), final(first_group.setdefault(names[sample.id], sample.group))])
        if least != most:
            merged_into[most] = least
    return [sample._replace(group=final(sample.group)) for sample in samples]


def too_rare(samples: Sequence[Sample], pictures: Mapping[str, str]) -> dict[str, int]:
    """The classes that five folds cannot use, each with its number of groups, counted as a run counts them."""
    sound = group_identical([sample for sample in samples if sample.id in pictures], pictures)
    groups = Counter(label for label, _ in {(sample.label, sample.group) for sample in sound})
    labels = sorted({sample.label for sample in samples})
    return {label: groups[label] for label in labels if groups[label] < MIN_GROUPS_PER_CLASS}
