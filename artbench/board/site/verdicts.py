"""`compare`'s verdict on every pair of a task's rows. Each row has a file, which a page loads when it is picked."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from artbench.base.digests import digest_of
from artbench.base.text import points
from artbench.board.comparison import comparison_key
from artbench.board.site.rows import ResultRow
from artbench.board.site.tables import TaskBoard, grouped
from artbench.scoring.pairs import Difference, later_differences


class Place(NamedTuple):
    group: str
    """Of rows that can be compared. It changes with its members, so that no cached file gives a stale verdict."""
    position: int


def comparable(board: TaskBoard) -> dict[str, list[ResultRow]]:
    """The best first in each group."""
    rows = sorted(board.entries, key=lambda row: -round(row.accuracy, 9))
    groups = grouped(rows, lambda row: (comparison_key(row.result), row.result.protocol_version)).values()
    return {digest_of([row.name for row in members])[:10]: members for members in groups}


def places(board: TaskBoard) -> dict[ResultRow, Place]:
    return {row: Place(group, n) for group, rows in comparable(board).items() for n, row in enumerate(rows)}


def verdict_files(board: TaskBoard) -> Iterator[tuple[str, bytes]]:
    """Scripts, since a page on a disk may not fetch JSON. Each holds a row's verdicts on those after it."""
    for group, rows in comparable(board).items():
        for position, differences in enumerate(later_differences([[row.predictions] for row in rows])):
            if differences:
                verdicts = json.dumps(list(map(_verdict, differences)), separators=(",", ":"))
                yield f"verdicts/{group}-{position}.js", f'verdicts["{group}-{position}"]={verdicts};\n'.encode()


def _verdict(gap: Difference) -> list[object]:
    return [int(gap.decisive), *(points(share, signed=True) for share in (gap.mean, *(gap.interval or ())))]
