"""The `artbench` command: its subcommands, and how failures end."""

import io
import sys
import traceback
from typing import Annotated

import typer

from artbench.base.errors import explain, wants_tracebacks
from artbench.base.process import calm_garbage_collector
from artbench.base.progress import say
from artbench.cli import board, cache, collection, features, labelling, listing, plugins, running, sweeps, tasks

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for module in (running, sweeps, features, listing, tasks, plugins, board, collection, labelling, cache):
    app.add_typer(module.app)


def _print_version(wanted: bool) -> None:
    if wanted:
        import importlib.metadata

        print(importlib.metadata.version("artbench"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """The benchmark for art classification. Try: artbench run --task demo --model resnet18 --regime ots"""


def main() -> None:
    calm_garbage_collector()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that the terminal's encoding lacks
    try:
        app(prog_name="artbench")
    except Exception as error:
        if wants_tracebacks():
            traceback.print_exc()
        explained = explain(error)
        for line in [f"Error: {explained.lines[0]}", *explained.lines[1:]]:
            say(line)
        sys.exit(explained.exit_code)
