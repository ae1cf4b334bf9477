"""The speed targets. Each times artbench and a plain-PyTorch script back to back, as whole processes."""

import json
import shutil
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from measuring import ARTBENCH, Measurement, measure, print_row, write_crops

from artbench.training.devices import has_native_bf16

TAGS = {
    "resnet18": "resnet18.a1_in1k",
    "resnet50": "resnet50.tv_in1k",
    "swin_b": "swin_base_patch4_window7_224.ms_in22k_ft_in1k",
}
HERE = Path(__file__).parent
IN_BF16 = has_native_bf16()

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

Step = Callable[[], Measurement]


@dataclass(frozen=True)
class Bench:
    images: Path
    scratch: Path
    repeats: int
    earlier: Path | None

    def crops(self, count: int, short_side: int) -> Path:
        return write_crops(self.images, self.scratch / f"{count}-at-{short_side}", count, short_side)

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def ours(
        self,
        task: Path,
        model: str,
        regime: str,
        *options: object,
        home: Path | None = None,
        program: object = ARTBENCH,
    ) -> Measurement:
        """From an empty cache, unless `home` is given."""
        command = [program, "run", "--task", task, "--model", model, "--regime", regime, *options, "--json"]
        return measure([*command, "--out", self.new_folder()], home or self.new_folder())

    def plain(self, task: Path, model: str, regime: str, *options: object) -> Measurement:
        return measure(
            [sys.executable, HERE / "plain_pytorch.py", regime, task, "--model", TAGS[model], *options], self.scratch
        )

    def rivals(
        self, task: Path, model: str, regime: str, ours: Sequence[object], plain: Sequence[object]
    ) -> dict[str, Step]:
        rivals = {
            "plain": lambda: self.plain(task, model, regime, *plain),
            "tuned": lambda: self.plain(task, model, regime, *plain, "--tuned"),
        }
        earlier = {"earlier": lambda: self.ours(task, model, regime, *ours, program=self.earlier)}
        return rivals | (earlier if self.earlier else {})

    def in_turn(self, *steps: Step) -> list[Measurement]:
        """The median run of each step, with the steps taking turns."""
        rounds = [[step() for step in steps] for _ in range(self.repeats)]
        return [sorted(runs, key=lambda run: run.seconds)[len(runs) // 2] for runs in zip(*rounds, strict=True)]


def _verdict(target: str, is_met: bool) -> str:
    return f"{target}: {'met' if is_met else '**missed**'}"


def _report(work: str, target: float | None, ours: float, other: float, remark: str = "") -> None:
    verdict = _verdict(f"{target:g}×", other / ours >= target) if target else "none"
    print_row(work, f"{ours:.3g} s", f"{other:.3g} s", f"{other / ours:.2f}×", verdict, remark)


def _report_rivals(
    work: str, target_in_bf16: float, ours: Measurement, rivals: dict[str, Measurement], remark: str = ""
) -> None:
    _report(work, target_in_bf16 if IN_BF16 else None, ours.seconds, rivals["plain"].seconds, remark)
    _report("The same, against the tuned baseline", None, ours.seconds, rivals["tuned"].seconds)
    if "earlier" in rivals:
        _report("The same, against the earlier version", 1, ours.seconds, rivals["earlier"].seconds)


def _accuracies(ours: Measurement, plain: Measurement) -> str:
    theirs = json.loads(plain.output.splitlines()[-1])["accuracy"]
    return f"accuracy {json.loads(ours.output)['metrics']['accuracy']['mean']:.1%} against {theirs:.1%}"


def frozen_cnn(bench: Bench) -> None:
    task, warm_home = bench.crops(2000, 224), bench.scratch / "warm"

    def cold() -> Measurement:
        shutil.rmtree(warm_home, ignore_errors=True)
        return bench.ours(task, "resnet50", "ots", home=warm_home)

    changes = [("--fraction", 0.56), ("--seed", 1), ("--optimizer", "adamw")]
    rivals = bench.rivals(task, "resnet50", "ots", [], [])
    warm = [lambda change=change: bench.ours(task, "resnet50", "ots", *change, home=warm_home) for change in changes]
    first, *others = bench.in_turn(cold, *warm, *rivals.values())
    again, runs = others[: len(warm)], dict(zip(rivals, others[len(warm) :], strict=True))
    _report_rivals("`ots`, `resnet50`, 2,000 images, empty cache", 5, first, runs, _accuracies(first, runs["plain"]))
    for (flag, value), run in zip(changes, again, strict=True):
        _report(f"Warm, with `{flag} {value}`", 40, run.seconds, runs["plain"].seconds)


def against_openvino(bench: Bench) -> None:
    for model in ("resnet50", "swin_b", "dinov2_s"):
        command = [sys.executable, HERE / "features.py", model, bench.images]
        runs = [measure([*command, *flags], bench.scratch) for flags in ([], ["--openvino"])]
        ours, theirs = (json.loads(run.output.splitlines()[-1]) for run in runs)
        ratio = ours["rate"] / theirs["rate"]
        print_row(
            f"Features of `{model}`, against OpenVINO",
            *(f"{each['rate']:.1f}/s" for each in (ours, theirs)),
            f"{ratio:.2f}×",
            _verdict("0.9×", ratio >= 0.9),
            f"starts in {ours['start_up']:.0f} s against {theirs['start_up']:.0f} s; "
            f"error {ours['error']:.0e} against {theirs['error']:.0e}",
        )


def frozen_regimes(bench: Bench) -> None:
    task = bench.crops(2000, 224)

    def sweep(regimes: str) -> Measurement:
        grid = ["--tasks", task, "--models", "dinov2_s", "--regimes", regimes]
        return measure([ARTBENCH, "sweep", *grid, "--out", bench.new_folder()], bench.new_folder())

    alone, together = bench.in_turn(lambda: sweep("ots"), lambda: sweep("ots,probe,knn,multilayer"))
    ratio = together.seconds / alone.seconds
    print_row(
        "A sweep of `ots`, `probe`, `knn` and `multilayer`, `dinov2_s`, 2,000 images, against `ots` alone",
        *(f"{run.seconds:.3g} s" for run in (together, alone)),
        f"{ratio:.2f}× as long",
        _verdict("at most 1.5×", ratio <= 1.5),
        "",
    )


def fine_tuning(bench: Bench) -> None:
    task, options = bench.crops(1000, 1382), ["--fold", 0, "--max-epochs", 3]
    rivals = bench.rivals(task, "resnet18", "ft", options, ["--folds", 1, "--epochs", 3])
    ours, *others = bench.in_turn(lambda: bench.ours(task, "resnet18", "ft", *options), *rivals.values())
    work = "`ft`, `resnet18`, 1,000 images of 1,382 px, one fold, 3 epochs"
    _report_rivals(work, 3, ours, dict(zip(rivals, others, strict=True)))


def heads(bench: Bench) -> None:
    for regime, gigabytes in ("probe", 3), ("knn", 3), ("multilayer", 8):
        run = measure([sys.executable, HERE / "heads.py", regime], bench.scratch)
        _report_memory(f"One fold of `{regime}` on 80,000 rows as wide as ResNet-50's", run, gigabytes)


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
        _report_memory(f"`task prepare`, {count:,} images", run, 3, growth if count > 8_000 else "")
    run = measure([sys.executable, "-c", HUNDRED_STEPS, task], home)
    _report_memory("Then 100 steps of `scratch`, `vit_art`", run, 3 if IN_BF16 else None)
    shutil.rmtree(home)


def _report_memory(work: str, run: Measurement, gigabytes: float | None, remark: str = "") -> None:
    verdict = _verdict(f"{gigabytes} GB", 0 < run.peak_bytes < gigabytes * 1e9) if gigabytes else "none"
    print_row(work, f"{run.seconds:.0f} s", "", f"{run.peak_bytes / 1e9:.2f} GB", verdict, remark)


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
            for flags in [], ["--compile"]:
                ours = bench.ours(task, model, regime, *options, "--max-epochs", 10, *flags)
                title = " ".join([f"{work}, five folds of 10 epochs", *flags])
                _report(title, target, ours.seconds, 5 * plain.seconds, "baseline: one fold × 5")
