"""Whether the rows that `predict` leaves unmarked reach the target precision, on real images over several draws.

    ARTBENCH_TEST_DATA=DATA python benchmarks/promise.py [--draws 5] [--model resnet18]

Each draw imports and fits catalogues of USDA watercolours. Batches go through the code of `predict`, but take their
features from the cache. "Before" is a threshold alone, on the same model and batch. A reviewer is played by the USDA's
own labels.
"""

import argparse
import csv
import os
import random
import tempfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from measuring import print_header, print_row

import artbench
from artbench.base.text import percent
from artbench.collection.defaults import DEFAULT_FRAMING, DEFAULT_REGIME
from artbench.collection.labelling.examples import Examples
from artbench.collection.labelling.model_file import ModelFile, open_model_file
from artbench.collection.labelling.promise import UNLIKE, Promise, make_promise
from artbench.collection.labelling.suggestions import Suggestions, suggest
from artbench.runner.job import prepare_job
from artbench.runner.options import RunOptions
from artbench.runner.plan import make_plan
from artbench.sheets.spelling import spelling_key
from artbench.sheets.writing import csv_bytes
from artbench.training.devices import choose_device
from artbench.training.features import cached_features

SIZE = 1_000
PAINTINGS = 200
APPLE = "Malus domestica"
BATCH_SIZES = (5, 20, 100, 500)
BATCHES_OF_EACH_SIZE = 40


class Item(NamedTuple):
    id: str
    files: list[str]
    species: str = ""
    painter: str = ""


Term = Callable[[Item], str]


def species(item: Item) -> str:
    return item.species


def painter(item: Item) -> str:
    return item.painter


@dataclass
class Tally:
    """One case under one rule, over the draws."""

    rows: int = 0
    withdrawn: int = 0
    right: list[list[bool]] = field(default_factory=list)
    """Of each draw's unmarked suggestions."""

    def cells(self, target: float) -> list[str]:
        unmarked = [each for draw in self.right for each in draw]
        precisions = [float(np.mean(draw)) for draw in self.right if draw]
        spread = f" ({percent(min(precisions))} to {percent(max(precisions))})" if precisions else ""
        return [
            percent(1 - len(unmarked) / self.rows),
            percent(np.mean(unmarked)) + spread if unmarked else "–",
            str(sum(precision < target for precision in precisions)),
            str(self.withdrawn),
        ]


class Study:
    def __init__(self, data: Path, folder: Path, model: str) -> None:
        self.folder, self.model = folder, model
        self.tallies: defaultdict[tuple[str, float, str], Tally] = defaultdict(Tally)
        self.figures: defaultdict[str, list[float]] = defaultdict(list)
        usda = data / "usda-watercolors" / "data"
        paintings = sorted((data / "wikiart-sample" / "images").rglob("*.jpg"))
        random.Random(0).shuffle(paintings)
        foreign = [*sorted((data / "rijks" / "jpg2").iterdir()), *paintings[:PAINTINGS]]
        (folder / "images").mkdir()
        for number, path in enumerate(foreign):
            (folder / "images" / f"foreign-{number}.jpg").symlink_to(path)
        self.foreign = [Item(f"foreign {number}", [f"foreign-{number}.jpg"]) for number in range(len(foreign))]
        self.watercolours: list[Item] = []
        series: dict[tuple[str, ...], Item] = {}
        with (usda / "usda_pomological_watercolors.csv").open(newline="", encoding="utf-8") as file:
            for number, row in enumerate(csv.DictReader(file)):
                name, labels = f"image-{number}.jpg", (row["fruit"].partition(":")[0].strip(), row["authors"].strip())
                if (usda / "images" / name).exists() and all(labels):
                    (folder / "images" / name).symlink_to(usda / "images" / name)
                    self.watercolours.append(Item(f"no. {number}", [name], *labels))
                    key = row["fruit"], row["authors"], row["year"]
                    series.setdefault(key, Item(f"no. {number}", [], *labels)).files.append(name)
        # One painter's sheets of one cultivar in one year stand in for the photographs of one object.
        self.series = [item._replace(files=item.files[:4]) for item in series.values()]
        self.features = self._features()

    def _features(self) -> dict[str, np.ndarray]:
        rows = [(item.files[0], "usda" if item.species else "foreign") for item in self.watercolours + self.foreign]
        (self.folder / "all.csv").write_bytes(csv_bytes(["file", "label"], rows))
        (task := self.folder / "all.toml").write_text(
            '[source]\nkind = "sheet"\nimages = "images"\nsheet = "all.csv"\n'
        )
        settings = {"framing": DEFAULT_FRAMING}
        job = prepare_job(
            make_plan(RunOptions.of(task=task, model=self.model, regime=DEFAULT_REGIME, settings=settings))
        )
        features, _ = cached_features(
            job.builder, job.identity, job.data, job.adapted(choose_device()), with_layers=True
        )
        return dict(zip(job.data.table.ids, features, strict=True))

    def fit(
        self, items: Sequence[Item], term: Term, suggested: Sequence[Item] = (), source: str = "model"
    ) -> ModelFile:
        rows = [(item.id, name, term(item), "catalogue") for item in items for name in item.files]
        rows += [(item.id, name, term(item), source) for item in suggested for name in item.files]
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        (sheet := folder / "export.csv").write_bytes(csv_bytes(["number", "file", "term", "label_source"], rows))
        columns = {"id_column": "number", "file_column": "file", "label_column": "term"}
        task = artbench.import_collection(
            self.folder / "images", sheet, out=folder / "task.toml", find_suggestions=False, **columns
        ).task
        return open_model_file(artbench.fit(task, self.model, folder / "model.safetensors", examples=False).path)

    def predict(self, file: ModelFile, items: Sequence[Item], target: float) -> tuple[Suggestions, Promise]:
        readings = (self.features.get(name, "damaged") for item in items for name in item.files)
        suggestions = suggest(file, {item.id: item.files for item in items}, readings, Examples({}))
        return suggestions, make_promise(file, [item.id for item in items], suggestions, target, by_object=True)

    def compare(
        self,
        case: str,
        file: ModelFile,
        items: Sequence[Item],
        term: Term,
        target: float,
        before: ModelFile | None = None,
    ) -> None:
        earlier = before or file
        suggestions, _ = self.predict(earlier, items, target)
        held_out = earlier.held_out
        left_out = held_out.groups >= sum(earlier.description.classes.values())
        threshold = held_out.review_rule(target, marked=left_out).threshold or np.inf
        self._count((case, target, "Before"), earlier, items, term, suggestions, suggestions.chances[:, 0] >= threshold)

        suggestions, promise = self.predict(file, items, target)
        unmarked = np.array([reason is None for reason in promise.reasons])
        self._count((case, target, "Now"), file, items, term, suggestions, unmarked).withdrawn += promise.withdrawn
        if promise.withdrawn and all(map(term, items)):
            decided = {place: term(items[place]) for place in promise.sample}
            ids = [item.id for item in items]
            promise = make_promise(file, ids, suggestions, target, by_object=True, decided=decided)
            unmarked = np.array(
                [reason is None and place not in decided for place, reason in enumerate(promise.reasons)]
            )
            self._count((case, target, "With the sample reviewed"), file, items, term, suggestions, unmarked)

    def _count(
        self,
        key: tuple[str, float, str],
        file: ModelFile,
        items: Sequence[Item],
        term: Term,
        suggestions: Suggestions,
        unmarked: np.ndarray,
    ) -> Tally:
        tally = self.tallies[key]
        tally.rows += len(items)
        tally.right.append(right(file, items, term, suggestions)[unmarked].tolist())
        return tally

    def refusals(self, title: str, file: ModelFile, items: Sequence[Item], chance: random.Random) -> None:
        for size in BATCH_SIZES:
            promises = (self.predict(file, chance.sample(items, size), 0.8)[1] for _ in range(BATCHES_OF_EACH_SIZE))
            self.figures[f"Withdrawn: {title}, in batches of {size}"].append(np.mean([p.withdrawn for p in promises]))

    def draw(self, seed: int) -> None:
        chance = random.Random(seed)
        shuffled = chance.sample(self.watercolours, len(self.watercolours))
        catalogue, batch, later = (shuffled[start : start + SIZE] for start in range(0, 3 * SIZE, SIZE))
        by_species = self.fit(catalogue, species)
        self.compare("Foreign objects", by_species, self.foreign, species, 0.95)
        for title, items in [("foreign objects", self.foreign), ("ordinary images", batch)]:
            reasons = self.predict(by_species, items, 0.95)[1].reasons
            self.figures[f"Marked by their own distance: {title}"].append(reasons.count(UNLIKE) / len(items))
        self.compare("A random sample, rare terms left out", by_species, batch, species, 0.95)
        self.refusals("a random sample", by_species, shuffled[SIZE:], chance)
        other_fruit = [item for item in shuffled[SIZE:] if item.species != APPLE]
        self.compare("Species, on a batch with no apples", by_species, other_fruit[:SIZE], species, 0.95)

        by_painter = self.fit([item for item in shuffled if item.species == APPLE][:SIZE], painter)
        self.compare("Painters of apples, on other fruit", by_painter, other_fruit[:SIZE], painter, 0.8)
        self.refusals("other fruit", by_painter, other_fruit, chance)

        classes, (suggestions, _) = list(by_species.description.classes), self.predict(by_species, batch, 0.95)
        guessed = [
            item._replace(species=classes[top]) for item, top in zip(batch, suggestions.ranked[:, 0], strict=True)
        ]
        naive, next_month = (self.fit(catalogue, species, guessed, source) for source in ("catalogue", "model"))
        self.compare("Next month, suggestions imported", next_month, later, species, 0.95, before=naive)
        for title, file in [("before", naive), ("now", next_month)]:
            known = [item for item in shuffled[2 * SIZE :] if item.species in file.description.classes]
            true = right(file, known, species, self.predict(file, known, 0.95)[0]).mean()
            self.figures[f"Next month, {title}: accuracy that `fit` reports"].append(file.description.held_out_accuracy)
            self.figures[f"Next month, {title}: accuracy on new images"].append(true)

        series = chance.sample(self.series, 2 * SIZE)
        self.compare("Objects with up to four images", self.fit(series[:SIZE], species), series[SIZE:], species, 0.95)


def right(file: ModelFile, items: Sequence[Item], term: Term, suggestions: Suggestions) -> np.ndarray:
    classes = np.array(list(map(spelling_key, file.description.classes)))
    return classes[suggestions.ranked[:, 0]] == np.array([spelling_key(term(item)) for item in items])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--model", default="resnet18")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        study = Study(Path(os.environ["ARTBENCH_TEST_DATA"]).resolve(), Path(scratch), options.model)
        for seed in range(options.draws):
            study.draw(seed)
    print_header("Case", "Target", "Rule", "To review", "Unmarked rows right", "Draws under target", "Draws withdrawn")
    for (case, target, rule), tally in study.tallies.items():
        print_row(case, percent(target), rule, *tally.cells(target))
    print_header("Figure", "Mean", "Lowest draw", "Highest draw")
    for title, values in study.figures.items():
        print_row(title, *(percent(summary(values)) for summary in (np.mean, min, max)))


if __name__ == "__main__":
    main()
