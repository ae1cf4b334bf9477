"""The speed targets. Each times artbench and a plain-PyTorch script back to back, as whole processes."""

import json
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from measuring import ARTBENCH, Measurement, measure, print_row, write_crops

TAGS = {
    "resnet18": "resnet18.a1_in1k",
    "resnet50": "resnet50.tv_in1k",
    "deit_b_16": "deit_base_patch16_224.fb_in1k",
    "swin_b": "swin_base_patch4_window7_224.ms_in22k_ft_in1k",
}
# Twice the multiply-adds of DeiT-B's linear layers, patch embedding and attention, for 197 tokens.
DEIT_FLOP = 2 * (12 * (197 * 12 * 768**2 + 2 * 197**2 * 768) + 196 * 768**2)

HUNDRED_STEPS = """
import sys
from artbench.runner.cross_validation import CrossValidation
from artbench.runner.job import prepare_job
from artbench.runner.options import RunOptions
from artbench.runner.plan import make_plan
from artbench.training.devices import choose_device

job = prepare_job(make_plan(RunOptions(task=sys.argv[1], model="vit_art", regime="scratch", max_epochs=1)))
rows, recipe = job.data.table.fold(0), job.plan.recipe
train, validation = rows.train[: 100 * recipe.batch_size], rows.validation[: recipe.batch_size]
CrossValidation(job, choose_device()).fit(recipe, train, validation, 0, "100 steps")
"""


@dataclass(frozen=True)
class Bench:
    baseline: Path
    images: Path
    scratch: Path
    repeats: int

    def crops(self, count: int, short_side: int) -> Path:
        return write_crops(self.images, self.scratch / f"{count}-at-{short_side}", count, short_side)

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def ours(self, task: Path, model: str, regime: str, *options: object, home: Path | None = None) -> Measurement:
        """From an empty cache, unless `home` is given."""
        command = [ARTBENCH, "run", "--task", task, "--model", model, "--regime", regime, *options, "--json"]
        return measure([*command, "--out", self.new_folder()], home or self.new_folder())

    def plain(self, task: Path, model: str, regime: str, *options: object) -> Measurement:
        return measure([sys.executable, self.baseline, regime, task, "--model", TAGS[model], *options], self.scratch)

    def in_turn(self, *steps: Callable[[], Measurement]) -> list[Measurement]:
        """The median run of each step, with the steps taking turns."""
        rounds = [[step() for step in steps] for _ in range(self.repeats)]
        return [sorted(runs, key=lambda run: run.seconds)[len(runs) // 2] for runs in zip(*rounds, strict=True)]


def _report(work: str, target: float, ours: float, plain: float, remark: str = "") -> None:
    ratio = plain / ours
    verdict = "met" if ratio >= target else "**missed**"
    print_row(work, f"{ours:.3g} s", f"{plain:.3g} s", f"{ratio:.2f}×", f"{target:g}×: {verdict}", remark)


def _accuracies(ours: Measurement, plain: Measurement) -> str:
    theirs = json.loads(plain.output.splitlines()[-1])["accuracy"]
    return f"accuracy {json.loads(ours.output)['metrics']['accuracy']['mean']:.1%} against {theirs:.1%}"


def frozen_cnn(bench: Bench) -> None:
    task, warm_home = bench.crops(2000, 224), bench.scratch / "warm"

    def cold() -> Measurement:
        shutil.rmtree(warm_home, ignore_errors=True)
        return bench.ours(task, "resnet50", "ots", home=warm_home)

    changes = [("--fraction", 0.56), ("--seed", 1), ("--optimizer", "adamw")]
    plain, first, *again = bench.in_turn(
        lambda: bench.plain(task, "resnet50", "ots"),
        cold,
        *(lambda change=change: bench.ours(task, "resnet50", "ots", *change, home=warm_home) for change in changes),
    )
    _report("`ots`, `resnet50`, 2,000 images, empty cache", 2, first.seconds, plain.seconds, _accuracies(first, plain))
    for (flag, value), run in zip(changes, again, strict=True):
        _report(f"The same again with `{flag} {value}`", 20, run.seconds, plain.seconds)


def frozen_transformer(bench: Bench) -> None:
    task = bench.crops(300, 224)
    plain, ours = bench.in_turn(
        lambda: bench.plain(task, "deit_b_16", "ots"), lambda: bench.ours(task, "deit_b_16", "ots")
    )
    rate = json.loads(ours.output)["timings"]["images_per_second"] * DEIT_FLOP
    shares = [f"{rate / limit:.0%} of {name}'s {limit / 1e9:.0f}" for name, limit in _matrix_rates().items()]
    remark = f"features at {rate / 1e9:.0f} GFLOP/s: {', '.join(shares)} (target 85%)"
    _report("`ots`, `deit_b_16`, 300 images, empty cache", 1, ours.seconds, plain.seconds, remark)


def _matrix_rates() -> dict[str, float]:
    """FLOP/s of one large fp32 matrix product, by torch's default library and by oneDNN."""
    import torch

    side = 3072
    matrix = torch.randn(side, side)
    blocked = matrix.to_mkldnn()
    products = {"`torch.mm`": lambda: matrix @ matrix, "oneDNN": lambda: torch.nn.functional.linear(blocked, blocked)}
    return {name: 2 * side**3 / statistics.median(_seconds(work) for _ in range(9)) for name, work in products.items()}


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def fine_tuning(bench: Bench) -> None:
    task = bench.crops(400, 1382)
    plain, ours = bench.in_turn(
        lambda: bench.plain(task, "resnet18", "ft", "--folds", 1, "--epochs", 5),
        lambda: bench.ours(task, "resnet18", "ft", "--fold", 0, "--max-epochs", 5),
    )
    _report("`ft`, `resnet18`, 400 images of 1,382 px, one fold, 5 epochs", 1.5, ours.seconds, plain.seconds)


def start_up(bench: Bench) -> None:
    listings: Sequence[str] = ["--help", "list tasks", "list models"]
    commands = [[sys.executable, "-c", "import torch"], *([ARTBENCH, *words.split()] for words in listings)]
    torch_import, *runs = bench.in_turn(
        *(lambda command=command: measure(command, bench.scratch) for command in commands)
    )
    for words, run in zip(listings, runs, strict=True):
        _report(f"`{words}`, against `import torch`", 5, run.seconds, torch_import.seconds)


def scale(bench: Bench) -> None:
    """Writes 28 GB of pixels for a while."""
    seconds_per_image = []
    for count in (8_000, 80_000):
        task, home = bench.crops(count, 224), bench.new_folder()
        run = measure([ARTBENCH, "task", "prepare", task], home)
        seconds_per_image.append(run.seconds / count)
        growth = f"{seconds_per_image[-1] / seconds_per_image[0]:.2f}× the time per image of 8,000"
        _report_memory(f"`task prepare`, {count:,} images", run, growth if count > 8_000 else "")
    _report_memory("Then 100 steps of `scratch`, `vit_art`", measure([sys.executable, "-c", HUNDRED_STEPS, task], home))
    shutil.rmtree(home)


def _report_memory(work: str, run: Measurement, remark: str = "") -> None:
    verdict = "met" if 0 < run.peak_bytes < 3e9 else "**missed**"
    print_row(work, f"{run.seconds:.0f} s", "", f"{run.peak_bytes / 1e9:.2f} GB", f"3 GB: {verdict}", remark)


def gpu(bench: Bench) -> None:
    """One run each, on random weights, so that no network is needed."""
    import timm
    from safetensors.torch import save_file

    task = bench.crops(7788, 400)
    for model, regime, target in [("resnet50", "ft", 3), ("swin_b", "ft", 2), ("swin_b", "ots", 2)]:
        weights = bench.scratch / f"{model}.safetensors"
        save_file(timm.create_model(TAGS[model]).state_dict(), weights)
        work, options = (
            f"GPU, `{regime}`, `{model}`, 7,788 images of 500 px",
            ["--device", "cuda", "--weights", weights],
        )
        if regime == "ots":
            plain = bench.plain(task, model, regime, "--random-weights")
            _report(work, target, bench.ours(task, model, regime, *options).seconds, plain.seconds)
        else:
            plain = bench.plain(task, model, regime, "--random-weights", "--folds", 1, "--epochs", 10)
            ours = bench.ours(task, model, regime, *options, "--max-epochs", 10)
            _report(
                f"{work}, five folds of 10 epochs", target, ours.seconds, 5 * plain.seconds, "baseline: one fold × 5"
            )
