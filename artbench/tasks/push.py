"""Uploading an export to the Hub."""

from collections.abc import Sequence
from pathlib import Path

import huggingface_hub

from artbench.base.errors import ArtbenchError, some_of
from artbench.fetch.hub import explain, parse_address, require_online
from artbench.fetch.retries import httpx, status_of
from artbench.tasks.definition import TASK_FILE

CARD = "README.md"
SHARDS = "data"


def repo_to_push_to(address: str) -> str:
    repo = parse_address(address).repo
    if not address.endswith(repo) or "/" not in repo:
        raise ArtbenchError(f"--push cannot be {address!r}.", "Give org/repo, with no revision.")
    require_online(repo)
    return repo


def push_export(folder: Path, files: Sequence[str], repo: str, public: bool) -> str:
    """Upload these files alone, in one commit, to a new repo or over an earlier export. Returns its address."""
    api, kept = huggingface_hub.HfApi(library_name="artbench"), f"The export is kept in {folder}."
    try:
        api.create_repo(repo, repo_type="dataset", private=not public, exist_ok=True)
        present = api.list_repo_files(repo, repo_type="dataset")
        if TASK_FILE not in present and (others := [name for name in present if not name.startswith(".")]):
            raise ArtbenchError(f"hf:{repo} holds other files: {some_of(others)}.", f"Push to a new repo. {kept}")
        stale = [name for name in present if name.startswith(f"{SHARDS}/train-") and name not in files]
        operations: list[huggingface_hub.CommitOperation] = [
            *(huggingface_hub.CommitOperationDelete(name) for name in stale),
            *(huggingface_hub.CommitOperationAdd(name, folder / name) for name in files),
        ]
        commit = api.create_commit(repo, operations, commit_message="Export from artbench", repo_type="dataset")
    except httpx.HTTPError as error:
        if status_of(error) in (401, 403):
            raise ArtbenchError(
                f"The Hub does not let you write to {repo}.", f"Log in with `hf auth login` and a write token. {kept}"
            ) from error
        raise ArtbenchError(explain(repo, error).cause, f"Repeat the command to carry on. {kept}") from error
    except (ValueError, RuntimeError) as error:  # a refused card, or a failed transfer
        raise ArtbenchError(f"The upload to {repo} failed: {error}", f"Repeat the command. {kept}") from error
    return f"hf:{repo}@{commit.oid}"
