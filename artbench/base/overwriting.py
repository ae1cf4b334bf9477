"""The rule for writing where something exists already."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from artbench.base.errors import ArtbenchError, some_of


def require_replaceable(
    outputs: Iterable[Path],
    *,
    inputs: Iterable[Path] = (),
    is_earlier_output: Callable[[Path], bool] = lambda path: False,
    overwrite: bool = True,
) -> None:
    """Only the command's own earlier output may be replaced, and never one of its inputs.

    A command whose output a person may have edited passes its `--overwrite` as `overwrite`.
    """
    existing = [path for path in outputs if os.path.lexists(path)]
    if not existing:
        return
    identities = {_identity(path) for path in existing if path.exists()}
    if clashes := [path for path in inputs if path.exists() and _identity(path) in identities]:
        raise ArtbenchError(f"The output would replace the input {some_of(clashes)}.", "Choose another --out.")
    if foreign := next((path for path in existing if not is_earlier_output(path)), None):
        raise ArtbenchError(
            f"{foreign} exists already, and is a {'folder' if foreign.is_dir() else 'file'} that holds something else.",
            "Choose another --out, or move it away. Nothing was changed.",
        )
    if not overwrite:
        raise ArtbenchError(
            f"The output would replace {some_of(existing)}.", "Choose another --out, or add --overwrite."
        )


def _identity(path: Path) -> tuple[int, int]:
    """The same for every link to a file, and for every letter case where names ignore it."""
    status = path.stat()
    return status.st_dev, status.st_ino
