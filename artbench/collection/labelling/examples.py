"""The catalogued images that a model file carries, so that a suggestion can be shown beside the most similar ones."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from artbench.base.parallel import in_parallel
from artbench.base.progress import progress
from artbench.collection.labelling.model_file import Arrays
from artbench.collection.labelling.novelty import Features
from artbench.collection.pages import THUMBNAIL_SIDE, thumbnail
from artbench.images.decoding import decode
from artbench.tasks.loading import TaskData

MAX_EXAMPLES = 5_000
SIMILAR_SHOWN = 4


class Example(NamedTuple):
    id: str
    label: str
    group: int
    jpeg: str
    """A thumbnail in base64. Not a whole URL, with which a stranger's model file could make a page call out."""


def example_arrays(data: TaskData, features: Features, object_numbers: Mapping[str, str]) -> Arrays:
    """`features` are the final ones of each row. Over the cap, the commonest classes give way."""
    table = data.table
    rank_in_class = np.empty(len(table), np.int64)
    for label in range(len(table.classes)):
        members = table.labels == label
        rank_in_class[members] = np.arange(members.sum())
    rows = np.sort(np.argsort(rank_in_class, kind="stable")[:MAX_EXAMPLES]).tolist()
    jpegs = {}
    with progress("Examples for the review page", len(rows)) as bar:
        for name, jpeg in in_parallel(_thumbnail, data.images.read([table.ids[row] for row in rows])):
            jpegs[name] = jpeg
            bar.advance()
    examples = []
    for row in rows:
        name, label = table.ids[row], table.samples[row].label
        examples.append(Example(object_numbers.get(name, name), label, int(table.groups[row]), jpegs[name]))
    features = features[rows]
    centre = features.mean(axis=0)
    lengths = np.linalg.norm(features - centre, axis=1, keepdims=True)
    return {
        "examples.centre": centre,
        "examples.directions": ((features - centre) / np.maximum(lengths, 1e-12)).astype(np.float16),
        "examples.json": np.frombuffer(json.dumps(examples).encode(), np.uint8),
    }


def _thumbnail(image: tuple[str, Path | bytes]) -> tuple[str, str]:
    """From the file, since the model's own square is stretched or cut."""
    name, content = image
    pixels = decode(content, [THUMBNAIL_SIDE], "whole").pixels
    return name, thumbnail(pixels[0]).partition(",")[2] if pixels else ""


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
        for similarity in (features[:, : len(self._centre)] - self._centre) @ self._directions.T:
            by_group: dict[int, Example] = {}
            for position in np.argsort(-similarity):
                example = self._examples[position]
                by_group.setdefault(example.group, example)
                if len(by_group) == SIMILAR_SHOWN:
                    break
            yield list(by_group.values())
