"""`ots`: the transfer paper's off-the-shelf learning."""

from artbench.protocol.recipes import PRETRAINED_SIZE, TrainingRecipe
from artbench.regimes.optimized import OptimizedRegime

RECIPE = TrainingRecipe(
    pretrained=True, frozen=True, image_size=PRETRAINED_SIZE, batch_size=256, max_epochs=1000, patience=10
)

REGIME = OptimizedRegime(
    name="ots",
    title="Off the shelf",
    description="The pretrained network stays frozen, and a linear head is trained on its features.",
    recipes={1: RECIPE},
    rate_key="ots",
    typical_epochs=150,
)
