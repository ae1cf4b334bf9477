"""The source files that a plugin stands on, other than installed libraries: those that its author may edit."""

import importlib.util
import re
import sysconfig
from collections.abc import Iterable
from pathlib import Path

# By text, so that imports inside functions count. A match that is no import at worst adds a file.
_IMPORT = re.compile(r"(?:^|[;:])[ \t]*(?:from[ \t]+(\w+)[\w.]*[ \t]+import|import[ \t]+([\w., \t]+))", re.MULTILINE)


def is_library(file: str) -> bool:
    """artbench itself counts as one, and so does code that has no file."""
    libraries = Path(sysconfig.get_path("stdlib")), Path(__file__).parents[1]
    return file.startswith("<") or "-packages" in file or any(map(Path(file).is_relative_to, libraries))


def python_files(places: Iterable[str]) -> list[Path]:
    paths = map(Path, places)
    return [file for path in paths for file in (sorted(path.rglob("*.py")) if path.is_dir() else [path])]


def local_imports(files: Iterable[Path]) -> dict[str, list[Path]]:
    """The local modules that these files import, directly or through one another, each with its sources."""
    found: dict[str, list[Path]] = {}
    unread = list(files)
    while unread:
        for single, several in _IMPORT.findall(unread.pop().read_text("utf-8", "replace")):
            for name in [single] if single else re.findall(r"(?:^|,)\s*(\w+)", several):
                if name not in found:
                    found[name] = python_files(place for place in _places_of(name) if not is_library(place))
                    unread += found[name]
    return {name: sources for name, sources in sorted(found.items()) if sources}


def _places_of(name: str) -> list[str]:
    """The file of a top-level module, or the folders of a package, found without importing it."""
    try:
        spec = importlib.util.find_spec(name)
    except ValueError:  # made at run time, like __main__
        return []
    if spec and spec.submodule_search_locations:
        return list(spec.submodule_search_locations)
    return [spec.origin] if spec and spec.origin and spec.has_location else []
