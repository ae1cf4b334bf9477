"""The file patterns of `datasets`, resolved against a list of names, so that no disk or host can be reached."""

import posixpath
from collections.abc import Mapping, Sequence
from contextlib import suppress
from glob import has_magic
from typing import Any

import fsspec
from datasets import DownloadConfig
from datasets.data_files import get_data_patterns, resolve_pattern, sanitize_patterns

from artbench.base.errors import ArtbenchError

PROTOCOL = "artbench-names"
ROOT = "repo/"


class _NamesFileSystem(fsspec.AbstractFileSystem):  # type: ignore[misc]
    """Has files' names and no contents: enough for `glob`."""

    protocol = PROTOCOL
    cachable = False

    def find(self, path: str, *arguments: object, **options: object) -> dict[str, dict[str, str]]:
        return self.storage_options["files"]()  # type: ignore[no-any-return]

    def info(self, path: str, **options: object) -> dict[str, str]:
        if path not in self.find(path):
            raise FileNotFoundError(path)
        return self.find(path)[path]


fsspec.register_implementation(PROTOCOL, _NamesFileSystem)


def files_by_split(names: Sequence[str], config: Mapping[str, Any], title: str) -> dict[str, list[str]]:
    """By a config's `data_dir` and `data_files`. Where it has none, by the split keywords in the names."""

    def inside(*parts: object) -> str:
        path = posixpath.join(*map(str, parts))
        normal = posixpath.normpath(ROOT + path) + "/"
        if path.startswith("/") or "://" in path or "::" in path or not normal.startswith(ROOT):
            raise ArtbenchError(
                f"The card of {title} points at data outside its repo: {path}.", "Give the repo that holds the data."
            )
        return normal[:-1]

    files = {ROOT + name: {"type": "file"} for name in names}
    # A function, since fsspec would hash the whole list for every pattern.
    options = DownloadConfig(storage_options={PROTOCOL: {"files": lambda: files}})
    folder, patterns = config.get("data_dir") or "", {}
    if config.get("data_files") is not None:
        patterns = sanitize_patterns(config["data_files"])
    else:
        with suppress(FileNotFoundError):
            patterns = get_data_patterns(f"{PROTOCOL}://{inside(folder)}", options)

    def matches(pattern: str) -> list[str]:
        path = inside(folder, pattern)
        try:
            found = resolve_pattern(f"{PROTOCOL}://{path}", "", download_config=options)
        except FileNotFoundError:
            if has_magic(path):
                return []
            raise ArtbenchError(
                f"{title} lacks {path.removeprefix(ROOT)}, which its card lists.", "Use a complete copy."
            ) from None
        return [url.removeprefix(f"{PROTOCOL}://{ROOT}") for url in found]

    return {str(split): [name for each in patterns[split] for name in matches(each)] for split in patterns}
