"""Result folders: writing one whole, finding them, and reading one back with its signature checked."""

import os
import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

import asyncssh
from pydantic import Field, ValidationError

from artbench.base.digests import content_digest
from artbench.base.errors import ArtbenchError, CheckFailed, invalid_fields
from artbench.base.files import write_atomically, writing
from artbench.base.records import Record
from artbench.results.predictions import Predictions, unpack_predictions
from artbench.results.schema import Result
from artbench.results.signing import RESULT_NAMESPACE, sign, signed_by

RESULT_FILE = "result.json"
SIGNATURE_FILE = "result.json.sig"
PREDICTIONS_FILE = "predictions.csv.gz"
KEPT_FOLDER = "kept"
MAX_FILE_BYTES = {RESULT_FILE: 32_000_000, SIGNATURE_FILE: 16_000, PREDICTIONS_FILE: 64_000_000}
# Each faulty value costs far more memory to report than to write, so the size of the file alone is no bound.
MAX_JSON_VALUES = 1_000_000
MAX_JSON_OBJECTS = 25_000
MAX_FAULTS_NAMED = 1_000

RESTORE = "Use the files as the run wrote them, or move the folder away and run it again."

Signed = TypeVar("Signed", bound=Record)


class SavedResult(Result):
    path: Path = Field(exclude=True)
    """The result's folder."""

    @property
    def kept(self) -> Path | None:
        """The folder of logits and weights, if the run had `--keep`."""
        return folder if (folder := self.path / KEPT_FOLDER).is_dir() else None

    @property
    def digest(self) -> str:
        """Of `result.json`, which covers the predictions."""
        return content_digest(self.path / RESULT_FILE)

    def predictions(self) -> Predictions:
        return unpack_predictions(_packed_predictions(self), list(self.data.classes))


def signed_files(result: Result, packed_predictions: bytes, key: asyncssh.SSHKey) -> dict[str, bytes]:
    content = result.model_dump_json(indent=2).encode() + b"\n"
    return {RESULT_FILE: content, SIGNATURE_FILE: sign(content, key), PREDICTIONS_FILE: packed_predictions}


def write_folder(folder: Path, files: Mapping[str, bytes], drafts: Path | None = None) -> None:
    """The folder appears with all its files or not at all, and never replaces one that has files."""
    draft = (drafts or folder.parent) / f".{uuid.uuid4().hex}.tmp"
    try:
        for name, data in files.items():
            write_atomically(draft / name, data)
        with writing(folder):
            draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def load_result(path: str | os.PathLike[str]) -> SavedResult:
    """Read a result from its folder or its `result.json`.

    Checks the signature against the key in the result, and the predictions against their digest.
    """
    folder = _folder_of(Path(path))
    signed = read_signed(folder / RESULT_FILE, Result, RESULT_NAMESPACE, MAX_FILE_BYTES[RESULT_FILE])
    result = SavedResult(**dict(signed), path=folder)
    _packed_predictions(result)
    return result


def read_signed(file: Path, kind: type[Signed], namespace: str, max_bytes: int) -> Signed:
    """A JSON file that names its signer, with its signature beside it."""
    content = _read(file, max_bytes)
    if content.count(b",") > MAX_JSON_VALUES or content.count(b"{") > MAX_JSON_OBJECTS:
        raise CheckFailed(
            f"{file} is over the limit of {MAX_JSON_VALUES:,} values or {MAX_JSON_OBJECTS:,} objects.", RESTORE
        )
    try:
        record = kind.model_validate_json(content, strict=True)
    except ValidationError as error:
        faults = error.error_count()
        named = invalid_fields(error)[:500] if faults <= MAX_FAULTS_NAMED else f"{faults:,} faults"
        raise CheckFailed(
            f"{file} is not a valid {kind.__name__.lower()} ({named}).",
            f"If a later artbench wrote it, update yours. Otherwise: {RESTORE}",
        ) from error
    signature = _read(signature_of(file), MAX_FILE_BYTES[SIGNATURE_FILE])
    if not signed_by(dict(record)["signer"].public_key, content, signature, namespace):
        changed = "its line ends were changed" if b"\r\n" in content else "one of them was changed"
        raise CheckFailed(f"The signature does not match {file}: {changed}.", RESTORE)
    return record


def signature_of(file: Path) -> Path:
    return file.with_name(f"{file.name}.sig")


def find_results(path: Path) -> list[Path]:
    """The result folders at or under `path`, incomplete ones too. Hidden folders hold unfinished work."""
    found = []
    for folder, subfolders, files in os.walk(_folder_of(path)):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        if MAX_FILE_BYTES.keys() & files:
            found.append(Path(folder))
    return found


def _folder_of(path: Path) -> Path:
    path = path.expanduser()
    if path.is_dir():
        return path
    if path.is_file() and path.name in MAX_FILE_BYTES:
        return path.parent
    raise ArtbenchError(f"There is no result at {path}.", f"Give the folder that holds {RESULT_FILE}.")


def _packed_predictions(result: SavedResult) -> bytes:
    packed = _read(result.path / PREDICTIONS_FILE, MAX_FILE_BYTES[PREDICTIONS_FILE])
    if content_digest(packed) != result.predictions_digest:
        raise CheckFailed(f"{result.path / PREDICTIONS_FILE} does not have the digest that was signed.", RESTORE)
    return packed


def _read(file: Path, max_bytes: int) -> bytes:
    if not file.is_file():
        raise CheckFailed(f"{file} is missing.", RESTORE)
    if file.stat().st_size > max_bytes:
        raise CheckFailed(f"{file} is over the limit of {max_bytes:,} bytes.", RESTORE)
    return file.read_bytes()
