"""Building a timm architecture. timm takes seconds to import, so that waits until something is built."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from artbench import Backbone, BuildRequest


@dataclass(frozen=True)
class Network:
    """A model's `build`. Its fields and the weights are what a run's name and its cached features depend on."""

    architecture: str
    """timm's name for it, with the tag of the weights if it has any."""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    config: Mapping[str, Any] | None = None
    """The `pretrained_cfg` of a model that is not in timm's own registry."""

    def __call__(self, request: BuildRequest) -> Backbone:
        from artbench_zoo.checkpoints import load_whole
        from artbench_zoo.saliency import saliency_for

        size = request.image_size
        if not request.pretrained:
            encoder = self.create(size)
        elif request.checkpoint:
            encoder = load_whole(
                request.checkpoint, request.checkpoint_key, self.outline(size), lambda state: self.create(size, state)
            )
        else:
            raise ValueError("pretrained weights must come as a checkpoint")
        width = getattr(encoder, "head_hidden_size", None) or encoder.num_features
        return Backbone(encoder=encoder, width=width, saliency=saliency_for(encoder))

    def create(self, size: int, state: Mapping[str, Any] | None = None) -> Any:
        """The encoder without a head. timm adapts `state` to it: older key names, and positions for another size."""
        import timm

        config = dict(self.config or vars(timm.models.get_pretrained_cfg(self.architecture)))
        # A class count other than the encoder's makes timm pass over a head, whatever its size.
        config |= {"state_dict": state, "source": None, "custom_load": False, "num_classes": 1}
        sized = {"img_size": size} if config.get("fixed_input_size") else {}
        arguments: dict[str, Any] = {**self.arguments, **sized, "num_classes": 0}
        return timm.create_model(self.architecture, pretrained=state is not None, pretrained_cfg=config, **arguments)

    def outline(self, size: int) -> Any:
        """The encoder with shapes but no values, which takes no memory and little time."""
        import torch

        with torch.device("meta"):
            return self.create(size)
