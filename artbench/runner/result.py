"""From a job's finished folds to its signed result."""

import importlib.metadata
import platform
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

import asyncssh

from artbench.base.digests import content_digest
from artbench.plugins.registry import Plugin
from artbench.results import schema
from artbench.results.official import unofficial_reasons
from artbench.results.predictions import pack_predictions
from artbench.results.signing import public_key_line
from artbench.results.store import signed_files
from artbench.runner.cross_validation import predictions_of
from artbench.runner.job import Job
from artbench.runner.plan import Plan
from artbench.runner.workspace import FoldOutcome
from artbench.scoring.metrics import score
from artbench.training.identity import Identity

RECORDED_PACKAGES = ("artbench", "torch", "torchvision", "timm", "numpy", "scikit-learn", "pyvips-binary")
WEIGHTS_FACTS = ("source", "revision", "licence", "trained_on")


def result_files(job: Job, outcomes: Sequence[FoldOutcome], key: asyncssh.SSHKey) -> dict[str, bytes]:
    predictions, folds = predictions_of(job.data.table, outcomes), [outcome.record for outcome in outcomes]
    packed = pack_predictions(predictions)
    versions = {package: importlib.metadata.version(package) for package in RECORDED_PACKAGES}
    draft = schema.Result(
        **dict(run_settings(job.plan, job.identity)),
        task=job.task_name,
        official=False,
        unofficial_reasons=[],
        command=job.plan.command,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        metrics=score(predictions, job.plan.options.protocol),
        data=_data_record(job),
        predictions_digest=content_digest(packed),
        timings=_timings(outcomes),
        peak_memory_bytes=max(fold.peak_memory_bytes or 0 for fold in folds) or None,
        precision=_distinct(fold.precision for fold in folds),
        hardware=_distinct(fold.hardware for fold in folds),
        versions={"python": platform.python_version()} | versions | job.plan.libraries,
        signer=schema.Signer(public_key=public_key_line(key)),
        folds=folds,
        trained_parameters=outcomes[0].trained_parameters,
    )
    reasons = unofficial_reasons(draft)
    return signed_files(draft.model_copy(update={"official": not reasons, "unofficial_reasons": reasons}), packed, key)


def run_settings(plan: Plan, identity: Identity) -> schema.RunSettings:
    options, model, optimizer = plan.options, plan.model, plan.optimizer
    return schema.RunSettings(
        protocol_version=options.protocol,
        model=model.name,
        regime=options.regime,
        optimizer=optimizer.name if optimizer else None,
        fraction=options.fraction,
        shots=options.shots,
        seed=options.seed,
        recipe=schema.RecipeRecord.of(plan.recipe),
        model_details=schema.ModelDetails(
            summary=model.spec.summary,
            family=model.spec.family,
            parameters=identity.parameters,
            width=identity.width,
            **asdict(model.spec.preprocessing),
            weights=_weights_record(plan, identity.weights_digest),
            provider=_provider(model.plugin),
            revision=model.spec.revision,
        ),
        optimizer_details=_optimizer_details(plan),
    )


def _weights_record(plan: Plan, digest: str | None) -> schema.WeightsRecord | None:
    own_file, declared = plan.options.weights, plan.model.spec.weights
    if digest and own_file:
        facts: dict[str, Any] = dict.fromkeys(WEIGHTS_FACTS) | {"source": own_file.public_name}
    elif digest and declared:
        facts = {name: getattr(declared, name) for name in WEIGHTS_FACTS}
    else:
        return None
    return schema.WeightsRecord(**facts, digest=digest, declared=not own_file)


def _optimizer_details(plan: Plan) -> schema.OptimizerDetails | None:
    if plan.optimizer is None:
        return None
    spec, provider = plan.optimizer.spec, _provider(plan.optimizer.plugin)
    return schema.OptimizerDetails(
        summary=spec.summary, declared_lr=plan.regime.declared_lr(spec.lr), provider=provider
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
        pooled_splits=data.pooled_splits,
        seen_test_images=data.seen_test_images,
        group_by=data.task.definition.group_by,
        views_by=data.views_by,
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
