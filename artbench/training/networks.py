"""Building a plugin's encoder, and putting a head on it."""

from collections import OrderedDict
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch
from torch import Tensor, nn

from artbench.base.digests import digest_of
from artbench.base.errors import ArtbenchError, is_out_of_memory
from artbench.base.memos import memoized, remembered_digest
from artbench.base.progress import say
from artbench.plugins.blame import blamed_on_spec
from artbench.plugins.contract import Backbone, BuildRequest, ModelSpec
from artbench.plugins.registry import builtin_specs
from artbench.training.devices import CPU, HALF_TYPES, Device, cpu_name
from artbench.training.speedups.attention import fuse_attention
from artbench.training.speedups.compiling import FixedShapeCompiler
from artbench.training.speedups.frozen import CPU_BATCH_SIZE, FrozenKernels
from artbench.training.speedups.onednn import fast_kernels, has_onednn

TOLERANCES = {torch.float32: 1e-4, torch.bfloat16: 0.05}


@dataclass(frozen=True)
class ModelBuilder:
    """All that it takes to build one encoder."""

    spec: ModelSpec
    request: BuildRequest
    checkpoint_digest: str | None = None
    """What the weights must still be whenever they are read."""
    text_heads: dict[tuple[str, ...], nn.Module] = field(default_factory=dict, init=False, compare=False)
    """By their texts, so that the folds of a run load the text side once."""

    @classmethod
    def of(
        cls, spec: ModelSpec, image_size: int, pretrained: bool, checkpoint: Path | None = None, key: str | None = None
    ) -> "ModelBuilder":
        return cls(
            spec, BuildRequest(pretrained=pretrained, image_size=image_size, checkpoint=checkpoint, checkpoint_key=key)
        )

    def build(self, seed: int | None = 0) -> Backbone:
        """Any random weights come from `seed`, or for None from torch's own state."""
        checkpoint = self.request.checkpoint
        remedy = f"Check that {checkpoint} holds weights for this model. " if checkpoint else ""
        with (
            blamed_on_spec(self.spec, "could not be built", remedy),
            nullcontext() if seed is None else CPU.seeded(seed),
        ):
            backbone = self.spec.build(self.request)
            if not isinstance(backbone, Backbone) or not isinstance(backbone.encoder, nn.Module):
                raise TypeError("build must return a Backbone whose encoder is a torch module")
        if self.checkpoint_digest and self.checkpoint_digest != self.with_digest().checkpoint_digest:
            raise ArtbenchError(
                f"{checkpoint} changed during the run.", "Repeat the command on a copy that stays as it is."
            )
        return backbone

    def with_digest(self) -> "ModelBuilder":
        file, key = self.request.checkpoint, self.request.checkpoint_key
        digest = remembered_digest(file) if file else None
        # Two networks of one file are different weights.
        return replace(self, checkpoint_digest=digest_of([digest, key]) if key else digest)

    def sample_inputs(self) -> Tensor:
        """Two fixed inputs, for checking and telling apart encoders."""
        size = self.request.image_size
        return torch.rand(2, 3, size, size, generator=torch.Generator().manual_seed(0)) * 4 - 2

    def sample_features(self, backbone: Backbone, images: Tensor | None = None) -> Tensor:
        """The features of a few images, by default the sample inputs, in eval mode."""
        name, inputs = self.spec.name, self.sample_inputs() if images is None else images
        with blamed_on_spec(self.spec, f"fails on {inputs.shape[-1]}-pixel images"):
            with torch.no_grad(), fast_kernels(CPU):
                features: Tensor = backbone.encoder.eval()(inputs)
            if not isinstance(features, Tensor) or features.shape != (len(inputs), backbone.width):
                got = tuple(features.shape) if isinstance(features, Tensor) else type(features).__name__
                raise ValueError(f"its encoder must return a tensor of shape {len(inputs), backbone.width}, not {got}")
        if not features.isfinite().all():
            raise ArtbenchError(f"The model {name!r} gives features that are not numbers.", "Check its weights.")
        return features


def suited_device(
    builder: ModelBuilder, device: Device, encoder: nn.Module | None = None, identity_key: str | None = None
) -> Device:
    """A CPU goes back to fp32 for a model that fails in bf16, as one does that calls NumPy.

    The answer is remembered under `identity_key`, so that a later run need not build the model for it.
    """
    if not device.is_cpu or device.precision == "fp32" or builder.spec in builtin_specs(ModelSpec).values():
        return device

    def works() -> bool:
        tried = builder.build().encoder if encoder is None else encoder
        try:
            with torch.no_grad(), device.autocast():
                return bool(tried.eval()(builder.sample_inputs()).isfinite().all())
        except Exception as error:
            if isinstance(error, MemoryError) or is_out_of_memory(error):  # which says nothing about the model
                raise
            return False

    if memoized(["works in", device.precision, cpu_name(), identity_key], works) if identity_key else works():
        return device
    say(f"{builder.spec.name} does not work in {device.precision}, so it runs in fp32.")
    return replace(device, precision="fp32")


class PlacedEncoder(nn.Module):
    """An encoder on its device, in the quickest memory layout that it accepts. Features come out in fp32."""

    def __init__(self, encoder: nn.Module, builder: ModelBuilder, device: Device, *, frozen: bool = False) -> None:
        super().__init__()
        self.inner = encoder.to(device.target).eval()
        self._spec, self._device, self._frozen = builder.spec, device, frozen
        fuse_attention(self.inner, device, frozen)
        self._kernels = fast_kernels(device)
        self._compiled = FixedShapeCompiler() if device.compiles else None
        self._use_layout(torch.contiguous_format if device.target.type == "mps" else torch.channels_last)
        samples = builder.sample_inputs().to(device.target)
        try:
            with torch.no_grad():
                plain = self._features(samples)
        except Exception:  # as from `.view` on a feature map; any other fault shows again in `forward`
            self._use_layout(torch.contiguous_format)
        else:
            if frozen and has_onednn(device):
                self._try_frozen_kernels(samples, plain)

    def _try_frozen_kernels(self, samples: Tensor, plain: Tensor) -> None:
        """They stay only if this network, on this processor and this torch, gives the plain features with them."""
        dtype, plain_kernels = HALF_TYPES.get(self._device.precision, torch.float32), self._kernels
        self._kernels, agrees = FrozenKernels(dtype), False
        # A whole batch, since its size decides which linear layers are fused.
        rows = torch.arange(CPU_BATCH_SIZE) % len(samples)
        with suppress(Exception), torch.no_grad():
            error = self._features(samples[rows]) - plain[rows]
            agrees = bool(error.norm() <= TOLERANCES[dtype] * plain[rows].norm())
        if not agrees:
            self._kernels = plain_kernels

    def _use_layout(self, layout: torch.memory_format) -> None:
        self._layout = layout
        for parameter in self.inner.parameters():
            if parameter.ndim == 4:
                parameter.data = parameter.data.to(memory_format=layout)

    def forward(self, images: Tensor) -> Tensor:
        # Validation is a small share of the work, and would take a compilation of its own.
        if self._compiled and (self._frozen or self.inner.training) and self._compiled.takes(images):
            with self._device.autocast():
                return self._compiled(self.inner, images.contiguous(memory_format=self._layout)).float()
        precision = self._device.precision
        remedy = "" if precision == "fp32" else f"It ran in {precision}, which --set precision=fp32 turns off. "
        with blamed_on_spec(self._spec, "fails in its forward pass", remedy):
            return self._features(images)

    def _features(self, images: Tensor) -> Tensor:
        with self._device.autocast(), self._kernels:
            features: Tensor = self.inner(images.contiguous(memory_format=self._layout))
        return features.float()


def classifier(builder: ModelBuilder, classes: int, dropout: float, device: Device) -> nn.Module:
    """A fresh network with the parts `encoder`, `dropout` and `head`."""
    backbone = builder.build(seed=None)
    parts = OrderedDict(
        encoder=PlacedEncoder(backbone.encoder, builder, device),
        dropout=nn.Dropout(dropout),
        head=nn.Linear(backbone.width, classes).to(device.target),
    )
    return nn.Sequential(parts)
