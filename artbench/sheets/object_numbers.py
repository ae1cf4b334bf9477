"""Finding an object's photographs by its number, as in 1994.12_front.jpg, 1994.13_001.jpg and 1994.14/a.jpg."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from decimal import Decimal
from posixpath import basename, dirname

from artbench.sheets.matching import numeric_value, require_numbers_intact, without_extension
from artbench.sheets.spelling import tidy

# A number cannot end within a run of letters and digits: 1994.1 is no start of 1994.12 or 1994.1a.
_END_OF_NUMBER = re.compile(r"[\W_]|$")
_SUFFIX = re.compile(r"(?P<sign>[ _.(-]+)(?P<view>.+)")
_WORD = re.compile(r"(?!(bis|ter|part|[ivx]+)(?![^\W\d_]))[^\W\d_]{3}")
_COUNT_OR_LETTER = re.compile(r"([a-z]{0,2}\d{1,4}|[a-z]{1,2})(\)|[ _-]+[^\W\d_].*)?")
_PADDED = re.compile(r"(?<!\d)0\d")
_NOT_IN_FILE_NAMES = re.compile(r"[/\\:]")
_ANY_SIGNS = re.compile(r"[\W_]+")
_LEADING_NUMERAL = re.compile(r"[0-9]+([.,][0-9]+)?(?![.,]?[0-9])")
_FIRST_VIEW = re.compile(r"0*1([ _-]+[^\W\d_].*)?")
# A folder with more files holds a batch of photographs, and not one object's.
MOST_VIEWS = 100


def match_numbers(numbers: Sequence[str], files: Collection[str]) -> list[list[str]]:
    """For each object number, its photographs. A file goes to one number at most: the longest that starts its name."""
    views = counted_views(files)
    owners = _owners(files, _spellings(map(_folded, numbers)), views)
    photographs: defaultdict[str, list[str]] = defaultdict(list)
    for file, number in sorted(owners.items()):
        photographs[number].append(file)
    found = [_without_thumbnails(photographs.get(_folded(number), [])) for number in numbers]
    numerals: defaultdict[Decimal | None, set[str]] = defaultdict(set)
    for file in files:
        names = without_extension(file).split("/")[-2:]
        for match in filter(None, map(_LEADING_NUMERAL.match, names[:1] if file in views else names)):
            numerals[numeric_value(match[0])].add(match[0])
    require_numbers_intact(numbers, found, lambda number: numerals.get(numeric_value(number), set()))
    return found


def counted_views(files: Collection[str]) -> set[str]:
    """The files whose names only count the photographs in a folder, as 17/1.jpg and 17/2.jpg do beside 18/1.jpg.

    That is so where at least two, and at least half, of the numbered folders side by side hold a number 1.
    """
    sizes = Counter(map(dirname, files))
    numbered = {folder for folder, size in sizes.items() if size <= MOST_VIEWS and re.search(r"\d", basename(folder))}
    with_first = numbered & {dirname(file) for file in files if _FIRST_VIEW.fullmatch(_name(file))}
    siblings, counting = Counter(map(dirname, numbered)), Counter(map(dirname, with_first))
    folders = {folder for folder in numbered if counting[dirname(folder)] >= max(2, siblings[dirname(folder)] / 2)}
    return {file for file in files if dirname(file) in folders}


def _folded(text: str) -> str:
    return tidy(text.casefold())


def _spellings(numbers: Iterable[str]) -> dict[str, str | None]:
    """The number that each way of writing one in a file name stands for. None if it could be several."""
    exact = {number for number in numbers if re.search(r"\d", number)}
    spellings: dict[str, str | None] = {}
    for number in exact:
        for way in {signs.sub(sign, number) for signs in (_NOT_IN_FILE_NAMES, _ANY_SIGNS) for sign in "_-."}:
            spellings[way] = None if way in spellings else number
    return spellings | {number: number for number in exact}


def _owners(files: Collection[str], spellings: Mapping[str, str | None], views: Collection[str]) -> dict[str, str]:
    owners, in_folders = {}, {}
    for file in files:
        *folders, stem = map(_folded, without_extension(file).split("/"))
        if (number := _number_of(stem, spellings)) and not (file in views and number.isdecimal()):
            owners[file] = number
        if folders and not _names_another(stem, folders[-1]):
            folder = _unpadded(folders[-1], spellings) if file in views else folders[-1]
            if number := spellings.get(folder):
                in_folders[file] = number
    # A folder 17 with a photograph of object 25 is a box, unless other such folders have a 25.jpg too.
    uses = Counter(map(_name, in_folders))
    disputed = [file for file, number in in_folders.items() if owners.get(file, number) != number]
    boxes = {in_folders[file] for file in disputed if uses[_name(file)] < 2}
    return owners | {file: number for file, number in in_folders.items() if number not in boxes}


def _unpadded(name: str, spellings: Collection[str]) -> str:
    return name.lstrip("0") if name.isdecimal() and name not in spellings else name


def _names_another(stem: str, number: str) -> bool:
    """Whether a name in an object's folder is that of a part or a neighbour: 1994.1.2 or 1994.12 in 1994.1."""
    if number.isdecimal():
        return stem.startswith(f"{number}.")
    series = number.rstrip("0123456789") or number
    return stem.startswith(series) and _number_of(stem, {number: number}) is None


def _number_of(stem: str, spellings: Mapping[str, str | None]) -> str | None:
    for end in reversed([match.start() for match in _END_OF_NUMBER.finditer(stem)]):
        if (start := _unpadded(stem[:end], spellings)) in spellings:
            return spellings[start] if end == len(stem) or _is_view(stem[end:], stem[:end]) else None
    return None


def _is_view(suffix: str, number: str) -> bool:
    """Whether what follows the number names a photograph of the object, and not a part such as .2, -a or bis."""
    if not (match := _SUFFIX.fullmatch(suffix)):
        return False
    sign, view = match["sign"], match["view"]
    if _WORD.match(view):
        return True
    if "." in sign or not _COUNT_OR_LETTER.fullmatch(view):
        return False
    if sign in number:  # 1994_1_2 may be 1994.1.2
        return bool(_PADDED.match(view)) and not _PADDED.search(number)
    return "_" in sign or "(" in sign or bool(_PADDED.match(view))


def _name(file: str) -> str:
    return basename(without_extension(file)).casefold()


def _without_thumbnails(files: Sequence[str]) -> list[str]:
    """Of files with one name, those nearest the top: a.jpg, and not thumbs/a.jpg."""
    least_depth = {_name(file): file.count("/") for file in sorted(files, key=lambda file: -file.count("/"))}
    return [file for file in files if file.count("/") == least_depth[_name(file)]]
