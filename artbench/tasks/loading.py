"""From a task to its table and its decoded images."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from artbench.base.digests import digest_of
from artbench.base.errors import ArtbenchError, some_of
from artbench.base.home import cache_folder, free_space, require_free_space
from artbench.base.progress import say
from artbench.base.row_store import RowStore
from artbench.images.pixel_cache import Damage, cache_pixels, cached_pixels, image_digests, pixel_store
from artbench.images.sets import ImageSet
from artbench.protocol.recipes import PRETRAINED_SIZE, Framing
from artbench.tasks.definition import GroupBy, Selection, builtin_tasks, official_task
from artbench.tasks.given_splits import TEST, with_split
from artbench.tasks.grouping import group_identical, picture_names
from artbench.tasks.samples import Listing, Sample, Task
from artbench.tasks.sources import list_samples
from artbench.tasks.splits import select
from artbench.tasks.table import Table, require_enough
from artbench.tasks.views import objects, suggested_views, views_warning


@dataclass(frozen=True, kw_only=True)
class TaskData:
    task: Task
    table: Table
    images: ImageSet
    digests: list[str]
    """The image digest of each row: its key in the pixel and feature caches."""
    left_out: dict[str, str]
    """Damaged images that are not in the table, with the reason."""
    truncated: list[str]
    """Damaged images that are in the table all the same, because its rows are fixed."""
    pooled_splits: tuple[str, ...] = ()
    views_by: GroupBy | None = None
    framing: Framing = "crop"

    def pixels(self, size: int) -> RowStore:
        return cached_pixels(self.images, dict(zip(self.table.ids, self.digests, strict=True)), size, self.framing)

    @cached_property
    def seen_test_images(self) -> int:
        """Those whose group or identical image is also outside the test split. Only a given split can have any."""
        if self.table.split != "given":
            return 0
        merged = group_identical(self.table.samples, dict(zip(self.table.ids, self.digests, strict=True)))
        seen = {sample.group for sample in merged if sample.split != TEST}
        return sum(sample.group in seen for sample in merged if sample.split == TEST)

    @cached_property
    def images_digest(self) -> str:
        return digest_of(sorted(zip(self.table.ids, self.digests, strict=True)))


def list_task(task: Task) -> Listing:
    """The task's samples, checked as far as labels alone allow."""
    listing = chosen_samples(task)
    require_enough(listing.samples, listing.split)
    return listing


def chosen_samples(task: Task) -> Listing:
    """The task's samples and its split, though they may be too few for the folds."""
    definition, listing = task.definition, list_samples(task)
    samples, selection = listing.samples, definition.selection
    if definition.group_by:
        samples = group_identical(samples, objects(samples, definition.group_by))
    views_by = None if definition.pins and definition.name in builtin_tasks() else suggested_views(samples)
    listing = with_split(replace(listing, samples=_of_chosen_classes(samples, selection)), definition.split)
    samples = select(listing.samples, selection, uncapped_split=TEST if listing.split == "given" else None)
    if definition.pins:
        _require_pinned_counts(task, samples, definition.pins.classes)
    return replace(listing, samples=samples, views_by=views_by)


def _of_chosen_classes(samples: Sequence[Sample], selection: Selection) -> list[Sample]:
    renamed = [sample._replace(label=selection.rename.get(sample.label, sample.label)) for sample in samples]
    if selection.only_classes is None:
        return renamed
    chosen = set(selection.only_classes)
    if absent := sorted(chosen - {sample.label for sample in renamed}):
        raise ArtbenchError(
            f"The data has no images of these classes, which the task asks for: {some_of(absent)}.",
            "Use a complete copy of the data, or correct only_classes in your task file.",
        )
    return [sample for sample in renamed if sample.label in chosen]


def listed_table(task: Task, listing: Listing) -> Table:
    """The table from labels alone: final where rows are fixed, else before damaged and identical files are known."""
    definition = task.definition
    table = Table(listing.samples, listing.split)
    if definition.pins and definition.pins.table not in (None, table.digest):
        raise ArtbenchError(
            f"The ids, labels or groups of {definition.name} differ from the pinned ones, though the counts match.",
            "Use an unchanged copy of the data. If you changed it on purpose, remove [pins] from your task file.",
        )
    _require_no_lookalike(table)
    return table


def load_task(task: Task, sizes: Sequence[int], listing: Listing | None = None, framing: Framing = "crop") -> TaskData:
    """Download, check and decode what the task needs, so that `pixel_store(size, framing)` holds every row."""
    listing = listing or list_task(task)
    if listing.views_by:
        say(views_warning(listing.views_by, listing.split == "given"))
    fixed_table = listed_table(task, listing) if task.definition.pins else None
    images, near = listing.open_images(), task.groups_near_copies and not fixed_table and not _is_builtin(listing)
    # Near copies are always found in crops, so that the folds do not depend on the framing.
    sizes = sorted({*sizes, PRETRAINED_SIZE}) if near and framing == "crop" else sizes
    digests, damaged = examine_images(images, [sample.id for sample in listing.samples], sizes, framing)
    if fixed_table:
        _require_pixels(task, damaged)
    for sample_id, damage in damaged.items():
        say(f"{'Decoded as far as it goes' if fixed_table else 'Left out'}: {sample_id} ({damage.reason})")
    sound = {sample_id: digest for sample_id, digest in digests.items() if sample_id not in damaged}
    table = fixed_table or _table_of_sound_images(listing, picture_names(images, sound) if near else sound)
    return TaskData(
        task=task,
        table=table,
        images=images,
        digests=[digests[sample_id] for sample_id in table.ids],
        left_out={} if fixed_table else {sample_id: damage.reason for sample_id, damage in damaged.items()},
        truncated=list(damaged) if fixed_table else [],
        pooled_splits=listing.pooled_splits,
        views_by=listing.views_by,
        framing=framing,
    )


def _is_builtin(listing: Listing) -> bool:
    """A copy of a built-in task that has lost its pins keeps that task's groups all the same."""
    counts = Counter(sample.label for sample in listing.samples)
    if not any(task.pins and task.pins.classes == counts for task in builtin_tasks().values()):
        return False
    return official_task(listing.split, Table(listing.samples, listing.split).digest, counts) is not None


def _table_of_sound_images(listing: Listing, pictures: Mapping[str, str]) -> Table:
    sound = group_identical([sample for sample in listing.samples if sample.id in pictures], pictures)
    require_enough(sound, listing.split, {sample.label for sample in listing.samples})
    table = Table(sound, listing.split)
    _require_no_lookalike(table)
    return table


def examine_images(
    images: ImageSet, sample_ids: Sequence[str], sizes: Sequence[int], framing: Framing = "crop"
) -> tuple[dict[str, str], dict[str, Damage]]:
    """Decode the images into the pixel cache. Returns the digest of each that can be read, and the damaged ones."""
    digests, unreadable = image_digests(images, sample_ids)
    _require_room_for_pixels(set(digests.values()), sizes, framing)
    damaged = {sample_id: Damage(reason, has_pixels=False) for sample_id, reason in unreadable.items()}
    return digests, dict(sorted((damaged | cache_pixels(images, digests, sizes, framing)).items()))


def _require_pinned_counts(task: Task, samples: Sequence[Sample], expected: Mapping[str, int]) -> None:
    counts = Counter(sample.label for sample in samples)
    if differences := [
        f"{label!r} has {counts[label]:,} instead of {expected.get(label, 0):,}"
        for label in sorted({*counts, *expected})
        if counts[label] != expected.get(label, 0)
    ]:
        raise ArtbenchError(
            f"This copy of {task.definition.name} has the wrong class counts: {some_of(differences)}.",
            "Use a complete, unchanged copy of the data.",
        )


def _require_pixels(task: Task, damaged: Mapping[str, Damage]) -> None:
    if lost := [f"{sample_id} ({damage.reason})" for sample_id, damage in damaged.items() if not damage.has_pixels]:
        raise ArtbenchError(
            f"The rows of {task.definition.name} are fixed, but these samples give no pixels: {some_of(lost)}.",
            "Restore their files from the source. For a download that is not from the Hub, run "
            "`artbench cache clear --downloads`.",
        )


def _require_no_lookalike(table: Table) -> None:
    """A built-in task with no pinned table is known by its counts alone, so other rows could pass for it."""
    builtin = official_task(table.split, "", table.class_counts)
    if builtin and builtin.pins and (rows := builtin.pins.source_rows):
        row_numbers = set(map(str, range(rows)))
        if any(sample.id not in row_numbers or sample.group != sample.id for sample in table.samples):
            raise ArtbenchError(
                f"This task has the classes, counts and split of {builtin.name}, but other ids or groups, so its "
                "folds would differ.",
                f"Run --task {builtin.name} on the source's own files, or give your task another split.",
            )


def _require_room_for_pixels(digests: Collection[str], sizes: Sequence[int], framing: Framing) -> None:
    # Opening the stores takes a moment, so what they hold already is counted only where space is short.
    if free_space(cache_folder()) < sum(3 * size**2 * len(digests) for size in sizes):
        needed = sum(3 * size**2 * len(pixel_store(size, framing).missing(digests)) for size in sizes)
        require_free_space(cache_folder(), needed)
