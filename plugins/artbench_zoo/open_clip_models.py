"""`open_clip:NAME/TAG`: a model in open_clip's list. Its entry is remembered, so naming it again imports nothing."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from artbench import ArtbenchError, Backbone, BuildRequest, ModelSpec, Preprocessing, TextSide, memoized
from artbench_zoo.data_sets import data_sets_in
from artbench_zoo.extras import OPEN_CLIP
from artbench_zoo.snapshots import Snapshot

if TYPE_CHECKING:
    from torch import nn

NAME = re.compile(r"open_clip:(?P<architecture>[\w.-]+)(/(?P<tag>[\w.-]+)(@(?P<revision>[\w./-]+))?)?")
WEIGHTS_FILES = ("open_clip_model.safetensors", "open_clip_pytorch_model.bin")
SMALL_FILES = ("open_clip_config.json", "config.json", "README.md")
# Raise it when `_describe` changes.
DESCRIPTION_FORMAT = 1


@dataclass(frozen=True)
class OpenClipNetwork:
    """A model's `build`. Its fields and the weights are what a run's name and its cached features depend on."""

    architecture: str
    quick_gelu: bool
    """Whether the weights were trained with it. open_clip only warns if the architecture's name disagrees."""
    snapshot: Snapshot | None = None

    def __call__(self, request: BuildRequest) -> Backbone:
        from artbench_zoo.open_clip_networks import build_backbone

        return build_backbone(self, request)

    def text_side(self, *, projects: bool = False) -> TextSide:
        """`projects` is for an encoder that stops before CLIP's projection."""

        def build(request: BuildRequest, texts: Sequence[str]) -> "nn.Module":
            from artbench_zoo.open_clip_networks import build_text_head

            return build_text_head(self, request, texts, projects)

        return TextSide(build=build, libraries=(OPEN_CLIP.package,))


def any_open_clip_model(requested: str) -> ModelSpec:
    if not (name := NAME.fullmatch(requested)):
        raise ArtbenchError(
            f"{requested!r} names no model of open_clip's.",
            "Write open_clip:NAME/TAG, such as open_clip:ViT-B-32/openai.",
        )
    architecture, tag = name["architecture"], name["tag"]
    key = ["open_clip", DESCRIPTION_FORMAT, OPEN_CLIP.version(), architecture, tag]
    facts = memoized(key, lambda: _describe(architecture, tag))
    repository, _, file = facts["place"].rpartition("/")
    snapshot = Snapshot.at(repository, name["revision"], SMALL_FILES) if tag else None
    files = [re.sub(r"\.(bin|pth)$", ".safetensors", file), file] if file else WEIGHTS_FILES
    network = OpenClipNetwork(architecture, facts["quick_gelu"], snapshot)
    return ModelSpec(
        name=requested,
        summary=f"open_clip's {architecture}",
        family=facts["family"],
        preprocessing=Preprocessing(mean=tuple(facts["mean"]), std=tuple(facts["std"]), sizes=(facts["size"],)),
        weights=snapshot.weights(files, data_sets_in(tag)) if snapshot else None,
        build=network,
        text_side=network.text_side(),
        libraries=(OPEN_CLIP.package,),
        revision=snapshot.commit if snapshot else None,
    )


def _describe(architecture: str, tag: str | None) -> dict[str, Any]:
    from artbench_zoo.open_clip_networks import image_family, open_clip

    config = open_clip.get_model_config(architecture)
    if config is None or (tag and not open_clip.get_pretrained_cfg(architecture, tag)):
        wanted, known = f"{architecture}/{tag or ''}", ["/".join(each) for each in open_clip.list_pretrained()]
        nearest = " or ".join(f"open_clip:{each}" for each in difflib.get_close_matches(wanted, known, cutoff=0.5))
        raise ArtbenchError(
            f"open_clip has no model named {wanted.rstrip('/')!r}.",
            (f"Did you mean {nearest}? " if nearest else "") + "`open_clip.list_pretrained()` lists them.",
        )
    if "image_size" not in config.get("vision_cfg", {}):
        raise ArtbenchError(f"open_clip's {architecture} takes no images of a fixed size.", "Choose another model.")
    pretrained = open_clip.get_pretrained_cfg(architecture, tag) if tag else {}
    return {
        "place": pretrained.get("hf_hub", ""),
        "quick_gelu": pretrained.get("quick_gelu", False),
        "mean": list(pretrained.get("mean", open_clip.OPENAI_DATASET_MEAN)),
        "std": list(pretrained.get("std", open_clip.OPENAI_DATASET_STD)),
        "size": config["vision_cfg"]["image_size"],
        "family": image_family(config),
    }
