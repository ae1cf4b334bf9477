"""From a job's finished folds to its signed result."""

import importlib.metadata
import platform
import statistics
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path

import asyncssh
import numpy as np

from artbench.base.digests import content_digest
from artbench.base.folders import portable_name
from artbench.plugins.registry import Plugin
from artbench.protocol.recipes import PROTOCOL_VERSION
from artbench.results import schema
from artbench.results.official import unofficial_reasons
from artbench.results.predictions import Predictions, pack_predictions
from artbench.results.signing import public_key_line
from artbench.results.store import SavedResult, save_result
from artbench.runner.job import Job
from artbench.runner.workspace import FoldOutcome
from artbench.scoring.metrics import score

RECORDED_PACKAGES = ("artbench", "torch", "torchvision", "timm", "numpy", "scikit-learn", "pyvips-binary")


def write_result(job: Job, outcomes: Sequence[FoldOutcome], folder: Path, key: asyncssh.SSHKey) -> SavedResult:
    plan, options = job.plan, job.plan.options
    predictions = _predictions(job, outcomes)
    packed = pack_predictions(predictions)
    folds = [outcome.record for outcome in outcomes]
    draft = schema.Result.model_validate(
        {
            "protocol_version": PROTOCOL_VERSION,
            "official": False,
            "unofficial_reasons": [],
            "task": job.task_name,
            "model": plan.model.name,
            "regime": options.regime,
            "optimizer": plan.optimizer and plan.optimizer.name,
            "fraction": options.fraction,
            "seed": options.seed,
            "command": plan.command,
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
            "metrics": score(predictions),
            "recipe": plan.recipe,
            "data": _data_record(job),
            "model_details": model_details(job),
            "optimizer_details": _optimizer_details(job),
            "predictions_digest": content_digest(packed),
            "timings": _timings(outcomes),
            "peak_memory_bytes": max(fold.peak_memory_bytes or 0 for fold in folds) or None,
            "precision": _distinct(fold.precision for fold in folds),
            "hardware": _distinct(fold.hardware for fold in folds),
            "versions": {"python": platform.python_version()}
            | {package: importlib.metadata.version(package) for package in RECORDED_PACKAGES},
            "signer": schema.Signer(public_key=public_key_line(key)),
            "folds": folds,
        }
    )
    reasons = unofficial_reasons(draft)
    return save_result(
        folder, draft.model_copy(update={"official": not reasons, "unofficial_reasons": reasons}), packed, key
    )


def _predictions(job: Job, outcomes: Sequence[FoldOutcome]) -> Predictions:
    table = job.data.table
    rows = np.concatenate([table.fold(outcome.record.fold).test for outcome in outcomes])
    return Predictions(
        classes=table.classes,
        ids=[table.ids[row] for row in rows.tolist()],
        groups=table.groups[rows],
        folds=np.concatenate([np.full(len(outcome.ranked), outcome.record.fold) for outcome in outcomes]),
        labels=table.labels[rows],
        ranked=np.concatenate([outcome.ranked for outcome in outcomes]),
        confidence=np.concatenate([outcome.confidence for outcome in outcomes]),
    )


def _data_record(job: Job) -> schema.DataRecord:
    data, table = job.data, job.data.table
    return schema.DataRecord(
        reference=data.task.reference,
        synthetic=data.task.definition.synthetic,
        split=table.split,
        samples=len(table),
        classes=table.class_counts,
        table_digest=table.digest,
        test_rows_digest=table.test_rows_digest,
        images_digest=data.images_digest,
        left_out=data.left_out,
        truncated=data.truncated,
    )


def model_details(job: Job) -> schema.ModelDetails:
    spec = job.plan.model.spec
    return schema.ModelDetails(
        summary=spec.summary,
        family=spec.family,
        parameters=job.identity.parameters,
        width=job.identity.width,
        mean=spec.preprocessing.mean,
        std=spec.preprocessing.std,
        sizes=spec.preprocessing.sizes,
        weights=_weights_record(job),
        provider=_provider(job.plan.model.plugin),
    )


def _weights_record(job: Job) -> schema.WeightsRecord | None:
    digest, own_file, declared = job.identity.weights_digest, job.plan.options.weights, job.plan.model.spec.weights
    if digest and own_file:
        source = portable_name(own_file.name)
        return schema.WeightsRecord(
            source=source, revision=None, licence=None, trained_on=None, digest=digest, declared=False
        )
    if digest and declared:
        return schema.WeightsRecord(
            source=declared.source,
            revision=declared.revision,
            licence=declared.licence,
            trained_on=declared.trained_on,
            digest=digest,
            declared=True,
        )
    return None


def _optimizer_details(job: Job) -> schema.OptimizerDetails | None:
    optimizer = job.plan.optimizer
    if optimizer is None:
        return None
    return schema.OptimizerDetails(
        summary=optimizer.spec.summary, declared_lr=job.plan.official_recipe.lr, provider=_provider(optimizer.plugin)
    )


def _provider(plugin: Plugin) -> schema.Provider:
    return schema.Provider(
        plugin=plugin.name, package=plugin.package, version=plugin.version, source_digest=plugin.source_digest
    )


def _timings(outcomes: Sequence[FoldOutcome]) -> schema.Timings:
    per_epoch = [outcome.record.seconds_per_epoch for outcome in outcomes if outcome.record.seconds_per_epoch]
    rate, hardware = outcomes[0].speed or (None, None)
    return schema.Timings(
        training_seconds=round(sum(outcome.record.seconds for outcome in outcomes), 3),
        seconds_per_epoch=statistics.median(per_epoch) if per_epoch else None,
        images_per_second=rate,
        images_per_second_hardware=hardware,
    )


def _distinct(values: Iterable[str]) -> str:
    return " + ".join(sorted(set(values)))
