"""From what a user gives as `--task` and `--data` to a task."""

import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from artbench.base.errors import ArtbenchError, unknown_name
from artbench.base.files import PathLike
from artbench.base.folders import portable_name
from artbench.tasks.definition import (
    TASK_FILE,
    DatasetSource,
    FolderSource,
    TaskDefinition,
    WikiArtSource,
    builtin_tasks,
    read_definition,
)
from artbench.tasks.repositories import Folder, is_downloaded_repo, published_definition
from artbench.tasks.samples import Repository, Task

if TYPE_CHECKING:
    import datasets

TaskLike: TypeAlias = "PathLike | datasets.Dataset | datasets.DatasetDict"

HUB_PREFIX = "hf:"


def require_data(data: PathLike | None) -> None:
    if data is not None and not os.fspath(data).startswith(HUB_PREFIX) and not Path(data).expanduser().exists():
        raise ArtbenchError(f"There is nothing at --data {data}.", "Check the path.")


def open_task(task: TaskLike, data: PathLike | None = None) -> Task:
    require_data(data)
    data = None if data is None else os.fspath(data)
    if not isinstance(task, str | os.PathLike):
        if data is not None:
            raise ArtbenchError("A datasets.Dataset holds its own images.", "Leave out `data`.")
        return _in_memory(task)
    name = os.fspath(task)
    opened = _on_hub(name) if name.startswith(HUB_PREFIX) else _on_this_machine(name)
    source = opened.definition.source
    if data is not None and isinstance(source, FolderSource) and Path(name).expanduser().is_dir():
        raise ArtbenchError(
            f"The folder {name} is its own data.", "Leave out --data, which is for named tasks and task files."
        )
    if data is not None:
        return _with_data(opened, data)
    if isinstance(source, DatasetSource) and opened.repository is None:
        return _in_repo(opened, source.repo) if source.repo else replace(opened, repository=Folder(opened.folder))
    return opened


def _on_this_machine(name: str) -> Task:
    if name in builtin_tasks():
        return Task(definition=builtin_tasks()[name], reference=name)
    path = Path(name).expanduser()
    short_name = portable_name(path.resolve().name)
    if name and path.is_dir():
        if (path / TASK_FILE).is_file():
            definition = read_definition(path / TASK_FILE, short_name)
        else:
            source = DatasetSource() if is_downloaded_repo(path) else FolderSource(path=".")
            definition = TaskDefinition(name=short_name or "images", source=source)
        return Task(definition=definition, reference=f"./{short_name}", folder=path.absolute())
    if path.suffix.lower() == ".toml":
        return Task(definition=read_definition(path), reference=f"./{short_name}", folder=path.absolute().parent)
    remedy = "Give a name from `artbench list tasks`, a .toml task file, a folder of class folders, or hf:org/repo."
    raise unknown_name("task or folder", name, builtin_tasks(), remedy)


def _open_hub(address: str) -> Repository:
    from artbench.fetch.hub import open_hub  # brings the Hub's client, which other tasks do without

    return open_hub(address)


def _in_repo(task: Task, address: str) -> Task:
    return _with_config(replace(task, repository=_open_hub(address)), address)


def _with_config(task: Task, address: str) -> Task:
    """A config in the address of the data takes the place of the task file's."""
    from artbench.fetch.hub import parse_address

    if not (config := parse_address(address).config):
        return task
    source = task.definition.source
    if not isinstance(source, DatasetSource) or source.sha256:
        raise ArtbenchError(f"The task {task.definition.name} names its own files.", f"Leave out /{config}.")
    source = source.model_copy(update={"config": config})
    return replace(task, definition=task.definition.model_copy(update={"source": source}))


def _on_hub(address: str) -> Task:
    from artbench.fetch.hub import parse_address

    repo, _, column, config = parse_address(address)
    repository = _open_hub(address)
    definition = published_definition(repository, repo)
    if definition and column:
        raise ArtbenchError(f"hf:{repo} has a task file, which names its labels.", f"Leave out :{column}.")
    name, suffix = f"{repo}/{config}" if config else repo, f":{column}" if column else ""
    definition = definition or TaskDefinition(name=name + suffix, source=DatasetSource(label_column=column))
    reference = f"{HUB_PREFIX}{name}@{repository.title.partition('@')[2]}{suffix}"
    return _with_config(Task(definition=definition, reference=reference, repository=repository), address)


def _with_data(task: Task, data: str) -> Task:
    """An export stands in for any source. The task keeps its own selection and pins, which its rows must meet."""
    source, on_hub, path = task.definition.source, data.startswith(HUB_PREFIX), Path(data).expanduser()
    if path.name == TASK_FILE:
        path = path.parent
    if not on_hub and not (path / TASK_FILE).is_file():
        if not isinstance(source, DatasetSource):
            return replace(task, data=data)
        if path.is_file():
            raise ArtbenchError(f"--data {data} is a single file.", "Give the folder of the whole data set.")
        return replace(task, repository=Folder(path))
    if on_hub and ":" in data.removeprefix(HUB_PREFIX):
        raise ArtbenchError("The task names the labels, so --data takes no :column.", "Leave it out.")
    repository = _open_hub(data) if on_hub else Folder(path)
    if mirror := published_definition(repository, task.definition.name):
        source = mirror.source
    elif not isinstance(source, DatasetSource | WikiArtSource):
        raise ArtbenchError(
            f"{data} has no {TASK_FILE}, so it is no mirror of {task.definition.name}.",
            "Make a mirror with `artbench task export`, or give the data set as --task.",
        )
    task = replace(task, definition=task.definition.model_copy(update={"source": source}), repository=repository)
    return _with_config(task, data) if on_hub else task


def _in_memory(dataset: Any) -> Task:
    # Whoever has a Dataset has imported the library already.
    library = sys.modules.get("datasets")
    splits = {str(split): rows for split, rows in dataset.items()} if isinstance(dataset, dict) else {"": dataset}
    if not (library and splits and all(isinstance(rows, library.Dataset) for rows in splits.values())):
        raise ArtbenchError(
            f"A task cannot be of the type {type(dataset).__name__}.",
            "Give a name, a path, hf:org/repo or a datasets.Dataset that is not streamed.",
        )
    name = splits[min(splits)].info.dataset_name or "dataset"
    return Task(definition=TaskDefinition(name=name, source=DatasetSource()), reference=name, dataset=splits)
