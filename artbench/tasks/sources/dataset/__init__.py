"""A data set in one of the Hub's layouts, or a `datasets.Dataset`."""

from artbench.base.progress import say
from artbench.tasks.definition import DatasetSource
from artbench.tasks.samples import Listing, Task
from artbench.tasks.sources.dataset import image_files, in_memory, shards
from artbench.tasks.sources.dataset.layout import layout_of


def list_samples(task: Task) -> Listing:
    if task.dataset is not None:
        return in_memory.list_samples(task)
    layout = layout_of(task)
    for note in layout.notes:
        say(note)
    return (shards.list_samples if layout.is_parquet else image_files.list_samples)(task, layout)


def download_bytes(task: Task) -> int:
    if task.repository is None:
        return 0
    pinned = task.source(DatasetSource).sha256.keys() & task.repository.names
    return task.repository.missing_bytes(pinned or layout_of(task).splits)
