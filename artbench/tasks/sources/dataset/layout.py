"""Which files of a repository hold a task's data, and in which splits. Resolved once for each list of files."""

import fnmatch
import posixpath
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from artbench.base.errors import ArtbenchError, some_of
from artbench.base.files import MAX_TOML_BYTES
from artbench.base.folders import is_visible
from artbench.base.memos import memoized, remembered_digest
from artbench.tasks.definition import TASK_FILE, DatasetSource
from artbench.tasks.repositories import CARD_FILES, METADATA_NAMES
from artbench.tasks.samples import Repository, Task

LAYOUT_FORMAT = 1
IN_TASK_FILE = "Name it under [source] in a task file, as docs/tasks.md shows."


@dataclass(frozen=True, kw_only=True)
class Layout:
    splits: dict[str, str]
    """Each data file's split, in the order of their names."""
    is_parquet: bool
    class_names: dict[str, list[str]]
    """Those that the card gives, by column."""
    metadata_names: Sequence[str]
    keywords: dict[str, list[str]]
    """The words that stand for each split in a path."""
    notes: list[str]
    """What the user should know of how the files were read."""


def keyword_place(path: str, keywords: Sequence[str]) -> int | None:
    """How many words of a path come before the first of a split's keywords."""
    words = re.split(r"[-._ 0-9/]+", path.lower())
    return next((place for place, word in enumerate(words) if word in keywords), None)


def repository_of(task: Task) -> Repository:
    assert task.repository
    return task.repository


def has_address(task: Task) -> bool:
    """Whether a config and a column are named in the task's address, and not in a task file."""
    return task.reference.startswith("hf:") and TASK_FILE not in repository_of(task).names


def how_to_choose_label(task: Task) -> str:
    return f"Add its name after a colon: {task.reference}:COLUMN" if has_address(task) else IN_TASK_FILE


def chosen_files(task: Task) -> list[str] | None:
    """The files that the task file names itself, if it does."""
    source, repository = task.source(DatasetSource), repository_of(task)
    if missing := [name for name in source.sha256 if name not in repository.names]:
        raise ArtbenchError(
            f"{repository.title} lacks files that its task file lists: {some_of(missing)}.",
            "Use a complete copy, or export the task again.",
        )
    matching = filter(is_visible, fnmatch.filter(repository.names, source.files))
    if source.sha256:
        return sorted({*source.sha256, *(name for name in matching if posixpath.basename(name) in METADATA_NAMES)})
    return None if source.files == "*" else sorted(matching)


def layout_of(task: Task) -> Layout:
    repository, config = repository_of(task), task.source(DatasetSource).config
    names, chosen, cards = sorted(repository.names), chosen_files(task), _card_texts(repository)

    def resolve() -> dict[str, Any]:
        from artbench.tasks.sources.dataset.resolving import resolve_layout  # `datasets` takes seconds to import

        return asdict(resolve_layout(task, names, chosen, cards))

    return Layout(**memoized(["layout", LAYOUT_FORMAT, names, chosen, cards, config], resolve))


def _card_texts(repository: Repository) -> dict[str, str]:
    names = [name for name in CARD_FILES if name in repository.names]
    if repository.missing_bytes(names) > MAX_TOML_BYTES:
        raise ArtbenchError(f"The card of {repository.title} is over {MAX_TOML_BYTES:,} bytes.", "Tell its owner.")
    return {name: file.read_text("utf-8-sig", "replace") for name, file in repository.fetch(names).items()}


def fetch_files(task: Task, names: Sequence[str]) -> dict[str, Path]:
    repository = repository_of(task)
    files = repository.fetch(names, task.definition.licence or f"see the card of {repository.title}")
    pinned = task.source(DatasetSource).sha256
    if changed := [name for name in names if name in pinned and remembered_digest(files[name]) != pinned[name]]:
        raise ArtbenchError(
            f"In {repository.title}, the checksum is not the one in the task file for {some_of(changed)}.",
            "Use an undamaged copy, or export the task again.",
        )
    return files


def labels_damaged(task: Task) -> ArtbenchError:
    """Parts of a file have no checksum, so labels that were read that way are read again from the whole file."""
    return ArtbenchError(f"The labels of {repository_of(task).title} were damaged on their way.", "Repeat the command.")
