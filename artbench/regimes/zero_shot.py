"""`zero-shot`: an image–text model reads the classes' names, and nothing is learnt."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from artbench.base.errors import ArtbenchError, Unsuited
from artbench.plugins.contract import ModelSpec
from artbench.plugins.registry import Found
from artbench.protocol.recipes import PRETRAINED_SIZE, Recipe
from artbench.regimes.regime import Regime

if TYPE_CHECKING:
    from artbench.training.fitting import Fit, FoldData

PLACEHOLDER = "{}"


@dataclass(frozen=True, kw_only=True)
class ZeroShotRecipe(Recipe):
    prompt: str
    display_names: Mapping[str, str] | None = None

    def text_of(self, label: str) -> str:
        name = (self.display_names or {}).get(label, label.replace("_", " "))
        return self.prompt.replace(PLACEHOLDER, name)


class ZeroShot(Regime[ZeroShotRecipe]):
    uses_labels = False
    has_weights = False
    task_settings = ("prompt", "display_names")

    def refusal(self, recipe: ZeroShotRecipe, model: Found[ModelSpec]) -> ArtbenchError | None:
        if model.spec.text_side is None:
            return Unsuited(
                f"{model.name} has no text side, which {self.name} needs.",
                "Choose an image–text model, such as clip_b_32, clip_b_16 or siglip2_b_16.",
            )
        if PLACEHOLDER not in recipe.prompt:
            return ArtbenchError(
                f"The prompt {recipe.prompt!r} has no place for a class's name.",
                f"Put {PLACEHOLDER} where the name goes, as in 'a painting in the style of {PLACEHOLDER}.'",
            )
        return None

    def libraries(self, model: ModelSpec) -> Sequence[str]:
        return [*model.libraries, *(model.text_side.libraries if model.text_side else ())]

    def learn(self, recipe: ZeroShotRecipe, data: "FoldData") -> "Fit":
        from artbench.training.fitting import Fit
        from artbench.training.text_heads import text_head

        return Fit(text_head(data, tuple(map(recipe.text_of, data.class_names))))


REGIME = ZeroShot(
    name="zero-shot",
    title="Zero-shot",
    description="Nothing is trained: the model’s text side reads the names of the classes.",
    recipes={2: ZeroShotRecipe(pretrained=True, frozen=True, image_size=PRETRAINED_SIZE, prompt="a picture of {}.")},
)
