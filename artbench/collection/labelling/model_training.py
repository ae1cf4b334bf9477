"""From a job to a model file: the weights to keep, and held-out predictions to calibrate them by."""

import importlib.metadata
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from artbench.base.locks import locked
from artbench.base.progress import say
from artbench.collection.calibration import probabilities
from artbench.collection.labelling.examples import example_arrays
from artbench.collection.labelling.model_code import restore
from artbench.collection.labelling.model_file import Arrays, Description, ModelFile
from artbench.protocol.folds import FOLDS
from artbench.protocol.recipes import Recipe
from artbench.results.official import changed_settings
from artbench.runner.cross_validation import CrossValidation, held_out_logits
from artbench.runner.job import Job
from artbench.runner.result import run_settings
from artbench.runner.workspace import Workspace
from artbench.tasks.table import Rows
from artbench.training.devices import Device
from artbench.training.features import Extractor, cached_features
from artbench.training.saved_classifier import encoder_arrays, head_arrays, layer_arrays, restorable_arrays
from artbench.training.temperature import fit_temperature


class Trained(NamedTuple):
    weights: Arrays
    held_out_rows: Rows
    held_out_logits: NDArray[np.float32]


def train_model_file(job: Job, out: Path, device: Device, with_examples: bool) -> ModelFile:
    """Train, calibrate and save. A run that was interrupted carries on from its checkpoint."""
    untrained = restorable_arrays(job.builder)  # before any training, which a failure would waste
    with _checkpoint(Workspace(out.parent, f"fit_{job.name}")) as checkpoint:
        folds = CrossValidation(job, device)
        trained = _train_heads(folds, untrained) if job.plan.recipe.frozen else _train_network(folds, checkpoint)
        file = _calibrated(job, trained, out)
        if with_examples:
            file.arrays.update(_examples(folds, file))
        file.save()
    return file


@contextmanager
def _checkpoint(workspace: Workspace) -> Iterator[Path]:
    """A place that outlasts a failure, and leaves no trace after a success."""
    with locked(workspace.lock_file("fit")):
        yield workspace.folder / "checkpoint.pt"
    workspace.clear_away()
    with suppress(OSError):  # other work may be going on in it
        workspace.folder.parent.rmdir()


def _train_heads(folds: CrossValidation, encoder: Arrays) -> Trained:
    """Five folds give the held-out predictions, and the head that is kept has learnt from all their images."""
    plan, table = folds.job.plan, folds.job.data.table
    recipe = plan.recipe if plan.regime.uses_optimizer else _with_one_candidate(folds)
    tested = folds.test_folds(recipe)
    # An optimizer needs images to stop by, so its heads are averaged. Any other head is fitted again on all images.
    heads = [fold.fit.network for fold in tested]
    if plan.options.shots:  # each fold has its own few images
        heads = heads[:1]
    elif not plan.regime.uses_optimizer:
        others = np.setdiff1d(np.arange(len(table)), tested[0].rows)
        heads = [folds.fit(recipe, others, tested[0].rows, plan.options.seed, "All images").network]
    layers = layer_arrays(folds.job.builder) if plan.regime.uses_layers else {}
    return Trained(encoder | layers | head_arrays(heads), *held_out_logits(tested))


def _with_one_candidate(folds: CrossValidation) -> Recipe:
    """A setting such as C sets the scale of the logits, so heads that differ in it could not share a temperature."""
    accuracy: defaultdict[float, float] = defaultdict(float)
    for fold in folds.test_folds():
        for trial in fold.fit.trials:
            accuracy[trial.value] += trial.validation_accuracy or 0
    plan = folds.job.plan
    recipe: Recipe = plan.regime.with_candidate(plan.recipe, max(accuracy, key=accuracy.__getitem__, default=0))
    return recipe


def _train_network(folds: CrossValidation, checkpoint: Path) -> Trained:
    """One fold, since five would take five times as long. Its test images calibrate the very network that is kept."""
    say("If this is interrupted, the same command carries on.")
    tested = folds.test_fold(FOLDS[0], checkpoint=checkpoint)
    encoder, head = (tested.fit.network.get_submodule(name) for name in ("encoder.inner", "head"))
    return Trained(encoder_arrays(encoder, folds.job.builder) | head_arrays([head]), tested.rows, tested.logits)


def _calibrated(job: Job, trained: Trained, out: Path) -> ModelFile:
    table, rows, logits = job.data.table, trained.held_out_rows, trained.held_out_logits
    temperature = fit_temperature(logits, table.labels[rows])
    right = logits.argmax(axis=1) == table.labels[rows]
    run = run_settings(job.plan, job.identity)
    description = Description(
        artbench_version=importlib.metadata.version("artbench"),
        task=job.task_name,
        model=job.plan.model.name,
        model_details=run.model_details,
        regime=job.plan.options.regime,
        image_size=job.plan.recipe.image_size,
        classes=table.class_counts,
        temperature=temperature,
        held_out_images=len(rows),
        held_out_accuracy=right.mean(),
        framing=job.plan.recipe.framing,
        shots=run.shots,
        settings=changed_settings(run),
    )
    held_out: Arrays = {
        "held_out.confidence": probabilities(logits, temperature).max(axis=1),
        "held_out.right": right,
        "held_out.groups": table.groups[rows],
    }
    return ModelFile(out, description, trained.weights | held_out)


def _examples(folds: CrossValidation, file: ModelFile) -> Arrays:
    job, size = folds.job, folds.job.plan.recipe.image_size
    if job.plan.recipe.frozen:
        features, _ = cached_features(job.builder, job.identity, job.data, folds.device)
        return example_arrays(job.data, size, lambda rows, _: features[rows])
    backbone, builder = restore(file, job.builder.spec)
    extract = Extractor(builder, folds.device, backbone.encoder)
    return example_arrays(job.data, size, lambda _, pixels: extract(pixels))
