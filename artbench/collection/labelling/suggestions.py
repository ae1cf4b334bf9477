"""What a model says about each object of a batch, from all of its photographs."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from artbench.base.parallel import chunks, in_parallel
from artbench.base.progress import progress
from artbench.collection.calibration import Floats, Scores, probabilities
from artbench.collection.labelling.examples import Example, Examples
from artbench.collection.labelling.label_sheet import RANKS, Guess
from artbench.collection.labelling.model_file import ModelFile
from artbench.collection.labelling.novelty import MAX_COMPARED, Features
from artbench.images.decoding import decode
from artbench.tasks.table import Rows

OBJECTS_AT_ONCE = 128
IMAGES_AT_ONCE = 64

Reading = Features | str
"""An image's features, or why it cannot be read."""


@dataclass(frozen=True, kw_only=True)
class Suggestions:
    """By each object's place in the batch."""

    ranked: Rows
    """The likeliest classes, or -1 where no photograph can be read."""
    chances: Floats
    distance: Floats
    errors: dict[int, str]
    similar: dict[int, list[Example]]
    photographs: Scores
    """Of each that can be read, with its object's place as its group."""
    offsets: dict[int, Features]
    """From the catalogue, for one photograph each of a few objects spread evenly over the batch."""

    def guesses(self, place: int, classes: Sequence[str]) -> list[Guess]:
        pairs = zip(self.ranked[place].tolist(), self.chances[place].tolist(), strict=True)
        return [Guess(classes[number], chance) for number, chance in pairs if number >= 0]


def combined(chances: Floats, distance: Floats, owners: Rows) -> tuple[Floats, Floats]:
    """For each owner, counted from 0: the mean of its photographs' chances, and the greatest of their distances.

    Views of one object are not independent witnesses, so together they are never surer than the surest.
    """
    counts = np.bincount(owners)
    sums, furthest = np.zeros((len(counts), chances.shape[1])), np.zeros(len(counts))
    np.add.at(sums, owners, chances)
    np.maximum.at(furthest, owners, distance)
    return sums / counts[:, None], furthest


def read_images(
    paths: Iterable[Path], file: ModelFile, extract: Callable[[NDArray[np.uint8]], Features]
) -> Iterator[Reading]:
    about = file.description
    for images in chunks(
        in_parallel(lambda path: decode(path, [about.image_size], about.framing), paths), IMAGES_AT_ONCE
    ):
        sound = [image.pixels[0] for image in images if not image.damage]
        features = iter(extract(np.stack(sound)) if sound else ())
        yield from (image.damage or next(features) for image in images)


def suggest(
    file: ModelFile, objects: Mapping[str, Sequence[str]], readings: Iterator[Reading], examples: Examples
) -> Suggestions:
    """`readings` are those of the objects' photographs, in order."""
    from artbench.training.saved_classifier import head_logits

    about, novelty = file.description, file.novelty
    shape = len(objects), min(RANKS, len(about.classes))
    ranked, top, furthest = np.full(shape, -1), np.zeros(shape), np.zeros(len(objects))
    errors: dict[int, str] = {}
    similar: dict[int, list[Example]] = {}
    offsets: dict[int, Features] = {}
    step = math.ceil(len(objects) / MAX_COMPARED)
    photographs = [(np.empty(0, np.int64), np.empty(0), np.empty(0), np.empty(0, np.int64))]
    with progress("Labelling", len(objects)) as bar:
        for chunk in chunks(enumerate(objects.values()), OBJECTS_AT_ONCE):
            if sound := list(_sound(chunk, readings, errors)):
                groups, features = map(np.array, zip(*sound, strict=True))
                chances = probabilities(head_logits(file.arrays, features), about.temperature)
                distance = novelty.distances(features) if novelty else np.zeros(len(features))
                photographs.append((chances.argmax(axis=1), chances.max(axis=1), distance, groups))
                places, first, owners = np.unique(groups, return_index=True, return_inverse=True)
                chances, furthest[places] = combined(chances, distance, owners)
                ranked[places] = np.argsort(-chances, kind="stable")[:, :RANKS]
                top[places] = np.take_along_axis(chances, ranked[places], axis=1)
                similar.update(zip(places.tolist(), examples.most_similar(features[first]), strict=True))
                if novelty:
                    compared = first[places % step == 0]
                    offsets.update(zip(groups[compared].tolist(), novelty.offsets(features[compared]), strict=True))
            bar.advance(len(chunk))
    predicted, confidence, distance, groups = map(np.concatenate, zip(*photographs, strict=True))
    return Suggestions(
        ranked=ranked,
        chances=top,
        distance=furthest,
        errors=errors,
        similar=similar,
        photographs=Scores(predicted=predicted, confidence=confidence, distance=distance, groups=groups),
        offsets=offsets,
    )


def _sound(
    objects: Iterable[tuple[int, Sequence[str]]], readings: Iterator[Reading], errors: dict[int, str]
) -> Iterator[tuple[int, Features]]:
    """Each photograph's features, with its object's place. Adds to `errors` instead where it cannot be read."""
    for place, names in objects:
        for name in names:
            if isinstance(reading := next(readings), str):
                errors.setdefault(place, f"{name}: {reading}" if len(names) > 1 else reading)
            else:
                yield place, reading
