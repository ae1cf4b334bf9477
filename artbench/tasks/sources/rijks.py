"""The Rijksmuseum Challenge. A sample's id is its row of rijksgt.mat, which is its place among the sorted names."""

import html
import re
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from artbench.base.digests import content_digest
from artbench.base.errors import ArtbenchError, some_of
from artbench.base.memos import memoized
from artbench.base.progress import progress
from artbench.fetch.archives import ARCHIVE_SUFFIXES, Members, open_members
from artbench.fetch.figshare import Article
from artbench.images.sets import RenamedImages
from artbench.tasks.definition import RijksSource
from artbench.tasks.samples import Listing, Sample, Task

LABELS_FORMAT = 1
# By pattern, since the records use namespace prefixes that they may not declare.
CREATOR = re.compile(r"<(?:[\w.-]+:)?creator(?:\s[^>]*)?>([^<]*)</")
NUMBERED = re.compile(r"\d{7}\D")
_PACKED = f"({'|'.join(map(re.escape, ARCHIVE_SUFFIXES))})"


class Part(NamedTuple):
    description: str
    file: re.Pattern[str]
    folders: tuple[str, ...] = ()
    suffix: str = ""


GROUND_TRUTH = Part("rijksgt.mat", re.compile(r"rijksgt\.mat", re.I))
IMAGES = Part(
    "rijksimg.tar or jpg2/",
    re.compile(f"rijks(img|jpg){_PACKED}", re.I),
    ("jpg2", "jpg", "rijksimg", "rijksjpg"),
    ".jpg",
)
RECORDS = Part("rijksxml.tar or xml2/", re.compile(f"rijksxml{_PACKED}", re.I), ("xml2", "xml", "rijksxml"), ".xml")


class Objects(NamedTuple):
    """The images or the records, with each row's file."""

    members: Members
    names: list[str]

    @property
    def stems(self) -> list[str]:
        return [PurePosixPath(name).stem for name in self.names]


def list_samples(task: Task) -> Listing:
    source = task.source(RijksSource)
    records = _objects(task, RECORDS) if source.label == "creator" else None
    labels = _creators(records) if records else _ground_truth(next(_copies(task, GROUND_TRUTH)), source)

    def open_images() -> RenamedImages:
        images = _objects(task, IMAGES)
        if records and (unmatched := sorted(set(records.stems) - set(images.stems))):
            raise ArtbenchError(
                f"These XML records have no image of the same name: {some_of(unmatched)}.",
                "Use the figshare files under their original names.",
            )
        return RenamedImages(images.members, {str(row): name for row, name in enumerate(images.names)})

    return Listing([Sample(str(row), label, str(row)) for row, label in enumerate(labels) if label], open_images)


def download_bytes(task: Task) -> int:
    source = task.source(RijksSource)
    if task.data:
        return 0
    labels = RECORDS if source.label == "creator" else GROUND_TRUTH
    missing = Article(source.article_url).missing_bytes([labels.file, IMAGES.file])
    return source.download_bytes if missing is None else missing


def creator_of(record: str) -> str:
    """The role and name of a record's only creator, or nothing if it has several or an unknown one."""
    creators = [unicodedata.normalize("NFC", html.unescape(text)).strip() for text in CREATOR.findall(record)]
    return creators[0] if len(creators) == 1 and "anoniem" not in creators[0] and creators[0] != ":" else ""


def _copies(task: Task, part: Part) -> Iterator[Path]:
    """At least one. --data may name the folder with all the files, or any one of them."""
    if not task.data:
        yield Article(task.source(RijksSource).article_url).fetch(part.file, task.definition.licence)
        return
    root = given = Path(task.data).expanduser().absolute()
    while root.is_file() or root.name in IMAGES.folders + RECORDS.folders:
        root = root.parent
    # Unpacking may have put a folder, named after the archive, in between.
    places = [root, *sorted(folder for folder in root.glob("[Rr]ijks*") if folder.is_dir())]
    found = [place / name for name in part.folders for place in places if (place / name).is_dir()]
    found += [file for place in places for file in sorted(place.glob("[Rr]ijks*")) if part.file.fullmatch(file.name)]
    if not found:
        raise ArtbenchError(
            f"{root} does not hold {part.description}.",
            "Point --data at a folder with the figshare files, packed or unpacked (unzip figshare's "
            "'download all' first), or leave it out to download them.",
        )
    # Another copy, say a resized one, may lie beside the one that was named.
    yield from sorted(found, key=lambda path: not path.is_relative_to(given))


def _objects(task: Task, part: Part) -> Objects:
    expected, counts = task.source(RijksSource).objects, []
    for path in _copies(task, part):
        members = open_members(path)
        by_file_name = {name.rpartition("/")[2]: name for name in members.files if name.lower().endswith(part.suffix)}
        if len(by_file_name) == expected:
            _require_original_names(path, by_file_name)
            return Objects(members, [by_file_name[name] for name in sorted(by_file_name)])
        counts.append(f"{path} has {len(by_file_name):,} {part.suffix} files")
    raise ArtbenchError(
        f"{', and '.join(counts)}, instead of {expected:,}.",
        "Labels are matched to files by their place in the whole list, so use a complete copy.",
    )


def _require_original_names(path: Path, names: Iterable[str]) -> None:
    if renamed := sorted(name for name in names if not NUMBERED.match(name)):
        raise ArtbenchError(
            f"Files in {path} lack the seven digits that their names began with: {some_of(renamed, 3)}.",
            "Labels are matched to files by the order of their names, so use figshare's, like 0000001_SK-A-4878.jpg.",
        )


def _creators(records: Objects) -> list[str]:
    def read() -> list[str]:
        creators = {}
        with progress("Reading records", len(records.names)) as bar:
            for name, content in records.members.read(records.names):
                record = content if isinstance(content, bytes) else content.read_bytes()
                creators[name] = creator_of(record.decode(errors="replace"))
                bar.advance()
        return [creators[name] for name in records.names]

    stamps = [records.members.stamp(name) for name in records.names]
    return memoized([LABELS_FORMAT, records.members.origin, records.names, stamps], read, keep=all(stamps))


def _ground_truth(file: Path, source: RijksSource) -> list[str]:
    """Each row's only type or material, or nothing if it has none or several."""
    field = {"type": "T", "material": "M"}[source.label]
    labels = memoized([LABELS_FORMAT, content_digest(file), field], lambda: _read_mat(file, field))
    if len(labels) != source.objects:
        raise ArtbenchError(f"{file} has {len(labels):,} rows instead of {source.objects:,}.", "Download it again.")
    return labels


def _read_mat(file: Path, field: str) -> list[str]:
    import numpy as np
    from scipy.io.matlab import MatReadError, loadmat

    try:
        truth = loadmat(file, variable_names=["gt"], simplify_cells=True)["gt"]
        # A cell is not a flag: it holds the label's place in the object's own list.
        matrix, counts, names = truth[field], truth[f"{field}sum"], truth[f"{field}names"]
    except (MatReadError, zlib.error, OSError, ValueError, TypeError, LookupError, NotImplementedError) as error:
        raise ArtbenchError(
            f"{file} is damaged, or not the Challenge's ground truth ({error}).", "Download it again."
        ) from error
    labels = [""] * len(counts)
    for name, column in zip(names, matrix.T, strict=True):
        for row in np.flatnonzero((column != 0) & (counts == 1)).tolist():
            labels[row] = name if isinstance(name, str) else ""
    return labels
