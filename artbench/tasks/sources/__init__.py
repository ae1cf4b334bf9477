"""One module for each `kind` of source. It has `list_samples`, and `download_bytes` if it downloads anything."""

import importlib
from types import ModuleType

from artbench.tasks.samples import Listing, Task


def list_samples(task: Task) -> Listing:
    listing: Listing = _module(task).list_samples(task)
    return listing


def download_bytes(task: Task) -> int:
    """How much is still to be downloaded. Downloads no data itself."""
    return _module(task).download_bytes(task) if hasattr(_module(task), "download_bytes") else 0


def _module(task: Task) -> ModuleType:
    # Imported on demand, so that a run waits only for the libraries of its own source.
    return importlib.import_module(f"{__name__}.{task.definition.source.kind}")
