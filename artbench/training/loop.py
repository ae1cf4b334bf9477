"""The one training loop."""

import gc
import math
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from artbench.base.errors import Diverged
from artbench.base.progress import Bar, progress, say
from artbench.base.text import percent
from artbench.plugins.blame import blamed_on_spec
from artbench.protocol.recipes import TrainingRecipe
from artbench.training.checkpoints import Checkpoint
from artbench.training.fitting import Fit, FoldData, History, cross_entropy, derived_seed, logits
from artbench.training.inputs import augment, draw_transforms, each_batch
from artbench.training.networks import classifier
from artbench.training.optimizers import build_optimizer, rate_factor, set_weight_decay, trainable_parameters
from artbench.training.trials import Trial

BATCH_NORM_REFRESH_BATCHES = 50


def train_network(recipe: TrainingRecipe, data: FoldData, convert: Callable[[nn.Module], None] | None = None) -> Fit:
    """Train a fresh network: a linear head for a frozen recipe, else the model with a head.

    `convert` changes the encoder in place before training.
    """
    assert data.builder and recipe.lr
    network: nn.Module
    if recipe.frozen:
        network = nn.Linear(data.features(data.train[:1]).shape[1], data.classes).to(data.device.target)
    else:
        gc.collect()  # the last fold's network may sit in a reference cycle, and hold on to a GPU's memory
        network = classifier(data.builder, data.classes, recipe.head_dropout, data.device)
        if convert:
            convert(network.get_submodule("encoder"))
    training = Training(network, recipe, data)
    history = training.run()
    best = history.best_epoch - 1
    loss, accuracy = history.validation_loss[best], history.validation_accuracy[best]
    trial = Trial(value=recipe.lr, validation_loss=loss, validation_accuracy=accuracy)
    hit_epoch_cap = recipe.patience is not None and not training.out_of_patience
    trained = sum(parameter.numel() for parameter in trainable_parameters(network).values())
    return Fit(network, recipe.lr, [trial], history, hit_epoch_cap, recipe.batch_size, trained_parameters=trained)


class Training:
    """Trains one network at one rate, and leaves it with the weights of its lowest validation loss."""

    def __init__(self, network: nn.Module, recipe: TrainingRecipe, data: FoldData) -> None:
        self.network, self.recipe, self.data, optimizer = network, recipe, data, data.optimizer
        assert optimizer
        self._model = data.builder.spec if data.builder and not recipe.frozen else None
        self._blame_optimizer = partial(blamed_on_spec, optimizer, "stopped the training")
        self._needs_closure, plateau = optimizer.needs_closure, None if recipe.schedule else recipe.plateau
        self.optimizer = build_optimizer(optimizer, trainable_parameters(network), recipe.lr or 0)
        with blamed_on_spec(optimizer, "could not be built"):
            if recipe.weight_decay is not None:
                set_weight_decay(self.optimizer, optimizer.name, recipe.weight_decay)
            if recipe.schedule or recipe.warmup_epochs:
                self._full_rates = [group["lr"] for group in self.optimizer.param_groups]
            self.schedule = plateau and torch.optim.lr_scheduler.ReduceLROnPlateau(self.optimizer, **asdict(plateau))
        self.scaler = torch.amp.GradScaler(data.device.target.type, enabled=data.device.precision == "fp16")
        self.labels = torch.from_numpy(data.labels)
        self._weights = np.ones(len(data.labels)) if data.balanced else None
        if self._weights is not None:
            for rows in data.validation, data.train:
                self._weights[rows] = data.row_weights(rows)
        self.history = History()
        self.best_weights: dict[str, Tensor] = {}
        self.steps_into_epoch = 0
        # Summed on the device, so that the host never waits for a step to finish.
        self.loss_sum = torch.zeros((), device=data.device.target)

    @property
    def out_of_patience(self) -> bool:
        patience = self.recipe.patience
        return patience is not None and self.history.epochs - self.history.best_epoch >= patience

    def run(self) -> History:
        with progress(self.data.title, None) as bar, torch.enable_grad():
            return self._run(bar, self.data.checkpoint)

    def _run(self, bar: Bar, checkpoint: Checkpoint | None) -> History:
        recipe = self.recipe
        if checkpoint and (state := checkpoint.load()):
            self._restore(state)
        self._clock = time.perf_counter()
        while self.history.epochs < recipe.max_epochs and not self.out_of_patience:
            batches = self._batches()
            self._set_mode("train")
            for inputs, rows in self._inputs(batches[self.steps_into_epoch :]):
                self._set_rates(len(batches))
                self.step(inputs, rows)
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

    def step(self, inputs: Tensor, rows: Tensor) -> None:
        if self._needs_closure:
            loss = self._step_with_closure(inputs, rows)
        else:
            loss = self._gradients(inputs, rows)
            with self._blame_optimizer():
                self.scaler.step(self.optimizer)
            self.scaler.update()
        # In fp16 the scaler skips a step that overflowed, which is not divergence.
        counted = loss.detach().nan_to_num(0, 0, 0) if self.scaler.is_enabled() else loss.detach()
        self.loss_sum.add_(counted, alpha=len(rows))

    def _gradients(self, inputs: Tensor, rows: Tensor) -> Tensor:
        """Leaves the batch's gradients, times fp16's scale, in the parameters. Returns its loss."""
        loss = self._loss(self.network(inputs), rows)
        with self._blame_optimizer():
            self.optimizer.zero_grad()
        with blamed_on_spec(self._model, "fails in its backward pass") if self._model else nullcontext():
            self.scaler.scale(loss).backward()
        return loss

    def _step_with_closure(self, inputs: Tensor, rows: Tensor) -> Tensor:
        """The closure is a function of the weights alone: the same dropout, and no trace in BatchNorm's statistics."""
        device, scaler = self.data.device, self.scaler
        random_state = device.random_state()

        @torch.enable_grad()
        def closure() -> Any:
            # The scaler cannot skip a part of a step, so gradients that overflow are taken again at a lower scale.
            while True:
                device.restore_random_state(random_state)
                # A copy, since a network may change its input in place.
                loss, scale = self._gradients(inputs.clone(), rows), scaler.get_scale()
                scaler.unscale_(self.optimizer)
                scaler.update()
                if not 1 <= scaler.get_scale() < scale or not loss.isfinite():
                    return loss.detach()

        loss: Tensor = closure()
        if scaler.is_enabled() and not loss.isfinite():
            return loss
        buffers = [(buffer, buffer.clone()) for buffer in self.network.buffers()]
        with self._blame_optimizer():
            self.optimizer.step(closure)
        for buffer, before in buffers:
            buffer.copy_(before)
        return loss

    def _set_rates(self, steps_per_epoch: int) -> None:
        step = self.history.epochs * steps_per_epoch + self.steps_into_epoch
        if (factor := rate_factor(self.recipe, step, steps_per_epoch)) is not None:
            for group, rate in zip(self.optimizer.param_groups, self._full_rates, strict=True):
                group["lr"] = rate * factor

    def _batches(self) -> list[tuple[Tensor, Tensor | None]]:
        """This epoch's order and augmentation follow from the seed alone, so a resumed epoch draws the same."""
        generator = torch.Generator().manual_seed(derived_seed(self.data.seed, self.history.epochs))
        batches = self._one_pass(generator)
        while len(batches) < self.recipe.min_epoch_steps:
            batches += self._one_pass(generator)
        return batches

    def _one_pass(self, generator: torch.Generator) -> list[tuple[Tensor, Tensor | None]]:
        recipe, train = self.recipe, torch.from_numpy(self.data.train)
        rows = train[torch.randperm(len(train), generator=generator)].split(recipe.batch_size)
        drawn = draw_transforms(recipe, len(train), generator)
        transforms = [None] * len(rows) if drawn is None else drawn.split(recipe.batch_size)
        batches = list(zip(rows, transforms, strict=True))
        return batches[:-1] if len(rows[-1]) == 1 < len(rows[0]) else batches

    def _inputs(self, batches: list[tuple[Tensor, Tensor | None]]) -> Iterator[tuple[Tensor, Tensor]]:
        read = each_batch(self.data.inputs, [rows for rows, _ in batches])
        for inputs, (rows, transforms) in zip(read, batches, strict=True):
            yield inputs if transforms is None else augment(inputs, self.data.device.put(transforms)), rows

    def _loss(self, outputs: Tensor, rows: Tensor) -> Tensor:
        labels = self.data.device.put(self.labels[rows])
        weights = None if self._weights is None else self._weights[rows.numpy()]
        return cross_entropy(outputs, labels, weights, self.recipe.label_smoothing)

    def _set_mode(self, mode: str) -> bool:
        """Schedule-free optimizers swap the weights between modes. Returns whether this one has modes."""
        self.network.train()
        switch = getattr(self.optimizer, mode, None)
        if callable(switch):
            with self._blame_optimizer():
                switch()
        return callable(switch)

    @torch.no_grad()
    def _end_epoch(self, batches: list[tuple[Tensor, Tensor | None]]) -> None:
        data, history = self.data, self.history
        if self._set_mode("eval") and any(isinstance(each, nn.BatchNorm2d) for each in self.network.modules()):
            # The running statistics belong to the training weights, which were just swapped out.
            for inputs, _ in self._inputs(batches[:BATCH_NORM_REFRESH_BATCHES]):
                self.network(inputs)
        outputs = logits(self.network, data.inputs, data.validation, self.recipe.batch_size)
        train_loss = self.loss_sum.item() / sum(len(rows) for rows, _ in batches)
        validation_loss = self._loss(outputs, torch.from_numpy(data.validation)).item()
        if not math.isfinite(train_loss + validation_loss):
            raise Diverged(
                f"Training diverged in epoch {history.epochs + 1} at the rate {self.recipe.lr:g}: the loss is "
                "not a number.",
                "Nothing was scored. Try a lower --lr, or --tune-lr.",
            )
        history.train_loss.append(train_loss)
        history.validation_loss.append(validation_loss)
        history.validation_accuracy.append(data.validation_accuracy(outputs))
        if history.best_epoch == history.epochs:
            self.best_weights = {name: tensor.clone() for name, tensor in self.network.state_dict().items()}
        if self.schedule and history.epochs >= self.recipe.warmup_epochs:
            self.schedule.step(validation_loss)
        self.loss_sum.zero_()
        self.steps_into_epoch = 0

    def _show(self, bar: Bar, steps_per_epoch: int) -> None:
        """The bar ends where training would stop if it improved no further."""
        recipe, history = self.recipe, self.history
        last_epoch = min(recipe.max_epochs, history.best_epoch + (recipe.patience or recipe.max_epochs))
        accuracies = history.validation_accuracy
        detail = f"epoch {history.epochs}, validation {percent(accuracies[-1])}" if history.epochs else None
        bar.update(history.epochs * steps_per_epoch + self.steps_into_epoch, last_epoch * steps_per_epoch, detail)

    def _count_time(self) -> None:
        now = time.perf_counter()
        self.history.seconds += now - self._clock
        self._clock = now

    def _stateful_parts(self) -> dict[str, Any]:
        parts = {"network": self.network, "scaler": self.scaler, "schedule": self.schedule}
        return {name: part for name, part in parts.items() if part is not None}

    def _setting(self) -> list[str]:
        return [self.data.device.target.type, self.data.device.precision]

    def _state(self) -> dict[str, Any]:
        self._count_time()
        with self._blame_optimizer():
            optimizer = self.optimizer.state_dict()
        return {name: part.state_dict() for name, part in self._stateful_parts().items()} | {
            "optimizer": optimizer,
            "setting": self._setting(),
            "history": asdict(self.history),
            "best_weights": self.best_weights,
            "steps_into_epoch": self.steps_into_epoch,
            "loss_sum": self.loss_sum,
            "random": self.data.device.random_state(),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        if state["setting"] != self._setting():
            say("This fold was begun on another kind of device, so it starts again.")
            return
        for name, part in self._stateful_parts().items():
            part.load_state_dict(state[name])
        with self._blame_optimizer():
            self.optimizer.load_state_dict(state["optimizer"])
        self.history = History(**state["history"])
        self.best_weights = state["best_weights"]
        self.steps_into_epoch = state["steps_into_epoch"]
        self.loss_sum.copy_(state["loss_sum"])
        self.data.device.restore_random_state(state["random"])
        say(f"Carrying on from epoch {self.history.epochs + 1}, step {self.steps_into_epoch}.")
