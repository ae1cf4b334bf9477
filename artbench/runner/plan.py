"""A run's options, resolved and checked before anything is downloaded or trained."""

import shlex
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from artbench.base.errors import ArtbenchError, some_of
from artbench.plugins.blame import blamed_on
from artbench.plugins.contract import ModelSpec, OptimizerSpec
from artbench.plugins.registry import Found, find_model, find_optimizer, library_versions
from artbench.protocol.folds import DEFAULT_SPLIT, Split, folds_of
from artbench.protocol.recipes import DEFAULT_OPTIMIZER, OFFICIAL_SEED, Recipe, TrainingRecipe
from artbench.protocol.settings import with_settings
from artbench.regimes import REGIMES
from artbench.regimes.regime import Regime
from artbench.runner.options import RunOptions
from artbench.tasks.lookup import open_task
from artbench.tasks.samples import Task

if TYPE_CHECKING:
    from artbench.training.devices import Device


@dataclass(frozen=True, kw_only=True)
class Plan:
    options: RunOptions
    task: Task
    model: Found[ModelSpec]
    optimizer: Found[OptimizerSpec] | None
    regime: Regime[Any]
    recipe: Recipe
    libraries: dict[str, str]
    """The versions of the packages that the model names."""

    def folds(self, split: Split) -> tuple[int, ...]:
        """Those to run. The split is known only once the task's labels are read."""
        if not set(self.options.folds) <= set(folds_of(split)):
            raise ArtbenchError(
                "A given split has one fold.", f"Leave out --fold, or cut five with --split {DEFAULT_SPLIT}."
            )
        return self.options.folds or folds_of(split)

    def adapted(self, device: "Device") -> "Device":
        """The device at this run's precision. Protocol 1 has fp32 on every CPU."""
        usual = "fp32" if device.is_cpu and self.options.protocol == 1 else device.precision
        return replace(device, precision=self.recipe.precision or usual, compiles=self.options.compile)

    def blaming_image_size(self) -> AbstractContextManager[None]:
        """For a model's first build and pass, which only a size that the user has set can make a built-in one fail."""
        if "image_size" not in dict(self.options.settings):
            return nullcontext()
        cause = f"{self.model.name} does not take {self.recipe.image_size}-pixel images"
        return blamed_on(cause, "Set another image_size, such as a multiple of the model's patch or window.")

    @property
    def tunes_lr(self) -> bool:
        return isinstance(self.recipe, TrainingRecipe) and self.recipe.lr_factors != (1.0,)

    @property
    def trial_recipes(self) -> list[Recipe]:
        """What each fold trains with, one after the other. Only tuning the rate makes several."""
        if not self.tunes_lr:
            return [self.recipe]
        return [self.regime.with_candidate(self.recipe, lr) for lr in self.regime.candidates(self.recipe)]

    @property
    def command(self) -> str:
        """Repeats the run. Files are named without their folders, which would give the user away."""
        options = self.options
        flags = {
            "task": self.task.reference,
            "split": options.split,
            "group-by": options.group_by,
            "model": self.model.name,
            "regime": options.regime,
            "optimizer": self.optimizer.name if self.optimizer and self.optimizer.name != DEFAULT_OPTIMIZER else None,
            "fraction": None if options.fraction == 1 else options.fraction,
            "shots": options.shots,
            "seed": None if options.seed == OFFICIAL_SEED else options.seed,
            "max-epochs": options.max_epochs,
            "lr": options.lr,
            "batch-size": options.batch_size,
            "weights": options.weights and f"./{options.weights.public_name}",
        }
        pairs = [*flags.items(), *(("fold", fold) for fold in options.folds)]
        pairs += [("set", f"{key}={text}") for key, text in options.settings]
        words = [word for flag, value in pairs if value is not None for word in (f"--{flag}", str(value))]
        return shlex.join(["artbench", "run", *words, *(["--tune-lr"] if options.tune_lr else [])])


def make_plan(options: RunOptions, task: Task | None = None) -> Plan:
    """`task` is the options' task, if it is open already."""
    options.check()
    regime = REGIMES[options.regime]
    model = find_model(options.model) if isinstance(options.model, str) else options.model
    if regime.recipe().pretrained and model.spec.weights is None and options.weights is None:
        raise ArtbenchError(
            f"{model.name} has no pretrained weights, which {regime.name} needs.",
            "Choose a model for which `artbench list models` shows some. `run` and `fit` also take --regime scratch, "
            "or a checkpoint as --weights.",
        )
    optimizer = find_optimizer(options.optimizer or DEFAULT_OPTIMIZER) if regime.uses_optimizer else None
    declared_lr = regime.declared_lr(optimizer.spec.lr) if optimizer else None
    sizes = model.spec.preprocessing.sizes
    task = task or open_task(options.task, options.data)
    official = regime.recipe(options.protocol, sizes, declared_lr, options.tune_lr)
    official = regime.with_settings_of(task.definition, official)
    recipe = with_settings(replace(official, **options.recipe_changes), dict(options.settings), regime.name)
    if refusal := regime.refusal(recipe, model):
        raise refusal
    if optimizer and recipe.lr is None:
        raise ArtbenchError(f"{optimizer.name} declares no learning rate for {regime.name}.", "Give one with --lr.")
    # A built-in model lists only sizes near the protocol's, and is tried at any other.
    if sizes and recipe.image_size not in sizes and not model.plugin.builtin:
        raise ArtbenchError(
            f"{model.name} does not take {recipe.image_size}-pixel images.",
            f"Set image_size to {some_of(sizes)}, or choose another model.",
        )
    pooling = options.pool_splits and task.definition.split in (None, "given")
    definition = task.definition.adjusted(DEFAULT_SPLIT if pooling else options.split, options.group_by)
    return Plan(
        options=options,
        task=replace(task, definition=definition, groups_near_copies=options.protocol > 1),
        model=model,
        optimizer=optimizer,
        regime=regime,
        recipe=recipe,
        libraries=library_versions(regime.libraries(model.spec)),
    )
