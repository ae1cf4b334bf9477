"""`artbench predict`."""

from collections import Counter, deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from artbench.base.errors import ArtbenchError
from artbench.base.files import Locations, PathLike, appearing_together, listed, require_replaceable
from artbench.base.parallel import chunks, in_parallel
from artbench.base.progress import progress
from artbench.base.text import percent
from artbench.collection.calibration import DEFAULT_TARGET, ReviewRule, probabilities
from artbench.collection.labelling.examples import Examples, Features
from artbench.collection.labelling.image_paths import named_images
from artbench.collection.labelling.label_sheet import RANKS, Guess, Suggestion, check_sheet, sheet_writer
from artbench.collection.labelling.model_code import find_code, restore
from artbench.collection.labelling.model_file import Description, open_model_file
from artbench.collection.labelling.review_page import DEFAULT_SHOWN, ReviewRow, earlier_pages, write_review_page
from artbench.images.decoding import decode

if TYPE_CHECKING:
    from artbench.training.saved_classifier import Classifier

IMAGES_AT_ONCE = 128


@dataclass(frozen=True, kw_only=True)
class Predicted:
    sheet: Path
    review_page: Path | None
    images: int
    shown: int
    """How many of them the review page shows."""
    failed: int
    needs_review: int
    """Those that failed are among them."""
    review_share: float
    review: ReviewRule


@dataclass(frozen=True)
class _Batch:
    suggestions: list[Suggestion]
    features: Features
    """Of the images that could be read."""


def predict(
    file: PathLike,
    images: Locations,
    out: PathLike,
    *,
    target_precision: float = DEFAULT_TARGET,
    show: int = DEFAULT_SHOWN,
    model: PathLike | None = None,
    device: str | None = None,
    overwrite: bool = False,
) -> Predicted:
    """Write a sheet with one suggestion for each image, and beside it a page on which to review up to `show`."""
    if show < 0:
        raise ArtbenchError(f"--show cannot be {show}.", "Give a number of images, or 0 for no review page.")
    fitted, out = open_model_file(file), Path(out).expanduser()
    rule = fitted.held_out.review_rule(target_precision)
    files = named_images(images)
    check_sheet(out, len(files))
    page = out.with_suffix(".html")
    earlier = earlier_pages(page)
    inputs = [fitted.path, *files.values()]
    outputs = dict.fromkeys([out, *earlier, *([page] if show else [])])
    require_replaceable(outputs, inputs=inputs, is_earlier_output=Path.is_file, overwrite=overwrite)
    [spec] = find_code([fitted], listed(model))

    # Only now, so that a mistake in the call is reported without the wait for torch.
    from artbench.training.devices import choose_device
    from artbench.training.saved_classifier import Classifier

    chosen_device = choose_device(device)
    if fitted.description.settings.get("precision") == "fp32":  # the model may work in no other
        chosen_device = replace(chosen_device, precision="fp32")
    classify = Classifier(*restore(fitted, spec), fitted.arrays, chosen_device)
    examples = Examples(fitted.arrays if show else {})
    counts: Counter[str] = Counter()

    def labelled(drafts: Path) -> Iterator[ReviewRow]:
        with sheet_writer(drafts / out.name, len(files)) as write_row, progress("Labelling", len(files)) as bar:
            for batch in _batches(files, classify, fitted.description, rule):
                similar = examples.most_similar(batch.features) if batch.features.size else iter(())
                for suggestion in batch.suggestions:
                    write_row(suggestion.cells())
                    counts.update(failed=bool(suggestion.error), needs_review=suggestion.needs_review)
                    yield ReviewRow(
                        id=suggestion.file,
                        files={suggestion.file: files[suggestion.file]},
                        guesses=suggestion.guesses,
                        needs_review=suggestion.needs_review,
                        reason=suggestion.error and f"Cannot be read: {suggestion.error}",
                        similar=() if suggestion.error else next(similar),
                    )
                bar.advance(len(batch.suggestions))

    about = fitted.description
    with appearing_together(out.parent) as drafts:
        if show:
            write_review_page(
                drafts / page.name,
                labelled(drafts),
                sheet=out.name,
                terms=list(about.classes),
                source=f"Suggested by {fitted.path.name}: {about.model} ({about.regime}), fitted on {about.task}.",
                conditions=[_promise(rule)],
                limit=show,
            )
        else:
            deque(labelled(drafts), maxlen=0)
    for stale in earlier:
        if not (show and stale == page):
            stale.unlink()
    return Predicted(
        sheet=out,
        review_page=page if show else None,
        images=len(files),
        shown=min(show, len(files)),
        failed=int(counts["failed"]),
        needs_review=int(counts["needs_review"]),
        review_share=counts["needs_review"] / len(files),
        review=rule,
    )


def _batches(
    files: Mapping[str, Path], classify: "Classifier", description: Description, rule: ReviewRule
) -> Iterator[_Batch]:
    decoded = in_parallel(
        lambda name: (name, decode(files[name], [description.image_size], description.framing)), files
    )
    for chunk in chunks(decoded, IMAGES_AT_ONCE):
        sound = {name: image.pixels[0] for name, image in chunk if not image.damage}
        pixels = list(sound.values())
        features, logits = classify(np.stack(pixels)) if sound else (np.empty((0, 0), np.float32),) * 2
        made = {name: _suggest(name, row, description, rule) for name, row in zip(sound, logits, strict=True)}
        yield _Batch([made.get(name) or Suggestion(name, error=image.damage) for name, image in chunk], features)


def _suggest(name: str, logits: NDArray[np.float32], description: Description, rule: ReviewRule) -> Suggestion:
    chances, classes = probabilities(logits, description.temperature), list(description.classes)
    guesses = [Guess(classes[rank], float(chances[rank])) for rank in np.argsort(-logits, kind="stable")[:RANKS]]
    return Suggestion(name, guesses, rule.threshold is None or guesses[0].confidence < rule.threshold)


def _promise(rule: ReviewRule) -> str:
    target = percent(rule.target_precision)
    if rule.threshold is None:
        return f"A precision of {target} cannot be promised, so every suggestion needs review."
    return (
        f"Suggestions with a confidence under {percent(rule.threshold)} need review. At least {target} of the others "
        "should be right, if these objects and their photographs are like the catalogued ones."
    )
