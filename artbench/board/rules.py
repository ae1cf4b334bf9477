"""What a board's maintainer decides: whose keys are listed or revoked, and which images and weights are real."""

import importlib.metadata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import asyncssh
from asyncssh.sshsig import SSHAllowedSignersEntry
from pydantic import Field

import artbench
from artbench.base.errors import ArtbenchError
from artbench.base.files import PathLike, read_text, read_toml
from artbench.base.records import Digest, Record

SIGNERS_FILE = "allowed_signers"
REVOKED_FILE = "revoked_keys"
ACCEPTED_FILE = "accepted.toml"
RESULTS_FOLDER = "results"
MAX_LIST_BYTES = 4_000_000

SEE_DOCS = "docs/verifying.md gives the format."


class AcceptedData(Record):
    images: tuple[Digest, ...] = ()
    test_rows: Digest | None = None
    """For a task that does not pin its own."""


class AcceptedModel(Record):
    weights: tuple[Digest, ...] = ()
    """For a built-in model that does not pin its own."""


class AcceptedFile(Record):
    format_version: Literal[1] = 1
    results: tuple[Digest, ...] = ()
    """Of the `result.json` of each result that is implausible, and that the maintainer has found to be true."""
    tasks: dict[str, AcceptedData] = Field(default_factory=dict)
    models: dict[str, AcceptedModel] = Field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Board:
    """`Board()` is a user's own: it takes any key, and any copy of a task's images or a model's weights."""

    signers: dict[bytes, list[tuple[str, SSHAllowedSignersEntry]]] | None = None
    """By public key: the principal and the restrictions of each of its lines."""
    revoked: frozenset[bytes] = frozenset()
    accepted: AcceptedFile | None = None

    @classmethod
    def of(cls, signers: PathLike | None, accepted: PathLike | None) -> "Board":
        """Revoked keys are read from beside `signers`. So are the accepted digests, unless they are given.

        Failing both, they are the checkout's, or else those that were installed with artbench.
        """
        accepted = Path(accepted).expanduser() if accepted else None
        if signers is None:
            return cls(accepted=_read_accepted(accepted or _default_accepted_file()))
        signers = Path(signers).expanduser()
        listed, revoked = _read_signers(signers), signers.with_name(REVOKED_FILE)
        beside = signers.with_name(ACCEPTED_FILE)
        accepted = accepted or (beside if beside.exists() else _default_accepted_file())
        return cls(
            signers=listed,
            revoked=_read_revoked(revoked) if revoked.exists() else frozenset(),
            accepted=_read_accepted(accepted),
        )

    def admitting(self, lines: Iterable[str]) -> "Board":
        """The board as it will be once the maintainer has listed newcomers. A key that it knows stays as it is."""
        entries = {line.split()[0]: SSHAllowedSignersEntry(line) for line in lines}
        newcomers = {entry.key.public_data: [(name, entry)] for name, entry in entries.items()}
        return replace(self, signers=newcomers | (self.signers or {}))

    def is_revoked(self, public_key: str) -> bool:
        return key_identity(public_key) in self.revoked

    def principal(self, public_key: str, namespace: str) -> str | None:
        """Whom the key is listed for. None if it is unlisted, revoked, expired or kept for other uses."""
        if self.signers is None or self.is_revoked(public_key):
            return None
        lines = self.signers.get(key_identity(public_key), [])
        return next((name for name, entry in lines if entry.match_options(name, namespace)), None)


def repository_board_folder() -> Path:
    """`leaderboard/` in the checkout that the user stands in, or else in the one that artbench is installed from."""
    if folder := find_board_folder():
        return folder
    raise ArtbenchError(
        f"There is no leaderboard/{SIGNERS_FILE} here or in a folder above.",
        "Run this in a checkout of artbench, or name the folder.",
    )


def _default_accepted_file() -> Path:
    if (folder := find_board_folder()) and (folder / ACCEPTED_FILE).exists():
        return folder / ACCEPTED_FILE
    [installed] = [file for file in importlib.metadata.files("artbench") or () if file.name == ACCEPTED_FILE]
    return Path(str(installed.locate()))


def find_board_folder() -> Path | None:
    roots = [Path.cwd(), *Path.cwd().parents, Path(artbench.__file__).parent.parent]
    return next((root / "leaderboard" for root in roots if (root / "leaderboard" / SIGNERS_FILE).is_file()), None)


def key_identity(public_key: str) -> bytes:
    return asyncssh.import_public_key(public_key).public_data


def _read_signers(path: Path) -> dict[bytes, list[tuple[str, SSHAllowedSignersEntry]]]:
    signers: dict[bytes, list[tuple[str, SSHAllowedSignersEntry]]] = {}
    for number, line in _lines(path):
        try:
            entry = SSHAllowedSignersEntry(line)
        except ValueError as error:
            raise ArtbenchError(
                f"Line {number} of {path} is not a name followed by a public key: {error}.",
                "`artbench key show` prints such a line.",
            ) from error
        if line.startswith("@revoked") or "cert-authority" in entry.options:
            raise ArtbenchError(
                f"Line {number} of {path} has a marker that a board does not take.",
                f"List each signer's own key, and put revoked ones in {path.with_name(REVOKED_FILE)}.",
            )
        signers.setdefault(entry.key.public_data, []).append((line.split()[0].split(",")[0], entry))
    return signers


def _read_revoked(path: Path) -> frozenset[bytes]:
    keys = set()
    for number, line in _lines(path):
        try:
            keys.add(key_identity(line))
        except ValueError as error:
            raise ArtbenchError(
                f"Line {number} of {path} is not a public key.", "Give the key alone, such as `ssh-ed25519 AAAA…`."
            ) from error
    return frozenset(keys)


def _read_accepted(path: Path) -> AcceptedFile:
    return read_toml(path, AcceptedFile, "list of accepted data", SEE_DOCS)


def _lines(path: Path) -> list[tuple[int, str]]:
    lines = enumerate(map(str.strip, read_text(path, "list of keys", MAX_LIST_BYTES).splitlines()), 1)
    return [(number, line) for number, line in lines if line and not line.startswith("#")]
