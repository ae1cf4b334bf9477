"""The built-in models and optimizers. They use the same hooks as any other plugin."""

from artbench import ModelSpec, OptimizerSpec, hookimpl
from artbench_zoo.models import MODELS
from artbench_zoo.open_clip_models import any_open_clip_model
from artbench_zoo.optimizers import OPTIMIZERS
from artbench_zoo.transformers_models import any_transformers_model


@hookimpl
def artbench_models(requested: str | None) -> list[ModelSpec]:
    if requested and requested.startswith("timm:"):
        from artbench_zoo.timm_models import any_timm_model

        return [any_timm_model(requested)]
    if requested and requested.startswith("hf:"):
        return [any_transformers_model(requested)]
    if requested and requested.startswith("open_clip:"):
        return [any_open_clip_model(requested)]
    return MODELS


@hookimpl
def artbench_optimizers(requested: str | None) -> list[OptimizerSpec]:
    if requested and requested.startswith("timm:"):
        from artbench_zoo.timm_optimizers import any_timm_optimizer

        return [any_timm_optimizer(requested)]
    return OPTIMIZERS
