"""Which terms have enough undamaged photographs to be classes, and what becomes of the others."""

from collections import Counter
from collections.abc import Mapping, Sequence

from artbench.base.errors import ArtbenchError, some_of
from artbench.collection.importing.omissions import REASONS, Account, Omission
from artbench.images.sets import ImageFiles
from artbench.protocol.recipes import PRETRAINED_SIZE
from artbench.sheets.spelling import spelling_key
from artbench.tasks.given_splits import POOL, has_test_split
from artbench.tasks.grouping import group_identical, picture_names, too_rare
from artbench.tasks.loading import examine_images
from artbench.tasks.samples import Sample
from artbench.tasks.sources.sheet import OTHER_CLASS, LabelRow, sample
from artbench.tasks.table import MIN_GROUPS_PER_CLASS, require_enough
from artbench.tasks.views import suggested_views, views_warning


def usable_entries(
    entries: list[LabelRow], images: ImageFiles, rare_classes: str, split_column: str, account: Account
) -> tuple[list[LabelRow], list[Sample]]:
    """The entries once rare terms are pooled or left out, and the samples that a run will have."""
    # Decoding now shows what is damaged, and leaves the pixels ready for the next command.
    digests, damaged = examine_images(images, [each.id for each in _samples(entries)], [PRETRAINED_SIZE])
    sound = picture_names(images, {file: digest for file, digest in digests.items() if file not in damaged})
    account.omissions += [
        Omission("damaged", e.row, e.file, damaged[e.file].reason) for e in entries if e.file in damaged
    ]
    if rare_classes == "pool":
        entries = _pooled(entries, sound, account.notes)
    rare = too_rare(_samples(entries), sound)
    given = has_test_split({each.split for each in _samples(entries)})
    if given:  # a published test split stays whole
        account.notes.append(f"Runs are scored on the test split in the column {split_column!r}. {POOL}.")
    else:
        for e in entries:
            if e.label in rare and e.file in sound:
                detail = f"{e.label} has {rare[e.label]} of the {MIN_GROUPS_PER_CLASS} objects that it needs"
                account.omit("rare_class", e.row, e.file, detail)
        entries = [e.without_term() if e.is_sample and e.label in rare else e for e in entries]
    usable = group_identical([each for each in _samples(entries) if each.id in sound], sound)
    _require_runnable([each for each in usable if each.label not in rare], account)
    if by := suggested_views(_samples(entries)):
        account.notes.append(views_warning(by, given))
    return entries, usable


def _samples(entries: Sequence[LabelRow]) -> list[Sample]:
    return [sample(entry.file, entry.label, entry.group, entry.split) for entry in entries if entry.is_sample]


def _pooled(entries: list[LabelRow], sound: Mapping[str, str], notes: list[str]) -> list[LabelRow]:
    samples = _samples(entries)
    rare = too_rare(samples, sound)
    pool = next((each.label for each in samples if spelling_key(each.label) == spelling_key(OTHER_CLASS)), OTHER_CLASS)
    if rare:
        notes.append(f"These rare classes were pooled as {pool!r}: {some_of(list(map(repr, rare)))}.")
    return [entry.without_term(pool) if entry.is_sample and entry.label in rare else entry for entry in entries]


def _require_runnable(samples: Sequence[Sample], account: Account) -> None:
    try:
        require_enough(samples)
    except ArtbenchError as error:
        counts = Counter(omission.reason for omission in account.omissions)
        examples = {omission.reason: omission for omission in reversed(account.omissions)}
        lines = [f"{REASONS[reason]}: {n:,}, such as {examples[reason].example}" for reason, n in counts.items()]
        raise ArtbenchError(
            f"Too little is left to make a task. {error.cause}",
            "Check the folder and the columns that you named. A task needs two or more classes, each with at least "
            f"{MIN_GROUPS_PER_CLASS} different objects.",
            [*lines, *account.notes],
        ) from error
