"""Images a second of a frozen model, by artbench or by OpenVINO at the same precision. Prints JSON.

OpenVINO is no dependency: `pip install --no-deps openvino` leaves out its telemetry package.
"""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from artbench.images.decoding import decode
from artbench.plugins.registry import find_model
from artbench.training.devices import CPU, choose_device
from artbench.training.features import Extractor
from artbench.training.inputs import Normaliser
from artbench.training.networks import ModelBuilder

SIZE, BATCH, SECONDS = 224, 8, 8


def by_openvino(builder: ModelBuilder, images: torch.Tensor, precision: str) -> Callable[[], np.ndarray]:
    sys.modules["openvino_telemetry"] = None  # in case it is installed all the same
    import openvino

    converted = openvino.convert_model(builder.build().encoder.eval(), example_input=images, input=list(images.shape))
    settings = {
        "INFERENCE_PRECISION_HINT": precision.replace("fp", "f"),
        "INFERENCE_NUM_THREADS": torch.get_num_threads(),
    }
    model = openvino.compile_model(converted, "CPU", settings)
    return lambda: model(images.numpy())[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("images", type=Path)
    parser.add_argument("--openvino", action="store_true")
    options = parser.parse_args()
    device, builder = choose_device("cpu"), ModelBuilder.of(find_model(options.model).spec, SIZE, pretrained=False)
    pixels = np.stack([decode(file, [SIZE]).pixels[0] for file in sorted(options.images.rglob("*.jpg"))[:BATCH]])
    images = Normaliser(builder.spec.preprocessing, CPU)(pixels).contiguous()
    with torch.no_grad():
        expected = builder.build().encoder.eval()(images).numpy()

    started = time.perf_counter()
    if options.openvino:
        work = by_openvino(builder, images, device.precision)
    else:
        extract = Extractor.with_layers(builder, device)
        work = lambda: extract(pixels)  # noqa: E731
    error = np.linalg.norm(work()[:, : expected.shape[1]] - expected) / np.linalg.norm(expected)
    start_up, times = time.perf_counter() - started, []
    while sum(times) < SECONDS:
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    print(json.dumps({"rate": BATCH / statistics.median(times), "start_up": start_up, "error": float(error)}))


if __name__ == "__main__":
    main()
