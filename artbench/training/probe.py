"""The `probe` regime's head: a logistic regression on standardised features."""

import warnings

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits
from torch import nn
from torch.nn import functional

from artbench.results.schema import Trial
from artbench.tasks.table import Rows
from artbench.training.loop import Lesson

MAX_ITERATIONS = 1000
NEVER = -1e4


def fit_probe(lesson: Lesson, classes: int) -> tuple[nn.Linear, float, list[Trial]]:
    """C is chosen by validation accuracy, the smallest on a tie, and the head refitted on training plus validation."""
    features = lesson.inputs(torch.from_numpy(lesson.validation)).cpu()
    labels = torch.from_numpy(lesson.labels[lesson.validation])
    strengths = sorted(lesson.recipe.probe_strengths)
    trials = []
    for strength, head in zip(strengths, _heads(lesson, lesson.train, strengths, classes), strict=True):
        outputs = head(features)
        loss, right = functional.cross_entropy(outputs, labels).item(), int((outputs.argmax(1) == labels).sum())
        trials.append(Trial(value=strength, validation_loss=loss, validation_accuracy=right / len(labels)))
    chosen = max(trials, key=lambda trial: trial.validation_accuracy or 0).value
    [head] = _heads(lesson, np.concatenate([lesson.train, lesson.validation]), [chosen], classes)
    return head.to(lesson.device.target), chosen, trials


def _heads(lesson: Lesson, rows: Rows, strengths: list[float], classes: int) -> list[nn.Linear]:
    scaler = StandardScaler()
    features = scaler.fit_transform(lesson.inputs(torch.from_numpy(rows)).cpu().numpy())
    # Each fit starts from the one before, which changes the path to the optimum but not the optimum.
    regression = LogisticRegression(max_iter=MAX_ITERATIONS, warm_start=True)
    # NumPy and SciPy each bring a BLAS, and their idle threads spin against each other: one thread is far quicker.
    with warnings.catch_warnings(), threadpool_limits(1, "blas"):
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        return [
            _as_linear(regression.set_params(C=strength).fit(features, lesson.labels[rows]), scaler, classes)
            for strength in strengths
        ]


def _as_linear(regression: LogisticRegression, scaler: StandardScaler, classes: int) -> nn.Linear:
    """The same function of raw features, with the standardisation folded in."""
    weight, bias = np.zeros((classes, len(scaler.mean_))), np.full(classes, NEVER)
    bias[regression.classes_] = 0
    # With two classes, scikit-learn keeps one row of weights: the second's against the first.
    fitted = regression.classes_[-len(regression.coef_) :]
    weight[fitted] = regression.coef_ / scaler.scale_
    bias[fitted] = regression.intercept_ - weight[fitted] @ scaler.mean_
    head = nn.Linear(weight.shape[1], classes).requires_grad_(False)
    head.load_state_dict({"weight": torch.from_numpy(weight), "bias": torch.from_numpy(bias)})
    return head
