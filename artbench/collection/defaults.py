"""How `fit` learns unless it is told otherwise. `recommend` tries models in the same way."""

from dataclasses import replace
from typing import TYPE_CHECKING

from artbench.base.memos import memoized
from artbench.base.progress import say
from artbench.protocol.recipes import Framing
from artbench.runner.plan import make_plan

if TYPE_CHECKING:
    from artbench.runner.job import Job

DEFAULT_REGIME = "multilayer"
REGIME_WITHOUT_LAYERS = "probe"
DEFAULT_FRAMING: Framing = "squash"


def with_usable_regime(job: "Job") -> "Job":
    """For a job in the default regime, which a model with no readable layers cannot run."""
    from artbench.training.layers import layer_names  # brings torch

    plan, builder = job.plan, job.builder
    if not plan.regime.uses_layers or plan.model.plugin.builtin:
        return job
    if memoized(["has layers", job.identity.key], lambda: bool(layer_names(builder.build(), builder))):
        return job
    say(f"No layer of {plan.model.name} can be read, so it learns in the regime {REGIME_WITHOUT_LAYERS}.")
    return replace(job, plan=make_plan(replace(plan.options, regime=REGIME_WITHOUT_LAYERS), plan.task))
