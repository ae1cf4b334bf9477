"""A run's options as the user gave them. Every command that trains states its work in these."""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass, fields
from numbers import Real
from pathlib import Path
from typing import Any, cast

from artbench.base.errors import ArtbenchError, Unsuited, unknown_name
from artbench.base.files import PathLike
from artbench.plugins.contract import ModelSpec
from artbench.plugins.registry import Found
from artbench.plugins.weights import OwnWeights
from artbench.protocol.folds import FOLDS
from artbench.protocol.recipes import OFFICIAL_SEED, PROTOCOL_VERSION
from artbench.protocol.settings import as_texts
from artbench.regimes import REGIMES
from artbench.tasks.lookup import TaskLike


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """Plain data, so it can be sent to another process."""

    task: TaskLike
    model: str | Found[ModelSpec]
    regime: str
    optimizer: str | None = None
    fraction: float = 1.0
    shots: int | None = None
    data: PathLike | None = None
    seed: int = OFFICIAL_SEED
    folds: tuple[int, ...] = ()
    """Empty stands for all."""
    split: str | None = None
    group_by: str | None = None
    pool_splits: bool = False
    """For a command that learns from all the images, even those of a given test split."""
    max_epochs: int | None = None
    lr: float | None = None
    batch_size: int | None = None
    settings: tuple[tuple[str, str], ...] = ()
    """Each key of --set, with its value as text."""
    weights: OwnWeights | None = None
    tune_lr: bool = False
    compile: bool = False
    protocol: int = PROTOCOL_VERSION
    """An earlier one only in order to reproduce a result."""

    @classmethod
    def of(cls, **arguments: Any) -> "RunOptions":
        """The options among a function's arguments, where paths are objects and numbers may be NumPy's."""
        given = {field.name: arguments.get(field.name) for field in fields(cls)}
        return cls(**{name: _plain(name, value) for name, value in given.items() if value is not None})

    @property
    def recipe_changes(self) -> dict[str, Any]:
        changes = {"max_epochs": self.max_epochs, "lr": self.lr, "batch_size": self.batch_size}
        return {name: value for name, value in changes.items() if value is not None}

    def check(self) -> None:
        if self.regime not in REGIMES:
            raise unknown_name("regime", self.regime, REGIMES, f"The regimes are {', '.join(REGIMES)}.")
        epochs, batch_size, lr = self.max_epochs, self.batch_size, self.lr
        for flag, value, valid, wanted in [
            ("--fraction", self.fraction, 0 < self.fraction <= 1, "a number above 0 and at most 1, such as 0.1"),
            ("--shots", self.shots, self.shots is None or self.shots >= 1, "at least 1"),
            ("--fold", list(self.folds), set(self.folds) <= set(FOLDS), "folds from 0 to 4"),
            ("--max-epochs", epochs, epochs is None or epochs >= 1, "at least 1"),
            ("--batch-size", batch_size, batch_size is None or batch_size >= 2, "at least 2"),
            ("--lr", lr, lr is None or 0 < lr < math.inf, "a number above 0, such as 1e-3"),
        ]:
            if not valid:
                raise ArtbenchError(f"{flag} cannot be {value}.", f"Give {wanted}.")
        if self.shots and self.fraction != 1:
            raise ArtbenchError("--shots and --fraction both choose the training images.", "Give one of them.")
        if twice := [key for key, _ in self.settings if key in self.recipe_changes]:
            raise ArtbenchError(f"{twice[0]} is set twice: by --set and by its own option.", "Keep one.")
        regime = REGIMES[self.regime]
        if self.weights and not self.weights.file.is_file():
            raise ArtbenchError(f"There is no file {self.weights.file}.", "Check the path given as --weights.")
        if self.weights and not regime.recipe().pretrained:
            raise ArtbenchError(
                f"{regime.name} starts from random weights.", "Leave out --weights, or use --regime ft."
            )
        if (self.fraction != 1 or self.shots) and not regime.uses_labels:
            raise Unsuited(f"{regime.name} sees no labels, so it has no fractions or shots.", "Leave those out.")
        if self.lr and self.tune_lr:
            raise ArtbenchError("--tune-lr chooses the learning rate itself.", "Give --lr or --tune-lr, not both.")
        if not regime.uses_optimizer and (self.optimizer or self.tune_lr or self.recipe_changes):
            raise ArtbenchError(
                f"{regime.name} has no optimizer, rate, epochs or batches.",
                "Leave those options out, or use --regime ots.",
            )


def _plain(name: str, value: Any) -> Any:
    match name:
        case "model" | "optimizer" if not isinstance(value, Found):
            return os.fspath(value)
        case "weights":
            return OwnWeights.of(Path(value).expanduser())
        case "fraction" | "lr":
            return float(str(value))  # a float32 would turn 0.1 into 0.10000000149
        case "settings":
            return tuple(as_texts(value).items())
        case "seed" | "shots" | "max_epochs" | "batch_size":
            return _whole(f"--{name.replace('_', '-')}", value)
        case "folds":
            folds = value if isinstance(value, Iterable) else [value]
            return tuple(sorted({_whole("--fold", fold) for fold in folds}))
        case "tune_lr" | "compile":
            return bool(value)
    return value


def _whole(flag: str, value: object) -> int:
    if not isinstance(value, Real) or value % 1 != 0:
        raise ArtbenchError(f"{flag} cannot be {value!r}.", "Give a whole number.")
    return int(cast(int, value))
