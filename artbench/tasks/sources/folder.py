"""A folder with one subfolder of images per class, perhaps in splits. A sample's id is its relative path."""

from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from artbench.base.errors import ArtbenchError, some_of
from artbench.base.progress import say
from artbench.images.finding import find_images
from artbench.images.sets import ImageFiles
from artbench.tasks.definition import FolderSource
from artbench.tasks.given_splits import TRAIN, side_of
from artbench.tasks.samples import Listing, Sample, Task


def list_samples(task: Task) -> Listing:
    source = task.source(FolderSource)
    root = Path(task.data).expanduser() if task.data else task.folder / Path(source.path).expanduser()
    files = find_images(root)
    folders = _by_folder(files)
    if not folders:
        raise ArtbenchError(f"{root} has no subfolders with images.", "Put each class's images in a folder of its own.")
    samples = _in_split_folders(root, folders) or _in_class_folders(folders)
    if loose := sorted(files.keys() - {sample.id for sample in samples}):
        say(f"Passed over images that are in no class folder: {some_of(loose)}.")
    return Listing(samples, lambda: ImageFiles(root, files))


def _by_folder(paths: Collection[str], depth: int = 0) -> dict[str, list[str]]:
    """The paths under each folder at this depth."""
    folders = defaultdict(list)
    for path in paths:
        if len(parts := path.split("/")) > depth + 1:
            folders[parts[depth]].append(path)
    return dict(folders)


def _in_class_folders(classes: dict[str, list[str]]) -> list[Sample]:
    """`class/image`, or `class/split/image` if every class is divided so."""
    splits = [_by_folder(paths, 1) for paths in classes.values()]
    if all(each and all(map(side_of, each)) for each in splits) and TRAIN in map(side_of, splits[0]):
        pairs = zip(classes, splits, strict=True)
        return [Sample(path, label, path, split) for label, each in pairs for split in each for path in each[split]]
    return [Sample(path, label, path) for label, paths in classes.items() for path in paths]


def _in_split_folders(root: Path, folders: dict[str, list[str]]) -> list[Sample]:
    """`split/class/image`. Nothing if the folders are classes, as `train` is beside `ship`."""
    splits = {name: _classes_in(paths) for name, paths in folders.items()}
    named = [name for name in folders if side_of(name)]
    classes = {label for name in named if side_of(name) == TRAIN for label in splits[name]}
    shares_classes = any(classes & splits[name].keys() for name in named if side_of(name) != TRAIN)
    if not (shares_classes or len(named) == len(folders)):
        return []
    if len(classes) < 2:
        raise ArtbenchError(
            f"The folders in {root} are splits ({some_of(named)}), but no training split has class folders in it.",
            "Arrange them as train/CLASS/ and test/CLASS/, or give the labels in a sheet with a `split` column.",
        )
    # A split whose images lie loose, or in one folder such as `unknown`, has no labels.
    labelled = {name: found for name, found in splits.items() if len(found) > 1 or classes & found.keys()}
    return [
        Sample(path, label, path, name) for name, found in labelled.items() for label in found for path in found[label]
    ]


def _classes_in(split: list[str]) -> dict[str, list[str]]:
    """Unpacking an archive may have put a folder in between, as in `seg_train/seg_train/forest`."""
    folders = _by_folder(split, 1)
    is_wrapper = len(folders) == 1 and all(side_of(name) or name.lower() == "images" for name in folders)
    return (is_wrapper and _by_folder(split, 2)) or folders
