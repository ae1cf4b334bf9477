"""What a regime's recipe consists of, and the settings that every official run shares."""

from dataclasses import asdict, dataclass, fields
from typing import Annotated, Any, Literal

from annotated_types import Ge, Gt, Interval, MinLen

# The protocol of new runs. Results of every earlier one are still judged by their own.
PROTOCOL_VERSION = 2

OFFICIAL_SEED = 0
OFFICIAL_FRACTIONS = (1.0, 0.56, 0.32, 0.18, 0.1)
DEFAULT_OPTIMIZER = "adam"
TUNING_FACTORS = (0.1, 0.3, 1.0, 3.0, 10.0)
# Patience and rate cuts count epochs. With shorter ones, noise ends training before it has begun.
MIN_EPOCH_STEPS = 20
PRETRAINED_SIZE, SCRATCH_SIZE = 224, 256

# `--set` holds a value to its field's annotation.
Count = Annotated[int, Ge(0)]
PositiveCount = Annotated[int, Ge(1)]
Positive = Annotated[float, Gt(0)]
NotNegative = Annotated[float, Ge(0)]
BelowOne = Annotated[float, Interval(ge=0, lt=1)]
Candidates = Annotated[tuple[Positive, ...], MinLen(1)]
Framing = Literal["crop", "pad", "squash"]


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """A regime's settings. A regime adds its own in a subclass, where a default must mean "not in use"."""

    pretrained: bool
    frozen: bool
    image_size: Annotated[int, Interval(ge=16, le=2048)]
    framing: Framing = "crop"
    """How an image becomes a square."""
    precision: Literal["fp32", "bf16"] | None = None
    """Of the encoder, in place of the quickest that the device has."""

    def settings(self) -> dict[str, Any]:
        """Those that are in use, so that a new field changes no earlier run's name or record."""
        values = asdict(self)
        return {field.name: values[field.name] for field in fields(self) if values[field.name] != field.default}


@dataclass(frozen=True, kw_only=True)
class WeightedRecipe(Recipe):
    """Of a regime that weighs its images by `FoldData.row_weights`."""

    class_weights: Literal["balanced"] | None = None


@dataclass(frozen=True, kw_only=True)
class Plateau:
    factor: BelowOne
    patience: Count
    min_lr: NotNegative


@dataclass(frozen=True, kw_only=True)
class TrainingRecipe(WeightedRecipe):
    """The settings of the training loop."""

    batch_size: Annotated[int, Ge(2)]
    max_epochs: PositiveCount
    lr: Positive | None = None
    """Filled in from the optimizer."""
    lr_factors: Candidates = (1.0,)
    """Each fold trains at `lr` times each of these, and keeps the lowest validation loss."""
    min_epoch_steps: Annotated[int, Interval(ge=0, le=100_000)] = 0
    """An epoch passes over the training images as often as it takes to have this many steps."""
    patience: PositiveCount | None = None
    plateau: Plateau | None = None
    schedule: Literal["cosine", "constant"] | None = None
    """Takes the place of `plateau`. A cosine reaches zero at `max_epochs`."""
    warmup_epochs: Count = 0
    weight_decay: NotNegative | None = None
    """Takes the place of the optimizer's own."""
    head_dropout: BelowOne = 0.0
    label_smoothing: BelowOne = 0.0
    flip: bool = False
    rotation_degrees: Annotated[float, Interval(ge=0, le=180)] = 0.0
