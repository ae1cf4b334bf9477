"""ArtGAN's WikiArt lists and folder. The lists give the file name of each row on the Hub."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import quote

from artbench.base.digests import content_digest
from artbench.base.errors import ArtbenchError, some_of
from artbench.base.home import downloads_folder
from artbench.fetch.http import Checksum, Download, download_all
from artbench.tasks.definition import WikiArtSmallSource, WikiArtSource
from artbench.tasks.samples import Task

# Corrupt in ArtGAN's archive, and not on the Hub.
CORRUPT = (
    "Baroque/rembrandt_woman-standing-with-raised-hands.jpg",
    "Post_Impressionism/vincent-van-gogh_l-arlesienne-portrait-of-madame-ginoux-1890.jpg",
)
GENRES = (
    *("abstract_painting", "cityscape", "genre_painting", "illustration", "landscape", "nude_painting", "portrait"),
    *("religious_painting", "sketch_and_study", "still_life"),
)
NO_GENRE = "Unknown Genre"
USUAL_LIST_BYTES = 1_770_000
# What unzipping, Google Drive and Kaggle each spell in their own way.
FRAGILE = re.compile(r"[^ -&(-~]+")


class Painting(NamedTuple):
    path: str
    genre: str
    splits: dict[str, str]
    """For each pair of lists that has it (style, genre, artist), whether it is in `train` or in `val`."""

    @property
    def style(self) -> str:
        return self.path.partition("/")[0].removesuffix("_Modern")

    @property
    def file_name(self) -> str:
        return self.path.partition("/")[2]

    @property
    def artist(self) -> str:
        return self.file_name.partition("_")[0]


def own_folder(task: Task) -> Path | None:
    """Where the user's own copy of the lists may be."""
    if not task.data:
        return None
    path = Path(task.data).expanduser()
    return path if path.is_dir() else path.parent


def list_downloads(source: WikiArtSource | WikiArtSmallSource, near: Path | None) -> tuple[list[Path], list[Download]]:
    """Each list's file, and the downloads of those that the user's folder does not hold unchanged."""
    files, downloads = [], []
    folders = [near, *near.glob("*/"), *near.glob("*/WikiArt Dataset")] if near else []
    for name, sha256 in source.lists.items():
        copies = [folder / path for folder in folders for path in (name, name.rpartition("/")[2])]
        file = next((copy for copy in copies if copy.is_file() and content_digest(copy) == sha256), None)
        if file is None:
            file = downloads_folder() / "artgan" / content_digest(sha256.encode())[:16]
            url = f"{source.lists_url}/{quote(name)}"
            checksum = Checksum("sha256", sha256)
            downloads.append(
                Download(url=url, target=file, size=USUAL_LIST_BYTES, size_is_estimate=True, checksum=checksum)
            )
        files.append(file)
    return files, downloads


def read_paintings(source: WikiArtSource | WikiArtSmallSource, near: Path | None, terms: str) -> list[Painting]:
    """The Hub's rows: every path at its first appearance in the lists."""
    files, downloads = list_downloads(source, near)
    download_all(downloads, terms)
    genres: dict[str, str] = {}
    splits: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for name, file in zip(source.lists, files, strict=True):
        kind, _, split = PurePosixPath(name).stem.partition("_")
        for line in file.read_text("utf-8").split("\n"):
            path, _, number = line.partition(",")
            if path.endswith(".jpg") and path not in CORRUPT:
                splits[path][kind] = split
                if kind == "genre":
                    genres[path] = GENRES[int(number)]
    return [Painting(path, genres.get(path, NO_GENRE), listed) for path, listed in splits.items()]


def match_files(paintings: Sequence[Painting], wanted: Collection[int], names: Collection[str]) -> dict[int, str]:
    """The file of each wanted row, however its apostrophes and accents were spelled."""
    files: defaultdict[str, list[str]] = defaultdict(list)
    for name in names:
        files[_key(name)].append(name)
    keys = [_key(painting.path) for painting in paintings]
    unclaimed: defaultdict[str, list[str]] = defaultdict(list)
    for key in files.keys() - set(keys):
        unclaimed[key.partition("/")[0]].append(key)

    def candidates(key: str) -> list[str]:
        if key in files or not FRAGILE.search(key):
            return files.get(key, [])
        pattern = re.compile(".{0,24}".join(map(re.escape, FRAGILE.split(key))), re.DOTALL)
        return [name for other in filter(pattern.fullmatch, unclaimed[key.partition("/")[0]]) for name in files[other]]

    found = {row: candidates(keys[row]) for row in sorted(wanted)}
    if missing := [paintings[row].path for row, matches in found.items() if not matches]:
        raise ArtbenchError(
            f"This copy of WikiArt lacks {len(missing):,} of the task's {len(found):,} images: {some_of(missing, 3)}.",
            "Point --data at ArtGAN's whole folder or at the Hub's parquet files, or leave it out to download them.",
        )
    if repeated := next((matches for matches in found.values() if len(matches) > 1), None):
        raise ArtbenchError(
            f"These files could all be the same painting: {some_of(repeated)}.",
            "Keep one of them, or point --data at the folder of one copy.",
        )
    return {row: matches[0] for row, matches in found.items()}


def _key(path: str) -> str:
    """The style's folder and the file's name, whatever lies above them."""
    return "/".join(path.lower().split("/")[-2:]).replace("_modern/", "/")
