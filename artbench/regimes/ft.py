"""`ft`: the transfer paper's fine-tuning."""

from artbench.protocol.recipes import PRETRAINED_SIZE, Plateau, TrainingRecipe
from artbench.regimes.optimized import OptimizedRegime

RECIPE = TrainingRecipe(
    pretrained=True,
    frozen=False,
    image_size=PRETRAINED_SIZE,
    batch_size=32,
    max_epochs=200,
    patience=10,
    plateau=Plateau(factor=0.1, patience=2, min_lr=5e-7),
    head_dropout=0.2,
    label_smoothing=0.1,
    flip=True,
    rotation_degrees=10.0,
)

REGIME = OptimizedRegime(
    name="ft",
    title="Fine-tuned",
    description="Every weight of the pretrained network is trained further.",
    recipes={1: RECIPE},
    rate_key="ft",
    typical_epochs=20,
)
