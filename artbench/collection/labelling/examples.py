"""The catalogued images that a model file carries, so that a suggestion can be shown beside the most similar ones."""

import json
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from artbench.base.parallel import chunks
from artbench.base.progress import progress
from artbench.collection.labelling.model_file import Arrays
from artbench.collection.pages import thumbnail
from artbench.tasks.loading import TaskData

Features = NDArray[np.float32]

MAX_EXAMPLES = 5_000
SIMILAR_SHOWN = 4
IMAGES_AT_ONCE = 64


class Example(NamedTuple):
    id: str
    label: str
    group: int
    jpeg: str
    """A thumbnail in base64. Not a whole URL, with which a stranger's model file could make a page call out."""


def example_arrays(
    data: TaskData, image_size: int, features_of: Callable[[list[int], NDArray[np.uint8]], Features]
) -> Arrays:
    """`features_of` takes rows and their pixels. Over the cap, the commonest classes give way."""
    table, pixels = data.table, data.pixels(image_size)
    rank_in_class = np.empty(len(table), np.int64)
    for label in range(len(table.classes)):
        members = table.labels == label
        rank_in_class[members] = np.arange(members.sum())
    rows = np.sort(np.argsort(rank_in_class, kind="stable")[:MAX_EXAMPLES]).tolist()
    examples, batches = [], []
    with progress("Examples for the review page", len(rows)) as bar:
        for batch in chunks(rows, IMAGES_AT_ONCE):
            pictures = pixels.read([data.digests[row] for row in batch])
            batches.append(features_of(batch, pictures))
            for row, picture in zip(batch, pictures, strict=True):
                sample, jpeg = table.samples[row], thumbnail(picture).partition(",")[2]
                examples.append(Example(sample.id, sample.label, int(table.groups[row]), jpeg))
            bar.advance(len(batch))
    features = np.concatenate(batches)
    centre = features.mean(axis=0)
    lengths = np.linalg.norm(features - centre, axis=1, keepdims=True)
    return {
        "examples.centre": centre,
        "examples.directions": ((features - centre) / np.maximum(lengths, 1e-12)).astype(np.float16),
        "examples.json": np.frombuffer(json.dumps(examples).encode(), np.uint8),
    }


class Examples:
    """Empty for a model file that was fitted without them."""

    def __init__(self, arrays: Arrays) -> None:
        listed = json.loads(arrays["examples.json"].tobytes()) if "examples.json" in arrays else []
        self._examples = [Example(*each) for each in listed]
        if listed:
            self._centre = arrays["examples.centre"]
            self._directions = arrays["examples.directions"].astype(np.float32)

    def most_similar(self, features: Features) -> Iterator[list[Example]]:
        """For each image, by the cosine about the catalogue's mean, and with one picture from a group."""
        if not self._examples:
            yield from ([] for _ in features)
            return
        for similarity in (features - self._centre) @ self._directions.T:
            by_group: dict[int, Example] = {}
            for position in np.argsort(-similarity):
                example = self._examples[position]
                by_group.setdefault(example.group, example)
                if len(by_group) == SIMILAR_SHOWN:
                    break
            yield list(by_group.values())
