"""Thumbnails of each class and of the commonest mistakes, for built-in tasks whose terms allow it."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
from PIL import Image

from artbench.base.digests import digest_of
from artbench.base.files import PathLike
from artbench.base.progress import say
from artbench.base.text import byte_size
from artbench.board.site.confusion import Mistake, confusion_of
from artbench.board.site.rows import ResultRow
from artbench.board.site.tables import TaskBoard, grouped
from artbench.images.sets import ImageSet
from artbench.tasks.loading import list_task
from artbench.tasks.lookup import open_task
from artbench.tasks.sources import download_bytes

SIDE = 176
PER_CLASS = 3
MISTAKES = 4
PER_MISTAKE = 3
MAX_DOWNLOAD_BYTES = 1_000_000_000


@dataclass(frozen=True)
class Pictures:
    """Pictures are named by their paths in the site."""

    files: dict[str, bytes] = field(default_factory=dict)
    classes: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    """By task, then by label."""
    mistakes: dict[ResultRow, dict[Mistake, list[str]]] = field(default_factory=dict)


def make_pictures(boards: Sequence[TaskBoard], data: PathLike | None) -> Pictures:
    pictures = Pictures()
    for board in boards:
        if board.entries and board.definition and board.definition.show_images:
            _add_task(pictures, board, data)
    if not pictures.files:
        say("The site has no pictures: they are shown for built-in tasks with results, where the terms allow it.")
    return pictures


def _add_task(pictures: Pictures, board: TaskBoard, data: PathLike | None) -> None:
    task = open_task(board.name, data)
    if (size := download_bytes(task)) > MAX_DOWNLOAD_BYTES:
        say(f"No pictures of {board.name}, which would download {byte_size(size)}. Prepare it first, or give --data.")
        return
    listing = list_task(task)
    labels = {sample.id: sample.label for sample in listing.samples}
    by_class = grouped(sorted(labels, key=digest_of), labels.__getitem__)
    examples = {label: by_class[label][:PER_CLASS] for label in sorted(by_class, key=board.class_name)}
    mistakes = {row: dict(_surest_mistakes(row, labels)) for row in board.entries}
    wanted = set(chain(*examples.values(), *(ids for pairs in mistakes.values() for ids in pairs.values())))
    paths = {}
    for sample_id, jpeg in _thumbnails(listing.open_images(), sorted(wanted)):
        paths[sample_id] = f"pictures/{board.name}/{digest_of(sample_id)[:12]}.jpg"
        pictures.files[paths[sample_id]] = jpeg

    def found(ids: Sequence[str]) -> list[str]:
        return [paths[each] for each in ids if each in paths]

    pictures.classes[board.name] = {label: found(ids) for label, ids in examples.items() if found(ids)}
    for row, pairs in mistakes.items():
        pictures.mistakes[row] = {mistake: found(ids) for mistake, ids in pairs.items() if found(ids)}


def _surest_mistakes(row: ResultRow, labels: dict[str, str]) -> Iterator[tuple[Mistake, list[str]]]:
    """Only of images that the task has under that label, since any result may carry its name."""
    answers = row.predictions
    for mistake in confusion_of(row.result).commonest[:MISTAKES]:
        true, predicted = map(answers.classes.index, (mistake.label, mistake.predicted))
        wrong = np.flatnonzero((answers.labels == true) & (answers.predicted == predicted))
        ids = [answers.ids[each] for each in wrong[np.argsort(-answers.confidence[wrong], kind="stable")]]
        yield mistake, [each for each in ids if labels.get(each) == mistake.label][:PER_MISTAKE]


def _thumbnails(images: ImageSet, ids: Sequence[str]) -> Iterator[tuple[str, bytes]]:
    """The square that a model sees."""
    from artbench.images.decoding import decode  # loads libvips, which a site without pictures does not need

    for sample_id, content in images.read(ids):
        for pixels in decode(content, [SIDE]).pixels:
            file = io.BytesIO()
            Image.fromarray(pixels).save(file, "JPEG", quality=80)
            yield sample_id, file.getvalue()
