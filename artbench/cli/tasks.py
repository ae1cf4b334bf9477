"""`artbench task`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

import artbench
from artbench.base.text import byte_size
from artbench.cli.options import AsJson, Data, GroupBy, Split, TaskArgument
from artbench.cli.output import forward, print_line, print_table, report
from artbench.cli.parsing import Command

if TYPE_CHECKING:
    from artbench.tasks.export import ExportedTask
    from artbench.tasks.prepare import PreparedTask
    from artbench.tasks.show import TaskOverview

app = Typer(name="task", help="Show, prepare or export a task.", no_args_is_help=True)

COUNTED_FROM = {"pins": "the task file", "labels": "the labels, without checking the images", "images": "the images"}


@app.command(cls=Command)
def show(
    task: TaskArgument, data: Data = None, split: Split = None, group_by: GroupBy = None, as_json: AsJson = False
) -> None:
    """Classes, counts, folds, terms and download size. Downloads no images."""
    forward(artbench.show_task, locals(), _show_overview)


@app.command(cls=Command)
def prepare(task: TaskArgument, data: Data = None, as_json: AsJson = False) -> None:
    """Download and decode a task for every regime, so that runs need no network for its data."""
    report(lambda: artbench.prepare_task(task, data=data), _show_prepared, as_json)


@app.command(cls=Command)
def export(
    task: TaskArgument,
    out: Annotated[Path, Option(help="A new or empty folder.")],
    data: Data = None,
    push: Annotated[str | None, Option(help="Upload it to this Hub repo (org/repo) too.")] = None,
    public: Annotated[bool, Option("--public", help="Make a new repo public. By default it is private.")] = False,
    as_json: AsJson = False,
) -> None:
    """Write a task as a Hub data set: parquet, a card and a task file."""
    report(lambda: artbench.export_task(task, out, data=data, push=push, public=public), _show_exported, as_json)


def _show_overview(task: "TaskOverview") -> None:
    print_line(f"{task.name}: {task.samples:,} images in {len(task.classes)} classes", "bold")
    facts = {
        "About": task.description,
        "Counted from": COUNTED_FROM[task.counted_from],
        "Left out": task.left_out and f"{len(task.left_out):,} damaged images",
        "Split": ("given, one fold" if task.split == "given" else f"{task.split}, five folds")
        + (f", {task.groups:,} groups" if task.groups else ""),
        "Official": f"as {task.official_as}" if task.official_as else "no",
        "To download": byte_size(task.download_bytes) if task.download_bytes else "nothing",
        "Terms": task.licence,
        "Cite": task.citation,
    }
    print_table(["", ""], [*(fact for fact in facts.items() if fact[1]), *(("Caveat", text) for text in task.caveats)])
    print_line()
    largest_first = sorted(task.classes.items(), key=lambda entry: -entry[1])
    rows = [[label, f"{count:,}", task.display_names.get(label, "")] for label, count in largest_first]
    columns = ["Class", "Images", "Shown as"][: 3 if task.display_names else 2]
    print_table(columns, [row[: len(columns)] for row in rows])
    if task.folds:
        print_line()
        sizes = [[fold.fold, f"{fold.train:,}", f"{fold.validation:,}", f"{fold.test:,}"] for fold in task.folds]
        print_table(["Fold", "Training", "Validation", "Test"], sizes)


def _show_prepared(task: "PreparedTask") -> None:
    sizes = " and ".join(map(str, task.image_sizes))
    print_line(f"{task.reference}: {task.samples:,} images are ready at {sizes} pixels, in {task.cache}.")


def _show_exported(task: "ExportedTask") -> None:
    print_line(f"{task.name}: {task.samples:,} images, {byte_size(task.bytes)}, in {task.path}.")
    if task.pushed_to:
        print_line(f"Uploaded. Run it with --task {task.pushed_to}")
