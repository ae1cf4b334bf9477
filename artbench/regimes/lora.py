"""`lora`: fine-tuning through low-rank updates of the weights (Hu et al.)."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from artbench.protocol.recipes import PositiveCount, TrainingRecipe
from artbench.regimes import ft
from artbench.regimes.optimized import OptimizedRegime

if TYPE_CHECKING:
    from artbench.training.fitting import Fit, FoldData

RATE_FACTOR = 10


@dataclass(frozen=True, kw_only=True)
class LoraRecipe(TrainingRecipe):
    rank: PositiveCount


class Lora(OptimizedRegime):
    def declared_lr(self, rates: Mapping[str, float]) -> float | None:
        rate = super().declared_lr(rates)
        return rate and float(f"{rate * RATE_FACTOR:.12g}")

    def learn(self, recipe: TrainingRecipe, data: "FoldData") -> "Fit":
        """The network that comes back has the model's own layers again."""
        from artbench.training.loop import train_network
        from artbench.training.low_rank import add_updates, merge_updates

        assert isinstance(recipe, LoraRecipe)
        fit = train_network(recipe, data, partial(add_updates, rank=recipe.rank))
        merge_updates(fit.network)
        return fit


REGIME = Lora(
    name="lora",
    title="LoRA",
    description="Rank-8 updates of the pretrained network’s linear and convolution layers are trained, with the head.",
    recipes={2: LoraRecipe(**vars(ft.REGIME.recipe(2)), rank=8)},
    rate_key="ft",
    typical_epochs=20,
)
