"""`artbench cache`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

import artbench
from artbench.base.text import byte_size
from artbench.cli.options import AsJson
from artbench.cli.output import print_line, print_table, report

if TYPE_CHECKING:
    from artbench.cache import CacheUsage

app = Typer(name="cache", help="Show or clear cached pixels, features and downloads.", no_args_is_help=True)


@app.command()
def show(as_json: AsJson = False) -> None:
    """Where the cache is, and how large."""
    report(artbench.show_cache, lambda usage: _show(usage, "Size"), as_json)


@app.command()
def clear(
    downloads: Annotated[bool, Option("--downloads", help="Delete downloads too, except those from the Hub.")] = False,
    as_json: AsJson = False,
) -> None:
    """Delete cached pixels and features. Results and the signing key stay."""
    report(lambda: artbench.clear_cache(downloads=downloads), lambda usage: _show(usage, "Freed"), as_json)


def _show(usage: "CacheUsage", heading: str) -> None:
    print_line(str(usage.folder), "bold")
    print_table(["Part", heading], [[part, byte_size(size)] for part, size in usage.bytes.items()])
