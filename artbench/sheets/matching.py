"""Finding the image file that a cell of a sheet names."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from artbench.base.errors import ArtbenchError, some_of
from artbench.images.finding import IMAGE_SUFFIXES
from artbench.sheets.spelling import tidy
from artbench.sheets.web_addresses import paths_in_url
from artbench.sheets.workbooks import Date, Number

_NUMERAL = re.compile(r"[0-9]+([.,][0-9]+)?")
# As pandas writes a whole number in a column with gaps, and a spreadsheet with decimals shown. 1.000 may be a thousand.
_WHOLE_WITH_DECIMALS = re.compile(r"[0-9]+[.,]00?")


class Match(NamedTuple):
    files: Sequence[str]
    """One, unless the name fits no file or several."""
    loose: bool = False
    """The name has another extension, further folders, fewer leading zeros or a ".0" that the file lacks."""
    hint: str = ""


def match_names(names: Sequence[str], files: Collection[str]) -> list[Match]:
    """For each name, the files that it fits best. `files` are relative paths, as `find_images` gives them."""
    index = _FileIndex(files)
    matches = [index.find(name) for name in names]
    found = [match.files for match in matches]
    require_numbers_intact(names, found, lambda name: set(map(_stem, index.with_value_of(name))))
    named_outright = {match.files[0] for match in matches if len(match.files) == 1 and not match.loose}
    return [
        Match([], hint=f"{match.files[0]} comes close, but another row names it exactly")
        if match.loose and len(match.files) == 1 and match.files[0] in named_outright
        else match
        for match in matches
    ]


def _parts(name: str) -> list[str]:
    parts = (part.strip() for part in tidy(name).strip('"').replace("\\", "/").split("/"))
    return [part for part in parts if part not in ("", ".")]


def _folded(name: str) -> str:
    """Folding the case takes some accented letters apart, so it comes before `tidy` puts them together."""
    return "/".join(_parts(name.casefold()))


def without_extension(path: str) -> str:
    """Only an image's extension counts as one: object numbers have dots too."""
    stem, dot, suffix = path.rpartition(".")
    return stem.rstrip() if dot and f".{suffix.lower()}" in IMAGE_SUFFIXES else path


def numeric_value(name: str) -> Decimal | None:
    return Decimal(name.replace(",", ".")) if _NUMERAL.fullmatch(name) else None


def _stem(file: str) -> str:
    return without_extension(file.rpartition("/")[2])


class _FileIndex:
    def __init__(self, files: Collection[str]) -> None:
        self._files = files
        # By the end of the path: a/b/c.jpg stands under c.jpg, b/c.jpg, a/b/c.jpg and, as a whole path, /a/b/c.jpg.
        self._by_name: defaultdict[str, list[str]] = defaultdict(list)
        self._by_stem: defaultdict[str, list[str]] = defaultdict(list)
        self._by_value: defaultdict[Decimal, list[str]] = defaultdict(list)
        for file in files:
            parts = f"/{_folded(file)}".split("/")
            for start in range(len(parts)):
                ending = "/".join(parts[start:])
                self._by_name[ending].append(file)
                self._by_stem[without_extension(ending)].append(file)
            if (value := numeric_value(_stem(file))) is not None:
                self._by_value[value].append(file)
        # Every row may say front.jpg, and every folder may hold one.
        self._find_path = lru_cache(maxsize=None, typed=True)(self._search)

    def with_value_of(self, name: str) -> list[str]:
        value = numeric_value(name)
        return [] if value is None else self._by_value.get(value, [])

    def find(self, name: str) -> Match:
        if name in self._files:
            return Match([name])
        if matches := list(map(self._find_path, paths_in_url(name))):
            return next((match for match in matches if match.files), matches[0])._replace(loose=True)
        match = self._find_path(name)
        if not match.files and "%" in name and (decoded := self._find_path(unquote(name))).files:
            return decoded._replace(loose=True)
        return match

    def _search(self, name: str) -> Match:
        parts = _parts(name)
        path = "/".join(parts)
        if found := self._by_name.get(_folded(path)) or self._by_stem.get(_folded(path)):
            return Match(_closest(path, found))
        # "1976/10" is an object number, not the file 10 in some other computer's folder.
        is_path = without_extension(path) != path or "\\" in name or name.lstrip().startswith("/")
        for start in range(len(parts) if is_path else 0):
            ending = "/".join(parts[start:])
            # Folders may be missing on either side, but may not disagree.
            key = f"/{_folded(ending)}" if start else _folded(ending)
            if found := self._by_name.get(key) or self._by_stem.get(without_extension(key)):
                return Match(_closest(ending, found), loose=True)
        twins = self.with_value_of(path)
        if path.isdecimal() and (padded := [file for file in twins if _stem(file).isdecimal()]):
            return Match(padded, loose=True)
        if _WHOLE_WITH_DECIMALS.fullmatch(path) and twins and all(_stem(file).isdecimal() for file in twins):
            return Match(self.find(re.split("[.,]", path)[0]).files, loose=True)
        if isinstance(name, Date):
            return Match([], hint="the spreadsheet holds this cell as a date; format the column as Text and retype it")
        if is_path and parts and (elsewhere := self._by_stem.get(without_extension(_folded(parts[-1])))):
            return Match([], hint=f"the folder differs from that of {some_of(elsewhere)}")
        return Match([], hint=f"if a spreadsheet took it for a number, it may mean {some_of(twins)}" if twins else "")


def _closest(path: str, files: list[str]) -> list[str]:
    """A file's whole path beats the end of a longer one. Of those that differ only in case, the one spelled alike."""
    files = [file for file in files if file.count("/") == path.count("/")] or files
    if len(files) > 1:
        spelled = [file for file in files if path in (file, without_extension(file))]
        if spelled and len({without_extension(file).casefold() for file in files}) == 1:
            return spelled
    return files


def require_numbers_intact(
    names: Sequence[str], found: Iterable[Sequence[str]], spellings_in_files: Callable[[str], set[str]]
) -> None:
    """A spreadsheet turns 1976.10 into 1976.1, which would give one object the label of another."""
    as_typed = {name.strip() for name in names if not isinstance(name, Number)}
    times = Counter(name.strip() for name in names)
    doubtful = {}
    for cell, files in zip(names, found, strict=True):
        name = cell.strip()
        # A CSV file does not say what was a number, but there the two objects show as one name that stands twice.
        if isinstance(cell, Number) or times[name] > 1:
            stems = spellings_in_files(name)
            others = stems - as_typed - {name}
            if others and (len(stems) > 1 or not files):
                doubtful[name] = f"{name} may stand for {' or '.join(sorted(others | {name}))}"
    if doubtful:
        raise ArtbenchError(
            "A spreadsheet has turned some file names into numbers and dropped their zeros, so they are ambiguous: "
            f"{some_of(list(doubtful.values()))}.",
            "Format that column as Text and type those cells again, or use the catalogue's export without opening "
            "it in a spreadsheet program first.",
        )
