"""Testing the folds' heads on what they have not seen: their test images, and objects whose terms were left out."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from artbench.base.parallel import chunks
from artbench.collection.calibration import Floats, HeldOut, distance_limit, probabilities
from artbench.collection.labelling.model_file import Arrays
from artbench.collection.labelling.novelty import MAX_COMPARED, Features, Novelty, pair_cosines
from artbench.collection.labelling.suggestions import combined
from artbench.images.sets import ImageFiles
from artbench.tasks.loading import TaskData, examine_images
from artbench.tasks.sources.sheet import SheetRecord
from artbench.tasks.table import Rows, Table
from artbench.training.saved_classifier import head_logits
from artbench.training.temperature import fit_temperature

LEFT_OUT = -1
ROWS_AT_ONCE = 2048


class Featured(NamedTuple):
    table: Table
    features: Features


class _Tested(NamedTuple):
    logits: NDArray[np.float32]
    distance: Floats
    labels: Rows
    groups: Rows
    objects: list[str]


@dataclass(frozen=True, kw_only=True)
class Calibration:
    temperature: float
    max_distance: float
    images: HeldOut
    objects: HeldOut | None
    """None if every object has one photograph."""
    cosines: Features
    """`pair_cosines` of held-out images from different groups, in rising order."""
    left_out: int
    """How many of the images have a term that is no class."""


def left_out_data(data: TaskData, record: SheetRecord, image_size: int) -> TaskData | None:
    """The sound images of left-out terms, dealt into folds of their own."""
    images = ImageFiles(record.root, record.files)
    if not (names := [sample.id for sample in record.left_out]):
        return None
    digests, damaged = examine_images(images, names, [image_size], data.framing)
    if not (sound := [sample._replace(label="") for sample in record.left_out if sample.id not in damaged]):
        return None
    table = Table(sound, data.table.split)
    return replace(data, table=table, images=images, digests=[digests[name] for name in table.ids])


def calibrate(
    heads: Mapping[int, Arrays], catalogued: Featured, left_out: Featured | None, object_numbers: Mapping[str, str]
) -> Calibration:
    """`heads` are by fold."""
    table, cosines = catalogued.table, []
    parts: list[_Tested] = []
    for fold, head in heads.items():
        test = table.fold(fold).test
        novelty = Novelty.of(catalogued.features, table.groups, np.delete(np.arange(len(table)), test))
        parts += _test(fold, head, novelty, catalogued, left_out, object_numbers)
        one_of_each = np.sort(np.unique(table.groups[test], return_index=True)[1])[:MAX_COMPARED]
        cosines.append(pair_cosines(novelty.offsets(catalogued.features[test[one_of_each]])))
    logits, distance, labels, groups, names = map(np.concatenate, zip(*parts, strict=True))
    known = labels != LEFT_OUT
    temperature = fit_temperature(logits[known], labels[known])
    chances = probabilities(logits, temperature)
    _, first, owners = np.unique(names, return_index=True, return_inverse=True)
    objects = _checked(*combined(chances, distance, owners), labels[first], groups[first])
    return Calibration(
        temperature=temperature,
        max_distance=distance_limit(distance[known]),
        images=_checked(chances, distance, labels, groups),
        objects=objects if len(first) < len(names) else None,
        cosines=np.sort(np.concatenate(cosines)),
        left_out=int((~known).sum()),
    )


def _test(
    fold: int,
    head: Arrays,
    novelty: Novelty,
    catalogued: Featured,
    left_out: Featured | None,
    object_numbers: Mapping[str, str],
) -> Iterator[_Tested]:
    table = catalogued.table
    sides = [(catalogued, table.labels, table.groups)]
    if left_out:
        sides.append((left_out, np.full(len(left_out.table), LEFT_OUT), left_out.table.groups + len(table)))
    for side, labels, groups in sides:
        for rows in chunks(side.table.fold(fold).test.tolist(), ROWS_AT_ONCE):
            features = side.features[rows]
            objects = [f"{groups[row]} {labels[row]} {object_numbers.get(side.table.ids[row], '')}" for row in rows]
            yield _Tested(head_logits(head, features), novelty.distances(features), labels[rows], groups[rows], objects)


def _checked(chances: Floats, distance: Floats, labels: Rows, groups: Rows) -> HeldOut:
    predicted = chances.argmax(axis=1)
    return HeldOut(
        predicted=predicted, confidence=chances.max(axis=1), distance=distance, groups=groups, right=predicted == labels
    )
