"""A catalogue export: its rows, each with its photographs, whether or not it has a label."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from artbench.base.errors import ArtbenchError
from artbench.images.finding import IMAGE_SUFFIXES, has_image_suffix
from artbench.sheets.label_sources import (
    SOURCE_COLUMN,
    SUGGESTION_COLUMNS,
    LabelSource,
    require_known_sources,
    stated_source,
)
from artbench.sheets.matching import Match, is_url, match_names
from artbench.sheets.object_numbers import match_numbers
from artbench.sheets.reading import Row, read_rows
from artbench.sheets.spelling import tidy

# File names hold commas too, so a comma parts two names only after an extension.
BETWEEN_NAMES = re.compile(
    "|".join(["[;|]", *(f"(?<={re.escape(suffix)})," for suffix in sorted(IMAGE_SUFFIXES))]), re.IGNORECASE
)

Named = list[tuple[str, Match]]


@dataclass(frozen=True, kw_only=True)
class CatalogueRow:
    row: Row
    id: str
    """The object number, or what else ties the row's photographs together. May be empty. Rows may share one."""
    label: str
    """The cell as it stands, or empty."""
    label_source: LabelSource | None
    """None if the row does not say."""
    named: Named
    """Each name or number that the row gives for a photograph, with what it fits. Never empty."""

    @property
    def files(self) -> list[str]:
        return [match.files[0] for _, match in self.named if len(match.files) == 1]


def read_catalogue(
    sheet: Path,
    files: Collection[str],
    *,
    file_column: str | None = None,
    id_column: str | None = None,
    label_column: str | None = None,
    source_column: str | None = None,
    required: Sequence[str] = (),
    optional: Sequence[str] = (),
    worksheet: str | None = None,
    encoding: str | None = None,
) -> list[CatalogueRow]:
    """Every row, matched to `files` (as `find_images` gives them) by `file_column`, or else by `id_column`.

    The file column may hold object numbers too. `required` and `optional` name further columns to read.
    """
    naming_column = file_column or id_column
    if not naming_column:
        raise ArtbenchError(
            "No column is named that leads to the photographs.",
            "Give --file-column for file names, or --id-column for object numbers.",
        )
    columns = [name for name in (file_column, id_column, label_column, source_column, *required) if name is not None]
    source_column = source_column or SOURCE_COLUMN
    optional = [*optional, source_column, *SUGGESTION_COLUMNS]
    rows = read_rows(sheet, list(dict.fromkeys(columns)), optional, worksheet=worksheet, encoding=encoding)
    require_known_sources(sheet, rows, source_column)
    cells = [row.cells[naming_column] for row in rows]
    named, are_numbers = _photographs(cells, files, are_numbers=file_column in (None, id_column))
    catalogue = []
    for row, cell, names in zip(rows, cells, named, strict=True):
        number = tidy(row.cells[id_column]) if id_column else ""
        label = row.cells[label_column] if label_column else ""
        catalogue.append(
            CatalogueRow(
                row=row,
                id=number or (tidy(cell) if are_numbers or names[1:] else ""),
                label=label if tidy(label) else "",
                label_source=stated_source(row, label_column or "label", source_column),
                named=names,
            )
        )
    return catalogue


def _photographs(cells: Sequence[str], files: Collection[str], are_numbers: bool) -> tuple[list[Named], bool]:
    """Also whether the cells are object numbers, as they are if some fit photographs only when taken as such."""
    by_name = _named_files(cells, files)
    numbers = ["" if has_image_suffix(cell.strip()) or is_url(cell) else cell for cell in cells]
    unmatched = [place for place, number in enumerate(numbers) if number and not _fitting(by_name[place])]
    if not are_numbers and not unmatched:
        return by_name, False
    named_outright = {file for place, number in enumerate(numbers) if not number for file in _fitting(by_name[place])}
    by_number = match_numbers(numbers, [file for file in files if file not in named_outright])
    if not are_numbers and not any(by_number[place] for place in unmatched):
        return by_name, False
    taken = {file for found in by_number for file in found}
    return [
        _views(tidy(cell), found)
        or [(name, match if taken.isdisjoint(match.files) else Match([])) for name, match in names]
        for cell, found, names in zip(cells, by_number, by_name, strict=True)
    ], True


def _fitting(names: Named) -> list[str]:
    return [file for _, match in names for file in match.files]


def _views(number: str, files: Sequence[str]) -> Named:
    """A plain number may count within each folder, so box1/12.jpg and box2/12.jpg make one ambiguous match."""
    namesakes: defaultdict[str, list[str]] = defaultdict(list)
    for file in files:
        namesakes[file.rpartition("/")[2].casefold() if number.isdecimal() else file].append(file)
    return [(number, Match(each)) for each in namesakes.values()]


def _named_files(cells: Sequence[str], files: Collection[str]) -> list[Named]:
    """A cell that is no file's name may be a list of names."""
    names = []
    for cell, whole in zip(cells, match_names(cells, files), strict=True):
        listed = [name for line in cell.splitlines() for name in BETWEEN_NAMES.split(line) if tidy(name)]
        is_list = listed and list(map(tidy, listed)) != [tidy(cell)] and (whole.loose or not whole.files)
        names.append(listed if is_list else [cell])
    matches = iter(match_names([name for each in names for name in each], files))
    return [[(tidy(name), next(matches)) for name in each] for each in names]
