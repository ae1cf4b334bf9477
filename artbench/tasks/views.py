"""Several photographs of one object, as far as their folders and names show them."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import get_args

from artbench.tasks.definition import GroupBy
from artbench.tasks.given_splits import side_of
from artbench.tasks.samples import Sample

_VIEWS = (
    "front|back|side|left|right|top|bottom|base|recto|verso|obverse|reverse|inside|detail|view|angle|shot|crop|copy"
)
VIEW_FOLDER = re.compile(rf"({_VIEWS})s?[ _-]?\d*", re.IGNORECASE)
VIEW_IN_NAME = re.compile(
    rf"""(?<=/)({_VIEWS})[ _.-]+           # front_12
    | [ _.-]+({_VIEWS})[ _-]?\d*$         # 12_front
    | [ _-]+(v?\d{{1,3}}|[a-z])$           # 12_2, 12-b
    | (?<=\d)([ _-]+00\d\d|\.?[a-z])$     # 12_0002, 12b
    | [ ]?\(\d+\)$                        # 12 (2)""",
    re.IGNORECASE | re.VERBOSE,
)
# A collection's own words for its views, as in 12_signature or 12_cam2, are known by closing many names.
OWN_WORD = re.compile(r"(?<=\d)[ _.-]*[^\W\d_][^\d/]*\d{0,2}$")
LEAST_USES_OF_OWN_WORD = 5
# A larger set is more likely a batch of photographs, or a camera's numbering.
MOST_VIEWS = {"folder": 100, "name": 12}
LEAST_SHARE_OF_IMAGES = 0.1


def objects(samples: Sequence[Sample], by: GroupBy) -> dict[str, str]:
    """For each id, the object that its folder or name stands for."""
    if by == "folder":
        folders = {sample: _folder(sample) for sample in samples}
        return {
            sample.id: sample.id if posixpath.basename(folder) in ("", sample.label) else folder
            for sample, folder in folders.items()
        }
    stems = {sample: f"{_folder(sample)}/{_stem(sample)}" for sample in samples}
    shortened = _without_views(set(stems.values()))
    with_views = {short for stem, short in shortened.items() if short != stem}

    def object_of(sample: Sample, stem: str) -> str:
        # The 12 of `vase_12` is no view, if there is a `vase_12_back`.
        if stem in with_views:
            return stem
        # Many data sets number each split's files from the start, so a name alone ties nothing across splits.
        return f"{sample.split}:{stem}" if shortened[stem] == stem else shortened[stem]

    return {sample.id: object_of(sample, stem) for sample, stem in stems.items()}


def _folder(sample: Sample) -> str:
    """Without the folders that stand for a split or a view."""
    return "/".join(
        name
        for name in sample.id.split("/")[:-1]
        if name == sample.label or not (VIEW_FOLDER.fullmatch(name) or (sample.split and side_of(name)))
    )


def _stem(sample: Sample) -> str:
    return posixpath.splitext(posixpath.basename(sample.id))[0]


def _without_views(stems: Collection[str]) -> dict[str, str]:
    words = {stem: match[0] for stem in stems if (match := OWN_WORD.search(stem))}
    uses = Counter(words.values())
    return {
        stem: stem.removesuffix(words[stem])
        if uses[words.get(stem, "")] >= LEAST_USES_OF_OWN_WORD
        else VIEW_IN_NAME.sub("", stem, count=1)
        for stem in stems
    }


def suggested_views(samples: Sequence[Sample]) -> GroupBy | None:
    """Whether folders or names put many images together that the task's groups leave apart."""
    class_count = len({sample.label for sample in samples})
    for by in get_args(GroupBy):
        sets, object_of = defaultdict(list), objects(samples, by)
        for sample in samples:
            sets[object_of[sample.id]].append(sample)
        sizes = [len(views) for views in sets.values() if _are_ungrouped_views(views, by)]
        # One set for each class is only the class's own name.
        if len(sizes) > class_count and sum(sizes) >= LEAST_SHARE_OF_IMAGES * len(samples):
            return by  # type: ignore[no-any-return]
    return None


def _are_ungrouped_views(views: Sequence[Sample], by: GroupBy) -> bool:
    return (
        len({view.group for view in views}) > 1
        and len({view.label for view in views}) == 1
        and len(views) <= MOST_VIEWS[by]
        and not (by == "name" and _are_serial_numbers(views))
    )


def _are_serial_numbers(views: Sequence[Sample]) -> bool:
    """Views are counted from the start, and accession numbers such as 1994-17 and 1994-52 are not."""
    numbers = {int(match[0]) for view in views if (match := re.search(r"\d{1,9}$", _stem(view)))}
    return len(numbers) == len(views) and min(numbers) > 1


def views_warning(by: GroupBy, on_given_split: bool = False) -> str:
    how = f'add --group-by {by}, or group_by = "{by}" to a task file'
    if on_given_split:
        return (
            f"The images' {by}s suggest several views of each object. A given split moves no image. To count the test "
            f"images whose object is also in training, and to allow for views in the intervals, {how}."
        )
    return (
        f"The images' {by}s suggest several views of each object. A view in training gives away one in testing, so the "
        f"scores may be far too high. To keep them together, {how}."
    )
