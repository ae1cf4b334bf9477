"""`artbench features`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

import artbench
from artbench.cli import options
from artbench.cli.output import forward, print_line
from artbench.cli.parsing import Command

if TYPE_CHECKING:
    from artbench.runner.feature_file import FeatureFile

app = Typer()


@app.command(cls=Command)
def features(
    task: options.TaskOption,
    model: options.Model,
    out: Annotated[Path, Option(help="The parquet file to write.")],
    data: options.Data = None,
    split: options.Split = None,
    group_by: options.GroupBy = None,
    weights: options.WeightsFile = None,
    device: options.Device = None,
    as_json: options.AsJson = False,
) -> None:
    """Write a frozen model's features of a task's images, with their labels, groups and folds."""
    forward(artbench.features, locals(), _show)


def _show(file: "FeatureFile") -> None:
    print_line(f"{file.model} on {file.task}: {file.samples:,} images, {file.width:,} features each", "bold")
    if file.left_out:
        print_line(f"Damaged images left out: {len(file.left_out):,}. --json lists them.")
    print_line(f"Features: {file.path}")
