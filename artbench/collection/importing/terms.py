"""From a catalogue's cells to labels, and notes on terms that the user may want treated otherwise."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from artbench.base.errors import ArtbenchError, some_of
from artbench.base.text import percent
from artbench.collection.importing.cells import ENCLOSED, cut_at_level, level_sign, split_cells
from artbench.sheets.spelling import UNKNOWN, spelling_key, tidy
from artbench.tasks.sources.sheet import OTHER_CLASS
from artbench.tasks.table import MIN_GROUPS_PER_CLASS

SIGN_BETWEEN_WORDS = re.compile(r"(?<=\S) ?([^\w\s]{1,3}|_{1,3}| (?:and|en|et|und|y|e) ) ?(?=\w)")
SIGNS_WITHIN_NAMES = frozenset(",.-'\"()[]/&?:>_\u2019\u2013")


@dataclass(frozen=True, kw_only=True)
class TermOptions:
    several_values: str
    separator: str | None
    level: int | None
    level_separator: str | None
    skip_terms: Sequence[str]

    def __post_init__(self) -> None:
        if self.several_values not in ("skip", "first", "keep"):
            raise ArtbenchError(f"--several-values cannot be {self.several_values!r}.", "Give skip, first or keep.")
        if self.level is not None and self.level < 1:
            raise ArtbenchError(f"--level cannot be {self.level}.", "Give 1 for the broadest term, 2 for the next.")
        if self.level_separator and not self.level:
            raise ArtbenchError("--level-separator does nothing alone.", "Add --level, such as --level 1.")


def terms_of(cells: Collection[str], options: TermOptions) -> dict[str, list[str]]:
    """For each cell: no term, one, or several that the options do not choose among."""
    sign = (options.level_separator or level_sign(cells)) if options.level else None
    values = split_cells(cells, options.separator, sign)
    if options.level:
        if not sign:
            raise ArtbenchError(
                "--level was given, but no label has a usual sign between levels, such as : or >.",
                "Give the sign as --level-separator, or leave out --level.",
            )
        for cell, terms in values.items():
            cut = [cut_at_level(term, options.level, sign) for term in terms]
            if cut != terms:
                values[cell] = list({spelling_key(term): tidy(term) for term in cut}.values())
    if options.several_values == "first":
        return {cell: terms[:1] for cell, terms in values.items()}
    if options.several_values == "keep":
        return {
            cell: ["; ".join(terms) if options.level else cell] if terms[1:] else terms
            for cell, terms in values.items()
        }
    return values


def term_notes(labels: Sequence[str], options: TermOptions) -> list[str]:
    """`labels` has one for each photograph, rare ones included."""
    counts = Counter(labels)
    return [*_level_notes(counts, options), *_list_notes(counts, options)]


def _level_notes(counts: Counter[str], options: TermOptions) -> list[str]:
    if options.level or not (sign := level_sign(counts)):
        return []
    broad = Counter(tidy(cut_at_level(label, 1, sign)) for label in counts.elements())
    now, then = (sum(n for n in each.values() if n >= MIN_GROUPS_PER_CLASS) for each in (counts, broad))
    if then <= now:
        return []
    example = next(label for label in counts if sign in label)
    return [
        f"Terms such as {example!r} seem to have levels. As they are, {now:,} images are in classes that are large "
        f"enough. With --level 1, which cuts them at {sign!r}, about {then:,} would be."
    ]


def _list_notes(counts: Counter[str], options: TermOptions) -> list[str]:
    """A sign is suspect if it is unusual in a name, or stands between terms that are labels by themselves."""
    if options.several_values == "keep":
        return []
    alone = set(map(spelling_key, counts))
    lists: defaultdict[str, list[str]] = defaultdict(list)
    for label, _ in counts.most_common():
        for sign in dict.fromkeys(SIGN_BETWEEN_WORDS.findall(ENCLOSED.sub("", label))):
            parts = [spelling_key(part) for part in label.split(sign)]
            is_unusual = not sign.strip().isalpha() and not SIGNS_WITHIN_NAMES.issuperset(sign)
            if is_unusual or alone.issuperset(parts):
                lists[sign].append(label)
    return [
        f"Kept as single labels, though {sign!r} may stand between several values: "
        f"{some_of(list(map(repr, labels)), 3)}. If they are lists, add --separator {shlex.quote(sign)}."
        for sign, labels in sorted(lists.items(), key=lambda item: -len(item[1]))[:3]
    ]


def class_notes(classes: Mapping[str, int]) -> list[str]:
    total = sum(classes.values())
    notes = []
    for label, count in classes.items():
        share = f"The class {label!r} has {count:,} images, {percent(count / total, 0)} of all"
        if UNKNOWN.search(spelling_key(label)):
            notes.append(
                f"{share}, and seems to say only that nobody knows. A model will learn to suggest it, which flatters "
                f"its accuracy. To leave it out, add --skip-term {shlex.quote(label)}."
            )
        elif len(classes) > 2 and count > total / 2 and label != OTHER_CLASS:
            notes.append(f"{share}. If it only stands for what is not known, add --skip-term {shlex.quote(label)}.")
    return notes
