"""The page on which a person accepts or corrects the suggestions, and downloads the decisions as a sheet."""

import base64
import glob
import heapq
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from artbench.base.digests import digest_of
from artbench.collection.labelling.examples import Example
from artbench.collection.pages import embedded_pictures, has_title, picture_side, write_page
from artbench.sheets.writing import NEEDS_APOSTROPHE

DEFAULT_SHOWN = 5_000
TITLE = "Suggested labels in "
# What needs review is looked at closely, so its pictures are this many times as wide as the others.
CLOSER = 2


@dataclass(frozen=True, kw_only=True, slots=True)
class ReviewRow:
    id: str
    """The object number, or the file's name where there is none."""
    files: Mapping[str, Path]
    """The object's photographs, by the names that the sheet gives them."""
    guesses: Sequence[tuple[str, float]]
    """Labels with their confidences, the likeliest first. None if no photograph can be read."""
    needs_review: bool
    reason: str | None = None
    """Why it needs review, in words for the reviewer."""
    in_sample: bool = False
    """In the random sample that is reviewed first, to set the threshold."""
    similar: Sequence[Example] = ()

    @property
    def to_review(self) -> bool:
        return self.needs_review or self.in_sample


def earlier_pages(page: Path) -> list[Path]:
    """The review pages under this name, with the numbered ones that version 0.1 wrote."""
    numbered = page.parent.glob(f"{glob.escape(page.stem)}-page-[0-9]*.html")
    return [path for path in (page, *numbered) if has_title(path, TITLE)]


def write_review_page(
    path: Path,
    rows: Iterable[ReviewRow],
    *,
    sheet: str,
    terms: Sequence[str],
    source: str,
    conditions: Sequence[str],
    limit: int,
) -> None:
    """Read all of `rows`, and keep at most `limit`: first the random sample, then those that need review.

    `terms` are the known labels; a guess that is not among them, such as "Other", cannot be accepted. `source` is a
    sentence on the model and the images, and `conditions` are the paragraphs of the promise.
    """
    total = total_to_review = 0

    def counted() -> Iterator[ReviewRow]:
        nonlocal total, total_to_review
        for row in rows:
            total += 1
            total_to_review += row.to_review
            yield row

    shown = heapq.nsmallest(limit, counted(), key=lambda row: (not row.in_sample, not row.needs_review))
    examples = list(dict.fromkeys(example for row in shown for example in row.similar))
    pictures = _pictures(shown, examples)
    places = {example: place for place, example in enumerate(examples)}
    objects = [
        {
            "id": row.id,
            "photographs": [{"file": name, "picture": pictures[path]} for name, path in row.files.items()],
            "guesses": [{"label": label, "confidence": round(confidence, 4)} for label, confidence in row.guesses],
            "toReview": row.to_review,
            "reason": row.reason,
            "inSample": row.in_sample,
            "similar": [places[example] for example in row.similar],
        }
        for row in shown
    ]
    data = {
        # All local files share the browser's storage, so the key names the page's content and not its file.
        "key": f"artbench-review:{digest_of([objects, list(terms)])[:24]}:",
        "download": f"{Path(sheet).stem}-decisions.csv",
        "needsApostrophe": NEEDS_APOSTROPHE,
        "terms": list(terms),
        "objects": objects,
        "examples": [{"id": each.id, "label": each.label, "picture": pictures[each]} for each in examples],
    }
    write_page(
        path,
        "review.html",
        title=TITLE + sheet,
        source=source,
        conditions=conditions,
        data=data,
        total=total,
        unshown_to_review=total_to_review - sum(row.to_review for row in shown),
        sampled=sum(row.in_sample for row in shown),
    )


def _pictures(rows: Sequence[ReviewRow], examples: Sequence[Example]) -> dict[Path | Example, str | None]:
    scales = {path: CLOSER if row.to_review else 1 for row in rows for path in row.files.values()}
    side = picture_side(sum(scale**2 for scale in scales.values()) + len(examples))
    images: list[tuple[Path | Example, Path | bytes, int]] = [(path, path, side * scales[path]) for path in scales]
    images += [(example, base64.b64decode(example.jpeg), side) for example in examples]
    return embedded_pictures(images, len(images))
