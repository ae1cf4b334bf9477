"""A plan with its data and weights at hand, and a name that only the same run can have."""

import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

from artbench.base.digests import digest_of
from artbench.base.errors import ArtbenchError
from artbench.base.files import writing
from artbench.base.text import slug
from artbench.plugins.weights import fetch_weights
from artbench.protocol.recipes import PROTOCOL_VERSION
from artbench.runner.plan import Plan
from artbench.tasks.definition import official_task
from artbench.tasks.loading import TaskData, list_task, load_task
from artbench.training.devices import Device
from artbench.training.identity import Identity, identify
from artbench.training.learner import Learner
from artbench.training.networks import Blueprint
from artbench.training.plugin_checks import reads_checkpoint


@dataclass(frozen=True, kw_only=True)
class Job:
    plan: Plan
    data: TaskData
    blueprint: Blueprint
    identity: Identity

    @property
    def task_name(self) -> str:
        """A copy of a built-in task has that task's name, wherever it came from."""
        table = self.data.table
        return (official_task(table.split, table.digest, table.class_counts) or self.plan.task.definition).name

    @property
    def name(self) -> str:
        """The name of the result's folder. It ends in a digest of all that decides the result, the device aside."""
        plan, options, optimizer = self.plan, self.plan.options, self.plan.optimizer
        decisive = [
            [PROTOCOL_VERSION, asdict(plan.recipe), options.fraction, options.seed, options.folds],
            [
                self.task_name,
                self.data.table.split,
                self.data.table.digest,
                self.data.images_digest,
                self.data.left_out,
            ],
            [plan.model.name, self.identity.key, options.weights is None],
            optimizer and [optimizer.name, optimizer.plugin.source_digest],
        ]
        words = [self.task_name, plan.model.name, options.regime]
        words += [optimizer.name] if optimizer else []
        words += ["tuned"] * options.tune_lr + [f"f{options.fraction}"] * (options.fraction != 1)
        return "_".join([*map(slug, words), digest_of(decisive)[:12]])

    def learner(self, device: Device) -> Learner:
        return Learner(
            blueprint=self.blueprint,
            identity=self.identity,
            optimizer=self.plan.optimizer.spec if self.plan.optimizer else None,
            recipe=self.plan.recipe,
            keys=self.data.digests,
            labels=self.data.table.labels,
            device=device,
        )


def prepare_job(plan: Plan, data: TaskData | None = None) -> Job:
    """Download and decode what the plan needs, cheapest first, so that a failure comes early.

    `data` is the plan's task, if it is loaded at the plan's image size already.
    """
    recipe = plan.recipe
    listing = None if data else list_task(plan.task)
    checkpoint = (plan.options.weights or fetch_weights(plan.model)) if recipe.pretrained else None
    blueprint = Blueprint.of(plan.model.spec, recipe.image_size, recipe.pretrained, checkpoint)
    identity = identify(blueprint, plan.model.plugin)
    if plan.options.weights and not plan.model.plugin.builtin and not reads_checkpoint(blueprint):
        raise ArtbenchError(
            f"{plan.model.name} ignores --weights.", "Make its build load request.checkpoint, or leave out --weights."
        )
    data = data or load_task(plan.task, [recipe.image_size], listing)
    return Job(plan=plan, data=data, blueprint=blueprint, identity=identity)


def require_writable(out: Path) -> None:
    """Without creating `out`, which a run that is refused later should not leave behind."""
    with writing(out), tempfile.TemporaryFile(dir=next(path for path in (out, *out.parents) if path.exists())):
        pass
