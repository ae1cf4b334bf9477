"""A plan with its data and weights at hand, and a name that only the same run can have."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from artbench.base.digests import digest_of
from artbench.base.errors import ArtbenchError
from artbench.base.text import slug
from artbench.plugins.contract import Backbone
from artbench.plugins.weights import fetch_weights
from artbench.runner.plan import Plan
from artbench.tasks.definition import official_task
from artbench.tasks.loading import TaskData, list_task, load_task
from artbench.training import plugin_checks
from artbench.training.devices import Device
from artbench.training.identity import Identity, identify_builtin, identify_optimizer, identify_plugin_model
from artbench.training.networks import ModelBuilder, suited_device


@dataclass(frozen=True, kw_only=True)
class Job:
    plan: Plan
    data: TaskData
    builder: ModelBuilder
    identity: Identity

    @property
    def task_name(self) -> str:
        """A copy of a built-in task has that task's name, wherever it came from."""
        table = self.data.table
        return (official_task(table.split, table.digest, table.class_counts) or self.plan.task.definition).name

    @property
    def folds(self) -> tuple[int, ...]:
        return self.plan.folds(self.data.table.split)

    def adapted(self, device: Device) -> Device:
        """The device at the precision that the run asks for, or else at the quickest that its model works in."""
        device = self.plan.adapted(device)
        if self.plan.recipe.precision:
            return device
        return suited_device(self.builder, device, identity_key=self.identity.key)

    @cached_property
    def name(self) -> str:
        """The name of the result's folder. It ends in a digest of all that decides the result, the device aside."""
        plan, options, optimizer = self.plan, self.plan.options, self.plan.optimizer
        decisive: list[object] = [
            [options.protocol, options.regime, plan.recipe.settings(), options.fraction, options.seed, self.folds],
            [
                self.task_name,
                self.data.table.split,
                self.data.table.digest,
                self.data.images_digest,
                self.data.left_out,
            ],
            [plan.model.name, self.identity.key, options.weights is None],
            optimizer and [optimizer.name, identify_optimizer(optimizer)],
            *plan.libraries.items(),
        ]
        decisive += [options.shots] if options.shots else []
        words = [self.task_name, plan.model.name, options.regime]
        words += [optimizer.name] if optimizer else []
        words += ["tuned"] if plan.tunes_lr else []
        words += [f"f{options.fraction}"] if options.fraction != 1 else []
        words += [f"{options.shots}-shot"] if options.shots else []
        return "_".join([*map(slug, words), digest_of(decisive)[:12]])


def prepare_job(plan: Plan, data: TaskData | None = None, checkpoint: Path | None = None) -> Job:
    """Download and decode what the plan needs, cheapest first, so that a failure comes early.

    `data` is the plan's task and `checkpoint` the model's weights, if they are at hand already.
    """
    recipe = plan.recipe
    listing = None if data else list_task(plan.task)
    if listing:
        plan.folds(listing.split)
    file, key = plan.options.weights or (None, None)
    checkpoint = (checkpoint or file or fetch_weights(plan.model)) if recipe.pretrained else None
    builder = ModelBuilder.of(plan.model.spec, recipe.image_size, recipe.pretrained, checkpoint, key).with_digest()
    if plan.model.plugin.builtin:
        with plan.blaming_image_size():
            identity = identify_builtin(builder)
        data = data or load_task(plan.task, [recipe.image_size], listing, recipe.framing)
    else:
        backbone = _checked_plugin_model(plan, builder)
        data = data or load_task(plan.task, [recipe.image_size], listing, recipe.framing)
        identity = identify_plugin_model(builder, backbone, plan.model.plugin, data)
    return Job(plan=plan, data=data, builder=builder, identity=identity)


def _checked_plugin_model(plan: Plan, builder: ModelBuilder) -> Backbone:
    """Refuses a model whose figures would be wrong."""
    if (key := builder.request.checkpoint_key) and not plugin_checks.reads_checkpoint_key(builder):
        raise ArtbenchError(
            f"{plan.model.name} ignores the :{key} in --weights.",
            "Save that network to a file of its own, or make the model's build take it by request.checkpoint_key.",
        )
    if plan.options.weights and not plugin_checks.reads_checkpoint(builder):
        raise ArtbenchError(
            f"{plan.model.name} ignores --weights.", "Make its build load request.checkpoint, or leave out --weights."
        )
    if not plan.recipe.frozen:
        plugin_checks.check_separate_builds(builder)
    return plugin_checks.checked_backbone(builder)
