"""`artbench predict`."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from artbench.base.errors import ArtbenchError
from artbench.base.files import Locations, PathLike, appearing_together, listed, require_replaceable
from artbench.collection.calibration import DEFAULT_TARGET, ReviewRule, require_target
from artbench.collection.labelling.conditions import conditions
from artbench.collection.labelling.examples import Examples
from artbench.collection.labelling.image_paths import named_images
from artbench.collection.labelling.label_sheet import (
    COLUMNS,
    OBJECT_COLUMNS,
    Suggestion,
    check_sheet,
    sheet_writer,
)
from artbench.collection.labelling.model_code import find_code, restore
from artbench.collection.labelling.model_file import ModelFile, open_model_file
from artbench.collection.labelling.objects import Objects, decided_labels, learnt_places, unlabelled_objects
from artbench.collection.labelling.promise import SAMPLED, UNREADABLE, Basis, Promise, make_promise
from artbench.collection.labelling.review_page import DEFAULT_SHOWN, ReviewRow, earlier_pages, write_review_page
from artbench.collection.labelling.suggestions import Reading, Suggestions, read_images, suggest
from artbench.plugins.contract import ModelSpec
from artbench.sheets.decisions import BETWEEN_FILES


@dataclass(frozen=True, kw_only=True)
class Predicted:
    sheet: Path
    review_page: Path | None
    images: int
    objects: int
    """The sheet's rows, which the other figures count too. Without a catalogue, each image is one."""
    shown: int
    """On the review page."""
    failed: int
    needs_review: int
    """Those that failed are among them."""
    review_share: float
    reasons: dict[str, int]
    """Why they need review, the commonest first."""
    reviewed: int
    """Those that have a reviewer's label."""
    sample: int
    without_photograph: list[str]
    """The catalogue's objects that have no label, and no row either."""
    review: ReviewRule
    basis: Basis
    differences: list[str]
    """How the batch differs from the catalogue."""
    withdrawn: bool
    conditions: list[str]
    """The promise in words."""


def predict(
    file: PathLike,
    images: Locations,
    out: PathLike,
    *,
    catalogue: PathLike | None = None,
    file_column: str | None = None,
    id_column: str | None = None,
    label_column: str | None = None,
    source_column: str | None = None,
    worksheet: str | None = None,
    encoding: str | None = None,
    target_precision: float = DEFAULT_TARGET,
    reviewed: Locations | None = None,
    sample: int | None = None,
    show: int = DEFAULT_SHOWN,
    model: PathLike | None = None,
    device: str | None = None,
    overwrite: bool = False,
) -> Predicted:
    """Write a sheet of suggestions, and beside it a page on which to review up to `show` of them.

    It has a row for each image or, with a `catalogue`, for each of its objects that has no label, or only a model's.
    """
    _check_options(show, sample, target_precision)
    if not catalogue and (file_column or id_column or label_column or source_column or worksheet or encoding):
        raise ArtbenchError(
            "A column, worksheet or encoding is named, but no catalogue.", "Give the sheet with --catalogue."
        )
    fitted, out, files = open_model_file(file), Path(out).expanduser(), named_images(images)
    about = fitted.description
    if catalogue:
        objects, missing = unlabelled_objects(
            Path(catalogue).expanduser(),
            files,
            file_column=file_column,
            id_column=id_column,
            label_column=label_column or about.label_column,
            source_column=source_column,
            worksheet=worksheet,
            encoding=encoding,
        )
    else:
        objects, missing = {name: (name,) for name in files}, []
    decided = decided_labels(_paths(reviewed), objects)
    check_sheet(out, len(objects))
    page = out.with_suffix(".html")
    earlier = earlier_pages(page)
    inputs = [fitted.path, *_paths(catalogue), *_paths(reviewed), *files.values()]
    outputs = dict.fromkeys([out, *earlier, *([page] if show else [])])
    require_replaceable(outputs, inputs=inputs, is_earlier_output=Path.is_file, overwrite=overwrite)
    [spec] = find_code([fitted], listed(model))

    readings = _readings(fitted, spec, device, [files[name] for names in objects.values() for name in names])
    suggestions = suggest(fitted, objects, readings, Examples(fitted.arrays if show else {}))
    promise = make_promise(
        fitted,
        list(objects),
        suggestions,
        target_precision,
        by_object=bool(catalogue),
        decided=decided,
        learnt=learnt_places(objects, files, fitted.learnt),
        sample_size=sample,
    )
    batch = _Batch(objects, files, list(about.classes), suggestions, promise, decided)
    paragraphs = list(conditions(promise, about, decided))
    with appearing_together(out.parent) as drafts:
        with sheet_writer(drafts / out.name, len(objects), OBJECT_COLUMNS if catalogue else COLUMNS) as write_row:
            for name, row in zip(objects, batch.sheet_rows(), strict=True):
                write_row([name, *row.cells()] if catalogue else row.cells())
        if show:
            write_review_page(
                drafts / page.name,
                batch.page_rows(),
                sheet=out.name,
                terms=[name for name in about.classes if name != about.other_class],
                source=f"Suggested by {fitted.path.name}: {about.model} ({about.regime}), fitted on {about.task}.",
                conditions=paragraphs,
                limit=show,
            )
    for stale in earlier:
        if not (show and stale == page):
            stale.unlink()
    reasons = Counter(filter(None, promise.reasons))
    return Predicted(
        sheet=out,
        review_page=page if show else None,
        images=sum(map(len, objects.values())),
        objects=len(objects),
        shown=min(show, sum(map(batch.is_open, range(len(objects))))),
        failed=len(suggestions.errors),
        needs_review=reasons.total(),
        review_share=reasons.total() / len(objects),
        reasons=dict(reasons.most_common()),
        reviewed=len(decided),
        sample=len(promise.sample),
        without_photograph=missing,
        review=promise.rule,
        basis=promise.basis,
        differences=promise.differences,
        withdrawn=promise.withdrawn,
        conditions=paragraphs,
    )


def _paths(locations: Locations | None) -> list[Path]:
    return [Path(each).expanduser() for each in listed(locations)]


def _check_options(show: int, sample: int | None, target: float) -> None:
    require_target(target)
    if show < 0:
        raise ArtbenchError(f"--show cannot be {show}.", "Give a number of images, or 0 for no review page.")
    if sample is not None and sample < 1:
        raise ArtbenchError(f"--sample cannot be {sample}.", "Give a number of objects, such as 200.")


def _readings(fitted: ModelFile, spec: ModelSpec, device: str | None, paths: list[Path]) -> Iterator[Reading]:
    # Only now, so that a mistake in the call is reported without the wait for torch.
    from artbench.training.devices import choose_device
    from artbench.training.saved_classifier import feature_extractor

    chosen_device = choose_device(device)
    if fitted.description.settings.get("precision") == "fp32":  # the model may work in no other
        chosen_device = replace(chosen_device, precision="fp32")
    return read_images(paths, fitted, feature_extractor(*restore(fitted, spec), fitted.arrays, chosen_device))


@dataclass(frozen=True)
class _Batch:
    objects: Objects
    files: Mapping[str, Path]
    classes: list[str]
    suggestions: Suggestions
    promise: Promise
    decided: Mapping[int, str]

    def is_open(self, place: int) -> bool:
        return place not in self.decided or bool(self.promise.reasons[place])

    def sheet_rows(self) -> Iterator[Suggestion]:
        sample = set(self.promise.sample)
        for place, names in enumerate(self.objects.values()):
            yield Suggestion(
                file=BETWEEN_FILES.join(names),
                guesses=self.suggestions.guesses(place, self.classes),
                reason=self.promise.reasons[place],
                error=self.suggestions.errors.get(place),
                in_sample=place in sample,
                decision=self.decided.get(place),
            )

    def page_rows(self) -> Iterator[ReviewRow]:
        for place, ((name, names), row) in enumerate(zip(self.objects.items(), self.sheet_rows(), strict=True)):
            if self.is_open(place):
                yield ReviewRow(
                    id=name,
                    files={each: self.files[each] for each in names},
                    guesses=row.guesses,
                    needs_review=bool(row.reason),
                    reason=_page_reason(row),
                    in_sample=row.in_sample,
                    similar=self.suggestions.similar.get(place, ()),
                )


def _page_reason(row: Suggestion) -> str | None:
    if row.reason is None or row.reason == SAMPLED:  # the page has its own mark for that
        return None
    return row.reason.capitalize() + (f": {row.error}" if row.reason == UNREADABLE else "")
