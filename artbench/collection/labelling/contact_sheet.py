"""The pages that show each suggestion beside the most similar catalogued objects."""

import math
from pathlib import Path
from typing import NamedTuple

from artbench.collection.calibration import ReviewRule
from artbench.collection.labelling.examples import Example
from artbench.collection.labelling.label_sheet import Suggestion
from artbench.collection.labelling.model_file import Description
from artbench.collection.pages import write_page

IMAGES_PER_PAGE = 200


class Card(NamedTuple):
    suggestion: Suggestion
    thumbnail: str | None
    similar: list[Example]


class ContactSheet:
    """Holds one page in memory, and writes it beside the sheet when it is full."""

    def __init__(self, sheet: Path, images: int, limit: int, description: Description, rule: ReviewRule) -> None:
        self._shown = self.room = min(images, limit)
        later = range(2, math.ceil(self._shown / IMAGES_PER_PAGE) + 1)
        names = [f"{sheet.stem}.html", *(f"{sheet.stem}-page-{number}.html" for number in later)]
        self.pages = [sheet.with_name(name) for name in names if self._shown]
        self._context = {"sheet": sheet.name, "images": images, "description": description, "rule": rule}
        self._entries: list[Card] = []

    def add(self, entry: Card) -> None:
        """Only while there is `room`."""
        self._entries.append(entry)
        self.room -= 1
        if len(self._entries) == IMAGES_PER_PAGE or not self.room:
            page = self.pages[(self._shown - self.room - 1) // IMAGES_PER_PAGE]
            write_page(
                page,
                "contact_sheet.html",
                entries=self._entries,
                pages=[each.name for each in self.pages],
                this_page=page.name,
                shown=self._shown,
                **self._context,
            )
            self._entries = []
