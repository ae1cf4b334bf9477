"""What artbench adds to the parsing of every command."""

from collections import Counter
from typing import Any

from typer.core import TyperCommand

from artbench.base.errors import ArtbenchError


class Command(TyperCommand):
    """Refuses an option that takes one value and is given twice, where the parser would keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(given).items():
            if times > 1 and not option.multiple and not getattr(option, "is_flag", False):
                raise ArtbenchError(f"{option.opts[0]} takes one value, and is given {times} times.", "Keep one.")
        return super().parse_args(ctx, args)
