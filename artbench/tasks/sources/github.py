"""Data in a GitHub repository: its pinned archive, or the user's own copy as a folder or an archive."""

import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from artbench.base.digests import content_digest, digest_of
from artbench.base.errors import ArtbenchError
from artbench.base.home import downloads_folder
from artbench.base.locks import locked
from artbench.fetch.archives import Members, open_members
from artbench.images.sets import RenamedImages
from artbench.tasks.definition import GithubArchive
from artbench.tasks.samples import Task


class _Paths(dict[str, str]):
    """A copy needs only the images that the task selects, so a gap shows when one is asked for."""

    def __missing__(self, name: str) -> str:
        raise ArtbenchError(f"This copy of the data lacks {name}.", "Use a complete one, or leave out --data.")


def open_files(task: Task, wanted: str, own_copy: Callable[[Path], Path] = Path) -> RenamedImages:
    """The files whose paths within the repository match `wanted`, each under the text of its group `name`."""
    if task.data:
        return _wanted_files(open_members(own_copy(Path(task.data).expanduser())), wanted)
    return _wanted_files(open_members(_downloaded(task, wanted)), wanted)


def download_bytes(task: Task) -> int:
    source = task.source(GithubArchive)
    return 0 if task.data or _archive_path(source).exists() else source.download_bytes


def contents_digest(files: RenamedImages) -> str:
    return digest_of({name: content_digest(content) for name, content in files.read(files.names)})


def _wanted_files(members: Members, wanted: str) -> RenamedImages:
    """A folder may hold several repositories, so the subfolder with the most matches is taken for this one."""
    pattern = re.compile(rf"(?P<root>(?:.*?/)??){wanted}")
    roots: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for match in filter(None, map(pattern.fullmatch, members.files)):
        roots[match["root"]][match["name"]] = match[0]
    paths: dict[str, str] = max(roots.values(), key=len, default={})
    return RenamedImages(members, _Paths(paths))


def _archive_path(source: GithubArchive) -> Path:
    return downloads_folder() / f"github-{digest_of(source.contents_digest)[:12]}.zip"


def _downloaded(task: Task, wanted: str) -> Path:
    from artbench.fetch.http import Download, download_all  # brings an HTTP client, which --data does without

    source = task.source(GithubArchive)
    archive = _archive_path(source)
    unchecked = archive.with_suffix(".unchecked.zip")
    with locked(archive.with_suffix(".lock")):
        if archive.exists():
            return archive
        download = Download(url=source.url, target=unchecked, size=source.download_bytes, size_is_estimate=True)
        download_all([download], task.definition.licence)
        if not _holds_pinned_files(unchecked, source, wanted):
            unchecked.unlink()
            raise ArtbenchError(
                f"The archive from {source.url} does not hold the pinned files.",
                "It was thrown away: repeat the command, or give a copy that you already have with --data.",
            )
        return unchecked.rename(archive)


def _holds_pinned_files(archive: Path, source: GithubArchive, wanted: str) -> bool:
    try:
        return contents_digest(_wanted_files(open_members(archive), wanted)) == source.contents_digest
    except ArtbenchError:  # it is damaged, or no archive
        return False
