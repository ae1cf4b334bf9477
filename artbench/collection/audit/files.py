"""The files in a collection's own folder that its task does not use, and folders that have no labels at all."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from artbench.base.errors import ArtbenchError
from artbench.base.folders import files_under
from artbench.images.finding import find_images, has_image_suffix
from artbench.images.sets import ImageFiles, ImageSet
from artbench.tasks.definition import FolderSource, SheetSource
from artbench.tasks.samples import Listing, Sample, Task
from artbench.tasks.sources.folder import root_of
from artbench.tasks.table import MIN_GROUPS_PER_CLASS


@dataclass(frozen=True, kw_only=True)
class SkippedFile:
    file: str
    reason: str


def unlabelled_listing(task: Task) -> Listing | None:
    """Every image with an empty label, if half or more lie loose and no two subfolders could be classes."""
    if not isinstance(task.definition.source, FolderSource) or not (root := root_of(task)).is_dir():
        return None
    names = [name for name, _ in files_under(root) if has_image_suffix(name)]
    in_folders = Counter(name.partition("/")[0] for name in names if "/" in name)
    classes = sum(count >= MIN_GROUPS_PER_CLASS for count in in_folders.values())
    if classes > 1 or 2 * in_folders.total() > len(names):
        return None
    if not names:
        raise ArtbenchError(f"There are no images in {root}.", "Give a folder of photographs, or a task file.")
    return Listing([Sample(name, "", name) for name in names], lambda: ImageFiles(root, find_images(root)))


def skipped_files(task: Task, images: ImageSet, used: Collection[str], report: Path) -> list[SkippedFile]:
    """None for a published data set, whose other files are no concern of the user's."""
    source = task.definition.source
    if not isinstance(source, FolderSource | SheetSource) or not isinstance(images, ImageFiles):
        return []
    lacking = "in no class folder" if isinstance(source, FolderSource) else "no label"
    unused = f"{lacking} that the task uses"
    return [
        SkippedFile(file=name, reason=unused if has_image_suffix(name) else "not named as an image")
        for name, path in files_under(images.root)
        if name not in used and path.resolve() != report.resolve()
    ]
