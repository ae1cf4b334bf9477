"""One fold of a frozen regime on 80,000 rows of made-up features as wide as ResNet-50's, for its memory."""

import sys
from dataclasses import replace

import numpy as np

from artbench.regimes import REGIMES
from artbench.training.devices import CPU
from artbench.training.fitting import FoldData, logits
from artbench.training.inputs import FeatureInputs

ROWS, CLASSES, FINAL_WIDTH, WIDTH_WITH_LAYERS = 80_000, 21, 2048, 11_904


def main(name: str) -> None:
    regime, chance = REGIMES[name], np.random.default_rng(0)
    width, labels = WIDTH_WITH_LAYERS if regime.uses_layers else FINAL_WIDTH, chance.integers(CLASSES, size=ROWS)
    features = chance.standard_normal((ROWS, width), np.float32)
    features[np.arange(ROWS), labels] += 3
    train, validation, test = np.split(np.arange(ROWS), [ROWS * 7 // 10, ROWS * 8 // 10])
    inputs, recipe = FeatureInputs(features, CPU), regime.recipe()
    if regime.uses_layers:  # each further value takes time, but no more memory
        recipe = replace(recipe, layer_shares=(0.5,), ridge_strengths=(0.1, 1.0))
    data = FoldData(
        inputs=inputs, labels=labels, train=train, validation=validation, device=CPU, seed=0, width=FINAL_WIDTH
    )
    with CPU.working():
        fit = regime.learn(recipe, data)
        print((logits(fit.network, inputs, test, fit.batch_size).argmax(1).numpy() == labels[test]).mean())


if __name__ == "__main__":
    main(sys.argv[1])
