"""`multilayer`: ridge regression on a frozen network's final features and on the statistics of its layers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, NamedTuple

from annotated_types import Interval, MinLen

from artbench.protocol.recipes import PRETRAINED_SIZE, Candidates, Count, WeightedRecipe
from artbench.regimes.regime import Regime
from artbench.training.trials import Trial

if TYPE_CHECKING:
    from artbench.training.fitting import Fit, FoldData
    from artbench.training.ridge import Ridge


@dataclass(frozen=True, kw_only=True)
class MultilayerRecipe(WeightedRecipe):
    layer_shares: Annotated[tuple[Annotated[float, Interval(ge=0, le=1)], ...], MinLen(1)]
    """How much the layers' statistics count, against the final features."""
    ridge_strengths: Candidates
    hinge_rounds: Count


class Multilayer(Regime[MultilayerRecipe]):
    tuned_setting = "the layers’ share"
    uses_layers = True

    def candidates(self, recipe: MultilayerRecipe) -> list[float]:
        return list(recipe.layer_shares)

    def with_candidate(self, recipe: MultilayerRecipe, value: float) -> MultilayerRecipe:
        return replace(recipe, layer_shares=(value,))

    def learn(self, recipe: MultilayerRecipe, data: "FoldData") -> "Fit":
        """The share and the strength are chosen by squared error in validation, and the head refitted on both parts."""
        from artbench.training.fitting import Fit, count_parameters
        from artbench.training.ridge import Ridge
        from artbench.training.temperature import fit_temperature

        ridge = Ridge(data, data.train)
        tried = [_best_strength(ridge, data, share, recipe.ridge_strengths) for share in recipe.layer_shares]
        best = min(tried, key=lambda each: each.error)
        chosen = best.share, best.strength, recipe.hinge_rounds
        outputs = data.validation_logits(data.linear_head(*ridge.linear_map(*chosen)))
        temperature = fit_temperature(outputs.numpy(), data.labels[data.validation])
        del ridge  # which may take a gigabyte
        weight, bias = Ridge(data, data.train_and_validation).linear_map(*chosen)
        head = data.linear_head(weight / temperature, bias / temperature)
        trials = [
            Trial(value=each.share, validation_loss=each.error, validation_accuracy=each.accuracy) for each in tried
        ]
        return Fit(head, best.share, trials, trained_parameters=count_parameters(head))


class _Tried(NamedTuple):
    share: float
    strength: float
    error: float
    accuracy: float


def _best_strength(ridge: "Ridge", data: "FoldData", share: float, strengths: Sequence[float]) -> _Tried:
    import numpy as np

    one_hot = data.labels[data.validation, None] == np.arange(data.classes)

    def validated(strength: float) -> _Tried:
        outputs = data.validation_logits(data.linear_head(*ridge.linear_map(share, strength)))
        errors = np.square(outputs.numpy() - one_hot).sum(axis=1)
        error = float(np.average(errors, weights=data.row_weights(data.validation)))
        return _Tried(share, strength, error, data.validation_accuracy(outputs))

    return min(map(validated, strengths), key=lambda each: each.error)


REGIME = Multilayer(
    name="multilayer",
    title="Multilayer probe",
    description="A linear classifier on the frozen network’s features, and on the statistics of six of its layers.",
    recipes={
        2: MultilayerRecipe(
            pretrained=True,
            frozen=True,
            image_size=PRETRAINED_SIZE,
            layer_shares=(0.0, 0.25, 0.5, 0.75, 1.0),
            ridge_strengths=(0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0),
            hinge_rounds=20,
        )
    },
)
