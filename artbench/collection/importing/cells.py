"""Which cells of a catalogue list several values, and the levels of a hierarchical term."""

import re
from collections import Counter
from collections.abc import Collection

from artbench.sheets.spelling import spelling_key, tidy
from artbench.tasks.table import MIN_GROUPS_PER_CLASS

LIST_SIGNS = re.compile(r"[;|]")
# These occur within single values as often as between two: "Passmore, Deborah Griscom".
DOUBTFUL_SIGNS = (re.compile(r"[\r\n]"), re.compile(r","), re.compile(r"/"))
LEVEL_SIGNS = ("->", ">", "\u203a", "\u2192", "--", ":", "\\")


def split_cells(cells: Collection[str], separator: str | None) -> dict[str, list[str]]:
    """The distinct values of each cell. Without a separator, the rest of the column shows what is a list."""
    if separator:
        return {cell: _values(cell, re.compile(re.escape(separator))) for cell in set(cells)}
    alone = Counter(map(spelling_key, cells))
    on_one_line = {spelling_key(cell) for cell in set(cells) if "\n" not in cell.strip() and "\r" not in cell.strip()}

    def split(cell: str) -> list[str]:
        values = _values(cell, LIST_SIGNS)
        if len(values) < 2:
            cell = values[0] if values else ""
        # Only a cell that is common as a whole, and whose parts never stand alone, is a name like "Bowl; lidded".
        elif alone[spelling_key(cell)] < MIN_GROUPS_PER_CLASS or any(spelling_key(value) in alone for value in values):
            return values
        only_wrapped = spelling_key(cell) in on_one_line
        for signs in DOUBTFUL_SIGNS[only_wrapped:]:
            values = _values(cell, signs)
            if len(values) > 1 and all(spelling_key(value) in alone for value in values):
                return values
        return [cell] if tidy(cell) else []

    return {cell: split(cell) for cell in set(cells)}


def _values(cell: str, signs: re.Pattern[str]) -> list[str]:
    values: dict[str, str] = {}
    for piece in filter(tidy, signs.split(cell)):
        values.setdefault(spelling_key(piece), piece)
    return list(values.values())


def cut_at_level(term: str, level: int, sign: str) -> str:
    """`Malus domestica: Jonathan` at level 1 is `Malus domestica`. A term with fewer levels stays whole."""
    levels = list(filter(tidy, term.split(sign)))
    return sign.join(levels[:level]) if len(levels) > level else term


def level_sign(cells: Collection[str]) -> str | None:
    """The usual sign between levels that most cells have."""
    counts = {sign: sum(sign in cell.strip().strip(sign) for cell in cells) for sign in LEVEL_SIGNS}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else None
