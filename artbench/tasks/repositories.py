"""A data set's files in a folder, and the task file that a folder or a Hub repo may hold."""

from collections.abc import Collection, Iterable
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from artbench.base.errors import ArtbenchError
from artbench.base.files import MAX_TOML_BYTES
from artbench.base.folders import files_under
from artbench.tasks.definition import TASK_FILE, DatasetSource, TaskDefinition, read_definition
from artbench.tasks.samples import Repository


class Folder:
    def __init__(self, root: Path) -> None:
        self._root = root.absolute()
        self.title = str(self._root)

    @cached_property
    def _files(self) -> dict[str, Path]:
        return dict(files_under(self._root))

    @property
    def names(self) -> Collection[str]:
        return self._files.keys()

    def missing_bytes(self, names: Iterable[str]) -> int:
        return 0

    def fetch(self, names: Iterable[str], terms: str = "") -> dict[str, Path]:
        return {name: self._files[name] for name in names}

    def open(self, name: str) -> BinaryIO:
        return self._files[name].open("rb")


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
