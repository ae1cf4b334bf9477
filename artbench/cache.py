"""`artbench cache`: what is kept between runs. The signing key and results are never part of it."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from artbench.base.home import cache_folder

COMPUTED = ("pixels", "features", "layers", "digests", "models", "reproductions")
DOWNLOADS = "downloads"


@dataclass(frozen=True, kw_only=True)
class CacheUsage:
    folder: Path
    bytes: dict[str, int]


def show_cache() -> CacheUsage:
    """The size of each part of the cache."""
    folder = cache_folder()
    return CacheUsage(folder=folder, bytes={part: _size(folder / part) for part in (*COMPUTED, DOWNLOADS)})


def clear_cache(*, downloads: bool = False) -> CacheUsage:
    """Delete what can be computed again, and the downloaded data too if asked. Returns what was freed.

    Files from the Hub are in the Hugging Face cache, which other programs share, so they stay.
    """
    usage = show_cache()
    freed = {part: size for part, size in usage.bytes.items() if downloads or part != DOWNLOADS}
    for part in freed:
        shutil.rmtree(usage.folder / part, ignore_errors=True)
    return CacheUsage(folder=usage.folder, bytes=freed)


def _size(folder: Path) -> int:
    return sum(file.lstat().st_size for file in folder.rglob("*") if not file.is_dir())
