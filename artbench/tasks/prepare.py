"""`artbench task prepare`."""

from dataclasses import dataclass
from pathlib import Path

from artbench.base.files import PathLike
from artbench.base.home import cache_folder
from artbench.protocol.recipes import PRETRAINED_SIZE, SCRATCH_SIZE
from artbench.tasks.loading import load_task
from artbench.tasks.lookup import TaskLike, open_task


@dataclass(frozen=True, kw_only=True)
class PreparedTask:
    name: str
    reference: str
    samples: int
    image_sizes: list[int]
    table_digest: str
    test_rows_digest: str
    images_digest: str
    left_out: dict[str, str]
    truncated: list[str]
    cache: Path


def prepare_task(task: TaskLike, *, data: PathLike | None = None) -> PreparedTask:
    """Download, check and decode a task for every regime, so that its data needs no network afterwards."""
    sizes = [PRETRAINED_SIZE, SCRATCH_SIZE]
    loaded = load_task(open_task(task, data), sizes)
    return PreparedTask(
        name=loaded.task.definition.name,
        reference=loaded.task.reference,
        samples=len(loaded.table),
        image_sizes=sizes,
        table_digest=loaded.table.digest,
        test_rows_digest=loaded.table.test_rows_digest,
        images_digest=loaded.images_digest,
        left_out=loaded.left_out,
        truncated=loaded.truncated,
        cache=cache_folder(),
    )
