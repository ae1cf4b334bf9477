"""The board's rows as CSV, JSON and LaTeX."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from artbench.base.text import points, printable
from artbench.board.site import latex
from artbench.board.site.rows import ReportedRow, ResultRow, reasons_for_no_interval, size_text
from artbench.board.site.tables import Table, TaskBoard, Track
from artbench.sheets.writing import csv_bytes

FORMAT_VERSION = 1
COLUMNS = (
    *("result", "task", "standing", "regime", "tuned_lr", "fraction", "protocol_version", "rank", "tied_with_leader"),
    *("model", "optimizer", "family", "pretraining", "parameters", "image_size", "seed"),
    *("accuracy", "accuracy_sd", "accuracy_low", "accuracy_high"),
    *("balanced_accuracy", "balanced_accuracy_sd", "balanced_accuracy_low", "balanced_accuracy_high"),
    *("macro_f1", "top3", "top5", "majority_accuracy", "signer", "reproduced_by", "reasons", "images_digest", "paper"),
    *("accuracy_no_interval", "balanced_accuracy_no_interval", "changes", "trained_parameters"),
    *("rank_best", "rank_worst", "images_per_class"),
)

Record = dict[str, Any]


def downloads(stem: str, boards: Sequence[TaskBoard]) -> dict[str, bytes]:
    """Each file's content by its path."""
    results = [
        _record(row, table)
        for board in boards
        for track in board.tracks
        for table in track.tables
        for row in table.rows
    ]
    reported = [_reported_record(row) for board in boards for row in board.reported_rows]
    document = {"format_version": FORMAT_VERSION, "results": results, "reported": reported}
    tables = (text for board in boards for text in _latex_tables(board))
    return {
        f"{stem}.csv": _csv(results + reported),
        f"{stem}.json": json.dumps(document, indent=1).encode() + b"\n",
        f"{stem}.tex": "\n".join([latex.PREAMBLE, *tables]).encode(),
    }


def _record(entry: ResultRow, table: Table[ResultRow]) -> Record:
    result, checked, metrics = entry.result, entry.checked, entry.metrics
    place, best, worst = table.ranks.get(entry, (None, None, None))
    record = {
        "result": entry.name,
        "task": result.task,
        "standing": checked.standing,
        "regime": result.regime,
        "tuned_lr": result.recipe.tunes_lr,
        "fraction": result.fraction,
        "protocol_version": result.protocol_version,
        "rank": place,
        "rank_best": best,
        "rank_worst": worst,
        "images_per_class": entry.per_class,
        "tied_with_leader": entry in table.tied or entry is table.rows[0],
        "model": entry.model,
        "optimizer": entry.optimizer,
        "family": result.model_details.family,
        "pretraining": entry.pretraining,
        "parameters": result.model_details.parameters,
        "image_size": result.recipe.image_size,
        "seed": result.seed,
        "changes": entry.changes or None,
        "trained_parameters": result.trained_parameters,
    }
    for name, score in {"accuracy": metrics.accuracy, "balanced_accuracy": metrics.balanced_accuracy}.items():
        low, high = score.interval or (None, None)
        record |= {name: score.mean, f"{name}_sd": score.sd, f"{name}_low": low, f"{name}_high": high}
        record[f"{name}_no_interval"] = score.no_interval
    return record | {
        "macro_f1": metrics.macro_f1.mean,
        "top3": metrics.top3.mean,
        "top5": metrics.top5.mean,
        "majority_accuracy": metrics.majority_accuracy,
        "signer": checked.signer,
        "reproduced_by": list(checked.reproduced_by),
        "reasons": list(checked.reasons),
        "images_digest": result.data.images_digest,
    }


def _reported_record(row: ReportedRow) -> Record:
    fields = {name: value for name, value in asdict(row.published).items() if name in COLUMNS}
    return fields | {"standing": "reported", "pretraining": row.pretraining}


def _csv(records: Sequence[Mapping[str, object]]) -> bytes:
    def cell(value: object) -> object:
        if isinstance(value, list):
            value = "; ".join(value)
        if isinstance(value, float):
            return round(value, 6)
        return printable(value) if isinstance(value, str) else value

    return csv_bytes(COLUMNS, ([cell(record.get(name)) for name in COLUMNS] for record in records))


def _latex_tables(board: TaskBoard) -> Iterator[str]:
    for track in board.tracks:
        for table in track.tables:
            notes = "Score ± SD over folds, with the 95% interval. ≈: tied with the leader."
            notes += "".join(
                f" Where there is no interval, {reason}." for reason in reasons_for_no_interval(table.rows)
            )
            yield _latex_table(board, track, table, notes, [_latex_row(row, table) for row in table.rows])
    for paper in board.reported:
        for quoted in paper.tables:
            notes = "As the paper reports it, with ± SD where it gives one. Not ranked or signed."
            yield _latex_table(board, paper, quoted, notes, [_latex_reported(row) for row in quoted.rows])


def _latex_row(entry: ResultRow, table: Table[ResultRow]) -> list[str]:
    metrics = entry.metrics
    place = str(table.ranks.get(entry, "")) + ("≈" if entry in table.tied else "")
    size = f" ({entry.unusual_image_size} px)" if entry.unusual_image_size else ""
    scores = [
        _mean_and_sd(score.mean, score.sd, entry.decimals)
        + (f" ({'--'.join(map(points, score.interval))})" if score.interval else "")
        for score in (metrics.accuracy, metrics.balanced_accuracy)
    ]
    return [place, entry.label + size, entry.pretraining, *scores]


def _latex_reported(row: ReportedRow) -> list[str]:
    paper = row.published
    scores = [(paper.accuracy, paper.accuracy_sd), (paper.balanced_accuracy, paper.balanced_accuracy_sd)]
    return ["", row.label, row.pretraining, *(_mean_and_sd(mean, sd, row.decimals) for mean, sd in scores)]


def _mean_and_sd(mean: float | None, sd: float | None, decimals: int) -> str:
    return "--" if mean is None else " ± ".join(points(share, decimals) for share in (mean, sd) if share is not None)


def _latex_table(board: TaskBoard, track: Track[Any], table: Table[Any], notes: str, rows: Sequence[list[str]]) -> str:
    title = f"{board.name}, {track.title.lower()} ({track.standing}). {size_text(table.rows[0])}."
    header = ["", "Model", "Pretraining", "Accuracy (%)", "Balanced (%)"]
    lines = [[latex.wrapped(cell, 28) for cell in cells] for cells in (header, *rows)]
    return latex.table(f"{title} {notes}", "rllrr", lines[0], lines[1:])
