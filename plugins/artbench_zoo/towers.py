"""The two sides of another library's model: an encoder cut out of it, and a head made from its text embeddings."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from artbench import Backbone


class ImageTower(nn.Module):
    """A subclass's `forward` gets pooled features from `model`."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def as_backbone(self, size: int) -> tuple[Backbone, set[str]]:
        """Drops the parts that images never reach, such as a text tower. Also names the tensors that they do reach."""
        with torch.enable_grad():
            features = self.eval()(torch.zeros(1, 3, size, size))
        reached = _leaves(features)
        used = {name for name, each in self.model.named_parameters() if id(each) in reached or not each.requires_grad}
        parts = {name.partition(".")[0] for name, _ in self.model.named_parameters()}
        for part in parts - {name.partition(".")[0] for name in used}:
            delattr(self.model, part)
        used |= {name for name, buffer in self.model.named_buffers() if buffer.is_floating_point()}
        return Backbone(encoder=self.train(), width=features.shape[1]), used


def _leaves(output: Tensor) -> set[int]:
    """The ids of the parameters that `output` was computed from."""
    seen: set[Any] = set()
    waiting = [output.grad_fn]
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += [following for following, _ in node.next_functions]
    return {id(node.variable) for node in seen if hasattr(node, "variable")}


class CosineHead(nn.Module):
    """Logits as CLIP and SigLIP give them: the scaled cosine of an image's embedding with each text's."""

    texts: Tensor
    projection: Tensor | None

    def __init__(self, texts: Tensor, model: Any, projection: Tensor | None = None) -> None:
        """`projection` turns the features into embeddings, if they are not that already."""
        super().__init__()
        scale = model.logit_scale.exp() if hasattr(model, "logit_scale") else 1 / model.temperature
        bias = getattr(model, "logit_bias", None)
        self.scale, self.bias = scale.item(), 0.0 if bias is None else bias.item()
        self.register_buffer("texts", functional.normalize(texts.detach(), dim=1))
        self.register_buffer("projection", None if projection is None else projection.detach().clone())

    def forward(self, features: Tensor) -> Tensor:
        embeddings = features if self.projection is None else features @ self.projection
        logits: Tensor = self.scale * functional.normalize(embeddings, dim=1) @ self.texts.T + self.bias
        return logits
