"""From a sweep file, a ready-made sweep or flags to the options of each job."""

import math
import os
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BeforeValidator, Field, ValidationError, model_validator

from artbench.base.errors import ArtbenchError, invalid_fields, unknown_name
from artbench.base.files import PathLike, read_toml
from artbench.base.records import Record
from artbench.protocol.recipes import DEFAULT_OPTIMIZER, OFFICIAL_SEED
from artbench.protocol.settings import as_texts, settable
from artbench.regimes import REGIMES
from artbench.runner.options import RunOptions
from artbench.tasks.definition import builtin_tasks

MAX_JOBS = 10_000
STUDIES = Path(__file__).with_name("studies")
SEE_DOCS = "See docs/sweeps.md for the format of a sweep file."

Value = TypeVar("Value")


def _listed(value: object) -> object:
    return [value] if isinstance(value, str | os.PathLike | int | float) else value


Name = Annotated[
    str, Field(min_length=1), BeforeValidator(lambda name: os.fspath(name) if isinstance(name, os.PathLike) else name)
]
OneOrMore = Annotated[list[Value], Field(min_length=1), BeforeValidator(_listed)]


class Grid(Record):
    """Every combination of the first six lists is a job."""

    tasks: OneOrMore[Name] = Field(default_factory=list)
    models: OneOrMore[Name] = Field(default_factory=list)
    regimes: OneOrMore[Name] = Field(default_factory=list)
    optimizers: OneOrMore[Name] = Field(default=[DEFAULT_OPTIMIZER])
    fractions: OneOrMore[float] = Field(default=[1.0])
    seeds: OneOrMore[int] = Field(default=[OFFICIAL_SEED])
    folds: OneOrMore[int] = Field(default_factory=list)
    data: Name | None = None
    split: str | None = None
    group_by: str | None = None
    seed: int | None = None
    shots: int | None = None
    max_epochs: int | None = None
    lr: float | None = None
    batch_size: int | None = None
    tune_lr: bool = False
    compile: bool = False
    set: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _one_way_to_seed(self) -> Self:
        if {"seed", "seeds"} <= self.model_fields_set:
            raise ValueError("give seed or seeds, not both")
        return self

    @property
    def given(self) -> dict[str, Any]:
        given = self.model_dump(include=self.model_fields_set & Grid.model_fields.keys() - {"seed"})
        return given | {"set": as_texts(self.set)} | ({} if self.seed is None else {"seeds": [self.seed]})

    @property
    def axes(self) -> list[list[Any]]:
        return [self.tasks, self.models, self.regimes, self.optimizers, self.fractions, self.seeds]

    def job(self, task: str, model: str, regime: str, optimizer: str, fraction: float, seed: int) -> RunOptions:
        """It gets those of the settings that its regime has."""
        settings = self.model_dump(include={"data", "split", "group_by", "shots", "folds", "compile"})
        settings["settings"] = {key: text for key, text in self.set.items() if key in _settable(regime)}
        if regime not in REGIMES or REGIMES[regime].uses_optimizer:
            settings |= self.model_dump(include={"max_epochs", "lr", "batch_size", "tune_lr"})
            settings["optimizer"] = optimizer
        return RunOptions.of(task=task, model=model, regime=regime, fraction=fraction, seed=seed, **settings)


def _settable(regime: str) -> list[str]:
    return settable(REGIMES[regime].recipe()) if regime in REGIMES else []


def _overridden(given: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """`set` is overridden key by key."""
    return given | overrides | {"set": given.get("set", {}) | overrides["set"]}


class SweepFile(Grid):
    format_version: Literal[1] = 1
    description: str = ""
    grid: list[Grid] = Field(default_factory=list)


def ready_made() -> dict[str, Path]:
    return {file.stem: file for file in sorted(STUDIES.glob("*.toml"))}


def list_jobs(study: PathLike | None, flags: dict[str, Any]) -> list[RunOptions]:
    """A flag that is not None overrides the file. Jobs that come to the same options are listed once."""
    flags = flags | {"set": as_texts(flags.get("set") or {})}
    try:
        overrides = Grid.model_validate(
            {key: flags[key] for key in Grid.model_fields if flags.get(key) is not None}
        ).given
    except ValidationError as error:
        raise ArtbenchError(f"These options are not valid ({invalid_fields(error)}).", "Correct them.") from error
    grids = [Grid(**_overridden(given, overrides)) for given in ([{}] if study is None else _read(os.fspath(study)))]
    for grid in grids:
        if lacking := [name for name in ("tasks", "models", "regimes") if not getattr(grid, name)]:
            raise ArtbenchError(
                f"The sweep has no {' and no '.join(lacking)}.",
                f"Give --{', --'.join(lacking)}, a sweep file that has them, or one of {', '.join(ready_made())}.",
            )
    _require_known_settings(grids)
    if (count := sum(math.prod(map(len, grid.axes)) for grid in grids)) > MAX_JOBS:
        raise ArtbenchError(f"The sweep has {count:,} jobs, and the limit is {MAX_JOBS:,}.", "Split it into several.")
    return list(dict.fromkeys(grid.job(*point) for grid in grids for point in product(*grid.axes)))


def _require_known_settings(grids: list[Grid]) -> None:
    """A key that no job takes is a mistake. An unknown regime is reported with its job."""
    regimes = {regime for grid in grids for regime in grid.regimes}
    taken = {key for grid in grids for regime in grid.regimes for key in _settable(regime) if key in grid.set}
    for grid in grids:
        if regimes <= REGIMES.keys() and (unknown := grid.set.keys() - taken):
            known = sorted({key for regime in grid.regimes for key in _settable(regime)})
            kind = f"setting of {' or '.join(grid.regimes)}"
            raise unknown_name(kind, min(unknown), known, f"The settings are {', '.join(known)}.")


def read_study(path: Path) -> SweepFile:
    return read_toml(path, SweepFile, "sweep file", SEE_DOCS)


def _read(study: str) -> list[dict[str, Any]]:
    studies = ready_made()
    path = studies.get(study, Path(study).expanduser())
    if path.suffix.lower() != ".toml" and not path.is_file():
        raise unknown_name("sweep", study, studies, f"Give a .toml file, or one of {', '.join(studies)}.")
    file = read_study(path)
    return [_from_folder(_overridden(file.given, grid.given), path.parent) for grid in file.grid or [Grid()]]


def _from_folder(given: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A file's paths start from the file's folder, wherever the command runs."""

    def path(name: str) -> str:
        return name if name.startswith(("hf:", "~")) or folder == Path() else str(folder / name)

    def task(name: str) -> str:
        # A bare word that is not there is left alone, to be reported as a misspelt name.
        is_name = name in builtin_tasks() or (name == Path(name).stem and not os.path.lexists(folder / name))
        return name if is_name else path(name)

    def plugin(name: str) -> str:
        return path(name) if name.endswith(".py") or ".py:" in name else name

    anchors = {"tasks": task, "models": plugin, "optimizers": plugin}
    anchored = {key: [anchor(name) for name in given[key]] for key, anchor in anchors.items() if key in given}
    return given | anchored | ({"data": path(given["data"])} if given.get("data") else {})
