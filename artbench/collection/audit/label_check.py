"""Labels that a model which never saw the image finds hard to believe."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from artbench.collection.calibration import probabilities
from artbench.images.sets import ImageSet
from artbench.runner.plan import Plan
from artbench.tasks.grouping import group_identical, too_rare
from artbench.tasks.loading import TaskData
from artbench.tasks.samples import Sample
from artbench.tasks.table import Table, require_enough
from artbench.training.temperature import fit_temperature

if TYPE_CHECKING:
    from artbench.training.devices import Device

# One C for all folds, so that their logits have one scale and can be calibrated together.
STRENGTH = 0.01
CALIBRATING_IMAGES = 10_000
# A label is doubted if its probability is under this share of a blind guess's.
SHARE_OF_CHANCE = 0.3


@dataclass(frozen=True, kw_only=True)
class SuspectLabel:
    id: str
    label: str
    label_confidence: float
    predicted: str
    confidence: float


@dataclass(frozen=True, kw_only=True)
class LabelCheck:
    model: str
    checked: int
    accuracy: float
    """How often the model agrees with the labels. The lower it is, the more of its doubts are its own mistakes."""
    doubts: list[SuspectLabel]
    """The least believable first."""


def check_labels(
    plan: Plan,
    images: ImageSet,
    samples: Sequence[Sample],
    digests: Mapping[str, str],
    pictures: Mapping[str, str],
    device: "Device",
) -> LabelCheck:
    """`pictures` gives the copies of a picture one name. They share a fold, or each would vouch for the other."""
    rare = too_rare(samples, pictures)
    common = group_identical([sample for sample in samples if sample.label not in rare], pictures)
    require_enough(common)
    table = Table(common, "70/10/20")  # the one split that tests every image exactly once

    # These bring torch, which an audit without this check does not need.
    from artbench.runner.cross_validation import CrossValidation, held_out_logits
    from artbench.runner.job import prepare_job

    keys = [digests[sample_id] for sample_id in table.ids]
    data = TaskData(task=plan.task, table=table, images=images, digests=keys, left_out={}, truncated=[])
    recipe = plan.regime.with_candidate(plan.recipe, STRENGTH)
    rows, logits = held_out_logits(CrossValidation(prepare_job(plan, data), device).test_folds(recipe))
    labels, predicted = table.labels[rows], logits.argmax(axis=1)
    some = slice(None, None, math.ceil(len(rows) / CALIBRATING_IMAGES))
    temperature = fit_temperature(logits[some], labels[some])
    # A small class is unlikely whatever the picture shows, and would be doubted as a whole.
    limits = SHARE_OF_CHANCE * np.minimum(1 / len(table.classes), np.bincount(labels) / len(labels))
    doubts = []
    for place in np.flatnonzero(predicted != labels).tolist():
        chances = probabilities(logits[place], temperature)
        if chances[labels[place]] < limits[labels[place]]:
            doubt = SuspectLabel(
                id=table.ids[rows[place]],
                label=table.classes[labels[place]],
                label_confidence=float(chances[labels[place]]),
                predicted=table.classes[predicted[place]],
                confidence=float(chances.max()),
            )
            doubts.append(doubt)
    doubts.sort(key=lambda doubt: doubt.label_confidence)
    accuracy = float(np.mean(predicted == labels))
    return LabelCheck(model=plan.model.name, checked=len(table), accuracy=accuracy, doubts=doubts)
