"""Writing the site, or a report, into a folder that may hold an earlier build and a user's own files."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from artbench.base.files import require_replaceable, write_atomically, writing

FILE_LIST = ".artbench-site.json"


def write_files(out: Path, files: Mapping[str, bytes | Path], file_list: str, *, overwrite: bool = True) -> None:
    """Replace the files of an earlier build, and no others, by `files`: contents, or files to copy."""
    require_replaceable([out], is_earlier_output=Path.is_dir)
    root = out.resolve()
    # Only files that are found in the folder count, so the list cannot lead outside it.
    earlier = {root / name for name in _listed_files(root / file_list)} & set(root.rglob("*"))
    folders = {root / folder for name in files for folder in Path(name).parents}
    require_replaceable(folders, is_earlier_output=lambda path: path.is_dir() and not path.is_symlink())
    require_replaceable((root / name for name in files), is_earlier_output=earlier.__contains__)
    require_replaceable(sorted(earlier), is_earlier_output=earlier.__contains__, overwrite=overwrite)
    # Listed first, so that the next build can finish one that was interrupted.
    _list_files(root / file_list, [*files, *(file.relative_to(root).as_posix() for file in earlier)])
    with writing(out):
        for file in earlier:
            file.unlink()
            with suppress(OSError):  # a folder that still holds something stays
                file.parent.rmdir()
        for name, content in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content if isinstance(content, bytes) else content.read_bytes())
    _list_files(root / file_list, files)


def _listed_files(file_list: Path) -> list[str]:
    try:
        return [str(name) for name in json.loads(file_list.read_bytes())["files"]]
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        return []


def _list_files(file_list: Path, names: Iterable[str]) -> None:
    write_atomically(file_list, json.dumps({"files": sorted(set(names))}, indent=1))
