"""A toy regime, whole: each class is the mean of its features, shrunk towards the mean of all."""

from dataclasses import dataclass

from artbench.protocol.recipes import Recipe
from artbench.regimes.regime import Regime


@dataclass(frozen=True, kw_only=True)
class MeanRecipe(Recipe):
    shrinkages: tuple[float, ...]


class NearestMean(Regime):
    tuned_setting = "shrinkage"

    def candidates(self, recipe):
        return list(recipe.shrinkages)

    def learn(self, recipe, data):
        import numpy as np

        from artbench.training.fitting import Fit

        features, labels = data.features(data.train), data.labels[data.train]
        means = np.stack([features[labels == label].mean(axis=0) for label in range(data.classes)])
        shrunk = [means + shrinkage * (features.mean(axis=0) - means) for shrinkage in recipe.shrinkages]
        heads = [data.linear_head(2 * centres, -(centres**2).sum(axis=1)) for centres in shrunk]
        trials = list(map(data.validate, heads, recipe.shrinkages))
        best = int(np.argmax([trial.validation_accuracy for trial in trials]))
        return Fit(heads[best], trials[best].value, trials)


REGIME = NearestMean(
    name="nearest-mean",
    title="Nearest mean",
    description="Each image goes to the class whose mean is nearest.",
    recipes={1: MeanRecipe(pretrained=True, frozen=True, image_size=224, shrinkages=(0.0, 0.5))},
)
