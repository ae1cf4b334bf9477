"""`ots`: the transfer paper's off-the-shelf learning."""

from dataclasses import replace

from artbench.protocol.recipes import MIN_EPOCH_STEPS, PRETRAINED_SIZE, TrainingRecipe
from artbench.regimes.optimized import OptimizedRegime

RECIPE = TrainingRecipe(
    pretrained=True, frozen=True, image_size=PRETRAINED_SIZE, batch_size=256, max_epochs=1000, patience=10
)

REGIME = OptimizedRegime(
    name="ots",
    title="Off the shelf",
    description="The pretrained network stays frozen, and a linear head is trained on its features.",
    recipes={1: RECIPE, 2: replace(RECIPE, min_epoch_steps=MIN_EPOCH_STEPS)},
    rate_key="ots",
    typical_epochs=150,
)
