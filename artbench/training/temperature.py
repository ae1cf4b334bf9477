"""Calibrating confidences by one temperature."""

import numpy as np
from numpy.typing import NDArray
from scipy import special
from scipy.optimize import minimize_scalar

from artbench.tasks.table import Rows

TEMPERATURES = (1e-3, 1e3)


def fit_temperature(logits: NDArray[np.floating], labels: Rows) -> float:
    """The divisor of the logits that gives the lowest log loss."""
    logits, rows = logits.astype(np.float64), np.arange(len(labels))
    rivals = logits.copy()
    rivals[rows, labels] = -np.inf
    runner_up = rivals.argmax(axis=1)
    # Platt's correction: without one imagined mistake, a few predictions that are all right would mean certainty.
    doubt = 1 / (len(labels) + 2)

    def loss(log_temperature: float) -> float:
        logs = special.log_softmax(logits / np.exp(log_temperature), axis=1)
        return -float(((1 - doubt) * logs[rows, labels] + doubt * logs[rows, runner_up]).mean())

    return float(np.exp(minimize_scalar(loss, bounds=np.log(TEMPERATURES), method="bounded").x))
