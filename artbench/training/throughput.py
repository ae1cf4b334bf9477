"""How quickly a model runs here, measured on random weights so that nothing is downloaded."""

import time
from collections.abc import Callable

import numpy as np

from artbench.plugins.contract import ModelSpec
from artbench.protocol.recipes import Recipe
from artbench.training.devices import Device
from artbench.training.features import Extractor
from artbench.training.inputs import Normaliser
from artbench.training.networks import ModelBuilder, classifier, suited_device

MEASURING_SECONDS = 0.5
CPU_TRAINING_BATCH, GPU_TRAINING_BATCH = 8, 32


def images_per_second(spec: ModelSpec, recipe: Recipe, device: Device) -> float:
    """Of feature extraction for a frozen recipe, else of training."""
    builder = ModelBuilder.of(spec, recipe.image_size, pretrained=False)
    encoder = builder.build().encoder if recipe.frozen else None
    device = suited_device(builder, device, encoder)
    shape = recipe.image_size, recipe.image_size, 3
    with device.working(), device.seeded(0):
        if recipe.frozen:
            extract = Extractor(builder, device, encoder)
            pixels = np.zeros((extract.batch_size, *shape), np.uint8)
            return len(pixels) / _seconds_per_call(lambda: extract(pixels))
        network = classifier(builder, 2, 0, device).train()
        pixels = np.zeros((CPU_TRAINING_BATCH if device.is_cpu else GPU_TRAINING_BATCH, *shape), np.uint8)
        images = Normaliser(spec.preprocessing, device)(pixels)

        def step() -> float:
            loss = network(images).mean()
            loss.backward()
            return float(loss.item())  # waits for the device

        return len(pixels) / _seconds_per_call(step)


def _seconds_per_call(work: Callable[[], object]) -> float:
    work()  # the first call sets kernels up
    started, calls = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - started) < MEASURING_SECONDS:
        work()
        calls += 1
    return elapsed / calls
