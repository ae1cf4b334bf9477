"""Prints the tables of docs/performance.md: the speed targets, and the time of every command."""

import argparse
import tempfile
from pathlib import Path

import targets
from commands import every_command
from measuring import print_header

TARGETS = {
    "start-up": targets.start_up,
    "cnn": targets.frozen_cnn,
    "runtime": targets.against_openvino,
    "regimes": targets.frozen_regimes,
    "ft": targets.fine_tuning,
    "heads": targets.heads,
    "scale": targets.scale,
    "gpu": targets.gpu,
}


def main() -> None:
    parts = [*TARGETS, "commands"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--earlier", type=Path, help="an earlier version's `artbench` command, to be no slower than")
    parser.add_argument("--images", type=Path, required=True, help="class folders of real JPEGs, to take crops from")
    parser.add_argument("--only", nargs="+", choices=parts, default=[part for part in parts if part != "gpu"])
    parser.add_argument("--repeats", type=int, default=3, help="runs to take the median of")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="artbench-speed-") as scratch:
        bench = targets.Bench(options.images.resolve(), Path(scratch), options.repeats, options.earlier)
        if chosen := [TARGETS[part] for part in options.only if part in TARGETS]:
            print_header("Work", "artbench", "Baseline", "Figure", "Target", "Notes")
        for target in chosen:
            target(bench)
        if "commands" in options.only:
            every_command(bench)


if __name__ == "__main__":
    main()
