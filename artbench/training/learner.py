"""One model, regime and optimizer, ready to learn from any split of one task's images."""

import gc
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from artbench.base.progress import progress
from artbench.images.pixel_cache import pixel_store
from artbench.plugins.contract import OptimizerSpec
from artbench.plugins.registry import blamed_on
from artbench.protocol.recipes import Recipe
from artbench.results.schema import Trial
from artbench.tasks.table import Rows
from artbench.training.checkpoints import Checkpoint
from artbench.training.devices import Device
from artbench.training.features import Speed, cached_features
from artbench.training.identity import Identity
from artbench.training.inputs import FeatureInputs, ImageInputs, Inputs, Normaliser
from artbench.training.loop import History, Lesson, Training, logits
from artbench.training.networks import CHECK_PLUGIN, Blueprint, classifier

PROBE_BATCH_SIZE = 4096


@dataclass(frozen=True)
class Learned:
    network: nn.Module
    """A linear head for the frozen regimes, else the whole classifier."""
    chosen: float
    trials: list[Trial]
    history: History


class Learner:
    def __init__(
        self,
        *,
        blueprint: Blueprint,
        identity: Identity,
        optimizer: OptimizerSpec | None,
        recipe: Recipe,
        keys: Sequence[str],
        labels: Rows,
        device: Device,
    ) -> None:
        """`keys` are the digests of images whose pixels are cached. Frozen regimes compute their features here."""
        self.blueprint, self.optimizer, self.recipe, self.labels, self.device = (
            blueprint,
            optimizer,
            recipe,
            labels,
            device,
        )
        self.width, self.classes = identity.width, int(labels.max()) + 1
        self.speed: Speed | None = None
        self.inputs: Inputs
        with device.working():
            if recipe.frozen:
                features, self.speed = cached_features(blueprint, identity, keys, device)
                self.inputs = FeatureInputs(features, device)
            else:
                normalise = Normaliser(blueprint.spec.preprocessing, device)
                self.inputs = ImageInputs(pixel_store(recipe.image_size), keys, normalise)

    def learn(
        self, train: Rows, validation: Rows, *, seed: int, lr: float | None, title: str, checkpoint: Path | None = None
    ) -> Learned:
        """`lr` is None for `probe`, which has no optimizer."""
        recipe, device = self.recipe, self.device
        lesson = Lesson(
            recipe=recipe,
            inputs=self.inputs,
            labels=self.labels,
            train=train,
            validation=validation,
            device=device,
            seed=seed,
        )
        with progress(title, None) as bar, device.working(), device.seeded(seed), torch.enable_grad():
            if self.optimizer is None or lr is None:
                from artbench.training.probe import fit_probe  # scikit-learn is slow to import

                started = time.perf_counter()
                return Learned(*fit_probe(lesson, self.classes), History(seconds=time.perf_counter() - started))
            network = self._fresh_network()
            training = Training(network, self.optimizer, lr, lesson)
            with blamed_on("Training stopped", CHECK_PLUGIN), device.working():
                history = training.run(bar, Checkpoint(checkpoint) if checkpoint else None)
        best = history.best_epoch - 1
        loss, accuracy = history.validation_loss[best], history.validation_accuracy[best]
        return Learned(network, lr, [Trial(value=lr, validation_loss=loss, validation_accuracy=accuracy)], history)

    def logits(self, network: nn.Module, rows: Rows) -> NDArray[np.float32]:
        with self.device.working():
            return logits(network, self.inputs, rows, self.recipe.batch_size or PROBE_BATCH_SIZE).cpu().numpy()

    def _fresh_network(self) -> nn.Module:
        if self.recipe.frozen:
            return nn.Linear(self.width, self.classes).to(self.device.target)
        gc.collect()  # the last fold's network may sit in a reference cycle, and hold on to a GPU's memory
        return classifier(self.blueprint, self.classes, self.recipe.head_dropout, self.device)
