"""Getting a model's pretrained weights. A run uses the declared ones, the user's file, or stops."""

from pathlib import Path

from artbench.base.errors import ArtbenchError
from artbench.base.memos import remembered_digest
from artbench.plugins.blame import blamed_on
from artbench.plugins.contract import ModelSpec
from artbench.plugins.registry import Found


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
