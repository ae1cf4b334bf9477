"""A folder with one subfolder of images per class. A sample's id is its relative path."""

import re
from pathlib import Path

from artbench.base.errors import ArtbenchError, some_of
from artbench.base.progress import say
from artbench.images.finding import find_images
from artbench.images.sets import ImageFiles
from artbench.tasks.definition import FolderSource
from artbench.tasks.samples import Listing, Sample, Task

SPLIT_NAME = re.compile(r"(train(ing)?|val(id(ation)?)?|dev|test(ing)?)[ _-]?(set|data|images)?")


def list_samples(task: Task) -> Listing:
    source = task.source(FolderSource)
    root = Path(task.data).expanduser() if task.data else task.folder / Path(source.path).expanduser()
    files = find_images(root)
    samples = [Sample(name, name.partition("/")[0], name) for name in files if "/" in name]
    labels = {sample.label.lower() for sample in samples}
    if not labels:
        raise ArtbenchError(f"{root} has no subfolders with images.", "Put each class's images in a folder of its own.")
    # One such name among others may well be a class: "train", beside "ship".
    if len(splits := sorted(filter(SPLIT_NAME.fullmatch, labels))) >= min(2, len(labels)):
        raise ArtbenchError(
            f"The folders in {root} are splits ({some_of(splits)}), not classes.",
            "artbench cuts its own folds: give one of them, or merge them into one folder per class.",
        )
    if loose := [name for name in files if "/" not in name]:
        say(f"Passed over images that are in no class folder: {some_of(loose)}.")
    return Listing(samples, lambda: ImageFiles(root, files))
