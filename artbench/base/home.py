"""Where artbench keeps its cache and settings, and how much room is left there."""

import os
import shutil
from pathlib import Path

import platformdirs

from artbench.base.errors import ArtbenchError
from artbench.base.text import byte_size


def downloads_folder() -> Path:
    return cache_folder() / "downloads"


def free_space(folder: Path) -> int:
    return shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.exists())).free


def require_free_space(folder: Path, needed: int, variable: str = "ARTBENCH_HOME") -> None:
    if (free := free_space(folder)) < needed:
        raise ArtbenchError(
            f"This needs {byte_size(needed)} in {folder}, and {byte_size(free)} is free.",
            f"Free some space, or set {variable} to a folder on a larger disk.",
        )


def cache_folder() -> Path:
    home = os.environ.get("ARTBENCH_HOME")
    return Path(home).expanduser().absolute() / "cache" if home else platformdirs.user_cache_path("artbench")


def config_folder() -> Path:
    home = os.environ.get("ARTBENCH_HOME")
    return Path(home).expanduser().absolute() if home else platformdirs.user_config_path("artbench")
