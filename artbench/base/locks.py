"""Lock files, by which processes share work out."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from artbench.base.files import writing
from artbench.base.progress import say

if TYPE_CHECKING:
    from filelock import BaseFileLock

SILENT_WAIT_SECONDS = 3
# Twice as long as NFS may show a file's old times. Every release must use the same, or filelock refuses the lease.
LEASE_SECONDS = 120
# What flock gives on Lustre mounted with noflock, on NFS without its lock service, and on some other mounts.
NO_FLOCK = frozenset({errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP})


class Busy(Exception):
    """Someone else holds a lock that the caller would not wait for."""


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Hold the lock file at `path`. The system releases it if the process dies.

    Without flock it is a lease, which a thread renews, and which others take over once that stops. A holder that was
    only suspended then goes on beside the new one, so what is written under a lock must still be written atomically.
    """
    import filelock  # slow to import, and `--help` and `list` do without it

    # filelock's own fallback is a file that stays for ever if its holder is killed on another machine.
    lock: BaseFileLock = filelock.FileLock(path, fallback_to_soft=False)
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            _acquire(lock, wait)
        except OSError as error:
            if error.errno not in NO_FLOCK:
                raise
            lease = path.with_suffix(f".lease{path.suffix}")
            lock = filelock.SoftFileLease(
                lease, lease_duration=LEASE_SECONDS, heartbeat_interval=LEASE_SECONDS / 12, poll_interval=0.5
            )
            _acquire(lock, wait)
    try:
        yield
    finally:
        lock.release()


def _acquire(lock: "BaseFileLock", wait: bool) -> None:
    from filelock import Timeout

    try:
        lock.acquire(timeout=SILENT_WAIT_SECONDS if wait else 0)
    except Timeout:
        if not wait:
            raise Busy from None
        say("Waiting for another artbench process, which is doing the same work.")
        lock.acquire()
