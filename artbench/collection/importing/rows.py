"""From a catalogue's rows to one label for each image, with a reason for every row and file that is left out."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from artbench.base.errors import some_of
from artbench.collection.importing.cells import LIST_SIGNS, split_cells
from artbench.images.finding import IMAGE_SUFFIXES
from artbench.sheets.matching import Match, match_names
from artbench.sheets.reading import Row
from artbench.sheets.spelling import spelling_key, tidy, usual_spellings

Reason = Literal[
    "no_file_name",
    "file_not_found",
    "several_files",
    "no_label",
    "several_values",
    "conflicting_rows",
    "repeated_row",
    "rare_class",
    "damaged",
    "not_in_sheet",
]
REASONS: dict[Reason, str] = {
    "no_file_name": "The row names no file",
    "file_not_found": "No image has this name",
    "several_files": "The name fits several images",
    "no_label": "The row has no label",
    "several_values": "The label cell holds several values",
    "conflicting_rows": "Rows disagree about this image",
    "repeated_row": "The row repeats an earlier one",
    "rare_class": "The class is too rare for five folds",
    "damaged": "The image is damaged",
    "not_in_sheet": "No row names this image",
}
# File names hold commas too, so a comma parts two names only after an extension.
BETWEEN_NAMES = re.compile(
    "|".join([LIST_SIGNS.pattern, *(f"(?<={re.escape(suffix)})," for suffix in sorted(IMAGE_SUFFIXES))]), re.IGNORECASE
)


@dataclass(frozen=True)
class Omission:
    reason: Reason
    row: int | None
    name: str
    detail: str = ""

    @property
    def example(self) -> str:
        place = ", ".join(filter(None, [f"row {self.row}" if self.row else "", self.name and f"'{self.name[:80]}'"]))
        return f"{place} ({self.detail[:200]})" if self.detail else place


class LabelledFile(NamedTuple):
    file: str
    label: str
    group: str
    row: int


class Columns(NamedTuple):
    file: str
    label: str
    group: str | None


class Matched(NamedTuple):
    entries: list[LabelledFile]
    omissions: list[Omission]
    notes: list[str]


def match_rows(
    rows: Sequence[Row], columns: Columns, files: Collection[str], several_values: str, separator: str | None
) -> Matched:
    cells = [row.cells[columns.label] for row in rows]
    values = split_cells(cells, separator)
    chosen = {
        cell: cell if several_values == "keep" and each[1:] else "".join(each[:1]) for cell, each in values.items()
    }
    named = _named_files(rows, columns.file, files)
    names_in_row = Counter(row.number for row, *_ in named)
    entries, omissions = [], []
    for row, name, match in named:
        cell = row.cells[columns.label]
        if len(match.files) != 1:
            reason: Reason = "several_files" if match.files else "file_not_found" if name else "no_file_name"
            omissions.append(Omission(reason, row.number, name, some_of(match.files) or match.hint))
        elif not values[cell]:
            omissions.append(Omission("no_label", row.number, name))
        elif len(values[cell]) > 1 and several_values == "skip":
            omissions.append(Omission("several_values", row.number, name, tidy(cell)))
        else:
            group = tidy(row.cells[columns.group]) if columns.group else ""
            # Photographs that share a row show one object.
            group = group or (tidy(row.cells[columns.file]) if names_in_row[row.number] > 1 else "")
            entries.append(LabelledFile(match.files[0], chosen[cell], group, row.number))
    mentioned = {file for *_, match in named for file in match.files}
    omissions += [Omission("not_in_sheet", None, file) for file in files if file not in mentioned]
    labels, groups = usual_spellings(e.label for e in entries), usual_spellings(e.group for e in entries)
    entries, repeats = _one_for_each_file(e._replace(label=labels[e.label], group=groups[e.group]) for e in entries)
    loose = [f"{name} as {match.files[0]}" for _, name, match in named if match.loose and len(match.files) == 1]
    merged = sorted({f"{tidy(way)!r} as {label!r}" for way, label in labels.items() if tidy(way) != label})
    notes = [f"Matched despite another extension, folder or zeros: {some_of(loose, 3)}."] if loose else []
    if merged:
        notes.append(f"Labels that differ only in how they are typed count as one: {some_of(merged, 3)}.")
    if columns.group and (ungrouped := sorted(entry.row for entry in entries if not entry.group)):
        notes.append(
            f"These rows have no {columns.group!r}, so each counts as an object of its own: {some_of(ungrouped)}. "
            "If some show the same object as another row, fill it in, or the model will seem better than it is."
        )
    return Matched(entries, omissions + repeats, notes)


def _named_files(rows: Sequence[Row], column: str, files: Collection[str]) -> list[tuple[Row, str, Match]]:
    """A cell that is no file's name may be a list of names."""
    named = []
    for row, whole in zip(rows, match_names([row.cells[column] for row in rows], files), strict=True):
        cell = row.cells[column]
        listed = [name for line in cell.splitlines() for name in BETWEEN_NAMES.split(line) if tidy(name)]
        is_list = listed and list(map(tidy, listed)) != [tidy(cell)] and (whole.loose or not whole.files)
        named += [(row, name) for name in (listed if is_list else [cell])]
    matches = match_names([name for _, name in named], files)
    return [(row, tidy(name), match) for (row, name), match in zip(named, matches, strict=True)]


def _one_for_each_file(entries: Iterable[LabelledFile]) -> tuple[list[LabelledFile], list[Omission]]:
    by_file: defaultdict[str, list[LabelledFile]] = defaultdict(list)
    for entry in entries:
        by_file[entry.file].append(entry)
    kept, omissions = [], []
    for file, same in sorted(by_file.items()):
        labels = sorted({entry.label for entry in same})
        groups = sorted({entry.group for entry in same if spelling_key(entry.group)})
        if labels[1:] or groups[1:]:
            detail = f"labelled {some_of(labels)}" if labels[1:] else f"in the groups {some_of(groups)}"
            omissions += [Omission("conflicting_rows", entry.row, file, detail) for entry in same]
        else:
            kept.append(same[0]._replace(group="".join(groups)))
            omissions += [Omission("repeated_row", entry.row, file, f"row {same[0].row} is used") for entry in same[1:]]
    return kept, omissions
