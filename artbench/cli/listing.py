"""`artbench list`."""

from typing import TYPE_CHECKING

from typer import Typer

import artbench
from artbench.cli.options import AsJson
from artbench.cli.output import print_line, print_table, report
from artbench.cli.parsing import Command
from artbench.plugins.contract import RATE_KEYS

if TYPE_CHECKING:
    from artbench.listing import ModelEntry, OptimizerEntry, PluginEntry, TaskEntry

app = Typer(name="list", help="List tasks, models, optimizers or plugins.", no_args_is_help=True)


@app.command(cls=Command)
def tasks(as_json: AsJson = False) -> None:
    """The built-in tasks."""

    def show(entries: "list[TaskEntry]") -> None:
        rows = [[task.name, task.samples and f"{task.samples:,}", task.classes, task.description] for task in entries]
        print_table(["Task", "Images", "Classes", "Description"], rows)

    report(artbench.list_tasks, show, as_json)


@app.command(cls=Command)
def models(as_json: AsJson = False) -> None:
    """The built-in models and those of installed plugins."""

    def show(entries: "list[ModelEntry]") -> None:
        rows = [
            [
                model.name,
                model.summary,
                model.weights and (model.trained_on or "undisclosed"),
                model.licence,
                model.weights,
            ]
            for model in entries
        ]
        print_table(["Model", "Summary", "Pretrained on", "Licence", "Weights"], rows)
        print_line("Other libraries' models work too, as timm:NAME, hf:ORG/REPO or open_clip:NAME/TAG.")

    report(artbench.list_models, show, as_json)


@app.command(cls=Command)
def optimizers(as_json: AsJson = False) -> None:
    """The built-in optimizers and those of installed plugins, with their default rates."""

    def show(entries: "list[OptimizerEntry]") -> None:
        rows = [[entry.name, entry.summary, *map(entry.lr.get, RATE_KEYS)] for entry in entries]
        print_table(["Optimizer", "Summary", *RATE_KEYS], rows)
        print_line("timm's optimizers work too, as timm:NAME.")

    report(artbench.list_optimizers, show, as_json)


@app.command(cls=Command)
def plugins(as_json: AsJson = False) -> None:
    """The installed plugins, and what is wrong with any broken one."""

    def show(entries: "list[PluginEntry]") -> None:
        rows = [
            [each.name, each.package, each.version, len(each.models), len(each.optimizers), each.error or "works"]
            for each in entries
        ]
        print_table(["Plugin", "Package", "Version", "Models", "Optimizers", "State"], rows)

    report(artbench.list_plugins, show, as_json)
