"""Lock files, by which processes share work out."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from artbench.base.files import writing
from artbench.base.progress import say

SILENT_WAIT_SECONDS = 3


class Busy(Exception):
    """Someone else holds a lock that the caller would not wait for."""


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Hold the lock file at `path`. The system releases it if the process dies."""
    import filelock  # brings asyncio with it, which `--help` and `list` should not wait for

    lock = filelock.FileLock(path)
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(timeout=SILENT_WAIT_SECONDS if wait else 0)
        except filelock.Timeout:
            if not wait:
                raise Busy from None
            say("Waiting for another artbench process, which is doing the same work.")
            lock.acquire()
    try:
        yield
    finally:
        lock.release()
