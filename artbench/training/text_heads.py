"""The head that a model's text side makes from one text for each class."""

import torch
from torch import Tensor, nn

from artbench.base.errors import ArtbenchError
from artbench.plugins.blame import blamed_on_spec
from artbench.training.devices import CPU
from artbench.training.fitting import FoldData
from artbench.training.networks import ModelBuilder

SAMPLE_FEATURES = 16


def text_head(data: FoldData, texts: tuple[str, ...]) -> nn.Module:
    assert data.builder
    heads = data.builder.text_heads
    if texts not in heads:
        heads[texts] = _checked_head(data.builder, texts, data.width)
    return heads[texts].to(data.device.target)


def _checked_head(builder: ModelBuilder, texts: tuple[str, ...], width: int) -> nn.Module:
    spec = builder.spec
    assert spec.text_side
    with blamed_on_spec(spec, "fails on its text side"), CPU.seeded(0), torch.no_grad():
        head = spec.text_side.build(builder.request, texts)
        if not isinstance(head, nn.Module):
            raise TypeError(f"the build of a TextSide must return a torch module, not {type(head).__name__}")
        logits, shape = head.eval()(torch.randn(SAMPLE_FEATURES, width)), (SAMPLE_FEATURES, len(texts))
        if not isinstance(logits, Tensor) or logits.shape != shape or not logits.isfinite().all():
            raise ValueError(f"its module must map features of shape {SAMPLE_FEATURES, width} to {shape} finite logits")
    # Of two classes that the model cannot tell apart, one would never be the answer.
    for number, text in enumerate(texts):
        if (alike := logits[:, :number].isclose(logits[:, number, None], atol=1e-6).all(dim=0)).any():
            raise ArtbenchError(
                f"The model {spec.name!r} reads {texts[int(alike.nonzero()[0])]!r} and {text!r} as the same text.",
                "Give the classes different display_names in the task file, or shorten the prompt if it is cut off.",
            )
    return head
