"""`artbench compare`: the paired difference between two results."""

import operator
from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from artbench.base.errors import ArtbenchError
from artbench.base.files import PathLike
from artbench.board.verification import check_one
from artbench.results.official import changed_settings
from artbench.results.schema import Result
from artbench.scoring.pairs import MARGIN, class_differences, paired_difference


@dataclass(frozen=True, kw_only=True)
class Side:
    path: Path
    model: str
    accuracy: float


@dataclass(frozen=True, kw_only=True)
class ClassDifference:
    name: str
    recall_a: float
    recall_b: float
    difference: float
    interval: tuple[float, float] | None
    """95%, for this class alone."""
    no_interval: str | None
    """Why there is none."""
    differs: bool
    """By a test that is corrected for the number of classes."""


@dataclass(frozen=True, kw_only=True)
class Comparison:
    task: str
    test_images: int
    a: Side
    b: Side
    difference: float
    """A's mean accuracy minus B's."""
    interval: tuple[float, float] | None
    """95%, over the sampling of test images."""
    no_interval: str | None
    """Why there is none."""
    better: Literal["a", "b"] | None
    """None for a tie: the difference is within chance, or under `margin`."""
    margin: float
    settings: dict[str, tuple[object, object]]
    """What the two runs do differently."""
    classes: list[ClassDifference]
    """The largest difference first."""


def comparison_key(result: Result) -> tuple[Hashable, ...]:
    """Equal for results on the same test images. Keys can be sorted."""
    return result.data.test_rows_digest, result.data.images_digest, tuple(fold.fold for fold in result.folds)


def compare(a: PathLike, b: PathLike) -> Comparison:
    """Compare two results image by image. Both are verified first, and must be on the same test images."""
    (first, first_rows), (second, second_rows) = check_one(a), check_one(b)
    if reason := _incomparable(first, second):
        raise ArtbenchError(
            f"These results are not comparable: {reason}.", "Run both on the same task, image files and folds."
        )
    overall = paired_difference(first_rows, second_rows)
    if first_rows.test_rows_digest() != second_rows.test_rows_digest():
        raise ArtbenchError("These results are not comparable: their test rows differ.", "Run both again.")
    classes = [
        ClassDifference(
            name=name,
            recall_a=first.metrics.per_class_recall[name],
            recall_b=second.metrics.per_class_recall[name],
            difference=difference.mean,
            interval=difference.interval,
            no_interval=difference.no_interval,
            differs=difference.decisive,
        )
        for name, difference in class_differences(first_rows, second_rows).items()
    ]
    ours, theirs = _settings(first), _settings(second)
    return Comparison(
        task=first.task,
        test_images=len(first_rows.ids),
        a=Side(path=first.path, model=first.model, accuracy=first.metrics.accuracy.mean),
        b=Side(path=second.path, model=second.model, accuracy=second.metrics.accuracy.mean),
        difference=overall.mean,
        interval=overall.interval,
        no_interval=overall.no_interval,
        better=None if not overall.decisive else "a" if overall.mean > 0 else "b",
        margin=MARGIN,
        settings={
            name: (ours.get(name), theirs.get(name)) for name in ours | theirs if ours.get(name) != theirs.get(name)
        },
        classes=sorted(classes, key=lambda each: -abs(each.difference)),
    )


def _incomparable(first: Result, second: Result) -> str | None:
    same_rows, same_images, same_folds = map(operator.eq, comparison_key(first), comparison_key(second))
    if not same_rows and first.task != second.task:
        return f"one is on {first.task} and the other on {second.task}"
    if not same_rows:
        return f"both are on a task named {first.task}, but its ids, labels, groups or split differ between them"
    if not same_images:
        return "their image files differ, as those of a resized or edited copy do"
    if not same_folds:
        return (
            f"one has the folds {[fold.fold for fold in first.folds]}, the other {[fold.fold for fold in second.folds]}"
        )
    if first.protocol_version != second.protocol_version:
        return f"they follow protocols {first.protocol_version} and {second.protocol_version}"
    return None


def _settings(result: Result) -> dict[str, object]:
    named = result.model_dump(include={"model", "regime", "optimizer", "fraction", "shots", "seed"})
    recipe, always = dict(result.recipe), ("image_size", "lr", "lr_factors", "batch_size", "max_epochs")
    return named | changed_settings(result) | {name: recipe[name] or None for name in always}
