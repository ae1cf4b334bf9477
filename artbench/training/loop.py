"""The one training loop. A regime is a recipe fed to it."""

import math
import time
from dataclasses import asdict, dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from artbench.base.digests import digest_of
from artbench.base.errors import Diverged
from artbench.base.progress import Bar, say
from artbench.plugins.contract import OptimizerSpec
from artbench.plugins.registry import blamed_on
from artbench.protocol.recipes import Recipe
from artbench.tasks.table import Rows
from artbench.training.checkpoints import Checkpoint
from artbench.training.devices import Device
from artbench.training.inputs import Inputs, augment, draw_transforms
from artbench.training.networks import CHECK_PLUGIN

BATCH_NORM_REFRESH_BATCHES = 50


@dataclass(frozen=True, kw_only=True)
class Lesson:
    """What a network may learn from. The test rows are not in it."""

    recipe: Recipe
    inputs: Inputs
    labels: Rows
    train: Rows
    validation: Rows
    device: Device
    seed: int


@dataclass
class History:
    train_loss: list[float] = field(default_factory=list)
    validation_loss: list[float] = field(default_factory=list)
    validation_accuracy: list[float] = field(default_factory=list)
    seconds: float = 0.0

    @property
    def epochs(self) -> int:
        return len(self.validation_loss)

    @property
    def best_epoch(self) -> int:
        """Counted from 1; 0 before the first."""
        return self.validation_loss.index(min(self.validation_loss)) + 1 if self.epochs else 0

    def out_of_patience(self, recipe: Recipe) -> bool:
        return recipe.patience is not None and self.epochs - self.best_epoch >= recipe.patience


def derived_seed(*parts: object) -> int:
    return int(digest_of(parts)[:15], 16)


@torch.no_grad()
def logits(network: nn.Module, inputs: Inputs, rows: Rows, batch_size: int) -> Tensor:
    network.eval()
    return torch.cat([network(inputs(batch)) for batch in torch.from_numpy(rows).split(batch_size)])


class Training:
    """Trains one network at one rate, and leaves it with the weights of its lowest validation loss."""

    def __init__(self, network: nn.Module, optimizer: OptimizerSpec, lr: float, lesson: Lesson) -> None:
        self.network, self.lesson, self.lr = network, lesson, lr
        with blamed_on(f"The optimizer {optimizer.name!r} could not be built", CHECK_PLUGIN):
            self.optimizer = optimizer.build([each for each in network.parameters() if each.requires_grad], lr)
        plateau = lesson.recipe.plateau
        self.schedule = plateau and torch.optim.lr_scheduler.ReduceLROnPlateau(self.optimizer, **asdict(plateau))
        self.scaler = torch.amp.GradScaler(lesson.device.target.type, enabled=lesson.device.precision == "fp16")
        self.labels = torch.from_numpy(lesson.labels)
        self.history = History()
        self.best_weights: dict[str, Tensor] = {}
        self.steps_into_epoch = 0
        # Summed on the device, so that the host never waits for a step to finish.
        self.loss_sum = torch.zeros((), device=lesson.device.target)

    def run(self, bar: Bar, checkpoint: Checkpoint | None = None) -> History:
        recipe = self.lesson.recipe
        if checkpoint and (state := checkpoint.load()):
            self._restore(state)
        self._clock = time.perf_counter()
        while self.history.epochs < recipe.max_epochs and not self.history.out_of_patience(recipe):
            batches = self._batches()
            self._set_mode("train")
            for rows, transforms in batches[self.steps_into_epoch :]:
                self.step(rows, transforms)
                self.steps_into_epoch += 1
                if not recipe.frozen:
                    self._show(bar, len(batches))
                if checkpoint and checkpoint.due:
                    checkpoint.save(self._state())
            self._end_epoch(batches)
            self._show(bar, len(batches))
        self.network.load_state_dict(self.best_weights)
        self._count_time()
        return self.history

    def step(self, rows: Tensor, transforms: Tensor | None) -> None:
        loss = self._loss(self.network(self._inputs(rows, transforms)), rows)
        self.optimizer.zero_grad()
        self.scaler.scale(loss).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        # In fp16 the scaler skips a step that overflowed, which is not divergence.
        counted = loss.detach().nan_to_num(0, 0, 0) if self.scaler.is_enabled() else loss.detach()
        self.loss_sum.add_(counted, alpha=len(rows))

    def _batches(self) -> list[tuple[Tensor, Tensor | None]]:
        """This epoch's order and augmentation follow from the seed alone, so a resumed epoch draws the same."""
        recipe, train = self.lesson.recipe, torch.from_numpy(self.lesson.train)
        generator = torch.Generator().manual_seed(derived_seed(self.lesson.seed, self.history.epochs))
        rows = train[torch.randperm(len(train), generator=generator)].split(recipe.batch_size)
        drawn = draw_transforms(recipe, len(train), generator)
        transforms = [None] * len(rows) if drawn is None else drawn.split(recipe.batch_size)
        batches = list(zip(rows, transforms, strict=True))
        return batches[:-1] if len(rows[-1]) == 1 < len(rows[0]) else batches

    def _inputs(self, rows: Tensor, transforms: Tensor | None) -> Tensor:
        inputs = self.lesson.inputs(rows)
        return inputs if transforms is None else augment(inputs, self.lesson.device.put(transforms))

    def _loss(self, outputs: Tensor, rows: Tensor) -> Tensor:
        labels = self.lesson.device.put(self.labels[rows])
        return functional.cross_entropy(outputs, labels, label_smoothing=self.lesson.recipe.label_smoothing)

    def _set_mode(self, mode: str) -> bool:
        """Schedule-free optimizers swap the weights between modes. Returns whether this one has modes."""
        self.network.train()
        switch = getattr(self.optimizer, mode, None)
        if callable(switch):
            switch()
        return callable(switch)

    @torch.no_grad()
    def _end_epoch(self, batches: list[tuple[Tensor, Tensor | None]]) -> None:
        lesson, history = self.lesson, self.history
        if self._set_mode("eval") and any(isinstance(each, nn.BatchNorm2d) for each in self.network.modules()):
            # The running statistics belong to the training weights, which were just swapped out.
            for rows, transforms in batches[:BATCH_NORM_REFRESH_BATCHES]:
                self.network(self._inputs(rows, transforms))
        outputs = logits(self.network, lesson.inputs, lesson.validation, lesson.recipe.batch_size)
        train_loss = self.loss_sum.item() / sum(len(rows) for rows, _ in batches)
        validation_loss = self._loss(outputs, torch.from_numpy(lesson.validation)).item()
        if not math.isfinite(train_loss + validation_loss):
            raise Diverged(
                f"Training diverged in epoch {history.epochs + 1} at the rate {self.lr:g}: the loss is not a number.",
                "Nothing was scored. Try a lower --lr, or --tune-lr.",
            )
        history.train_loss.append(train_loss)
        history.validation_loss.append(validation_loss)
        history.validation_accuracy.append(
            float((outputs.argmax(1).cpu().numpy() == lesson.labels[lesson.validation]).mean())
        )
        if history.best_epoch == history.epochs:
            self.best_weights = {name: tensor.clone() for name, tensor in self.network.state_dict().items()}
        if self.schedule:
            self.schedule.step(validation_loss)
        self.loss_sum.zero_()
        self.steps_into_epoch = 0

    def _show(self, bar: Bar, steps_per_epoch: int) -> None:
        """The bar ends where training would stop if it improved no further."""
        recipe, history = self.lesson.recipe, self.history
        last_epoch = min(recipe.max_epochs, history.best_epoch + (recipe.patience or recipe.max_epochs))
        detail = f"epoch {history.epochs}, validation {history.validation_accuracy[-1]:.1%}" if history.epochs else None
        bar.update(history.epochs * steps_per_epoch + self.steps_into_epoch, last_epoch * steps_per_epoch, detail)

    def _count_time(self) -> None:
        now = time.perf_counter()
        self.history.seconds += now - self._clock
        self._clock = now

    def _stateful_parts(self) -> dict[str, Any]:
        parts = {"network": self.network, "optimizer": self.optimizer, "scaler": self.scaler, "schedule": self.schedule}
        return {name: part for name, part in parts.items() if part is not None}

    def _setting(self) -> list[str]:
        return [self.lesson.device.target.type, self.lesson.device.precision]

    def _state(self) -> dict[str, Any]:
        self._count_time()
        return {name: part.state_dict() for name, part in self._stateful_parts().items()} | {
            "setting": self._setting(),
            "history": asdict(self.history),
            "best_weights": self.best_weights,
            "steps_into_epoch": self.steps_into_epoch,
            "loss_sum": self.loss_sum,
            "random": self.lesson.device.random_state(),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        if state["setting"] != self._setting():
            say("This fold was begun on another kind of device, so it starts again.")
            return
        for name, part in self._stateful_parts().items():
            part.load_state_dict(state[name])
        self.history = History(**state["history"])
        self.best_weights = state["best_weights"]
        self.steps_into_epoch = state["steps_into_epoch"]
        self.loss_sum.copy_(state["loss_sum"])
        self.lesson.device.restore_random_state(state["random"])
        say(f"Carrying on from epoch {self.history.epochs + 1}, step {self.steps_into_epoch}.")
