"""Listing the files in a folder, under names that are the same on every system."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from artbench.base.errors import ArtbenchError

SYSTEM_NAMES = frozenset(
    {"thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "__macosx", "@eadir", "$recycle.bin", "lost+found"}
)


def portable_name(name: str) -> str:
    """A file name as valid text, with accents in the same Unicode form on every system."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))


def is_visible(path: str) -> bool:
    """Whether a relative path is clear of hidden and system names."""
    return not any(part.startswith(".") or part in SYSTEM_NAMES for part in path.lower().split("/") if part != ".")


def files_under(folder: Path, prefix: str = "", above: frozenset[Path] = frozenset()) -> Iterator[tuple[str, Path]]:
    """Every visible file, with its relative path."""
    if (real := folder.resolve()) in above:  # a link back to a folder above
        return
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise ArtbenchError(f"Cannot read {folder}: {error.strerror}.", "Check its permissions.") from error
    for entry in entries:
        if is_visible(name := portable_name(entry.name)):
            if entry.is_dir():
                yield from files_under(folder / entry.name, f"{prefix}{name}/", above | {real})
            else:
                yield prefix + name, folder / entry.name
