"""`knn`: a vote of the nearest labelled images, by the cosine between a frozen network's features."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated

from annotated_types import MinLen

from artbench.protocol.recipes import PRETRAINED_SIZE, PositiveCount, Recipe
from artbench.regimes.regime import Regime

if TYPE_CHECKING:
    from artbench.training.fitting import Fit, FoldData

BATCH_SIZE = 512


@dataclass(frozen=True, kw_only=True)
class KnnRecipe(Recipe):
    neighbours: Annotated[tuple[PositiveCount, ...], MinLen(1)]
    """The values of k."""


class Knn(Regime[KnnRecipe]):
    tuned_setting = "k"
    has_weights = False

    def candidates(self, recipe: KnnRecipe) -> list[float]:
        return list(recipe.neighbours)

    def with_candidate(self, recipe: KnnRecipe, value: float) -> KnnRecipe:
        return replace(recipe, neighbours=(int(value),))

    def learn(self, recipe: KnnRecipe, data: "FoldData") -> "Fit":
        """k is chosen by validation accuracy, the first on a tie, and then the validation images vote too."""
        from artbench.training.fitting import Fit, logits
        from artbench.training.neighbours import NeighbourVote

        every_k = logits(NeighbourVote(data, data.train, recipe.neighbours), data.inputs, data.validation, BATCH_SIZE)
        trials = list(map(data.trial, every_k.split(data.classes, dim=1), recipe.neighbours))
        chosen = max(trials, key=lambda trial: trial.validation_accuracy or 0).value
        vote = NeighbourVote(data, data.train_and_validation, [int(chosen)])
        return Fit(vote, chosen, trials, batch_size=BATCH_SIZE, trained_parameters=0)


REGIME = Knn(
    name="knn",
    title="Nearest neighbours",
    description="The labelled images whose frozen features are nearest to an image’s vote on its class.",
    recipes={2: KnnRecipe(pretrained=True, frozen=True, image_size=PRETRAINED_SIZE, neighbours=(1, 3, 5, 10, 20, 50))},
)
