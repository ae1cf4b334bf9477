"""Downloads that show progress, check the disk first, retry, carry on after an interruption and are verified."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from multiprocessing.pool import ThreadPool
from pathlib import Path
from threading import Lock
from typing import Literal, NamedTuple, TypeVar

from artbench.base.digests import file_stamp
from artbench.base.errors import ArtbenchError
from artbench.base.files import writing
from artbench.base.home import require_free_space
from artbench.base.locks import locked
from artbench.base.memos import memoized, remembered_digest
from artbench.base.progress import progress, say
from artbench.base.text import byte_size
from artbench.fetch.retries import BadAnswer, first_byte_of, httpx, status_of, with_retries

Item = TypeVar("Item")
Count = Callable[[int], None]

TIMEOUT = httpx.Timeout(60, connect=10)
SIDE_BY_SIDE = 4


class Checksum(NamedTuple):
    algorithm: Literal["sha256", "md5", "git"]
    digest: str

    def matches(self, path: Path) -> bool:
        if self.algorithm == "sha256":
            return remembered_digest(path) == self.digest
        if self.algorithm == "md5":
            stamp = file_stamp(path)
            return memoized([self, stamp], lambda: _hex_digest(path, "md5"), keep=stamp is not None) == self.digest
        # The Hub's own client never checks these ids, so other hosts of its API may make them from the bytes alone.
        recipes = [("sha1", b"blob %d\0" % path.stat().st_size), ("sha1", b""), ("sha256", b"")]
        return any(_hex_digest(path, *recipe).startswith(self.digest) for recipe in recipes)


def _hex_digest(path: Path, algorithm: str, header: bytes = b"") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.new(algorithm, header, usedforsecurity=False)).hexdigest()


@dataclass(frozen=True, kw_only=True)
class Download:
    url: str
    target: Path
    size: int
    size_is_estimate: bool = False
    checksum: Checksum | None = None

    def beside(self, suffix: str) -> Path:
        return self.target.with_name(f"{self.target.name}.{suffix}")

    def is_sound(self, file: Path) -> bool:
        return self.checksum is None or self.checksum.matches(file)

    @property
    def missing_bytes(self) -> int:
        return 0 if self.target.exists() else max(self.size - _size(self.beside("partial")), 1)


@contextmanager
def get(url: str, headers: Mapping[str, str] | None = None) -> Iterator[httpx.Response]:
    """A response whose body is still to be read."""
    try:
        client = httpx.Client(follow_redirects=True, timeout=TIMEOUT)
    except ValueError as error:
        raise ArtbenchError(f"{error}.", "A proxy's address starts with http, https, socks5 or socks5h.") from error
    with client, client.stream("GET", url, headers=headers) as response:
        yield response


def explain(url: str, error: httpx.HTTPError) -> ArtbenchError:
    remedy = "Repeat the command later: what has arrived is kept. Or give a copy of your own with --data."
    if isinstance(error, BadAnswer):
        return ArtbenchError(f"{url} answered with {error}.", remedy)
    if (status := status_of(error)) is None:
        return ArtbenchError(f"Cannot reach {url} ({error}).", f"Check your connection. {remedy}")
    fault = "is limiting requests (HTTP 429)" if status == 429 else f"answered with HTTP {status}"
    return ArtbenchError(f"{url} {fault}.", remedy)


def side_by_side(fetch: Callable[[Item, Count], object], items: Sequence[Item], size: int, terms: str) -> None:
    """Download the items under one progress bar. Once one has failed, the others end when they next count bytes."""
    done, counting, stopped = 0, Lock(), False

    def count(arrived: int) -> None:
        nonlocal done
        with counting:
            if stopped:
                raise CancelledError
            done += arrived
            bar.update(done // 10**6, max(size, done) // 10**6)

    if terms:
        say(f"Downloading {byte_size(size)}. Terms of use: {terms}")
    # Unlike an executor's, these threads are not waited for at exit, so a stalled host cannot hold up Ctrl-C.
    with progress("Downloading (MB)", None) as bar, ThreadPool(SIDE_BY_SIDE) as pool:
        try:
            list(pool.imap_unordered(lambda item: fetch(item, count), items))
        finally:
            with counting:
                stopped = True


def download_all(downloads: Sequence[Download], terms: str = "") -> None:
    """Afterwards every target is there and has its checksum. Needs no network if that is so already."""
    for download in downloads:
        if download.target.exists() and not download.is_sound(download.target):
            say(f"The stored copy of {download.url} no longer has its checksum, so it is downloaded again.")
            download.target.unlink(missing_ok=True)
    if size := sum(download.missing_bytes for download in downloads):
        require_free_space(downloads[0].target.parent, size)
        side_by_side(_complete, downloads, size, terms)


def _complete(download: Download, count: Count) -> None:
    part = download.beside("partial")
    with locked(download.beside("lock")):
        if download.target.exists():
            return
        with_retries(lambda: _fetch(download, count), partial(explain, download.url), lambda: _size(part))
        if not download.is_sound(part):
            part.unlink()
            raise arrived_damaged(download.url)
        part.replace(download.target)


def arrived_damaged(name: str) -> ArtbenchError:
    return ArtbenchError(
        f"{name} arrived damaged: it does not have its checksum.",
        "It was thrown away: repeat the command. If that fails too, the source has changed: give a copy with --data.",
    )


def _fetch(download: Download, count: Count) -> None:
    part = download.beside("partial")
    # Without a checksum, nothing shows that two attempts got the same bytes.
    start = _size(part) if download.checksum else 0
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-"} if start else {})
    count(0)
    with get(download.url, headers) as response:
        if not (start and response.status_code == 416):  # which says that nothing is left to fetch
            # What has arrived is never overwritten: from a host that starts earlier, those bytes are passed over.
            known = start - first_byte_of(response)
            length = response.headers.get("Content-Length", str(download.size))
            if known < 0:
                raise BadAnswer("the wrong part of the file")
            if response.status_code == 200 and not download.size_is_estimate and length != str(download.size):
                raise BadAnswer(f"{length} bytes in place of the file's {download.size}")
            # Not appended: a process that lost the lock while suspended then only writes the same bytes again.
            with writing(part), part.open("r+b" if start else "wb") as file:
                file.seek(start)
                for block in response.iter_bytes():
                    count(file.write(block[known:]))
                    known = max(known - len(block), 0)
    if _size(part) < download.size and not download.size_is_estimate:
        raise BadAnswer("only a part of the file")


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
