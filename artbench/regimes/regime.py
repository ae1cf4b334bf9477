"""What every regime has: a name, a recipe for each protocol, a way of learning, and a check of its folds."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from artbench.base.errors import ArtbenchError
from artbench.plugins.contract import ModelSpec
from artbench.plugins.registry import Found
from artbench.protocol.recipes import PROTOCOL_VERSION, Recipe

if TYPE_CHECKING:
    from artbench.results.schema import FoldRecord
    from artbench.training.fitting import Fit, FoldData

OwnRecipe = TypeVar("OwnRecipe", bound=Recipe)


@dataclass(frozen=True, kw_only=True)
class Regime(ABC, Generic[OwnRecipe]):
    name: str
    title: str
    description: str
    recipes: Mapping[int, OwnRecipe]
    """By the protocol that introduced each. A recipe holds until the next."""

    uses_optimizer: ClassVar[bool] = False
    uses_layers: ClassVar[bool] = False
    """Whether a frozen network's features are followed by the statistics of its layers."""
    has_weights: ClassVar[bool] = True
    """Whether it learns a linear head, and perhaps the encoder, which is what a model file holds."""
    tuned_setting: ClassVar[str] = "setting"
    """What the values in `candidates` are called."""
    uses_labels: ClassVar[bool] = True
    task_settings: ClassVar[tuple[str, ...]] = ()
    """The recipe's fields that a task file gives, under the same names."""

    def recipe(
        self,
        protocol: int = PROTOCOL_VERSION,
        sizes: Sequence[int] | None = None,
        lr: float | None = None,
        tune_lr: bool = False,
    ) -> OwnRecipe:
        """The official one, for a model that takes `sizes` and an optimizer that declares `lr`."""
        recipe = self.recipes[max(version for version in self.recipes if version <= protocol)]
        size = min(sorted(sizes or [recipe.image_size]), key=lambda size: abs(size - recipe.image_size))
        return replace(recipe, image_size=size)

    def with_settings_of(self, task: object, recipe: OwnRecipe) -> OwnRecipe:
        """`task` is a task's definition, or a stored recipe that has its settings."""
        given: dict[str, Any] = {name: value for name in self.task_settings if (value := getattr(task, name, None))}
        return replace(recipe, **given)

    def refusal(self, recipe: OwnRecipe, model: Found[ModelSpec]) -> ArtbenchError | None:
        """Why this cannot be run, before anything is downloaded."""
        return None

    def libraries(self, model: ModelSpec) -> Sequence[str]:
        """The packages that the model needs in this regime."""
        return model.libraries

    def declared_lr(self, rates: Mapping[str, float]) -> float | None:
        """The official rate of an optimizer that declares these."""
        return None

    def candidates(self, recipe: OwnRecipe) -> list[float]:
        """The values among which each fold chooses by its validation images."""
        return []

    def with_candidate(self, recipe: OwnRecipe, value: float) -> OwnRecipe:
        """The recipe that tries this value alone."""
        return recipe

    def usual_epochs(self, recipe: OwnRecipe) -> int:
        """For estimates of time, like the next."""
        return 0

    def passes_per_epoch(self, recipe: OwnRecipe, images: int) -> int:
        return 1

    @abstractmethod
    def learn(self, recipe: OwnRecipe, data: "FoldData") -> "Fit":
        """Fit a network that maps `data.inputs` to logits."""

    def last_epoch(self, recipe: OwnRecipe, best_epoch: int) -> int:
        return 0

    def check_fold(self, recipe: OwnRecipe, fold: "FoldRecord") -> Iterator[str]:
        """Where a fold's record shows that it did not follow the recipe."""
        tried, wanted = [trial.value for trial in fold.trials], self.candidates(recipe)
        if len(tried) != len(wanted) or not all(map(math.isclose, tried, wanted)) or fold.chosen not in (tried or [0]):
            yield f"did not try the recipe's values of {self.tuned_setting}"
        last_epoch = self.last_epoch(recipe, fold.best_epoch)
        if not fold.best_epoch <= fold.epochs == last_epoch == len(fold.curves.validation_loss):
            yield "did not stop where the recipe does"
