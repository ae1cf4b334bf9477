"""What a regime's recipe consists of, and the settings that every official run shares."""

from dataclasses import asdict, dataclass, fields
from typing import Any

# The protocol of new runs. Results of every earlier one are still judged by their own.
PROTOCOL_VERSION = 1

OFFICIAL_SEED = 0
OFFICIAL_FRACTIONS = (1.0, 0.56, 0.32, 0.18, 0.1)
DEFAULT_OPTIMIZER = "adam"
TUNING_FACTORS = (0.1, 0.3, 1.0, 3.0, 10.0)
PRETRAINED_SIZE, SCRATCH_SIZE = 224, 256


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """A regime's settings. A regime adds its own in a subclass, where a default must mean "not in use"."""

    pretrained: bool
    frozen: bool
    image_size: int

    def settings(self) -> dict[str, Any]:
        """Those that are in use, so that a new field changes no earlier run's name or record."""
        values = asdict(self)
        return {field.name: values[field.name] for field in fields(self) if values[field.name] != field.default}


@dataclass(frozen=True, kw_only=True)
class Plateau:
    factor: float
    patience: int
    min_lr: float


@dataclass(frozen=True, kw_only=True)
class TrainingRecipe(Recipe):
    """The settings of the training loop."""

    batch_size: int
    max_epochs: int
    lr: float | None = None
    """Filled in from the optimizer."""
    lr_factors: tuple[float, ...] = (1.0,)
    """Each fold trains at `lr` times each of these, and keeps the lowest validation loss."""
    patience: int | None = None
    plateau: Plateau | None = None
    head_dropout: float = 0.0
    label_smoothing: float = 0.0
    flip: bool = False
    rotation_degrees: float = 0.0
