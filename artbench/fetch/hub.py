"""Data sets on the Hugging Face Hub, each at one commit, with every file checked against the Hub's own checksum."""

import io
import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

import httpx2
import huggingface_hub
from huggingface_hub import errors
from huggingface_hub.utils import build_hf_headers, validate_repo_id  # type: ignore[attr-defined]

from artbench.base.digests import digest_of
from artbench.base.errors import ArtbenchError
from artbench.base.home import downloads_folder
from artbench.base.memos import read_memo, write_memo
from artbench.base.progress import say
from artbench.fetch.http import TIMEOUT_SECONDS, Checksum, Download, download_all, status_of, with_retries

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

ADDRESS = re.compile(r"(?:hf:(?://datasets/)?)?([^@:]+)(?:@([^:]+))?(?::(.+))?")
COMMIT = re.compile(r"[0-9a-f]{40}")
# Zeros alone are git's way to say that there is no id.
FILE_ID = re.compile(r"(?!0+$)[0-9a-f]{40}([0-9a-f]{24})?")
MANIFEST_FORMAT = 1
LOOKUP_SECONDS = 10
# Reading parts of a smaller file takes longer than downloading it.
WORTH_READING_IN_PART = 1_000_000


class Address(NamedTuple):
    repo: str
    revision: str
    column: str | None


def parse_address(text: str) -> Address:
    match = ADDRESS.fullmatch(text)
    try:
        validate_repo_id(match[1] if match else "")
    except errors.HFValidationError as error:
        raise ArtbenchError(
            f"{text!r} does not name a Hub data set.", "Write it as hf:org/repo or hf:org/repo@revision."
        ) from error
    assert match
    return Address(match[1], match[2] or "main", match[3])


@dataclass(frozen=True)
class HubHost:
    repo: str

    @contextmanager
    def get(self, url: str, headers: Mapping[str, str]) -> Iterator[httpx2.Response]:
        headers = {**build_hf_headers(library_name="artbench"), **headers}
        self.require_online()
        with huggingface_hub.get_session().stream("GET", url, headers=headers, timeout=TIMEOUT_SECONDS) as response:
            huggingface_hub.hf_raise_for_status(response)
            yield response

    def require_online(self) -> None:
        if huggingface_hub.is_offline_mode():
            raise ArtbenchError(
                f"HF_HUB_OFFLINE is set, and hf:{self.repo} is needed from the Hub.",
                "Unset it, or first run `artbench task prepare` where there is a connection.",
            )

    def explain(self, url: str, error: httpx2.HTTPError) -> ArtbenchError:
        name, status = f"hf:{self.repo}", status_of(error)
        log_in = "log in with `hf auth login`"
        if isinstance(error, errors.GatedRepoError):
            return ArtbenchError(f"{name} is gated.", f"Accept its terms on its Hub page, then {log_in}.")
        if isinstance(error, errors.RevisionNotFoundError):
            return ArtbenchError(f"{name} has no such revision.", "Check the branch, tag or commit after the @.")
        if isinstance(error, errors.RemoteEntryNotFoundError):
            return ArtbenchError(f"{url} is missing from the Hub.", "Try another revision, or tell the repo's owner.")
        if isinstance(error, errors.RepositoryNotFoundError) or status == 404:
            return ArtbenchError(f"There is no data set {name}, or it is private.", f"Check the name, or {log_in}.")
        if status in (401, 403):
            return ArtbenchError(
                f"The Hub refuses access to {name} (HTTP {status}).", f"Check your token, or {log_in}."
            )
        if status == 429:
            return ArtbenchError(
                f"The Hub is limiting requests (HTTP 429) for {name}.",
                f"Wait a few minutes and repeat the command, or {log_in} for a higher limit. What has arrived is kept.",
            )
        if status is None:
            return ArtbenchError(
                f"Cannot reach the Hub for {name} ({error}).",
                "Check your connection and repeat the command. For a machine that stays offline, first run "
                "`artbench task prepare` on one that shares its ARTBENCH_HOME.",
            )
        return ArtbenchError(f"The Hub answered with HTTP {status} for {url}.", "Try again later.")


@dataclass(frozen=True)
class Snapshot:
    repo: str
    commit: str
    files: Mapping[str, tuple[int, Checksum | None]]

    @property
    def title(self) -> str:
        return f"hf:{self.repo}@{self.commit}"

    @property
    def names(self) -> Collection[str]:
        return self.files.keys()

    def missing_bytes(self, names: Iterable[str]) -> int:
        return sum(self._download(name).missing_bytes for name in names)

    def fetch(self, names: Iterable[str], terms: str = "") -> dict[str, Path]:
        downloads = {name: self._download(name) for name in names}
        download_all(downloads.values(), terms)
        return {name: download.target for name, download in downloads.items()}

    def open(self, name: str) -> BinaryIO:
        download = self._download(name)
        if download.missing_bytes < WORTH_READING_IN_PART:
            return self.fetch([name])[name].open("rb")
        return io.BufferedReader(_RemoteFile(download))

    def _download(self, name: str) -> Download:
        size, checksum = self.files[name]
        # Named by content, so that a new commit costs only the files that it changes.
        target = _folder(self.repo) / digest_of([name, checksum or self.commit])[:32]
        url = huggingface_hub.hf_hub_url(self.repo, name, repo_type="dataset", revision=self.commit)
        return Download(url=url, target=target, size=size, checksum=checksum, host=HubHost(self.repo))


class _RemoteFile(io.RawIOBase):
    def __init__(self, download: Download) -> None:
        self._download, self._position = download, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._download.size)[whence]
        return self._position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        download, view = self._download, memoryview(buffer).cast("B")
        size = min(len(view), download.size - self._position)
        if size <= 0:
            return 0
        part = None if download.target.exists() else with_retries(lambda: self._ask(size), download.host, download.url)
        if part is None:
            download_all([download])
            with download.target.open("rb") as file:
                file.seek(self._position)
                part = file.read(size)
        view[: len(part)] = part
        self._position += len(part)
        return len(part)

    def _ask(self, size: int) -> bytes | None:
        """None from a host that sends only whole files."""
        headers = {"Accept-Encoding": "identity", "Range": f"bytes={self._position}-{self._position + size - 1}"}
        with self._download.host.get(self._download.url, headers) as response:
            return response.read() if response.status_code == 206 else None


def stored_snapshot(address: str) -> Snapshot | None:
    """What the address resolved to when the Hub was last asked."""
    repo, revision, _ = parse_address(address)
    if (manifest := read_memo(_manifest_file(repo, revision))) is None:
        return None
    files = {name: (size, checksum and Checksum(*checksum)) for name, (size, checksum) in manifest["files"].items()}
    return Snapshot(repo, manifest["commit"], files)


def open_hub(address: str) -> Snapshot:
    """A branch or tag is looked up anew whenever the Hub can be reached. A full commit is looked up once."""
    repo, revision, _ = parse_address(address)
    stored, host = stored_snapshot(address), HubHost(repo)
    if stored and stored.commit == revision:
        return stored

    def ask() -> str | None:
        try:
            return huggingface_hub.dataset_info(repo, revision=revision, timeout=LOOKUP_SECONDS).sha or ""
        except (httpx2.TransportError, errors.OfflineModeIsEnabled):
            if stored:
                return None
            host.require_online()
            raise
        except json.JSONDecodeError as error:
            raise ArtbenchError(
                f"Something other than the Hub answered for {address}.",
                "Check for a network's login page, a proxy or HF_ENDPOINT.",
            ) from error

    commit = with_retries(ask, host, address)
    if commit is None:
        assert stored
        say(f"The Hub cannot be reached, so {revision} is taken to be what it was last time: {stored.title}.")
        return stored
    if not COMMIT.fullmatch(commit) or (COMMIT.fullmatch(revision) and commit != revision):
        raise ArtbenchError(f"The Hub gave the commit {commit!r} for {address}.", "Check HF_ENDPOINT, if it is set.")
    snapshot = stored_snapshot(f"{repo}@{commit}") or Snapshot(repo, commit, _list_files(repo, commit))
    if stored != snapshot:
        for name in {commit, revision}:
            write_memo(_manifest_file(repo, name), {"commit": commit, "files": snapshot.files})
    return snapshot


def _list_files(repo: str, commit: str) -> dict[str, tuple[int, Checksum | None]]:
    try:  # The client retries this one itself.
        entries = list(huggingface_hub.list_repo_tree(repo, repo_type="dataset", revision=commit, recursive=True))
    except httpx2.HTTPError as error:
        raise HubHost(repo).explain(f"hf:{repo}", error) from error
    return {file.path: (file.size, _checksum(file)) for file in entries if isinstance(file, huggingface_hub.RepoFile)}


def _checksum(file: huggingface_hub.RepoFile) -> Checksum | None:
    if file.lfs:
        return Checksum("sha256", file.lfs.sha256)
    # The git id of a file that is kept in Xet storage is that of its pointer.
    return Checksum("git", file.blob_id) if FILE_ID.fullmatch(file.blob_id) and not file.xet_hash else None


def _folder(repo: str) -> Path:
    return downloads_folder() / "hub" / repo.replace("/", "--")


def _manifest_file(repo: str, revision: str) -> Path:
    return _folder(repo) / f"{digest_of([MANIFEST_FORMAT, revision])[:32]}.json"
