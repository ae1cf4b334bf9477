"""The protocol, as data. A change to a recipe or to the preprocessing raises PROTOCOL_VERSION."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

PROTOCOL_VERSION = 1

OFFICIAL_SEED = 0
OFFICIAL_FRACTIONS = (1.0, 0.56, 0.32, 0.18, 0.1)
DEFAULT_OPTIMIZER = "adam"
TUNING_FACTORS = (0.1, 0.3, 1.0, 3.0, 10.0)


@dataclass(frozen=True, kw_only=True)
class Plateau:
    factor: float
    patience: int
    min_lr: float


@dataclass(frozen=True, kw_only=True)
class Recipe:
    pretrained: bool
    frozen: bool
    image_size: int
    lr: float | None = None
    """Filled in from the optimizer."""
    lr_factors: tuple[float, ...] = (1.0,)
    """Each fold trains at `lr` times each of these, and keeps the lowest validation loss."""
    batch_size: int = 0
    max_epochs: int = 0
    patience: int | None = None
    plateau: Plateau | None = None
    head_dropout: float = 0.0
    label_smoothing: float = 0.0
    flip: bool = False
    rotation_degrees: float = 0.0
    probe_strengths: tuple[float, ...] = ()
    """The values of C for a logistic regression, which then takes the place of the training loop."""

    @property
    def uses_optimizer(self) -> bool:
        return not self.probe_strengths

    @property
    def tunes_lr(self) -> bool:
        return len(self.lr_factors) > 1


RECIPES = {
    "ots": Recipe(pretrained=True, frozen=True, image_size=224, batch_size=256, max_epochs=1000, patience=10),
    "ft": Recipe(
        pretrained=True,
        frozen=False,
        image_size=224,
        batch_size=32,
        max_epochs=200,
        patience=10,
        plateau=Plateau(factor=0.1, patience=2, min_lr=5e-7),
        head_dropout=0.2,
        label_smoothing=0.1,
        flip=True,
        rotation_degrees=10.0,
    ),
    "scratch": Recipe(pretrained=False, frozen=False, image_size=256, batch_size=64, max_epochs=100),
    "probe": Recipe(pretrained=True, frozen=True, image_size=224, probe_strengths=(0.001, 0.003, 0.01, 0.03, 0.1)),
}


def official_recipe(regime: str, sizes: Sequence[int] | None, lr: float | None, tune_lr: bool) -> Recipe:
    """The regime's recipe for a model that takes `sizes` and an optimizer that declares `lr`."""
    recipe = RECIPES[regime]
    size = min(sorted(sizes or [recipe.image_size]), key=lambda size: abs(size - recipe.image_size))
    if not recipe.uses_optimizer:
        return replace(recipe, image_size=size)
    return replace(recipe, image_size=size, lr=lr, lr_factors=TUNING_FACTORS if tune_lr else (1.0,))
