"""A catalogue export: its rows, each with its photographs, whether or not it has a label."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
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
from artbench.sheets.matching import Match, match_names, numeric_value, without_extension
from artbench.sheets.object_numbers import counted_views, match_numbers
from artbench.sheets.reading import Row, read_rows
from artbench.sheets.spelling import UNKNOWN, spelling_key, tidy
from artbench.sheets.web_addresses import is_url

# File names hold commas too, so a comma parts two names only after an extension, or before a web address.
BETWEEN_NAMES = re.compile(
    "|".join(["[;|]", "(?:, ?| )(?=https?://)", *(f"(?<={re.escape(each)})," for each in sorted(IMAGE_SUFFIXES))]),
    re.IGNORECASE,
)
# Objects that share one of these for a number have nothing else in common.
NO_NUMBER = re.compile(r"none|null|nan|na|tb[acd]|s[./]?n|z\.?n|no number|not numbered|unnumbered|unassigned|pending")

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
    numbers = [_object_number(row.cells[id_column]) if id_column else "" for row in rows]
    objects = [spelling_key(number) or cell for number, cell in zip(numbers, cells, strict=True)]
    named = _without_disputed(named, objects)
    catalogue = []
    for row, number, cell, names in zip(rows, numbers, cells, named, strict=True):
        label = row.cells[label_column] if label_column else ""
        catalogue.append(
            CatalogueRow(
                row=row,
                id=number or (_object_number(cell) if are_numbers or names[1:] else ""),
                label=label if tidy(label) else "",
                label_source=stated_source(row, label_column or "label", source_column),
                named=names,
            )
        )
    return catalogue


def fitting_files(named: Iterable[Named]) -> set[str]:
    """Every file that some name fits, alone or among others."""
    # Equal names share one list, which may be as long as the folder.
    lists = {id(match.files): match.files for names in named for _, match in names}
    return {file for files in lists.values() for file in files}


def _object_number(cell: str) -> str:
    key = spelling_key(cell)
    return "" if UNKNOWN.fullmatch(key) or NO_NUMBER.fullmatch(key) else tidy(cell)


def _photographs(cells: Sequence[str], files: Collection[str], are_numbers: bool) -> tuple[list[Named], bool]:
    """Also whether the cells are object numbers, as they are if some fit photographs only when taken as such."""
    by_name = _named_files(cells, files)
    numbers = ["" if has_image_suffix(cell.strip()) or is_url(cell) else cell for cell in cells]
    unmatched = [
        place for place, number in enumerate(numbers) if number and not any(match.files for _, match in by_name[place])
    ]
    if not are_numbers and not unmatched:
        return by_name, False
    named_outright = fitting_files(names for names, number in zip(by_name, numbers, strict=True) if not number)
    by_number = match_numbers(numbers, [file for file in files if file not in named_outright])
    if not are_numbers and not any(by_number[place] for place in unmatched):
        return by_name, False
    taken, views = {file for found in by_number for file in found}, counted_views(files)

    def if_free(name: str, match: Match) -> Match:
        if numeric_value(name) is not None and not views.isdisjoint(match.files):
            return Match([], hint=f"the name of {match.files[0]} seems only to count the photographs in its folder")
        return match if taken.isdisjoint(match.files) else Match([])

    return [
        _views(tidy(cell), found) or [(name, if_free(name, match)) for name, match in names]
        for cell, found, names in zip(cells, by_number, by_name, strict=True)
    ], True


def _without_disputed(named: Sequence[Named], objects: Sequence[str]) -> list[Named]:
    """box1/a.jpg and box2/a.jpg both come close to a.jpg. If they are of different objects, neither may have it."""
    claims: defaultdict[str, set[tuple[str, str]]] = defaultdict(set)
    for names, owner in zip(named, objects, strict=True):
        for name, match in names:
            if match.loose and len(match.files) == 1:
                claims[match.files[0]].add((without_extension(name.casefold().replace("\\", "/")), owner))
    disputed = {
        file: Match([], hint=f"{file} comes close, but may be another row's file")
        for file, each in claims.items()
        if len({name for name, _ in each}) > 1 and len({owner for _, owner in each}) > 1
    }
    return [
        [(name, disputed.get(match.files[0], match) if len(match.files) == 1 else match) for name, match in names]
        for names in named
    ]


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
