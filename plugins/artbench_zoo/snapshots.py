"""A Hub repository at one commit. Its files are read from the cache, and downloaded only if they are not there."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from artbench import ArtbenchError, Weights

SHARD_INDEX = ".index.json"


@dataclass(frozen=True)
class Snapshot:
    repository: str
    commit: str

    @classmethod
    def at(cls, repository: str, revision: str | None, files: Sequence[str]) -> "Snapshot":
        """The commit comes with the first of these small files that exists. Offline, it is the one last seen."""
        from huggingface_hub import hf_hub_download
        from huggingface_hub.errors import EntryNotFoundError

        with _downloading(files[0], repository + (f"@{revision}" if revision else "")):
            for name in files[:-1]:
                with suppress(EntryNotFoundError):
                    return cls(repository, Path(hf_hub_download(repository, name, revision=revision)).parent.name)
            return cls(repository, Path(hf_hub_download(repository, files[-1], revision=revision)).parent.name)

    def _file(self, name: str) -> Path | None:
        """None if the commit has no such file."""
        from huggingface_hub import hf_hub_download, try_to_load_from_cache
        from huggingface_hub.errors import RemoteEntryNotFoundError

        if known := try_to_load_from_cache(self.repository, name, revision=self.commit):
            return Path(known) if isinstance(known, str) else None
        with _downloading(name, self.repository), suppress(RemoteEntryNotFoundError):
            return Path(hf_hub_download(self.repository, name, revision=self.commit))
        return None

    def first_file(self, names: Sequence[str]) -> Path:
        """Offline, or through a mirror, a file that does not exist looks like a failed download."""
        failures = []
        for name in names:
            try:
                if file := self._file(name):
                    return file
            except ArtbenchError as error:
                failures.append(error)
        lacking = f"hf:{self.repository} has no {' or '.join(names)}."
        raise failures[0] if failures else ArtbenchError(lacking, "Check the id and the revision.")

    def weights(self, files: Sequence[str], trained_on: str | None = None) -> Weights:
        """`files` are the same weights in different formats. Of a sharded checkpoint, the index stands for all."""

        def fetch() -> Path:
            file = self.first_file(files)
            for shard in shards_of(file):
                self.first_file([shard.name])
            return file

        source = f"hf:{self.repository}"
        return Weights(source=source, revision=self.commit, licence=self._licence(), trained_on=trained_on, fetch=fetch)

    def _licence(self) -> str:
        from huggingface_hub import metadata_load
        from yaml import YAMLError

        with suppress(ArtbenchError, YAMLError, ValueError):  # no model card, or a broken one
            return str((metadata_load(self.first_file(["README.md"])) or {}).get("license") or "unknown")
        return "unknown"


def shards_of(file: Path) -> list[Path]:
    """The files that an index lists, which lie beside it. Any other checkpoint has none."""
    if not file.name.endswith(SHARD_INDEX):
        return []
    return [file.with_name(name) for name in sorted(set(json.loads(file.read_bytes())["weight_map"].values()))]


@contextmanager
def _downloading(name: str, place: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the Hub's client has many kinds, for a bad id, a refusal or no connection
        raise ArtbenchError(
            f"{name} could not be downloaded from hf:{place} ({type(error).__name__}).",
            "Check the id and your connection. For a private or gated repository, run `hf auth login`.",
        ) from error
