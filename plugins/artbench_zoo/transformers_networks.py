"""Building a transformers model's encoder and text head, with no tensor in use left random."""

import inspect
import re
from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from artbench import Backbone, BuildRequest
from artbench_zoo.checkpoint_files import State, read_tensors
from artbench_zoo.checkpoints import misfit, only_network
from artbench_zoo.snapshots import Snapshot, shards_of
from artbench_zoo.towers import CosineHead, ImageTower
from artbench_zoo.transformers_configs import (
    is_classifier,
    model_class,
    native_size,
    preprocessing,
    quietly,
    read_config,
    reads_text,
    transformers,
)


class TransformersTower(ImageTower):
    """Pools as the model itself does: for its classifier, for its image embedding, or in its `pooler_output`."""

    def __init__(self, model: Any, size: int, takes_bgr: bool) -> None:
        super().__init__(model)
        config, self.takes_bgr = model.config, takes_bgr
        self.method = "get_image_features" if reads_text(config) else "__call__"
        accepted = inspect.signature(model.get_image_features if reads_text(config) else model.forward).parameters
        resized = size != native_size(config) and "interpolate_pos_encoding" in accepted
        self.options = {"interpolate_pos_encoding": True} if resized else {}
        self.has_class_token = any(re.search("cls_token|class_embedding", name) for name in model.state_dict())
        if is_classifier(config):
            for name, layer in list(model.named_modules()):
                if "classifier" in name and isinstance(layer, nn.Linear) and layer.out_features == config.num_labels:
                    model.set_submodule(name, nn.Identity())
        elif hasattr(getattr(model, "pooler", None), "dense"):
            # ViT's dense pooler is untrained in most checkpoints, and some of them store it all the same.
            model.pooler = None

    def forward(self, images: Tensor) -> Tensor:
        output = getattr(self.model, self.method)(
            pixel_values=images.flip(1) if self.takes_bgr else images, **self.options
        )
        pooled: Tensor | None = output.get("logits", output.get("pooler_output"))
        if pooled is not None:
            return pooled.flatten(1)
        states: Tensor = output.last_hidden_state
        if states.ndim == 4:
            return states.mean(dim=(2, 3))
        return states[:, 0] if self.has_class_token else states.mean(dim=1)


def build_backbone(snapshot: Snapshot, request: BuildRequest) -> Backbone:
    with quietly():
        config = read_config(snapshot)
        model, missing = _create(config, request)
        tower = TransformersTower(model, request.image_size, preprocessing(snapshot, config)["takes_bgr"])
        backbone, used = tower.as_backbone(request.image_size)
    _require_none(missing & used, request)
    return backbone


@torch.no_grad()
def build_text_head(snapshot: Snapshot, request: BuildRequest, texts: Sequence[str]) -> nn.Module:
    with quietly():
        config = read_config(snapshot)
        model, missing = _create(config, request)
        _require_none(missing, request)
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            snapshot.repository, revision=snapshot.commit, config=config, trust_remote_code=False
        )
        # SigLIP 2 has only ever seen lower case, and its repositories name a tokenizer that ignores this setting.
        if tokenizer.init_kwargs.get("do_lower_case"):
            texts = [text.lower() for text in texts]
        # SigLIP reads its last position, and so needs the padding that it was trained with.
        padding = "max_length" if "siglip" in config.model_type else True
        length = config.text_config.max_position_embeddings
        tokens = tokenizer(list(texts), padding=padding, max_length=length, truncation=True, return_tensors="pt")
        return CosineHead(model.eval().get_text_features(**tokens).pooler_output, model)


def _create(config: Any, request: BuildRequest) -> tuple[Any, set[str]]:
    """The whole model in fp32, and the tensors that its checkpoint left random."""
    if not request.pretrained:
        return model_class(config)(config), set()
    # Given tensors instead of a folder, transformers looks for no adapter, code or pickle of its own accord.
    model, report = model_class(config).from_pretrained(
        None,
        config=config,
        state_dict=_tensors(request),
        dtype=torch.float32,
        use_kernels=False,
        ignore_mismatched_sizes=True,
        output_loading_info=True,
    )
    # A deeper network of the same family has every tensor that this one needs, and would be cut short.
    layers = {_unnumbered(name, model) for name, _ in model.named_parameters()}
    if surplus := [name for name in report["unexpected_keys"] if _unnumbered(name, model) in layers]:
        raise misfit(request.checkpoint, f"it has layers that the encoder lacks, such as {min(surplus)}")
    return model, {*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])}


def _unnumbered(name: str, model: Any) -> str:
    return re.sub(r"\.\d+\.", ".N.", name.removeprefix(f"{model.base_model_prefix}."))


def _tensors(request: BuildRequest) -> State:
    file, key = request.checkpoint, request.checkpoint_key
    if file is None:
        raise ValueError("pretrained weights must come as a checkpoint")
    state = {name: tensor for shard in shards_of(file) or [file] for name, tensor in read_tensors(shard).items()}
    # In transformers' own files a leading "model." is part of the name, not a training checkpoint's entry.
    return state if key is None and file.suffix in (".safetensors", ".bin", ".json") else only_network(state, file, key)


def _require_none(random: Collection[str], request: BuildRequest) -> None:
    if random:
        reason = f"it would leave {len(random)} of the tensors in use random, such as {min(random)}"
        raise misfit(request.checkpoint, reason)
