"""Which cells of a catalogue list several values, and the levels of a hierarchical term."""

import re
from collections import Counter
from collections.abc import Collection

from artbench.sheets.spelling import spelling_key, tidy
from artbench.tasks.table import MIN_GROUPS_PER_CLASS

LIST_SIGNS = ";|"
# These occur within single values as often as between two: "Passmore, Deborah Griscom".
DOUBTFUL_SIGNS = ("\r\n", ",", "/")
LEVEL_SIGNS = ("->", ">", "\u203a", "\u2192", "--", ":", "\\")
# A sign within these is no separator: "Hals (Dutch; 1582-1666)", "Smith &amp; Sons". "[oil; tempera]" is still a list.
ENCLOSED = re.compile(r"(?<=.)\([^()]*\)|(?<=.)\[[^\[\]]*\]|&(?:amp|quot|apos|nbsp|[lg]t|#x?[0-9a-fA-F]+);")


def split_cells(cells: Collection[str], separator: str | None, between_levels: str | None) -> dict[str, list[str]]:
    """The distinct values of each cell. Without a separator, the rest of the column shows what is a list."""
    if separator:
        return {cell: _values(cell, [separator]) for cell in set(cells)}
    alone = Counter(map(spelling_key, cells))
    on_one_line = {spelling_key(cell) for cell in set(cells) if "\n" not in cell.strip() and "\r" not in cell.strip()}

    def values_at(cell: str, signs: str) -> list[str]:
        return _values(cell, [sign for sign in signs if sign != (between_levels or "").strip()])

    def split(cell: str) -> list[str]:
        values = values_at(cell, LIST_SIGNS)
        if len(values) < 2:
            cell = values[0] if values else ""
        # Only a cell that is common as a whole, and whose parts never stand alone, is a name like "Bowl; lidded".
        elif alone[spelling_key(cell)] < MIN_GROUPS_PER_CLASS or any(spelling_key(value) in alone for value in values):
            return values
        only_wrapped = spelling_key(cell) in on_one_line
        for signs in DOUBTFUL_SIGNS[only_wrapped:]:
            values = values_at(cell, signs)
            if len(values) > 1 and all(spelling_key(value) in alone for value in values):
                return values
        return [cell] if tidy(cell) else []

    return {cell: split(cell) for cell in set(cells)}


def _values(cell: str, signs: Collection[str]) -> list[str]:
    values: dict[str, str] = {}
    for piece in _pieces(cell, signs):
        values.setdefault(spelling_key(piece), piece)
    return list(values.values())


def _pieces(text: str, signs: Collection[str]) -> list[str]:
    pieces, start = [], 0
    if any(sign in text for sign in signs):
        for match in re.finditer(f"{ENCLOSED.pattern}|(?P<sign>{'|'.join(map(re.escape, signs))})", text):
            if match["sign"]:
                pieces.append(text[start : match.start()])
                start = match.end()
    return list(filter(tidy, [*pieces, text[start:]]))


def cut_at_level(term: str, level: int, sign: str) -> str:
    """`Malus domestica: Jonathan` at level 1 is `Malus domestica`. A term with fewer levels stays whole."""
    levels = _pieces(term, [sign])
    return sign.join(levels[:level]) if len(levels) > level else term


def level_sign(cells: Collection[str]) -> str | None:
    """The usual sign between levels that most cells have."""
    counts = {sign: sum(sign in cell and len(_pieces(cell, [sign])) > 1 for cell in cells) for sign in LEVEL_SIGNS}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else None
