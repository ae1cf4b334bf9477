"""The coverage of each interval: python benchmarks/interval_coverage.py [--protocol 1] [--trials N] [CASE...]

The built-in tables need their label files in ARTBENCH_TEST_DATA (rijks/, wikiart-lists/, usda-watercolors/).
"""

import argparse
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from scipy.special import ndtr, ndtri

from artbench.protocol.folds import FOLDS
from artbench.results.predictions import RANKS, Predictions
from artbench.scoring.metrics import SCORES, score
from artbench.scoring.pairs import class_differences, paired_difference
from artbench.scoring.shown import shown_metrics
from artbench.tasks.loading import list_task, listed_table
from artbench.tasks.lookup import open_task
from artbench.tasks.samples import Sample
from artbench.tasks.table import Table

BAND = (0.92, 0.98)
DATA_FOLDERS = {"rijks": "rijks", "wikiart": "wikiart-lists", "usda": "usda-watercolors"}


@cache
def built_in(name: str) -> Table:
    task = open_task(name, Path(os.environ["ARTBENCH_TEST_DATA"], DATA_FOLDERS[name.split("-")[0]]))
    return listed_table(task, list_task(task))


def made_up(groups_per_class: Sequence[int], group_sizes: Sequence[int] = (1,)) -> Table:
    samples = [
        Sample(f"{label} {group} {image}", f"{label:05}", f"{label} {group}")
        for label, groups in enumerate(groups_per_class)
        for group in range(groups)
        for image in range(group_sizes[group % len(group_sizes)])
    ]
    return Table(samples, "70/10/20")


@dataclass(frozen=True)
class Case:
    table: Callable[[], Table]
    accuracy: float
    """Roughly: common classes do better than rare ones, and each has its own luck."""
    correlation: float = 0.0
    """Of how hard two images of a group are, on the probit scale. Their mistakes also tend to name one class."""
    folds: Sequence[int] = FOLDS


def long_tail() -> Table:
    return made_up([max(5, 300 // rank) for rank in range(1, 61)])


CASES = {
    "rijks-material": Case(lambda: built_in("rijks-material"), 0.7),
    "rijks-material, fold 0": Case(lambda: built_in("rijks-material"), 0.7, folds=[0]),
    "rijks-type": Case(lambda: built_in("rijks-type"), 0.85),
    "usda-artist": Case(lambda: built_in("usda-artist"), 0.7),
    "wikiart-21": Case(lambda: built_in("wikiart-21"), 0.6),
    "wikiart-21-unseen-artists": Case(lambda: built_in("wikiart-21-unseen-artists"), 0.5, 0.3),
    "wikiart-21-unseen-artists, fold 0": Case(lambda: built_in("wikiart-21-unseen-artists"), 0.5, 0.3, [0]),
    "long tail": Case(long_tail, 0.6),
    "long tail, 15%": Case(long_tail, 0.15),
    "long tail, 97%": Case(long_tail, 0.97),
    "long tail, fold 0": Case(long_tail, 0.6, folds=[0]),
    "4 classes of 8 groups": Case(lambda: made_up([8] * 4, [25]), 0.7, 0.3),
    "4 classes of 8 groups, 95%": Case(lambda: made_up([8] * 4, [25]), 0.95, 0.3),
    "4 classes of 8 unequal groups": Case(lambda: made_up([8] * 4, [4, 6, 10, 14, 20, 28, 40, 60]), 0.7, 0.5),
    "4 classes of 8 groups, fold 0": Case(lambda: made_up([8] * 4, [25]), 0.7, 0.3, [0]),
    "50 images": Case(lambda: made_up([10] * 5), 0.6),
    "100 images, one class of 5": Case(lambda: made_up([60, 25, 10, 5]), 0.85),
    "300 images, 99%": Case(lambda: made_up([50] * 6), 0.99),
}


class Model:
    """A simulated classifier on the test rows of a table, whose true scores are known exactly."""

    def __init__(self, case: Case, table: Table, shift: float = 0) -> None:
        tested = [table.fold(fold).test for fold in case.folds]
        rows = np.concatenate(tested)
        self.rows = {
            "classes": table.classes,
            "ids": [table.ids[row] for row in rows],
            "groups": table.groups[rows],
            "folds": np.repeat(case.folds, [len(each) for each in tested]),
            "labels": table.labels[rows],
            "confidence": np.ones(len(rows)),
        }
        self.correlation = case.correlation
        sizes = np.bincount(table.labels)
        skill = 0.3 * (np.log(sizes) - np.average(np.log(sizes), weights=sizes))
        skill += ndtri(case.accuracy) + shift + 0.25 * np.random.default_rng(0).normal(size=len(sizes))
        # (class, k): the true class is within the first k + 1 for an image that is less hard than this.
        self.limits = skill[:, None] + 0.25 * np.arange(RANKS)
        self.limits[:, len(sizes) - 1 :] = np.inf
        self.recall = ndtr(skill)
        others = sizes * (1 - np.eye(len(sizes)))
        self.mistakes = others / others.sum(axis=1, keepdims=True)

    def noise(self, chance: np.random.Generator) -> np.ndarray:
        groups = self.rows["groups"]
        of_groups, of_images = chance.normal(size=groups.max() + 1), chance.normal(size=len(groups))
        return np.sqrt(self.correlation) * of_groups[groups] + np.sqrt(1 - self.correlation) * of_images

    def predict(self, hardness: np.ndarray, chance: np.random.Generator) -> Predictions:
        labels, count = self.rows["labels"], len(self.recall)
        steps = (self.mistakes.cumsum(axis=1) + np.arange(count)[:, None]).ravel()
        wrong = np.searchsorted(steps, labels + ndtr(self.noise(chance))) % count
        rank = (hardness[:, None] > self.limits[labels]).sum(axis=1)
        ranked = np.where(rank[:, None] == np.arange(min(RANKS, count)), labels[:, None], wrong[:, None])
        return Predictions(**self.rows, ranked=ranked)

    def truth(self) -> dict[str, float]:
        """The scores on endless images with the test set's mix of classes."""
        labels = self.rows["labels"]
        weights = Predictions(**self.rows, ranked=labels[:, None]).fold_weights()
        top = weights @ ndtr(self.limits)[labels]
        support = np.bincount(labels, minlength=len(self.recall))
        hits = support * self.recall
        f1 = 2 * hits / (support + hits + (support - hits) @ self.mistakes)
        return dict(zip(SCORES, (top[0], self.recall[support > 0].mean(), f1.mean(), top[2], top[4]), strict=True))


@dataclass(frozen=True)
class Coverage:
    covered: float | None
    """Of the intervals that were shown."""
    withheld: float
    width: float | None
    shown: int


def coverage(case: Case, trials: int, protocol: int = 2) -> dict[str, Coverage]:
    """Of each metric, and of the paired differences from an equal model and from a weaker one in turn."""
    chance, table = np.random.default_rng(1), case.table()
    model, weaker = Model(case, table), Model(case, table, shift=-0.2)
    truths = {each: each.truth() for each in (model, weaker)}
    seen = defaultdict(list)
    for trial in range(trials):
        hardness = model.noise(chance)
        first = model.predict(hardness, chance)
        metrics = score(first, protocol)
        for name in SCORES:
            seen[name].append((getattr(metrics, name).interval, truths[model][name]))
        if protocol == 1:
            shown = shown_metrics(metrics, first, protocol)
            for name in SCORES:
                seen[f"{name}, as shown"].append((getattr(shown, name).interval, truths[model][name]))
            continue
        other = weaker if trial % 2 else model
        second = other.predict(0.6 * hardness + 0.8 * model.noise(chance), chance)
        gap = truths[model]["accuracy"] - truths[other]["accuracy"]
        seen["difference"].append((paired_difference(first, second).interval, gap))
        gaps = dict(zip(table.classes, model.recall - other.recall, strict=True))
        seen["by class"] += [(each.interval, gaps[name]) for name, each in class_differences(first, second).items()]
    return {name: _summary(pairs) for name, pairs in seen.items()}


def _summary(pairs: Sequence[tuple[tuple[float, float] | None, float]]) -> Coverage:
    shown = [(*interval, truth) for interval, truth in pairs if interval]
    if not shown:
        return Coverage(None, 1.0, None, 0)
    low, high, truth = np.array(shown).T
    covered = np.mean((low - 1e-12 <= truth) & (truth <= high + 1e-12))
    return Coverage(float(covered), 1 - len(shown) / len(pairs), float(np.mean(high - low)), len(shown))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=[""], help="the start of their names")
    parser.add_argument("--protocol", type=int, default=2)
    parser.add_argument("--trials", type=int, default=1000)
    options = parser.parse_args()
    for title, case in CASES.items():
        if not title.startswith(tuple(options.cases)):
            continue
        if title.split("-")[0] in DATA_FOLDERS and "ARTBENCH_TEST_DATA" not in os.environ:
            print(f"{title}: skipped, since ARTBENCH_TEST_DATA is not set")
            continue
        print(title)
        for name, each in coverage(case, options.trials, options.protocol).items():
            line = f"  {name:28} withheld {each.withheld:6.1%}"
            if each.shown:
                verdict = "met" if BAND[0] <= each.covered <= BAND[1] else "MISSED"
                line += f"  covers {each.covered:6.1%} of {each.shown:6,}  width {100 * each.width:4.1f}  {verdict}"
            print(line, flush=True)
