"""Users' files: reading their text and TOML, writing a file whole or not at all, and the rule for overwriting."""

import os
import tempfile
import time
import tomllib
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, TypeVar

from artbench.base.errors import ArtbenchError, invalid_fields, some_of

if TYPE_CHECKING:
    from pydantic import BaseModel

ABANDONED_AFTER_SECONDS = 24 * 3600
MAX_TOML_BYTES = 16_000_000

PathLike = str | os.PathLike[str]
Locations = PathLike | Sequence[PathLike]
Model = TypeVar("Model", bound="BaseModel")


def listed(locations: Locations | None) -> list[PathLike]:
    return [locations] if isinstance(locations, str | os.PathLike) else list(locations or ())


def read_text(path: Path, kind: str, max_bytes: int) -> str:
    """A user's UTF-8 file. `kind` names it in messages."""
    try:
        if path.stat().st_size > max_bytes:
            raise ArtbenchError(f"{path} is over {max_bytes:,} bytes, too large for a {kind}.", "Check the path.")
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise ArtbenchError(f"Cannot read the {kind} {path}: {error.strerror}.", "Check the path.") from error
    except UnicodeDecodeError as error:
        raise ArtbenchError(f"{path} is not UTF-8 text.", "Save it as UTF-8.") from error


def read_toml(path: Path, model: type[Model], kind: str, remedy: str, **defaults: object) -> Model:
    """A user's TOML file, checked against `model`. `remedy` says where its format is described."""
    from pydantic import ValidationError  # slow to import, and `--help` does without it

    try:
        return model.model_validate(defaults | tomllib.loads(read_text(path, kind, MAX_TOML_BYTES)))
    except ValidationError as error:
        raise ArtbenchError(f"{path} is not a valid {kind} ({invalid_fields(error)}).", remedy) from error
    except (ValueError, RecursionError) as error:
        raise ArtbenchError(
            f"{path} is not valid TOML: {error}.", "Correct that line. A path with backslashes goes in 'single quotes'."
        ) from error


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failure to write at `path` into a message."""
    try:
        yield
    except OSError as error:
        raise ArtbenchError(
            f"Cannot write {path}: {error.strerror or error}.",
            "Free some space or choose a folder that you can write to (--out for results, ARTBENCH_HOME for the "
            "cache), then repeat the command. Finished work is kept.",
        ) from error


@contextmanager
def atomic_file(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """A file that appears at `path` whole or not at all."""
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def remove_abandoned_drafts(folder: Path) -> None:
    """Those that `atomic_file` left in a process that was killed."""
    for draft in folder.glob(".*.tmp"):
        with suppress(OSError):
            if time.time() - draft.stat().st_mtime > ABANDONED_AFTER_SECONDS:
                draft.unlink()


def write_atomically(path: Path, content: bytes | str, mode: int = 0o666) -> None:
    with atomic_file(path, mode) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def require_writable(out: Path) -> None:
    """Without creating `out`, which a run that is refused later should not leave behind."""
    with writing(out), tempfile.TemporaryFile(dir=next(path for path in (out, *out.parents) if path.exists())):
        pass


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
