"""The images that `predict` and `explain` are given."""

from pathlib import Path

from artbench.base.errors import ArtbenchError, some_of
from artbench.base.files import Locations, listed
from artbench.base.folders import portable_name
from artbench.images.finding import find_images


def named_images(locations: Locations) -> dict[str, Path]:
    """Image files, and the images under folders. Those in a single folder are named by their path within it."""
    paths = [Path(location) for location in listed(locations)]
    images: dict[str, Path] = {}
    for given in paths:
        path, name = given.expanduser(), portable_name(given.as_posix())
        if path.is_dir():
            prefix = f"{name}/" if len(paths) > 1 and name != "." else ""
            images |= {prefix + inner: file for inner, file in find_images(path).items()}
        elif path.is_file():
            images[name] = path
        else:
            raise ArtbenchError(f"There is no image or folder {path}.", "Check the path.")
    if not images:
        raise ArtbenchError(f"There are no images in {some_of(paths)}.", "Give image files, or a folder with some.")
    return images
