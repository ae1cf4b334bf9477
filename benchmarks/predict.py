"""Whether `predict` keeps to constant memory, and to the speed of decoding and feature extraction alone."""

import argparse
import os
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from measuring import ARTBENCH, measure, print_header, print_row, write_crops

from artbench.base.parallel import chunks, in_parallel
from artbench.images.decoding import decode
from artbench.runner.job import prepare_job
from artbench.runner.options import RunOptions
from artbench.runner.plan import make_plan
from artbench.training.devices import choose_device
from artbench.training.features import Extractor


def cpu_seconds() -> float:
    """Of this process and its finished children."""
    return sum(os.times()[:4])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=20_000)
    parser.add_argument("--model", default="mobilenetv3_l")
    arguments = parser.parse_args()
    source = Path(os.environ["ARTBENCH_TEST_DATA"]).resolve() / "wikiart-sample" / "images"
    paintings, few = sorted(source.rglob("*.jpg")), arguments.images // 20
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        os.environ["ARTBENCH_HOME"] = str(home := scratch / "home")
        task, file = write_crops(source, scratch / "task", 220, 224), scratch / "model.safetensors"
        measure([ARTBENCH, "fit", "--task", task, "--model", arguments.model, "--out", file], home)
        print_header(arguments.model, "Images", "Time", "Images/s", "CPU time per image", "Peak memory")

        def report(title: str, count: int, seconds: float, cpu_before: float, memory: str) -> None:
            cpu = f"{1000 * (cpu_seconds() - cpu_before) / count:.1f} ms"
            print_row(title, f"{count:,}", f"{seconds:.1f} s", f"{count / seconds:.0f}", cpu, memory)

        builder = prepare_job(make_plan(RunOptions(task=task, model=arguments.model, regime="probe"))).builder
        extract, sizes = Extractor(builder, choose_device()), [builder.request.image_size]
        started, cpu_before = time.perf_counter(), cpu_seconds()
        for batch in chunks(in_parallel(lambda path: decode(path, sizes), islice(cycle(paintings), few)), 256):
            extract(np.stack([image.pixels[0] for image in batch]))
        report("Decoding and features alone, with no start-up", few, time.perf_counter() - started, cpu_before, "")

        for count in (few, arguments.images):
            (folder := scratch / str(count)).mkdir()
            # `predict` caches nothing, so repeated files do not flatter it.
            for number, painting in enumerate(islice(cycle(paintings), count)):
                (folder / f"{number}.jpg").symlink_to(painting)
            cpu_before, out = cpu_seconds(), scratch / f"{count}.xlsx"
            measured = measure([ARTBENCH, "predict", file, folder, "--out", out, "--model", arguments.model], home)
            report("`predict`", count, measured.seconds, cpu_before, f"{measured.peak_bytes / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
