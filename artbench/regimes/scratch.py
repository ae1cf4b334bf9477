"""`scratch`: the WikiArt paper's training from random weights."""

from artbench.protocol.recipes import SCRATCH_SIZE, TrainingRecipe
from artbench.regimes.optimized import OptimizedRegime

RECIPE = TrainingRecipe(pretrained=False, frozen=False, image_size=SCRATCH_SIZE, batch_size=64, max_epochs=100)

REGIME = OptimizedRegime(
    name="scratch",
    title="From scratch",
    description="The network is trained from random weights.",
    recipes={1: RECIPE},
    rate_key="scratch",
    typical_epochs=100,
)
