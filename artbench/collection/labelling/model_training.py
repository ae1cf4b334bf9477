"""From a job to a model file: the weights to keep, and held-out predictions to calibrate them by."""

import importlib.metadata
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from artbench.base.locks import locked
from artbench.base.parallel import chunks
from artbench.base.progress import progress, say
from artbench.collection.labelling.examples import example_arrays
from artbench.collection.labelling.held_out import Calibration, Featured, calibrate, left_out_data
from artbench.collection.labelling.model_code import restore_from
from artbench.collection.labelling.model_file import Arrays, Description, ModelFile, arrays_of, fingerprint
from artbench.collection.labelling.novelty import Features, Novelty
from artbench.protocol.folds import FOLDS
from artbench.results.official import changed_settings
from artbench.runner.cross_validation import CrossValidation, TestedFold
from artbench.runner.job import Job
from artbench.runner.result import run_settings
from artbench.runner.workspace import Workspace
from artbench.tasks.loading import TaskData
from artbench.tasks.sources.sheet import SheetRecord, sheet_record
from artbench.training.devices import Device
from artbench.training.features import cached_features
from artbench.training.saved_classifier import (
    encoder_arrays,
    feature_extractor,
    head_arrays,
    head_logits,
    layer_arrays,
    restorable_arrays,
)

IMAGES_AT_ONCE = 64


class Trained(NamedTuple):
    encoder: Arrays
    heads: dict[int, Arrays]
    """By fold."""
    features: Features
    """Of the task's rows."""
    features_of: Callable[[TaskData], Features]


def train_model_file(job: Job, out: Path, device: Device, with_examples: bool) -> ModelFile:
    """Train, calibrate and save. A run that was interrupted carries on from its checkpoint."""
    # Before any training, which a failure would waste.
    untrained, layers = restorable_arrays(job.builder), layer_arrays(job.builder)
    table, record = job.data.table, sheet_record(job.plan.task, job.data.table.classes)
    left_out = left_out_data(job.data, record, job.plan.recipe.image_size)
    with _checkpoint(Workspace(out.parent, f"fit_{job.name}")) as checkpoint:
        folds = CrossValidation(job, device)
        if job.plan.recipe.frozen:
            trained = _train_heads(folds, untrained | layers)
        else:
            trained = _train_network(folds, layers, checkpoint)
        calibration = calibrate(
            trained.heads,
            Featured(table, trained.features),
            Featured(left_out.table, trained.features_of(left_out)) if left_out else None,
            record.object_numbers,
        )
        # With --shots, each fold has its own few images.
        heads = list(trained.heads.values())[: 1 if job.plan.options.shots else None]
        arrays = trained.encoder | {name: np.mean([head[name] for head in heads], axis=0) for name in heads[0]}
        arrays |= arrays_of("novelty", Novelty.of(trained.features, table.groups, np.arange(len(table))))
        arrays |= arrays_of("held_out", calibration.images)
        arrays["cosines"] = calibration.cosines
        arrays["learnt"] = np.array(sorted(map(fingerprint, job.data.digests)), np.int64)
        if calibration.objects:
            arrays |= arrays_of("held_out_objects", calibration.objects)
        if with_examples:
            arrays |= example_arrays(job.data, trained.features[:, : job.identity.width], record.object_numbers)
        file = ModelFile(out, _description(job, record, calibration), arrays)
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
    """Each of five folds chooses its settings by its own validation images, as in `run`."""
    job, tested = folds.job, folds.test_folds()

    def features_of(data: TaskData) -> Features:
        return cached_features(job.builder, job.identity, data, folds.device, with_layers=len(encoder["layers"]) > 0)[0]

    del folds.inputs  # a copy of the features
    features = features_of(job.data)
    heads = {number: _at_unit_scale(fold, features) for number, fold in zip(job.folds, tested, strict=True)}
    return Trained(encoder, heads, features, features_of)


def _at_unit_scale(fold: TestedFold, features: Features) -> Arrays:
    """A setting such as C sets the scale of the logits. Heads need the same one to be averaged and calibrated."""
    head = head_arrays(fold.fit.network)
    second, first = np.sort(np.delete(head_logits(head, features), fold.rows, axis=0))[:, -2:].T
    return {name: array / (float((first - second).mean()) or 1) for name, array in head.items()}


def _train_network(folds: CrossValidation, layers: Arrays, checkpoint: Path) -> Trained:
    """One fold, since five would take five times as long. Its test images calibrate the very network that is kept."""
    say("If this is interrupted, the same command carries on.")
    job, network = folds.job, folds.test_fold(FOLDS[0], checkpoint=checkpoint).fit.network
    encoder = encoder_arrays(network.get_submodule("encoder.inner"), job.builder) | layers
    size = job.plan.recipe.image_size
    backbone, builder = restore_from(encoder, job.builder.spec, size, "Build the same network on every call.")
    extract = feature_extractor(backbone, builder, encoder, folds.device)

    def features_of(data: TaskData) -> Features:
        pixels, batches = data.pixels(size), []
        with progress("Features from the trained network", len(data.digests)) as bar:
            for digests in chunks(data.digests, IMAGES_AT_ONCE):
                batches.append(extract(pixels.read(digests)))
                bar.advance(len(digests))
        return np.concatenate(batches)

    return Trained(encoder, {FOLDS[0]: head_arrays(network.get_submodule("head"))}, features_of(job.data), features_of)


def _description(job: Job, record: SheetRecord, calibration: Calibration) -> Description:
    run, tested = run_settings(job.plan, job.identity), len(calibration.images.right) - calibration.left_out
    return Description(
        artbench_version=importlib.metadata.version("artbench"),
        task=job.task_name,
        model=job.plan.model.name,
        model_details=run.model_details,
        regime=job.plan.options.regime,
        image_size=job.plan.recipe.image_size,
        classes=job.data.table.class_counts,
        temperature=calibration.temperature,
        held_out_images=tested,
        held_out_accuracy=calibration.images.right.sum() / tested,
        framing=job.plan.recipe.framing,
        shots=run.shots,
        settings=changed_settings(run),
        other_class=record.other_class,
        label_column=record.label_column,
        left_out_images=calibration.left_out,
        max_distance=calibration.max_distance,
    )
