"""Downloads that show progress, check the disk first, retry, carry on after an interruption and are verified."""

import hashlib
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from multiprocessing.pool import ThreadPool
from pathlib import Path
from threading import Lock
from typing import Literal, NamedTuple, Protocol, TypeVar

import httpx2

from artbench.base.errors import ArtbenchError
from artbench.base.files import write_atomically, writing
from artbench.base.home import require_free_space
from artbench.base.locks import locked
from artbench.base.progress import Bar, progress, say
from artbench.base.text import byte_size

Answer = TypeVar("Answer")

RETRY_PAUSES: tuple[float, ...] = (0.5, 1, 2, 4)
LONGEST_PAUSE = 60
TIMEOUT_SECONDS = 60
SIDE_BY_SIDE = 4


class Checksum(NamedTuple):
    algorithm: Literal["sha256", "md5", "git"]
    digest: str

    def matches(self, path: Path) -> bool:
        if self.algorithm != "git":
            return _hex_digest(path, self.algorithm) == self.digest
        # The Hub's own client never checks these ids, so other hosts of its API may make them from the bytes alone.
        recipes = [("sha1", b"blob %d\0" % path.stat().st_size), ("sha1", b""), ("sha256", b"")]
        return any(_hex_digest(path, *recipe).startswith(self.digest) for recipe in recipes)


def _hex_digest(path: Path, algorithm: str, header: bytes = b"") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.new(algorithm, header, usedforsecurity=False)).hexdigest()


class Host(Protocol):
    def get(self, url: str, headers: Mapping[str, str]) -> AbstractContextManager[httpx2.Response]:
        """A successful response, with its body still to be read."""

    def explain(self, url: str, error: httpx2.HTTPError) -> ArtbenchError: ...


class Web:
    """Any public host."""

    @contextmanager
    def get(self, url: str, headers: Mapping[str, str]) -> Iterator[httpx2.Response]:
        with httpx2.stream("GET", url, headers=headers, follow_redirects=True, timeout=TIMEOUT_SECONDS) as response:
            yield response.raise_for_status()

    def explain(self, url: str, error: httpx2.HTTPError) -> ArtbenchError:
        own_copy = "or give a copy that you already have with --data."
        if (status := status_of(error)) is None:
            return ArtbenchError(
                f"Cannot reach {url} ({error}).", f"Check your connection and repeat the command, {own_copy}"
            )
        if status == 429:
            return ArtbenchError(
                f"The host of {url} is limiting requests (HTTP 429).",
                "Wait a few minutes, then repeat the command. What has arrived is kept.",
            )
        return ArtbenchError(f"{url} answered with HTTP {status}.", f"Try again later, {own_copy}")


WEB = Web()


@dataclass(frozen=True, kw_only=True)
class Download:
    url: str
    target: Path
    size: int
    """May be an estimate."""
    checksum: Checksum | None = None
    host: Host = WEB

    def beside(self, suffix: str) -> Path:
        return self.target.with_name(f"{self.target.name}.{suffix}")

    @property
    def missing_bytes(self) -> int:
        return 0 if self.target.exists() else max(self.size - _size(self.beside("partial")), 1)


def status_of(error: httpx2.HTTPError) -> int | None:
    response: httpx2.Response | None = getattr(error, "response", None)
    return None if response is None else response.status_code


def with_retries(request: Callable[[], Answer], host: Host, url: str, headway: Callable[[], int] = int) -> Answer:
    """Repeat a request whose failure may pass. An attempt that raised `headway` does not count."""
    pauses, furthest = iter(RETRY_PAUSES), headway()
    while True:
        try:
            return request()
        except httpx2.HTTPError as error:
            if headway() > furthest:
                pauses, furthest = iter(RETRY_PAUSES), headway()
            status, pause = status_of(error), next(pauses, None)
            if pause is None or (status is not None and status < 500 and status not in (408, 429)):
                raise host.explain(url, error) from error
            asked = error.response.headers.get("Retry-After", "") if status else ""  # type: ignore[attr-defined]
            time.sleep(min(int(asked), LONGEST_PAUSE) if asked.isdecimal() else pause)


def download_all(downloads: Iterable[Download], terms: str = "") -> None:
    """Afterwards every target is there and has its checksum. Needs no network if that is so already."""
    wanted = [download for download in downloads if not _is_sound(download)]
    if not wanted:
        return
    needed = sum(download.missing_bytes for download in wanted)
    require_free_space(wanted[0].target.parent, needed)
    if terms:
        say(f"Downloading {byte_size(needed)}. Terms of use: {terms}")
    with progress("Downloading (MB)", None) as bar:
        _Transfer(bar, needed).run(wanted)


class _Transfer:
    def __init__(self, bar: Bar, total: int) -> None:
        self._bar, self._total, self._done = bar, total, 0
        self._counting, self._stopped = Lock(), False

    def run(self, downloads: Sequence[Download]) -> None:
        # Unlike an executor's, these threads are not waited for at exit, so a stalled host cannot hold up Ctrl-C.
        with ThreadPool(SIDE_BY_SIDE) as pool:
            try:
                for _ in pool.imap_unordered(self._complete, downloads):
                    pass
            finally:
                with self._counting:
                    self._stopped = True

    def _complete(self, download: Download) -> None:
        partial = download.beside("partial")
        with locked(download.beside("lock")):
            if download.target.exists():
                return
            with_retries(lambda: self._fetch(download), download.host, download.url, lambda: _size(partial))
            if download.checksum and not download.checksum.matches(partial):
                partial.unlink()
                raise ArtbenchError(
                    f"{download.url} arrived damaged: its checksum is not {download.checksum.digest}.",
                    "It was thrown away: repeat the command. If that fails too, the source has changed.",
                )
            partial.replace(download.target)
            _mark_checked(download)

    def _fetch(self, download: Download) -> None:
        partial = download.beside("partial")
        # Without a checksum, nothing shows that two attempts got the same bytes.
        start = _size(partial) if download.checksum else 0
        headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-"} if start else {})
        self._count(0)
        try:
            with (
                download.host.get(download.url, headers) as response,
                writing(partial),
                partial.open("ab" if response.status_code == 206 else "wb") as file,
            ):
                for block in response.iter_bytes():
                    file.write(block)
                    self._count(len(block))
        except httpx2.HTTPError as error:
            if not (start and status_of(error) == 416):  # which says that nothing was left to fetch
                raise

    def _count(self, size: int) -> None:
        with self._counting:
            if self._stopped:  # Another download has failed. This one keeps what it has.
                raise CancelledError
            self._done += size
            self._bar.update(self._done // 10**6, max(self._total, self._done) // 10**6)


def _is_sound(download: Download) -> bool:
    """A file that has been touched since it was checked is checked again, and dropped if it fails."""
    target, mark = download.target, download.beside("checked")
    if not target.exists():
        return False
    if download.checksum is None or (mark.exists() and mark.read_bytes() == _state(download)):
        return True
    if download.checksum.matches(target):
        _mark_checked(download)
        return True
    say(f"The stored copy of {download.url} no longer has its checksum, so it is downloaded again.")
    target.unlink(missing_ok=True)
    return False


def _mark_checked(download: Download) -> None:
    if download.checksum:
        write_atomically(download.beside("checked"), _state(download))


def _state(download: Download) -> bytes:
    status = download.target.stat()
    return f"{download.checksum} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}".encode()


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
