"""From a job to a model file: the weights to keep, and held-out predictions to calibrate them by."""

import importlib.metadata
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from artbench.base.errors import Diverged
from artbench.base.locks import locked
from artbench.base.progress import say
from artbench.collection.calibration import fit_temperature, probabilities
from artbench.collection.labelling.examples import example_arrays
from artbench.collection.labelling.model_code import restore
from artbench.collection.labelling.model_file import Arrays, Description, ModelFile
from artbench.images.pixel_cache import pixel_store
from artbench.protocol.folds import FOLDS
from artbench.runner.job import Job
from artbench.runner.result import model_details
from artbench.runner.workspace import Workspace
from artbench.tasks.table import Rows
from artbench.training.devices import Device
from artbench.training.features import Extractor, cached_features
from artbench.training.learner import Learned, Learner
from artbench.training.loop import derived_seed
from artbench.training.networks import Blueprint
from artbench.training.saved_classifier import encoder_arrays, frozen_arrays, head_arrays, restore_backbone


class Trained(NamedTuple):
    weights: Arrays
    held_out_rows: Rows
    held_out_logits: NDArray[np.float32]


def train_model_file(job: Job, out: Path, device: Device, with_examples: bool) -> ModelFile:
    """Train, calibrate and save. A run that was interrupted carries on from its checkpoint."""
    untrained = _restorable_encoder(job)
    with _checkpoint(Workspace(out.parent, f"fit_{job.name}")) as checkpoint:
        if job.plan.recipe.frozen:
            trained = _train_heads(job, device, untrained)
        else:
            trained = _train_network(job, device, checkpoint)
        file = _calibrated(job, trained, out)
        if with_examples:
            file.arrays.update(_examples(job, file, device))
        file.save()
    return file


def _restorable_encoder(job: Job) -> Arrays:
    """Finds out before any training whether the model can be built again from its weights alone."""
    arrays = frozen_arrays(job.blueprint)
    restore_backbone(
        Blueprint.of(job.blueprint.spec, job.plan.recipe.image_size, pretrained=False),
        arrays,
        "Its `build` must give the same network whether or not it is pretrained, with all its state in `state_dict`.",
    )
    return arrays


@contextmanager
def _checkpoint(workspace: Workspace) -> Iterator[Path]:
    """A place that outlasts a failure, and leaves no trace after a success."""
    with locked(workspace.lock_file("fit")):
        yield workspace.folder / "checkpoint.pt"
    workspace.clear_away()
    with suppress(OSError):  # other work may be going on in it
        workspace.folder.parent.rmdir()


def _learn_fold(job: Job, learner: Learner, fold: int, checkpoint: Path | None = None) -> Learned:
    rows, seed = job.data.table.fold(fold), derived_seed(job.plan.options.seed, fold)
    return learner.learn(
        rows.train, rows.validation, seed=seed, lr=job.plan.recipe.lr, title=f"Fold {fold}", checkpoint=checkpoint
    )


def _train_heads(job: Job, device: Device, encoder: Arrays) -> Trained:
    """Five folds give the held-out predictions, and the head that is kept has learnt from all their images."""
    is_probe = bool(job.plan.recipe.probe_strengths)
    job = _with_one_strength(job, device) if is_probe else job
    learner, table = job.learner(device), job.data.table
    heads = [_learn_fold(job, learner, fold).network for fold in FOLDS]
    tests = [table.fold(fold).test for fold in FOLDS]
    logits = [learner.logits(head, rows) for head, rows in zip(heads, tests, strict=True)]
    # A probe is refitted on training plus validation. Other heads need images to stop by, so they are averaged.
    if is_probe:
        others = np.setdiff1d(np.arange(len(table)), tests[0])
        heads = [learner.learn(others, tests[0], seed=job.plan.options.seed, lr=None, title="All images").network]
    return Trained(encoder | head_arrays(heads), np.concatenate(tests), np.concatenate(logits))


def _with_one_strength(job: Job, device: Device) -> Job:
    """C sets the scale of the logits, so heads that differ in it could not share a temperature."""
    learner = job.learner(device)
    accuracy: defaultdict[float, float] = defaultdict(float)
    for fold in FOLDS:
        for trial in _learn_fold(job, learner, fold).trials:
            accuracy[trial.value] += trial.validation_accuracy or 0
    recipe = replace(job.plan.recipe, probe_strengths=(max(accuracy, key=accuracy.__getitem__),))
    return replace(job, plan=replace(job.plan, recipe=recipe))


def _train_network(job: Job, device: Device, checkpoint: Path) -> Trained:
    """One fold, since five would take five times as long. Its test images calibrate the very network that is kept."""
    say("If this is interrupted, the same command carries on.")
    learner, test = job.learner(device), job.data.table.fold(FOLDS[0]).test
    network = _learn_fold(job, learner, FOLDS[0], checkpoint).network
    logits = learner.logits(network, test)
    encoder, head = network.get_submodule("encoder.inner"), network.get_submodule("head")
    return Trained(encoder_arrays(encoder, job.blueprint) | head_arrays([head]), test, logits)


def _calibrated(job: Job, trained: Trained, out: Path) -> ModelFile:
    table, rows, logits = job.data.table, trained.held_out_rows, trained.held_out_logits
    if not np.isfinite(logits).all():
        raise Diverged("Training diverged: its outputs are not numbers.", "Nothing was written. Try a lower --lr.")
    temperature = fit_temperature(logits, table.labels[rows])
    right = logits.argmax(axis=1) == table.labels[rows]
    description = Description(
        artbench_version=importlib.metadata.version("artbench"),
        task=job.task_name,
        model=job.plan.model.name,
        model_details=model_details(job),
        regime=job.plan.options.regime,  # type: ignore[arg-type]  # make_plan has checked it
        image_size=job.plan.recipe.image_size,
        classes=table.class_counts,
        temperature=temperature,
        held_out_images=len(rows),
        held_out_accuracy=right.mean(),
    )
    held_out: Arrays = {
        "held_out.confidence": probabilities(logits, temperature).max(axis=1),
        "held_out.right": right,
        "held_out.groups": table.groups[rows],
    }
    return ModelFile(out, description, trained.weights | held_out)


def _examples(job: Job, file: ModelFile, device: Device) -> Arrays:
    size = job.plan.recipe.image_size
    if job.plan.recipe.frozen:
        return example_arrays(
            job.data, size, lambda keys: cached_features(job.blueprint, job.identity, keys, device)[0]
        )
    backbone, blueprint = restore(file, job.blueprint.spec)
    extract, pixels = Extractor(backbone.encoder, blueprint, device), pixel_store(size)
    return example_arrays(job.data, size, lambda keys: extract(pixels.read(keys)))
