"""One module for each `kind` of source in a task file."""

import importlib
from typing import Protocol, cast

from artbench.tasks.samples import Listing, Task


class SourceModule(Protocol):
    def list_samples(self, task: Task) -> Listing: ...

    def download_bytes(self, task: Task) -> int:
        """How much is still to be downloaded. Downloads no data itself."""


def source_of(task: Task) -> SourceModule:
    # Imported on demand, so that a run waits only for the libraries of its own source.
    return cast(SourceModule, importlib.import_module(f"{__name__}.{task.definition.source.kind}"))
