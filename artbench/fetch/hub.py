"""Data sets on the Hugging Face Hub, each at one commit. Files are kept in the user's Hugging Face cache."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

import huggingface_hub
from fsspec.spec import AbstractBufferedFile
from huggingface_hub import constants, errors
from huggingface_hub.file_download import repo_folder_name
from huggingface_hub.utils import build_hf_headers, tqdm, validate_repo_id  # type: ignore[attr-defined]

from artbench.base.digests import digest_of
from artbench.base.errors import ArtbenchError
from artbench.base.home import downloads_folder, require_free_space
from artbench.base.memos import read_memo, write_memo
from artbench.base.progress import say
from artbench.fetch.http import TIMEOUT, Checksum, Count, arrived_damaged, side_by_side
from artbench.fetch.retries import Answer, BadAnswer, first_byte_of, httpx, status_of, with_retries

ADDRESS = re.compile(r"(?:hf:(?://datasets/)?)?([^@:/]+(?:/[^@:/]+)?)(?:/([^@:/]+))?(?:@([^:]+))?(?::(.+))?")
COMMIT = re.compile(r"[0-9a-f]{40}")
# Zeros alone are git's way to say that there is no id.
FILE_ID = re.compile(r"(?!0+$)[0-9a-f]{40}([0-9a-f]{24})?")
LEAVES_FOLDER = re.compile(r"^/|^\w:|\\|(^|/)\.\.(/|$)")
LOOKUP_SECONDS = 10
# Reading parts of a smaller file takes longer than downloading it.
WORTH_READING_IN_PART = 1_000_000


class Address(NamedTuple):
    repo: str
    revision: str
    column: str | None
    config: str | None


def parse_address(text: str) -> Address:
    with suppress(errors.HFValidationError):
        if match := ADDRESS.fullmatch(text):
            validate_repo_id(match[1])
            return Address(match[1], match[3] or "main", match[4], match[2])
    raise ArtbenchError(f"{text!r} does not name a Hub data set.", "Write it as hf:org/repo[/config][@revision].")


def require_online(repo: str) -> None:
    if huggingface_hub.is_offline_mode():
        raise ArtbenchError(
            f"HF_HUB_OFFLINE is set, and hf:{repo} is needed from the Hub.",
            "Unset it, or first run `artbench task prepare` where there is a connection.",
        )


def explain(repo: str, error: httpx.HTTPError) -> ArtbenchError:
    name, status, log_in = f"hf:{repo}", status_of(error), "log in with `hf auth login`"
    if isinstance(error, errors.GatedRepoError):
        return ArtbenchError(f"{name} is gated.", f"Accept its terms on its Hub page, then {log_in}.")
    if isinstance(error, errors.RevisionNotFoundError):
        return ArtbenchError(f"{name} has no such revision.", "Check the branch, tag or commit after the @.")
    if isinstance(error, errors.RemoteEntryNotFoundError):
        return ArtbenchError(f"{error.response.url} is missing.", "Try another revision, or tell the repo's owner.")
    if isinstance(error, errors.RepositoryNotFoundError) or status == 404:
        return ArtbenchError(f"There is no data set {name}, or it is private.", f"Check the name, or {log_in}.")
    if status in (401, 403):
        return ArtbenchError(f"The Hub refuses access to {name} (HTTP {status}).", f"Check your token, or {log_in}.")
    if status == 429:
        return ArtbenchError(
            f"The Hub is limiting requests (HTTP 429) for {name}.",
            f"Wait a few minutes and repeat the command, or {log_in} for a higher limit. Finished files are kept.",
        )
    if status is None and not isinstance(error, BadAnswer):
        return ArtbenchError(
            f"Cannot reach the Hub for {name} ({error}).",
            "Check your connection and repeat the command, or give a copy with --data. For a machine that stays "
            "offline, first run `artbench task prepare` on one that shares its ARTBENCH_HOME and HF_HOME.",
        )
    answer = f"HTTP {status}" if status else error
    return ArtbenchError(f"For {name}, the Hub answered with {answer}.", "Try later, or give a copy with --data.")


def _ask(repo: str, request: Callable[[], Answer], *, has_answered: bool = False) -> Answer:
    """A call of the Hub's client, with retries and plain errors."""

    def attempt() -> Answer:
        try:
            return request()
        except json.JSONDecodeError as error:
            if not error.doc:
                raise BadAnswer("nothing") from error
            remedy = "Check for a network's login page, a proxy or HF_ENDPOINT."
            raise ArtbenchError(f"Something other than the Hub answered for hf:{repo}.", remedy) from error
        except (OSError, ValueError, RuntimeError) as error:
            require_online(repo)
            if isinstance(error, OSError) and error.errno:
                remedy = "Free some space, or set HF_HOME to a folder that you can write to."
                raise ArtbenchError(f"Cannot write to the Hugging Face cache: {error}.", remedy) from error
            # The client reports a failed request as "not in the cache", with the reason as the cause.
            reason = error if isinstance(error, httpx.HTTPError) else error.__cause__ or error
            raise reason if isinstance(reason, httpx.HTTPError) else httpx.TransportError(str(reason)) from None

    return with_retries(attempt, partial(explain, repo), has_answered=has_answered)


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
        return sum(self.files[name][0] for name in names if not self._cached(name))

    def fetch(self, names: Iterable[str], terms: str = "") -> dict[str, Path]:
        names = list(names)
        if missing := [name for name in names if not self._cached(name)]:
            size = self.missing_bytes(missing)
            require_free_space(_cache_folder(self.repo), size, "HF_HOME")
            self._require_hub(missing[0])
            side_by_side(self._download, missing, size, terms)
        return {name: self._checked(name) for name in names}

    def open(self, name: str) -> BinaryIO:
        if self.missing_bytes([name]) < WORTH_READING_IN_PART:
            return self.fetch([name])[name].open("rb")
        return cast(BinaryIO, _RemoteFile(self, name, size=self.files[name][0], cache_type="none"))

    def url(self, name: str) -> str:
        return huggingface_hub.hf_hub_url(self.repo, name, repo_type="dataset", revision=self.commit)

    def _require_hub(self, name: str) -> None:
        """On a machine that is offline, the client's download would take minutes to give up."""
        _ask(self.repo, lambda: huggingface_hub.get_hf_file_metadata(self.url(name), timeout=LOOKUP_SECONDS))

    def _places(self, name: str) -> list[Path]:
        """The cache names a file by its commit and by its content, which another commit may have brought."""
        folder, checksum = _cache_folder(self.repo), self.files[name][1]
        return [folder / "snapshots" / self.commit / name, *([folder / "blobs" / checksum.digest] if checksum else [])]

    def _cached(self, name: str) -> Path | None:
        return next((place for place in self._places(name) if place.is_file()), None)

    def _checked(self, name: str) -> Path:
        size, checksum = self.files[name]
        for is_last_try in (False, True):
            file = self._cached(name)
            if file and (checksum.matches(file) if checksum else file.stat().st_size == size):
                return file
            if not is_last_try:
                say(f"{name} is damaged in the Hugging Face cache, so it is downloaded again.")
                self._require_hub(name)
                side_by_side(partial(self._download, force=True), [name], size, "")
        for place in self._places(name):
            place.unlink(missing_ok=True)
        raise arrived_damaged(f"{name} in {self.title}")

    def _download(self, name: str, count: Count, force: bool = False) -> None:
        class Counter(tqdm):  # in place of the client's two bars for each file
            def __init__(self, **options: object) -> None:
                super().__init__(disable=True)  # type: ignore[no-untyped-call]

            update = staticmethod(count)
            update_transfer = set_transfer_postfix_str = staticmethod(lambda *values, **options: None)

        def download() -> None:
            count(0)
            huggingface_hub.hf_hub_download(
                self.repo, name, repo_type="dataset", revision=self.commit, force_download=force, tqdm_class=Counter
            )

        _ask(self.repo, download, has_answered=True)


class _RemoteFile(AbstractBufferedFile):  # type: ignore[misc]
    """Reads parts of a snapshot's file. `HfFileSystem` would take any answer for the part, even the whole file."""

    fs: Snapshot

    def _fetch_range(self, start: int, end: int) -> bytes:
        end = min(end, self.size)
        if self.fs.missing_bytes([self.path]) and (part := _ask(self.fs.repo, lambda: self._part(start, end))):
            return part
        with self.fs.fetch([self.path])[self.path].open("rb") as file:
            file.seek(start)
            return file.read(end - start)

    def _part(self, start: int, end: int) -> bytes | None:
        """None from a host that does not send the very part."""
        url = self.fs.url(self.path)
        headers = build_hf_headers() | {"Accept-Encoding": "identity", "Range": f"bytes={start}-{end - 1}"}
        with huggingface_hub.get_session().stream("GET", url, headers=headers, timeout=TIMEOUT) as response:
            huggingface_hub.hf_raise_for_status(response)
            if first_byte_of(response) != start or response.status_code != 206:
                return None
            return part if len(part := response.read()) == end - start else None


def cached_snapshot(address: str) -> Snapshot | None:
    """For sizes: the Hub is asked only if the Hugging Face cache has the repo, and not twice about a commit."""
    if _cache_folder(parse_address(address).repo).exists():
        with suppress(ArtbenchError):
            return open_hub(address)
    return None


def open_hub(address: str) -> Snapshot:
    """A branch or tag is looked up anew whenever the Hub can be reached. A full commit is looked up once."""
    repo, revision, *_ = parse_address(address)
    manifest = downloads_folder() / "hub" / repo.replace("/", "--") / f"{digest_of(revision)[:32]}.json"
    stored = read_memo(manifest)

    def look_up() -> str:
        try:
            return huggingface_hub.dataset_info(repo, revision=revision, timeout=LOOKUP_SECONDS).sha or ""
        except (httpx.TransportError, errors.OfflineModeIsEnabled):
            if not stored:
                raise
        say(f"The Hub cannot be reached, so {revision} is what it was last time: hf:{repo}@{stored['commit']}.")
        return str(stored["commit"])

    commit = revision if stored and stored["commit"] == revision else _ask(repo, look_up)
    if not COMMIT.fullmatch(commit) or (COMMIT.fullmatch(revision) and commit != revision):
        raise ArtbenchError(f"The Hub gave the commit {commit!r} for {address}.", "Check HF_ENDPOINT, if it is set.")
    if stored and stored["commit"] == commit:
        files = {name: (size, checksum and Checksum(*checksum)) for name, (size, checksum) in stored["files"].items()}
    else:
        files = _list_files(repo, commit) if commit == revision else dict(open_hub(f"{repo}@{commit}").files)
        write_memo(manifest, {"commit": commit, "files": files})
    return Snapshot(repo, commit, files)


def _list_files(repo: str, commit: str) -> dict[str, tuple[int, Checksum | None]]:
    tree = partial(huggingface_hub.list_repo_tree, repo, repo_type="dataset", revision=commit, recursive=True)
    files = [entry for entry in _ask(repo, lambda: list(tree())) if isinstance(entry, huggingface_hub.RepoFile)]
    # Names become paths in the cache, which they must not leave.
    return {file.path: (file.size, _checksum(file)) for file in files if not LEAVES_FOLDER.search(file.path)}


def _checksum(file: huggingface_hub.RepoFile) -> Checksum | None:
    if file.lfs and FILE_ID.fullmatch(file.lfs.sha256):
        return Checksum("sha256", file.lfs.sha256)
    is_pointer = file.lfs or file.xet_hash  # whose git id says nothing of the content
    return Checksum("git", file.blob_id) if FILE_ID.fullmatch(file.blob_id) and not is_pointer else None


def _cache_folder(repo: str) -> Path:
    return Path(constants.HF_HUB_CACHE).expanduser().absolute() / repo_folder_name(repo_id=repo, repo_type="dataset")
