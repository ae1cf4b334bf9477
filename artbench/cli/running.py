"""`artbench run`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

from typer import Option, Typer

import artbench
from artbench.base.text import byte_size, duration, percent, points
from artbench.cli import options
from artbench.cli.output import forward, print_line, print_table
from artbench.cli.parsing import Command

if TYPE_CHECKING:
    from artbench.results.schema import DataRecord
    from artbench.results.store import SavedResult
    from artbench.runner.dry_run import DryRun

app = Typer()

SCORE_NAMES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "macro_f1": "Macro F1",
    "top3": "Top-3",
    "top5": "Top-5",
}


@app.command(cls=Command)
def run(
    task: options.TaskOption,
    model: options.Model,
    regime: options.Regime,
    optimizer: options.Optimizer = None,
    fraction: Annotated[float, Option(help="The share of training and validation images to keep.")] = 1.0,
    shots: options.Shots = None,
    data: options.Data = None,
    split: options.Split = None,
    group_by: options.GroupBy = None,
    out: options.ResultsFolder = Path("results"),
    device: options.Device = None,
    seed: options.Seed = 0,
    fold: options.Folds = None,
    max_epochs: options.MaxEpochs = None,
    lr: options.Lr = None,
    batch_size: options.BatchSize = None,
    set: options.Settings = None,
    weights: options.WeightsFile = None,
    tune_lr: options.TuneLr = False,
    keep: Annotated[bool, Option("--keep", help="Store each fold's test logits and trained weights too.")] = False,
    compile: options.Compile = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the plan, downloads and estimated time.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Run a model on a task over five folds or its given split, and write a signed result."""
    forward(artbench.run, locals(), cast(Any, show_dry_run if dry_run else show_result))


def show_result(result: "SavedResult") -> None:
    from artbench.scoring.shown import shown_metrics  # brings SciPy, which `--help` does without

    metrics = shown_metrics(result.metrics, result.predictions(), result.protocol_version)
    tested = sum(fold.test_images for fold in result.folds)
    print_line(
        f"{result.model}, {result.regime}, on {result.task}: {tested:,} test images, in {result.precision}", "bold"
    )
    rows: list[list[str | None]] = []
    for name, title in SCORE_NAMES.items():
        score = getattr(metrics, name)
        spread = "" if score.sd is None else f" ± {points(score.sd)}"
        interval = " to ".join(map(percent, score.interval)) if score.interval else f"none: {score.no_interval}"
        rows.append([title, percent(score.mean) + spread, interval])
    rows.append(["Majority class", percent(result.metrics.majority_accuracy), ""])
    print_table(
        ["", f"Score ± SD of {len(result.folds)} folds" if result.folds[1:] else "One fold", "95% interval"], rows
    )
    if result.trained_parameters:
        print_line(f"Trained parameters: {result.trained_parameters:,}.")
    if capped := [str(fold.fold) for fold in result.folds if fold.hit_epoch_cap]:
        print_line(
            f"Stopped by the cap of {result.recipe.max_epochs} epochs, not by patience: fold {', '.join(capped)}."
        )
    for line in _data_remarks(result.data):
        print_line(line)
    if result.data.left_out:
        print_line(f"Damaged images left out: {len(result.data.left_out):,}. The result lists them.")
    if result.data.truncated:
        print_line(f"Images decoded only in part: {len(result.data.truncated):,}. The result lists them.")
    print_line(_standing(result.unofficial_reasons))
    if result.kept:
        print_line(f"Logits and weights: {result.kept}")
    print_line(f"Result: {result.path}")


def _data_remarks(data: "DataRecord") -> Iterator[str]:
    from artbench.tasks.views import views_warning

    if data.split == "given":
        yield "Scored on the data's own test split."
    if data.seen_test_images:
        yield f"Test images with a copy, or another of their group, outside the test split: {data.seen_test_images:,}."
    if data.pooled_splits:
        yield f"The data's splits ({', '.join(data.pooled_splits)}) were pooled: this is no figure for its test split."
    if data.views_by:
        yield views_warning(data.views_by, data.split == "given")


def show_dry_run(plan: "DryRun") -> None:
    recipe, weights = plan.recipe, plan.weights_download_bytes
    training = f", batch {recipe.batch_size}, rate {recipe.lr:g}, up to {recipe.max_epochs} epochs" if recipe.lr else ""
    basis = f"{plan.images_per_second:,.0f} images/s measured here"
    basis += f", {plan.assumed_epochs} epochs assumed" if plan.assumed_epochs else ""
    print_line(plan.command, "bold")
    print_table(
        ["", ""],
        [
            ["Task", f"{plan.task}: {plan.samples:,} images in {plan.classes} classes"],
            ["Terms", plan.licence or None],
            ["Folds", f"{', '.join(map(str, plan.folds))} (split: {plan.split})"],
            ["Recipe", f"{recipe.image_size} px{training}"],
            ["Device", f"{plan.hardware}, {plan.precision}"],
            ["Data to download", byte_size(plan.data_download_bytes) if plan.data_download_bytes else "none"],
            [
                "Weights to download",
                f"{byte_size(weights)}, once" if weights else "none" if weights == 0 else "unknown",
            ],
            ["Estimated time", f"{duration(plan.estimated_seconds)} from an empty cache ({basis})"],
        ],
    )
    print_line(_standing(plan.unofficial_reasons))


def _standing(reasons: list[str]) -> str:
    return f"Not official: {'; '.join(reasons)}." if reasons else "Official."
