"""Building an open_clip model's encoder and text head."""

import logging
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from artbench import ArtbenchError, Backbone, BuildRequest
from artbench_zoo.checkpoint_files import SAVE_AGAIN, read_tensors
from artbench_zoo.checkpoints import misfit
from artbench_zoo.extras import OPEN_CLIP
from artbench_zoo.families import family_of
from artbench_zoo.open_clip_models import OpenClipNetwork
from artbench_zoo.towers import CosineHead, ImageTower

open_clip = OPEN_CLIP.load()
# It would say of every model that its weights are random, just before they are loaded.
logging.getLogger("open_clip.factory").addFilter(lambda record: "initialized randomly" not in record.getMessage())


class OpenClipTower(ImageTower):
    def forward(self, images: Tensor) -> Tensor:
        embeddings: Tensor = self.model.encode_image(images, normalize=False)
        return embeddings


def build_backbone(network: OpenClipNetwork, request: BuildRequest) -> Backbone:
    backbone, _ = OpenClipTower(_create(network, request)).as_backbone(request.image_size)
    return backbone


@torch.no_grad()
def build_text_head(network: OpenClipNetwork, request: BuildRequest, texts: Sequence[str], projects: bool) -> nn.Module:
    model, tokens = _create(network, request).eval(), open_clip.get_tokenizer(network.architecture)(list(texts))
    return CosineHead(model.encode_text(tokens), model, model.visual.proj if projects else None)


def image_family(config: dict[str, Any]) -> str:
    with torch.device("meta"):
        return family_of(open_clip.model._build_vision_tower(config["embed_dim"], config["vision_cfg"]))


def _create(network: OpenClipNetwork, request: BuildRequest) -> Any:
    native = open_clip.get_model_config(network.architecture)["vision_cfg"]["image_size"]
    model = open_clip.create_model(
        network.architecture,
        pretrained_text=False,
        force_quick_gelu=network.quick_gelu,
        force_image_size=None if request.image_size == native else request.image_size,
    )
    if not request.pretrained:
        return model
    if (file := request.checkpoint) is None:
        raise ValueError("pretrained weights must come as a checkpoint")
    if request.checkpoint_key:
        raise ArtbenchError(f"open_clip cannot take :{request.checkpoint_key} out of {file}.", SAVE_AGAIN)
    try:
        open_clip.load_checkpoint(model, str(file), strict=True, weights_only=True)
    except Exception as error:  # torch's unpickler and open_clip's converters raise many kinds
        read_tensors(file)  # has the better message for a file that is damaged or unsafe
        raise misfit(file, str(error).splitlines()[:2][-1].strip().partition(",")[0].rstrip(".")) from error
    return model
