"""SHA-256 digests of values and files, and stamps that show when a file may have changed."""

import hashlib
import json
import time
from pathlib import Path

# A file changed this recently could change again without its times moving, on file systems with coarse clocks.
SETTLING_NANOSECONDS = 2_000_000_000


def digest_of(value: object) -> str:
    """SHA-256 of a value's canonical JSON."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def content_digest(content: Path | bytes) -> str:
    if isinstance(content, bytes):
        return hashlib.sha256(content).hexdigest()
    with content.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_stamp(path: Path) -> str | None:
    """Text that changes whenever the file's bytes may have, or None if that cannot be promised.

    It holds the status-change time, which a copy that preserves modification times cannot set back.
    """
    try:
        status = path.stat()
    except OSError:
        return None
    if time.time_ns() - status.st_ctime_ns < SETTLING_NANOSECONDS:
        return None
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
