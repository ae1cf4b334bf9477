"""`artbench key show`."""

import re
from dataclasses import dataclass
from pathlib import Path

from artbench.base.digests import digest_of
from artbench.base.errors import ArtbenchError
from artbench.board.statements import STATEMENT_NAMESPACE
from artbench.results.signing import RESULT_NAMESPACE, public_key_line, signing_key, signing_key_file


@dataclass(frozen=True, kw_only=True)
class ShownKey:
    line: str
    """For a board's `allowed_signers`."""
    public_key: str
    fingerprint: str
    file: Path
    """Where the private key is."""


def show_key(*, name: str | None = None) -> ShownKey:
    """The key that signs this user's results, made now if there is none. A board shows `name` as the signer."""
    if name is not None and not re.fullmatch(r"\w[\w.@+-]*", name):
        raise ArtbenchError(
            f"{name!r} cannot name a signer.", "Give one word, such as a GitHub name or an email address."
        )
    key = signing_key()
    public_key = public_key_line(key)
    return ShownKey(
        line=signer_line(public_key, name),
        public_key=public_key,
        fingerprint=key.get_fingerprint(),
        file=signing_key_file(),
    )


def signer_line(public_key: str, name: str | None = None) -> str:
    """Without a name the key gets one of its own, which says nothing about its owner."""
    principal = name or f"key-{digest_of(public_key)[:8]}"
    return f'{principal} namespaces="{RESULT_NAMESPACE},{STATEMENT_NAMESPACE}" {public_key}'
