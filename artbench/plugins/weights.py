"""Getting a model's pretrained weights. A run uses the declared ones, the user's file, or stops."""

from pathlib import Path
from typing import NamedTuple

from artbench.base.errors import ArtbenchError
from artbench.base.folders import portable_name
from artbench.base.memos import remembered_digest
from artbench.plugins.blame import blamed_on
from artbench.plugins.contract import ModelSpec
from artbench.plugins.registry import Found


class OwnWeights(NamedTuple):
    """What `--weights FILE[:KEY]` names."""

    file: Path
    key: str | None = None

    @classmethod
    def of(cls, given: Path) -> "OwnWeights":
        """A file that exists wins. Only the last part of the path is split, so a Windows drive is never a key."""
        name, _, key = given.name.rpartition(":")
        if name and key and not given.is_file():
            return cls(given.parent / name, key)
        return cls(given)

    @property
    def public_name(self) -> str:
        """Without its folder, which would give the user away."""
        return portable_name(self.file.name) + (f":{self.key}" if self.key else "")


def fetch_weights(model: Found[ModelSpec]) -> Path | None:
    """None for a model whose `build` gets the weights itself."""
    weights = model.spec.weights
    if weights is None or weights.fetch is None:
        return None
    with blamed_on(
        f"The weights of {model.name} could not be downloaded from {weights.source}",
        "Check your connection and repeat the command, or give a local checkpoint with --weights.",
    ):
        file = Path(weights.fetch())
        digest = remembered_digest(file)
    if not digest.startswith(weights.sha256 or ""):
        raise ArtbenchError(
            f"The weights of {model.name} have the SHA-256 {digest} instead of {weights.sha256}.",
            f"Delete {file.resolve()} and repeat the command to download them again.",
        )
    return file
