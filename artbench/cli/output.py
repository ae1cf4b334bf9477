"""Printing for every command: JSON alone on stdout, or text and tables in which users' text stays text."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import redirect_stdout
from typing import TypeVar

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from artbench.base.text import printable

Answer = TypeVar("Answer")

UNWRAPPED_WIDTH = 200


def report(call: Callable[[], Answer], show: Callable[[Answer], None], as_json: bool) -> Answer:
    """Make the call and print its answer. Whatever a plugin or a library prints meanwhile goes to stderr."""
    with redirect_stdout(sys.stderr):
        answer = call()
    if as_json:
        import pydantic_core

        print(pydantic_core.to_json(answer, indent=2, ensure_ascii=True).decode())
    else:
        show(answer)
    return answer


def forward(
    function: Callable[..., Answer], parameters: Mapping[str, object], show: Callable[[Answer], None]
) -> Answer:
    """`report` for a command whose parameters are the function's, and `as_json`."""
    arguments = {name: value for name, value in parameters.items() if name != "as_json"}
    return report(lambda: function(**arguments), show, bool(parameters["as_json"]))


def print_line(text: str = "", style: str = "") -> None:
    Console().print(Text(printable(text), style), soft_wrap=True)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """None is shown as a dash. The header is left out if every column name is empty."""
    table = Table(box=box.SIMPLE_HEAD, show_header=any(columns), show_edge=False, pad_edge=False)
    for position, column in enumerate(columns):
        table.add_column(Text(printable(column)), overflow="fold", no_wrap=position == 0)
    for row in rows:
        table.add_row(*(Text("–" if cell is None else printable(str(cell))) for cell in row))
    Console(width=None if sys.stdout.isatty() else UNWRAPPED_WIDTH).print(table)
