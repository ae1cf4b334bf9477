"""A run's options, resolved and checked before anything is downloaded or trained."""

import math
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import cast

from artbench.base.errors import ArtbenchError, unknown_name
from artbench.base.files import PathLike
from artbench.base.folders import portable_name
from artbench.plugins.contract import ModelSpec, OptimizerSpec
from artbench.plugins.registry import Found, find_model, find_optimizer
from artbench.protocol.folds import FOLDS
from artbench.protocol.recipes import DEFAULT_OPTIMIZER, OFFICIAL_SEED, RECIPES, Recipe, official_recipe
from artbench.tasks.lookup import TaskLike, open_task
from artbench.tasks.samples import Task


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """What decides a run, as the user gave it. Plain data, so it can be sent to another process."""

    task: TaskLike
    model: str
    regime: str
    optimizer: str | None = None
    fraction: float = 1.0
    data: PathLike | None = None
    seed: int = OFFICIAL_SEED
    folds: tuple[int, ...] = FOLDS
    max_epochs: int | None = None
    lr: float | None = None
    batch_size: int | None = None
    weights: Path | None = None
    tune_lr: bool = False


@dataclass(frozen=True, kw_only=True)
class Plan:
    options: RunOptions
    task: Task
    model: Found[ModelSpec]
    optimizer: Found[OptimizerSpec] | None
    recipe: Recipe
    official_recipe: Recipe

    @property
    def rates(self) -> list[float | None]:
        """The learning rates that each fold tries."""
        lr = self.recipe.lr
        return [None] if lr is None else [float(f"{lr * factor:.12g}") for factor in self.recipe.lr_factors]

    @property
    def command(self) -> str:
        """Repeats the run. Files are named without their folders, which would give the user away."""
        options = self.options
        flags = {
            "task": self.task.reference,
            "model": self.model.name,
            "regime": options.regime,
            "optimizer": self.optimizer.name if self.optimizer and self.optimizer.name != DEFAULT_OPTIMIZER else None,
            "fraction": None if options.fraction == 1 else options.fraction,
            "seed": None if options.seed == OFFICIAL_SEED else options.seed,
            "max-epochs": options.max_epochs,
            "lr": options.lr,
            "batch-size": options.batch_size,
            "weights": options.weights and f"./{portable_name(options.weights.name)}",
        }
        pairs = [*flags.items(), *(("fold", fold) for fold in options.folds if options.folds != FOLDS)]
        words = [word for flag, value in pairs if value is not None for word in (f"--{flag}", str(value))]
        return shlex.join(["artbench", "run", *words, *["--tune-lr"] * options.tune_lr])


def make_plan(options: RunOptions, task: Task | None = None) -> Plan:
    """`task` is the options' task, if it is open already."""
    options = _with_plain_numbers(options)
    _check_ranges(options)
    _check_combinations(options)
    model = find_model(options.model)
    regime = RECIPES[options.regime]
    if regime.pretrained and model.spec.weights is None and options.weights is None:
        raise ArtbenchError(
            f"{model.name} has no pretrained weights, which {options.regime} needs.",
            "Use --regime scratch, or give a checkpoint with --weights.",
        )
    optimizer = find_optimizer(options.optimizer or DEFAULT_OPTIMIZER) if regime.uses_optimizer else None
    declared_lr = optimizer.spec.lr.get(options.regime) if optimizer else None
    if optimizer and declared_lr is None and options.lr is None:
        raise ArtbenchError(f"{optimizer.name} declares no learning rate for {options.regime}.", "Give one with --lr.")
    official = official_recipe(options.regime, model.spec.preprocessing.sizes, declared_lr, options.tune_lr)
    recipe = replace(
        official,
        lr=options.lr or official.lr,
        batch_size=options.batch_size or official.batch_size,
        max_epochs=options.max_epochs or official.max_epochs,
    )
    task = task or open_task(options.task, options.data)
    return Plan(options=options, task=task, model=model, optimizer=optimizer, recipe=recipe, official_recipe=official)


def _with_plain_numbers(options: RunOptions) -> RunOptions:
    """From Python, numbers come as NumPy's too, and whole ones as floats."""
    return replace(
        options,
        fraction=float(str(options.fraction)),  # a float32 would turn 0.1 into 0.10000000149
        lr=None if options.lr is None else float(str(options.lr)),
        seed=_whole("--seed", options.seed),
        folds=tuple(sorted({_whole("--fold", fold) for fold in options.folds})),
        max_epochs=None if options.max_epochs is None else _whole("--max-epochs", options.max_epochs),
        batch_size=None if options.batch_size is None else _whole("--batch-size", options.batch_size),
        tune_lr=bool(options.tune_lr),
    )


def _whole(flag: str, value: object) -> int:
    if not isinstance(value, Real) or value % 1 != 0:
        raise ArtbenchError(f"{flag} cannot be {value!r}.", "Give a whole number.")
    return int(cast(int, value))


def chosen_folds(fold: int | Iterable[int] | None, default: Iterable[int] = FOLDS) -> tuple[int, ...]:
    """One fold, several or none, as the `fold` argument of a function takes them."""
    if fold is None:
        return tuple(default)
    return (tuple(fold) or tuple(default)) if isinstance(fold, Iterable) else (fold,)


def _check_ranges(options: RunOptions) -> None:
    if options.regime not in RECIPES:
        raise unknown_name("regime", options.regime, RECIPES, f"The regimes are {', '.join(RECIPES)}.")
    epochs, batch_size, lr = options.max_epochs, options.batch_size, options.lr
    for flag, value, valid, wanted in [
        ("--fraction", options.fraction, 0 < options.fraction <= 1, "a number above 0 and at most 1, such as 0.1"),
        ("--fold", list(options.folds), bool(options.folds) and set(options.folds) <= set(FOLDS), "folds from 0 to 4"),
        ("--max-epochs", epochs, epochs is None or epochs >= 1, "at least 1"),
        ("--batch-size", batch_size, batch_size is None or batch_size >= 2, "at least 2"),
        ("--lr", lr, lr is None or 0 < lr < math.inf, "a number above 0, such as 1e-3"),
    ]:
        if not valid:
            raise ArtbenchError(f"{flag} cannot be {value}.", f"Give {wanted}.")


def _check_combinations(options: RunOptions) -> None:
    regime = RECIPES[options.regime]
    if options.weights and not options.weights.is_file():
        raise ArtbenchError(f"There is no file {options.weights}.", "Check the path given as --weights.")
    if options.weights and not regime.pretrained:
        raise ArtbenchError("scratch starts from random weights.", "Leave out --weights, or use --regime ft.")
    if options.lr and options.tune_lr:
        raise ArtbenchError("--tune-lr chooses the learning rate itself.", "Give --lr or --tune-lr, not both.")
    training_options = options.optimizer, options.lr, options.tune_lr, options.max_epochs, options.batch_size
    if not regime.uses_optimizer and any(training_options):
        raise ArtbenchError(
            f"{options.regime} fits a logistic regression, and has no optimizer, rate, epochs or batches.",
            "Leave those options out, or use --regime ots.",
        )
