"""How far bf16 moves frozen models' accuracy on usda-artist. Without native bf16, this is very slow."""

import argparse
import statistics
import tempfile

from measuring import print_header, print_row

import artbench

REGIMES = ("ots", "probe", "knn", "multilayer")
TARGET_POINTS = 0.5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--data", help="a copy of the task's data")
    options = parser.parse_args()
    print_header("Model", *(f"`{regime}`" for regime in REGIMES), "Mean size of change", "Target")
    with tempfile.TemporaryDirectory() as out:

        def accuracy(model: str, regime: str, precision: str) -> float:
            settings = {"precision": precision}
            result = artbench.run("usda-artist", model, regime, data=options.data, out=out, set=settings)
            return 100 * result.metrics.accuracy.mean

        for model in options.models:
            pairs = [(accuracy(model, regime, "fp32"), accuracy(model, regime, "bf16")) for regime in REGIMES]
            change = statistics.mean(abs(rounded - exact) for exact, rounded in pairs)
            verdict = f"{TARGET_POINTS}: {'met' if change <= TARGET_POINTS else '**missed**'}"
            cells = [f"{exact:.1f} → {rounded:.1f}" for exact, rounded in pairs]
            print_row(f"`{model}`", *cells, f"{change:.2f}", verdict)


if __name__ == "__main__":
    main()
