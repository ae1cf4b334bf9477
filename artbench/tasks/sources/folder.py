"""A folder with one subfolder of images per class, perhaps in splits. A sample's id is its relative path."""

from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from artbench.base.errors import ArtbenchError, some_of
from artbench.base.progress import say
from artbench.images.finding import find_images
from artbench.images.sets import ImageFiles
from artbench.tasks.definition import FolderSource
from artbench.tasks.given_splits import TRAIN, has_test_split, side_of
from artbench.tasks.samples import Listing, Sample, Task


def root_of(task: Task) -> Path:
    source = task.source(FolderSource)
    return Path(task.data).expanduser() if task.data else task.folder / Path(source.path).expanduser()


def list_samples(task: Task) -> Listing:
    root = root_of(task)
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
    below = {label: _by_folder(paths, 1) for label, paths in classes.items()}
    names = {name for folders in below.values() for name in folders}
    if has_test_split(names) and all(any(map(side_of, folders)) for folders in below.values()):
        splits = {path: name for folders in below.values() for name, paths in folders.items() for path in paths}
    else:
        splits = {}
    if doubtful := [label for label, folders in below.items() if side_of(label) == TRAIN and len(folders) > 1]:
        say(f"Read as a class, and not as a split: {some_of(doubtful)}. A sheet with a `split` column leaves no doubt.")
    return [Sample(path, label, path, splits.get(path, "")) for label, paths in classes.items() for path in paths]


def _in_split_folders(root: Path, folders: dict[str, list[str]]) -> list[Sample]:
    """`split/class/image`. Nothing if the folders are classes, as `train` is beside `ship`."""
    splits = {name: _classes_in(paths) for name, paths in folders.items()}
    named = [name for name in folders if side_of(name)]
    classes = {label for name in named if side_of(name) == TRAIN for label in splits[name]}
    if not _are_splits({name: set(found) for name, found in splits.items()}, classes):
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


def _are_splits(subfolders: dict[str, set[str]], classes: set[str]) -> bool:
    """`classes` are the subfolders of the folders that are named for training."""
    named = {name: found for name, found in subfolders.items() if side_of(name)}
    others = [found for name, found in subfolders.items() if name not in named]
    if any(sum(label in found for found in named.values()) > 1 for label in classes):
        # Where most folders with these subfolders are no splits, they are years or views, say.
        return sum(bool(classes & found) for found in others) <= len(named)
    if not others:
        # "Steam train" and "Toy train" are classes.
        return len(named) == 1 or any(side_of(name) != TRAIN for name in named)
    # As with an unlabelled `test` and a folder of samples.
    return len(classes) > 1 and has_test_split(named) and len(others) < len(named) and not any(others)


def _classes_in(split: list[str]) -> dict[str, list[str]]:
    """Unpacking an archive may have put a folder in between, as in `seg_train/seg_train/forest`."""
    folders = _by_folder(split, 1)
    is_wrapper = len(folders) == 1 and all(side_of(name) or name.lower() == "images" for name in folders)
    return (is_wrapper and _by_folder(split, 2)) or folders
