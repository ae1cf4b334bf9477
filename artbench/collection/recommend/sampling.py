"""The sample that all models are tried on, where a collection is too large for the time."""

import math
from collections import defaultdict
from collections.abc import Sequence

from artbench.tasks.samples import Sample
from artbench.tasks.splits import name_hash
from artbench.tasks.table import MIN_GROUPS_PER_CLASS

MIN_SAMPLE = 300
# The first model takes at most this share of the time, leaving some for others.
FIRST_MODELS_SHARE = 0.4
# Beyond so many images, trying more models is worth more than testing each on more. Most are several times slower
# than the first, so its share then falls to as little as this.
AMPLE_SAMPLE, LEAST_SHARE = 2_000, 0.1


def affordable_images(images_in_time: float, models: int) -> float:
    """How many to try so many models on, if the first alone could do `images_in_time`."""
    share = max(LEAST_SHARE, FIRST_MODELS_SHARE / models)
    return max(min(FIRST_MODELS_SHARE * images_in_time, AMPLE_SAMPLE), share * images_in_time)


def sample_of(samples: Sequence[Sample], share: float) -> list[Sample]:
    """About `share` of each class's groups, but enough for five folds even if some prove damaged or identical."""
    share = max(share, MIN_SAMPLE / len(samples))
    groups: defaultdict[str, set[str]] = defaultdict(set)
    for sample in samples:
        groups[sample.label].add(sample.group)
    kept = {
        (label, group)
        for label, names in groups.items()
        for group in sorted(names, key=name_hash)[: max(math.ceil(share * len(names)), 2 * MIN_GROUPS_PER_CLASS)]
    }
    return [sample for sample in samples if (sample.label, sample.group) in kept]
