"""A photograph with its row, and where the file that another sheet names may lie."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from artbench.sheets.label_sources import LabelSource


class Photograph(NamedTuple):
    """A photograph with what one row says about it."""

    file: str
    cell: str
    group: str
    split: str
    label_source: LabelSource | None
    row: int | None
    name: str
    """As the row names it."""


def folders_holding(names: Collection[str], files: Collection[str]) -> defaultdict[str, list[str]]:
    """`predict` names a file from the folder that it was given, which may be any of these: "", "new/" and so on."""
    folders = defaultdict(list)
    for file in files:
        for start in (0, *(place + 1 for place, sign in enumerate(file) if sign == "/")):
            if file[start:] in names:
                folders[file[start:]].append(file[:start])
    return folders
