"""A row of the board: a verified result, or a figure that a paper reports."""

import re
import statistics
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, NamedTuple, TypeVar

from artbench.base.digests import content_digest
from artbench.base.text import slug
from artbench.board.configurations import components_of, configuration_of, is_from_plugin
from artbench.board.verification import Checked
from artbench.plugins.contract import LIBRARY_PREFIXES
from artbench.protocol.recipes import DEFAULT_OPTIMIZER, OFFICIAL_SEED
from artbench.protocol.settings import describe_changes
from artbench.regimes import REGIMES
from artbench.results.official import changed_settings, official_recipe
from artbench.results.predictions import Predictions
from artbench.results.published import Published
from artbench.results.schema import Metrics, RecipeRecord, Result
from artbench.results.store import RESULT_FILE
from artbench.scoring.shown import shown_metrics
from artbench.tasks.definition import builtin_tasks

NO_PRETRAINING = "None"
FAMILY_NAMES = {"cnn": "CNN", "transformer": "Transformer", "mlp": "MLP", "hybrid": "Hybrid"}
# Rows that differ in these alone share a table, and their labels tell them apart.
LABELLED_SETTINGS = ("lr", "batch_size", "max_epochs")
# Each band of model sizes, with the number of parameters at which the next begins.
SIZE_BANDS = {"Under 15M": 15e6, "15M to 50M": 50e6, "50M to 200M": 200e6, "200M and over": float("inf")}
HUB_SOURCE = re.compile(r"hf:(\w[\w.-]*/\w[\w.-]*)", re.ASCII)
LIBRARY_NAME = re.compile(r"(timm:(?:\S*/)?|hf:\S*/|open_clip:)([\w-]+(?:\.\d[\w-]*)*)(\S*)(.*)")


class Setup(NamedTuple):
    components: Hashable
    seed: int
    shots: int | None
    recipe: str


@dataclass(frozen=True, kw_only=True, eq=False)
class Row:
    """What tables and figures need, whoever measured it."""

    decimals: ClassVar[int] = 1

    model: str
    optimizer: str | None
    family: str
    pretraining: str
    fraction: float
    per_class: float
    """The training images of a fold, over the number of classes."""
    accuracy: float
    spread: tuple[float, float] | None
    """A result's 95% interval if it has one, or a paper's mean ± SD."""
    standard_error: float
    """Of the mean over folds; zero where there is none."""
    setup: Hashable
    """The same for runs that differ only in their task, their fraction or who ran them."""
    label: str
    """The model, with whichever of its settings are not the usual ones."""
    colour: int = 0
    """Its model's place among the board's, by name."""

    @property
    def pretraining_parts(self) -> tuple[str, str]:
        """The data, and any remark in brackets after it, which must not part it from the same data in a filter."""
        data, _, remark = self.pretraining.partition(" (")
        return (data, remark[:-1]) if remark.endswith(")") else (self.pretraining, "")


@dataclass(frozen=True, kw_only=True, eq=False)
class ReportedRow(Row):
    decimals: ClassVar[int] = 2

    published: Published


@dataclass(frozen=True, kw_only=True, eq=False)
class ResultRow(Row):
    setup: Setup
    standing: str
    name: str
    """Safe in a path, and the same wherever the result is kept."""
    result: Result
    checked: Checked
    metrics: Metrics
    """The result's, less the intervals that may not be shown."""
    predictions: Predictions
    seeds: tuple["ResultRow", ...] = ()
    """In a report, the runs that this row is the mean of."""

    @property
    def runs(self) -> Sequence["ResultRow"]:
        return self.seeds or [self]

    @property
    def key(self) -> str:
        """For addresses."""
        return self.name[-16:-8]

    @property
    def model_url(self) -> str | None:
        """Only ever the Hub, so that a result cannot send readers to a site of its choice."""
        weights = self.result.model_details.weights
        found = HUB_SOURCE.fullmatch(weights.source) if weights else None
        return f"https://huggingface.co/{found[1]}" if found else None

    @property
    def page(self) -> str:
        return f"results/{self.name}/index.html"

    @property
    def files(self) -> dict[str, Path]:
        """By their names within the result's folder."""
        return {file.relative_to(self.checked.path).as_posix(): file for file in self.checked.files}

    @property
    def changes(self) -> str:
        """The shots and settings that give the row's table its own title."""
        settings = {key: text for key, text in changed_settings(self.result).items() if key not in LABELLED_SETTINGS}
        return describe_changes(self.result.shots, settings)

    @property
    def size_band(self) -> str:
        return next(band for band, limit in SIZE_BANDS.items() if self.result.model_details.parameters < limit)

    @property
    def unusual_image_size(self) -> int | None:
        size = self.result.recipe.image_size
        return None if size == REGIMES[self.result.regime].recipe(self.result.protocol_version).image_size else size


AnyRow = TypeVar("AnyRow", bound=Row)


def entries_of(passed: Iterable[Checked]) -> list[ResultRow]:
    """One for each configuration, by name. Of repeated runs, the most reproduced, and then never the luckiest."""
    preferred_last = sorted(
        map(_entry, passed),
        key=lambda entry: (len(entry.checked.reproduced_by), -entry.accuracy, entry.name, entry.checked.reproduced_by),
    )
    entries = {(entry.checked.standing, configuration_of(entry.result)): entry for entry in preferred_last}
    return with_colours(with_distinct_labels(sorted(entries.values(), key=lambda entry: entry.name)))


def with_colours(rows: Sequence[AnyRow]) -> list[AnyRow]:
    places = {model: place for place, model in enumerate(sorted({row.model for row in rows}))}
    return [replace(row, colour=places[row.model]) for row in rows]


def with_distinct_labels(rows: Sequence[ResultRow]) -> list[ResultRow]:
    """A plugin that was edited between runs has rows of one name, so their labels get its code's digest."""
    versions = Counter(label for label, _ in {(row.label, _plugin_code(row.result)) for row in rows})
    return [
        replace(row, label=f"{row.label} · code {_plugin_code(row.result)}") if versions[row.label] > 1 else row
        for row in rows
    ]


def _plugin_code(result: Result) -> str:
    parts = [(result.model, result.model_details), (result.optimizer, result.optimizer_details)]
    digests = [details.provider.source_digest for name, details in parts if name and details and is_from_plugin(name)]
    return "+".join(digest[:8] for digest in digests)


def reasons_for_no_interval(rows: Iterable[ResultRow]) -> list[str]:
    """For the two scores that tables show."""
    scores = [score for row in rows for score in (row.metrics.accuracy, row.metrics.balanced_accuracy)]
    return sorted({score.no_interval for score in scores if score.no_interval})


def _entry(checked: Checked) -> ResultRow:
    result = checked.result
    assert result is not None and checked.predictions is not None
    metrics = shown_metrics(result.metrics, checked.predictions, result.protocol_version)
    accuracy = metrics.accuracy
    digest = content_digest(checked.path / RESULT_FILE)
    # Each task has its own prompt, which must not keep a model's runs on several tasks apart.
    recipe = result.recipe.model_dump_json(exclude=set(REGIMES[result.regime].task_settings))
    train_images = statistics.fmean(fold.train_images for fold in result.folds)
    return ResultRow(
        name="_".join([slug(result.task), slug(result.model), result.regime, digest[:16]]),
        result=result,
        checked=checked,
        standing=checked.standing,
        predictions=checked.predictions,
        metrics=metrics,
        model=result.model,
        optimizer=result.optimizer,
        family=FAMILY_NAMES.get(result.model_details.family, result.model_details.family),
        pretraining=_pretraining(result),
        fraction=result.fraction,
        per_class=train_images / len(result.data.classes) if REGIMES[result.regime].uses_labels else 0,
        accuracy=accuracy.mean,
        spread=accuracy.interval,
        standard_error=(accuracy.sd or 0) / len(accuracy.folds) ** 0.5,
        setup=Setup(components_of(result), result.seed, result.shots, recipe),
        label=label_of(result),
    )


def _pretraining(result: Result) -> str:
    if not (weights := result.model_details.weights):
        return NO_PRETRAINING
    # Nobody is asked about a library's model, so nobody has kept anything back.
    return weights.trained_on or ("Not recorded" if result.model.startswith(LIBRARY_PREFIXES) else "Undisclosed")


def reported_row(published: Published) -> ReportedRow:
    sd, task = published.accuracy_sd or 0, builtin_tasks()[published.task]
    assert task.pins and task.split
    training_share = int(task.split.partition("/")[0]) / 100
    return ReportedRow(
        published=published,
        model=published.model,
        optimizer=published.optimizer,
        family=FAMILY_NAMES[published.family],
        pretraining=published.trained_on or NO_PRETRAINING,
        fraction=published.fraction,
        per_class=published.fraction * training_share * statistics.fmean(task.pins.classes.values()),
        accuracy=published.accuracy,
        spread=(published.accuracy - sd, published.accuracy + sd),
        standard_error=sd / 5**0.5,  # the paper's SD is over five runs
        setup=(published.model, published.optimizer),
        label=published.model
        + ("" if published.optimizer in (None, DEFAULT_OPTIMIZER) else f" · {published.optimizer}"),
    )


def label_of(result: Result) -> str:
    recipe, usual = result.recipe, RecipeRecord.of(official_recipe(result))
    optimizer, weights = result.optimizer_details, result.model_details.weights
    parts = [
        result.model,
        weights and not weights.declared and weights.source,
        (recipe.tunes_lr or result.optimizer != DEFAULT_OPTIMIZER) and result.optimizer,
        optimizer and recipe.lr != optimizer.declared_lr and f"rate {recipe.lr}",
        recipe.batch_size != usual.batch_size and f"batch {recipe.batch_size}",
        recipe.max_epochs != usual.max_epochs and f"cap {recipe.max_epochs}",
        result.seed != OFFICIAL_SEED and f"seed {result.seed}",
    ]
    return " · ".join(part for part in parts if part)


def name_parts(label: str) -> tuple[str, str, str, str]:
    """A library's model as its library and owner, its network, and its weights' tag; then the rest of the label."""
    found = LIBRARY_NAME.fullmatch(label)
    return (found[1], found[2], found[3], found[4]) if found else ("", label, "", "")


def hardware_text(recorded: str) -> str:
    """Signed results cannot be corrected, and many say "1 threads"."""
    return re.sub(r"\b1 threads\b", "1 thread", recorded)


def share_text(fraction: float) -> str:
    return f"{100 * fraction:g}%"


def per_class_text(row: Row) -> str:
    return f"{row.per_class:,.0f}" if row.per_class >= 10 else f"{row.per_class:.2g}"


def size_text(row: Row) -> str:
    if isinstance(row, ResultRow) and not REGIMES[row.result.regime].uses_labels:
        return "No training images"
    if isinstance(row, ResultRow) and row.result.shots:
        return f"{row.result.shots}-shot, with about {per_class_text(row)} per class for training"
    share = "All" if row.fraction == 1 else f"{share_text(row.fraction)} of the"
    return f"{share} training images, about {per_class_text(row)} per class"
