"""A data set's files in a folder, and the task file that a folder or a Hub repo may hold."""

import posixpath
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from artbench.base.errors import ArtbenchError
from artbench.base.files import MAX_TOML_BYTES
from artbench.base.folders import files_under
from artbench.images.finding import has_image_suffix
from artbench.tasks.definition import TASK_FILE, DatasetSource, TaskDefinition, read_definition
from artbench.tasks.samples import Repository

CARD_FILES = ("README.md", ".huggingface.yaml", "dataset_infos.json")
METADATA_NAMES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
# Text that a Hub data set has near the start of these files, and a folder of class folders does not.
HUB_MARKS = {
    ".gitattributes": rb"(?m)^\*\.parquet filter=lfs",
    "README.md": rb"(?m)^(configs|dataset_info):",
    ".huggingface.yaml": rb"",
    "dataset_infos.json": rb"",
}


class Folder:
    def __init__(self, root: Path) -> None:
        self._root = root.absolute()
        self.title = str(self._root)

    @cached_property
    def _files(self) -> dict[str, Path]:
        cards = {name: self._root / name for name in CARD_FILES if (self._root / name).is_file()}
        return dict(files_under(self._root)) | cards

    @property
    def names(self) -> Collection[str]:
        return self._files.keys()

    def missing_bytes(self, names: Iterable[str]) -> int:
        return 0

    def fetch(self, names: Iterable[str], terms: str = "") -> dict[str, Path]:
        return {name: self._files[name] for name in names}

    def open(self, name: str) -> BinaryIO:
        return self._files[name].open("rb")


def is_downloaded_repo(folder: Path) -> bool:
    """Whether a folder is to be read as a Hub data set, and not as class folders."""

    def has(file: Path, pattern: bytes) -> bool:
        with suppress(OSError), file.open("rb") as content:
            return bool(re.search(pattern, content.read(1 << 20)))
        return False

    if any(folder.glob("data/*.parquet")) or any(has(folder / name, mark) for name, mark in HUB_MARKS.items()):
        return True
    files = dict(files_under(folder))
    if any(file.name in METADATA_NAMES and has(file, rb"file_name") for file in files.values()):
        return True
    has_class_folders = len({posixpath.dirname(name) for name in files if has_image_suffix(name)} - {""}) > 1
    return not has_class_folders and any(name.endswith((".parquet", ".zip")) for name in files)


def published_definition(repository: Repository, default_name: str) -> TaskDefinition | None:
    """The repository's own task file. A stranger may have written it, so it can name nothing but that repo's files."""
    if TASK_FILE not in repository.names:
        return None
    where, remedy = f"{TASK_FILE} in {repository.title}", "Its owner can write a sound one with `artbench task export`."
    if repository.missing_bytes([TASK_FILE]) > MAX_TOML_BYTES:
        raise ArtbenchError(f"{where} is over {MAX_TOML_BYTES:,} bytes, too large for a task file.", remedy)
    file = repository.fetch([TASK_FILE])[TASK_FILE]
    try:
        definition = read_definition(file, default_name)
    except ArtbenchError as error:
        raise ArtbenchError(error.cause.replace(str(file), where), error.remedy) from error
    if not isinstance(definition.source, DatasetSource) or definition.source.repo:
        raise ArtbenchError(
            f"{where} points at data outside its repo: its source must have kind = 'dataset' and no repo.", remedy
        )
    return definition
