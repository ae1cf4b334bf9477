"""`load_results`: a folder of results as one table."""

from pathlib import Path

import pandas as pd

from artbench.base.errors import ArtbenchError
from artbench.base.files import PathLike
from artbench.results.official import unofficial_reasons
from artbench.results.schema import Score
from artbench.results.store import SavedResult, find_results, load_result
from artbench.scoring.shown import shown_metrics


def load_results(folder: PathLike) -> pd.DataFrame:
    """One row for each result at or under `folder`. Each is checked as by `load_result`."""
    if not (folders := find_results(Path(folder))):
        raise ArtbenchError(f"There are no results under {folder}.", "Give the folder that was the runs' --out.")
    return pd.DataFrame([_row(load_result(each)) for each in folders])


def _row(result: SavedResult) -> dict[str, object]:
    model, data, reasons = result.model_details, result.data, unofficial_reasons(result)
    row: dict[str, object] = {
        "task": result.task,
        "model": result.model,
        "regime": result.regime,
        "optimizer": result.optimizer,
        "fraction": result.fraction,
        "shots": result.shots,
        "seed": result.seed,
        "tuned_lr": result.recipe.tunes_lr,
        "split": data.split,
        "group_by": data.group_by,
        "folds": tuple(fold.fold for fold in result.folds),
        "protocol_version": result.protocol_version,
        "official": not reasons,
        "unofficial_reasons": "; ".join(reasons),
    }
    for name, score in shown_metrics(result.metrics, result.predictions(), result.protocol_version):
        if isinstance(score, Score):
            row |= _score_columns(name, score)
    row |= {
        "majority_accuracy": result.metrics.majority_accuracy,
        "samples": data.samples,
        "test_images": sum(fold.test_images for fold in result.folds),
        "classes": len(data.classes),
        **model.model_dump(include={"family", "parameters", "width"}),
        "trained_parameters": result.trained_parameters,
        **result.timings.model_dump(),
        **result.model_dump(include={"command", "created", "peak_memory_bytes", "precision", "hardware"}),
        "path": str(result.path),
    }
    return row | result.recipe.model_dump(exclude=set(row))


def _score_columns(name: str, score: Score) -> dict[str, object]:
    """NaN and not None, so that a column is numeric even if no result has a value for it."""
    missing = float("nan")
    low, high = score.interval or (missing, missing)
    return {
        name: score.mean,
        f"{name}_sd": missing if score.sd is None else score.sd,
        f"{name}_low": low,
        f"{name}_high": high,
        f"{name}_no_interval": score.no_interval,
    }
