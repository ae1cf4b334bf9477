"""`artbench plugin`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

import artbench
from artbench.cli.options import AsJson, Device
from artbench.cli.output import print_line, report
from artbench.cli.parsing import Command

if TYPE_CHECKING:
    from artbench.authoring.checking import PluginReport
    from artbench.authoring.scaffold import NewPlugin

app = Typer(name="plugin", help="Start a plugin, or check one.", no_args_is_help=True)


@app.command(cls=Command)
def new(
    name: Annotated[str, Argument(help="The plugin's name, such as my-net.")],
    out: Annotated[Path | None, Option(help="The package's folder. By default ./NAME.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write an installable package with one model, one optimizer and a test."""

    def show(plugin: "NewPlugin") -> None:
        print_line(f"Wrote the package {plugin.package} to {plugin.path}. Next:")
        print_line(f"  pip install --editable {shlex.quote(str(plugin.path.absolute()))}")
        print_line(f"  artbench plugin check {plugin.name}")
        print_line(f"  artbench run --task demo --model {plugin.model} --optimizer {plugin.optimizer} --regime ots")

    report(lambda: artbench.new_plugin(name, out=out), show, as_json)


@app.command(cls=Command)
def check(
    plugin: Annotated[
        str | None,
        Argument(help="An installed plugin, a package's folder, a .py file or one model. By default every plugin."),
    ] = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Try a plugin as a run will, and say what to change."""
    if not report(lambda: artbench.check_plugin(plugin, device=device), _show_checks, as_json).ok:
        raise Exit(1)


def _show_checks(outcome: "PluginReport") -> None:
    for check in outcome.checks:
        verdict, style = ("ok", "") if check.passed else ("FAILED", "bold red")
        print_line(f"{verdict:8}{check.subject}: {check.name}", style)
        for line in filter(None, [check.detail, check.remedy]):
            print_line(f"{'':8}  {line}")
    failed = sum(not check.passed for check in outcome.checks)
    print_line(f"{failed} of {len(outcome.checks)} checks failed." if failed else "Every check passed.")
