"""Detached SSH signatures, which `ssh-keygen -Y verify` also accepts."""

import getpass
import os
import sys
from functools import cache
from pathlib import Path

import asyncssh

from artbench.base.errors import ArtbenchError
from artbench.base.files import write_atomically
from artbench.base.home import config_folder
from artbench.base.locks import locked

RESULT_NAMESPACE = "artbench-result"
KEY_VARIABLE = "ARTBENCH_SIGNING_KEY"
PASSPHRASE_VARIABLE = "ARTBENCH_KEY_PASSPHRASE"


def signing_key_file() -> Path:
    own = os.environ.get(KEY_VARIABLE)
    return Path(own).expanduser().absolute() if own else config_folder() / "signing_key"


def signing_key() -> asyncssh.SSHKey:
    """The SSH key that the user names. Otherwise artbench's, made on first use and readable by its owner alone."""
    path = signing_key_file()
    if os.environ.get(KEY_VARIABLE):
        remedy = f"Set {KEY_VARIABLE} to a private SSH key file, and {PASSPHRASE_VARIABLE} if it has a passphrase."
    else:
        remedy = "Restore it, or move it away to have a new one made."
        if not path.exists():
            _make_key(path)
    try:
        return _open_key(path.read_bytes(), os.environ.get(PASSPHRASE_VARIABLE))
    except (OSError, asyncssh.KeyImportError, asyncssh.KeyEncryptionError) as error:
        raise ArtbenchError(f"Cannot read the signing key {path}: {error}.", remedy) from error


def _make_key(path: Path) -> None:
    with locked(path.with_suffix(".lock")):
        if not path.exists():
            write_atomically(path, asyncssh.generate_private_key("ssh-ed25519").export_private_key(), mode=0o600)


@cache  # so that one process asks for a passphrase once
def _open_key(content: bytes, passphrase: str | None) -> asyncssh.SSHKey:
    try:
        return asyncssh.import_private_key(content, passphrase)
    except asyncssh.KeyImportError as error:
        if "Passphrase must be specified" not in str(error) or not sys.stdin.isatty():
            raise
    return asyncssh.import_private_key(content, getpass.getpass("Passphrase of the signing key: "))


def public_key_line(key: asyncssh.SSHKey) -> str:
    """Without the comment, which often holds a user and a host name."""
    return " ".join(key.export_public_key().decode().split()[:2])


def sign(content: bytes, key: asyncssh.SSHKey, namespace: str = RESULT_NAMESPACE) -> bytes:
    return asyncssh.create_sshsig(key, content, namespace=namespace)


def signed_by(public_key: str, content: bytes, signature: bytes, namespace: str = RESULT_NAMESPACE) -> bool:
    try:
        return asyncssh.validate_sshsig(content, signature, "any", f"* {public_key}".encode(), namespace=namespace)
    except ValueError:  # not a key
        return False
