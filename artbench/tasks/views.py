"""Several photographs of one object, as far as their folders and names show them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import get_args

from artbench.tasks.definition import GroupBy
from artbench.tasks.given_splits import side_of
from artbench.tasks.samples import Sample

_VIEWS = (
    "front|back|side|left|right|top|bottom|base|recto|verso|obverse|reverse|inside|detail|view|angle|shot|crop|copy"
)
VIEW_SUFFIX = re.compile(
    rf"([ _.-]+({_VIEWS})[ _-]?\d*|[ _-]+(v?\d{{1,3}}|[a-z])| ?\(\d+\)|(?<=\d)[a-z])$", re.IGNORECASE
)
# A larger set is more likely a batch of photographs, or a camera's numbering.
MOST_VIEWS = {"folder": 100, "name": 12}
LEAST_SHARE_OF_IMAGES = 0.1


def objects(samples: Sequence[Sample], by: GroupBy) -> dict[str, str]:
    """For each id, the object that its folder or name stands for. The split's folder plays no part."""
    paths = {sample.id: _without_split(sample) for sample in samples}
    if by == "folder":
        lone = {sample.id for sample in samples if paths[sample.id].parent.name in ("", sample.label)}
        return {name: name if name in lone else str(path.parent) for name, path in paths.items()}
    stems = {name: str(path.parent / path.stem) for name, path in paths.items()}
    shortened = {stem: VIEW_SUFFIX.sub("", stem) for stem in stems.values()}
    # The 12 of `vase_12` is no view, if there is a `vase_12_back`.
    with_views = {short for stem, short in shortened.items() if short != stem}
    return {name: stem if stem in with_views else shortened[stem] for name, stem in stems.items()}


def _without_split(sample: Sample) -> PurePosixPath:
    *folders, name = sample.id.split("/")
    return PurePosixPath(
        *(each for each in folders if each == sample.label or not (sample.split and side_of(each))), name
    )


def suggested_views(samples: Sequence[Sample]) -> GroupBy | None:
    """Whether folders or names put many images together that the task's groups leave apart."""
    for by in get_args(GroupBy):
        sets, object_of = defaultdict(list), objects(samples, by)
        for sample in samples:
            sets[object_of[sample.id]].append(sample)
        sizes = [len(views) for views in sets.values() if len(views) <= MOST_VIEWS[by] and _are_ungrouped_views(views)]
        # One set for each class is only the class's own name.
        if len(sizes) > len({sample.label for sample in samples}) and sum(sizes) >= LEAST_SHARE_OF_IMAGES * len(
            samples
        ):
            return by  # type: ignore[no-any-return]
    return None


def _are_ungrouped_views(views: Sequence[Sample]) -> bool:
    return len({view.label for view in views}) == 1 and len({view.group for view in views}) > 1


def views_warning(by: GroupBy) -> str:
    return (
        f"The images' {by}s suggest several views of each object. A view in training gives away one in testing, so the "
        f'scores may be far too high. To keep them together, add --group-by {by}, or group_by = "{by}" to a task file.'
    )
