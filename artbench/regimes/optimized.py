"""The regimes that learn with an optimizer, in the one training loop."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from artbench.protocol.recipes import PROTOCOL_VERSION, TUNING_FACTORS, TrainingRecipe
from artbench.regimes.regime import Regime

if TYPE_CHECKING:
    from artbench.training.fitting import Fit, FoldData


@dataclass(frozen=True, kw_only=True)
class OptimizedRegime(Regime[TrainingRecipe]):
    rate_key: str
    """Which of an optimizer's declared rates it uses."""
    typical_epochs: int
    """Where early stopping tends to end it."""

    uses_optimizer = True
    tuned_setting = "learning rate"

    def recipe(
        self,
        protocol: int = PROTOCOL_VERSION,
        sizes: Sequence[int] | None = None,
        lr: float | None = None,
        tune_lr: bool = False,
    ) -> TrainingRecipe:
        return replace(super().recipe(protocol, sizes), lr=lr, lr_factors=TUNING_FACTORS if tune_lr else (1.0,))

    def declared_lr(self, rates: Mapping[str, float]) -> float | None:
        return rates.get(self.rate_key)

    def candidates(self, recipe: TrainingRecipe) -> list[float]:
        return [float(f"{(recipe.lr or 0) * factor:.12g}") for factor in recipe.lr_factors]

    def with_candidate(self, recipe: TrainingRecipe, value: float) -> TrainingRecipe:
        return replace(recipe, lr=value, lr_factors=(1.0,))

    def usual_epochs(self, recipe: TrainingRecipe) -> int:
        return min(recipe.max_epochs, self.typical_epochs)

    def learn(self, recipe: TrainingRecipe, data: "FoldData") -> "Fit":
        from artbench.training.loop import train_network

        return train_network(recipe, data)

    def last_epoch(self, recipe: TrainingRecipe, best_epoch: int) -> int:
        return min(recipe.max_epochs, best_epoch + (recipe.patience or recipe.max_epochs))
