"""Memos: JSON files of values that can be computed again. One that is missing or damaged reads as None."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from artbench.base.digests import content_digest, digest_of, file_stamp
from artbench.base.files import write_atomically
from artbench.base.home import cache_folder

Value = TypeVar("Value")


def read_memo(path: Path) -> Any:
    try:
        checksum, value = json.loads(path.read_bytes())
    except (OSError, ValueError, TypeError):
        return None
    return value if checksum == digest_of(value) else None


def write_memo(path: Path, value: object) -> None:
    write_atomically(path, json.dumps([digest_of(value), value]))


def memo_file(key: object) -> Path:
    return cache_folder() / "digests" / f"{digest_of(key)}.json"


def memoized(key: object, compute: Callable[[], Value], *, keep: bool = True) -> Value:
    """The value that the cache holds under `key`, or else the computed one, which is stored if `keep`."""
    value: Value | None = read_memo(memo_file(key))
    if value is None:
        value = compute()
        if keep:
            write_memo(memo_file(key), value)
    return value


def remembered_digest(path: Path) -> str:
    """The SHA-256 of a large file, read again only when the file has changed."""
    stamp = file_stamp(path)
    return memoized([str(path.resolve()), stamp], lambda: content_digest(path), keep=stamp is not None)
