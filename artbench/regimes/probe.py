"""`probe`: a logistic regression on a frozen network's standardised features."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from artbench.protocol.recipes import PRETRAINED_SIZE, Candidates, WeightedRecipe
from artbench.regimes.regime import Regime

if TYPE_CHECKING:
    from torch import nn

    from artbench.tasks.table import Rows
    from artbench.training.fitting import Fit, FoldData

MAX_ITERATIONS = 1000
UNSEEN_CLASS_LOGIT = -1e4


@dataclass(frozen=True, kw_only=True)
class ProbeRecipe(WeightedRecipe):
    probe_strengths: Candidates
    """The values of C, smallest first."""


class Probe(Regime[ProbeRecipe]):
    tuned_setting = "C"

    def candidates(self, recipe: ProbeRecipe) -> list[float]:
        return list(recipe.probe_strengths)

    def with_candidate(self, recipe: ProbeRecipe, value: float) -> ProbeRecipe:
        return replace(recipe, probe_strengths=(value,))

    def learn(self, recipe: ProbeRecipe, data: "FoldData") -> "Fit":
        """C is chosen by validation accuracy, the smallest on a tie, and the head refitted on both parts."""
        from artbench.training.fitting import Fit, count_parameters

        strengths = recipe.probe_strengths
        trials = list(map(data.validate, _heads(data, data.train, strengths), strengths))
        chosen = max(trials, key=lambda trial: trial.validation_accuracy or 0).value
        [head] = _heads(data, data.train_and_validation, [chosen])
        return Fit(head, chosen, trials, trained_parameters=count_parameters(head))


def _heads(data: "FoldData", rows: "Rows", strengths: Sequence[float]) -> "list[nn.Module]":
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression
    from threadpoolctl import threadpool_limits

    mean, scale = data.standardisation(rows)
    features, labels, weights = data.features(rows), data.labels[rows], data.row_weights(rows)
    features -= mean
    features *= scale
    # Each fit starts from the one before, which changes the path to the optimum but not the optimum.
    regression = LogisticRegression(max_iter=MAX_ITERATIONS, warm_start=True)
    # NumPy and SciPy each bring a BLAS, and their idle threads spin against each other: one thread is far quicker.
    with warnings.catch_warnings(), threadpool_limits(1, "blas"):
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        fits = (regression.set_params(C=strength).fit(features, labels, weights) for strength in strengths)
        return [_as_head(fit, mean, scale, data) for fit in fits]


def _as_head(regression: Any, mean: Any, scale: Any, data: "FoldData") -> "nn.Module":
    """The same function of raw features, with the standardisation folded in."""
    import numpy as np

    weight, bias = np.zeros((data.classes, len(mean))), np.full(data.classes, UNSEEN_CLASS_LOGIT)
    bias[regression.classes_] = 0
    # With two classes, scikit-learn keeps one row of weights: the second's against the first.
    fitted = regression.classes_[-len(regression.coef_) :]
    weight[fitted] = regression.coef_ * scale
    bias[fitted] = regression.intercept_ - weight[fitted] @ mean
    return data.linear_head(weight, bias)


RECIPE = ProbeRecipe(
    pretrained=True, frozen=True, image_size=PRETRAINED_SIZE, probe_strengths=(0.001, 0.003, 0.01, 0.03, 0.1)
)

REGIME = Probe(
    name="probe",
    title="Linear probe",
    description="A logistic regression on the frozen network’s standardised features.",
    recipes={1: RECIPE, 2: replace(RECIPE, probe_strengths=(*RECIPE.probe_strengths, 0.3, 1.0, 3.0, 10.0))},
)
