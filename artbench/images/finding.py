"""Finding the images in a folder."""

from collections import Counter
from pathlib import Path, PurePosixPath

from artbench.base.errors import ArtbenchError, some_of
from artbench.base.folders import files_under
from artbench.base.progress import say

IMAGE_SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".heic", ".heif", ".hif", ".j2k", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpf", ".jpg"}
    | {".jpx", ".png", ".ptif", ".tif", ".tiff", ".webp"}
)


def has_image_suffix(name: str) -> bool:
    return PurePosixPath(name).suffix.lower() in IMAGE_SUFFIXES


def find_images(root: Path, *, quiet: bool = False) -> dict[str, Path]:
    """Every image under `root`, by its relative path. Hidden and system files are passed over."""
    if not root.is_dir():
        raise ArtbenchError(f"There is no folder {root}.", "Check the path of the images.")
    images: dict[str, Path] = {}
    others: Counter[str] = Counter()
    for name, path in files_under(root):
        if path.suffix.lower() not in IMAGE_SUFFIXES:
            others[path.suffix.lower() or "no extension"] += 1
        elif images.setdefault(name, path) != path:
            raise ArtbenchError(f"Two files are called {name}, in different Unicode forms.", "Rename one of them.")
    if others and not quiet:
        kinds = some_of([f"{suffix} ({count})" for suffix, count in others.most_common()])
        say(f"Passed over files that are not named as images: {kinds}.")
    return images
