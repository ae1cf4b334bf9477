"""`hf:ORG/REPO`: a model in transformers' format. What it is like is remembered, so naming it again imports nothing."""

import hashlib
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from artbench import ArtbenchError, Backbone, BuildRequest, ModelSpec, Preprocessing, TextSide, memoized
from artbench_zoo.extras import TRANSFORMERS
from artbench_zoo.snapshots import SHARD_INDEX, Snapshot

if TYPE_CHECKING:
    from torch import nn

NAME = re.compile(r"hf:(?P<repository>[\w.-]+/[\w.-]+)(@(?P<revision>[\w./-]+))?")
CONFIG_FILE = "config.json"
PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")
WEIGHTS_FILES = [name + end for name in ("model.safetensors", "pytorch_model.bin") for end in ("", SHARD_INDEX)]
# Raise it when `describe` changes.
DESCRIPTION_FORMAT = 1


@dataclass(frozen=True)
class TransformersNetwork:
    """A model's `build`. Its fields and the weights are what a run's name and its cached features depend on."""

    snapshot: Snapshot
    config_digest: str

    def __call__(self, request: BuildRequest) -> Backbone:
        from artbench_zoo.transformers_networks import build_backbone

        return build_backbone(self.snapshot, request)


def transformers_text_side(snapshot: Snapshot) -> TextSide:
    def build(request: BuildRequest, texts: Sequence[str]) -> "nn.Module":
        from artbench_zoo.transformers_networks import build_text_head

        return build_text_head(snapshot, request, texts)

    return TextSide(build=build, libraries=(TRANSFORMERS.package,))


def any_transformers_model(requested: str) -> ModelSpec:
    if not (name := NAME.fullmatch(requested)):
        raise ArtbenchError(f"{requested!r} names no repository.", "Write hf:ORG/REPO, or hf:ORG/REPO@REVISION.")
    version = TRANSFORMERS.version()
    snapshot = Snapshot.at(name["repository"], name["revision"], [CONFIG_FILE])
    files = [snapshot.first_file([CONFIG_FILE])]
    with suppress(ArtbenchError):  # `describe` reports it, unless this is no image model in the first place
        files.append(snapshot.first_file(PROCESSOR_FILES))
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()

    def describe() -> dict[str, Any]:
        from artbench_zoo.transformers_configs import describe

        return describe(snapshot)

    facts = memoized(["transformers", DESCRIPTION_FORMAT, version, repr(snapshot), digest], describe)
    return ModelSpec(
        name=requested,
        summary=facts["architecture"],
        family=facts["family"],
        preprocessing=Preprocessing(mean=tuple(facts["mean"]), std=tuple(facts["std"]), sizes=(facts["size"],)),
        weights=snapshot.weights(WEIGHTS_FILES),
        build=TransformersNetwork(snapshot, digest),
        text_side=transformers_text_side(snapshot) if facts["reads_text"] else None,
        libraries=(TRANSFORMERS.package,),
        revision=snapshot.commit,
    )
