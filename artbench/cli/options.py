"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from artbench.regimes import REGIMES

TASK_HELP = "A built-in name, a .toml file, a folder of class folders, or hf:org/repo."

REGIME_HELP = ", ".join(f"{name} ({regime.title.lower()})" for name, regime in REGIMES.items()) + "."

SourceColumn = Annotated[
    str | None, Option(help="The column that says catalogue, reviewer or model. By default `label_source`.")
]
Worksheet = Annotated[str | None, Option(help="The catalogue's worksheet, if several have the columns.")]
Encoding = Annotated[str | None, Option(help="For a CSV catalogue in neither Unicode nor cp1252, as cp1250.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON alone on stdout.")]
TaskArgument = Annotated[str, Argument(help=TASK_HELP)]
TaskOption = Annotated[str, Option(help=TASK_HELP)]
Model = Annotated[
    str, Option(help="A built-in name, timm:NAME, hf:ORG/REPO, open_clip:NAME/TAG, plugin/model or ./mynet.py.")
]
Regime = Annotated[str, Option(help=REGIME_HELP)]
Data = Annotated[str | None, Option(help="Your own copy of the task's data, or an hf: mirror.")]
Split = Annotated[str | None, Option(help="given, 70/10/20, 80/10/10 or 60/20/20. By default the task's own.")]
GroupBy = Annotated[str | None, Option(help="folder or name: what shows that images are views of one object.")]
Device = Annotated[str | None, Option(help="cpu, cuda, cuda:N or mps. By default the fastest one here.")]
ResultsFolder = Annotated[Path, Option(help="The folder that results go under.")]
Seed = Annotated[int, Option(help="Seeds training. The folds do not depend on it.")]
Folds = Annotated[list[int] | None, Option(help="Only this fold (0 to 4). May be repeated.")]
MaxEpochs = Annotated[int | None, Option(help="Instead of the recipe's cap.")]
TuneLr = Annotated[bool, Option("--tune-lr", help="Choose among five rates in each fold.")]
Compile = Annotated[bool, Option("--compile", help="Run the model through torch.compile, for long runs.")]
Optimizer = Annotated[str | None, Option(help="Named as a model is. By default adam.")]
Lr = Annotated[float | None, Option(help="Instead of the optimizer's default rate.")]
BatchSize = Annotated[int | None, Option(help="Instead of the recipe's.")]
Shots = Annotated[int | None, Option(help="Learn from this many images of each class, validation included.")]
Settings = Annotated[
    list[str] | None, Option(metavar="KEY=VALUE", help="Change a field of the recipe. May be repeated.")
]
WeightsFile = Annotated[
    Path | None,
    Option(
        metavar="FILE[:KEY]",
        help="A local checkpoint to use instead. KEY picks one of its networks.",
    ),
]
