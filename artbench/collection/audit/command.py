"""`artbench audit`: what is wrong with a task's images and labels, as one HTML page."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from artbench.base.errors import ArtbenchError
from artbench.base.files import PathLike, require_replaceable
from artbench.base.progress import say
from artbench.base.text import slug
from artbench.collection.audit.duplicates import Duplicates, find_duplicates
from artbench.collection.audit.files import SkippedFile, skipped_files, unlabelled_listing
from artbench.collection.audit.label_check import LabelCheck, check_labels
from artbench.collection.pages import embedded_pictures, has_title, picture_side, write_page
from artbench.images.sets import ImageSet
from artbench.protocol.recipes import PRETRAINED_SIZE
from artbench.runner.options import RunOptions
from artbench.runner.plan import make_plan
from artbench.tasks.definition import FolderSource
from artbench.tasks.given_splits import TEST, TRAIN
from artbench.tasks.grouping import picture_names, too_rare
from artbench.tasks.loading import chosen_samples, examine_images, load_task
from artbench.tasks.lookup import TaskLike
from artbench.tasks.samples import Sample
from artbench.tasks.sources.sheet import sheet_record
from artbench.tasks.table import MIN_GROUPS_PER_CLASS

DEFAULT_MODEL = "resnet18"
TITLE = "Audit of "
# The page stays small enough to open: beyond these, a section lists its findings without pictures.
PICTURED, PICTURED_PER_SET = 120, 6


@dataclass(frozen=True, kw_only=True)
class DamagedImage:
    id: str
    label: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class ClassSize:
    label: str
    images: int
    too_rare: bool


@dataclass(frozen=True, kw_only=True)
class Audit:
    task: str
    report: Path
    images: int
    classes: list[ClassSize]
    """Empty for a folder without labels, whose images all have the label ""."""
    damaged: list[DamagedImage]
    skipped: list[SkippedFile]
    duplicates: list[Duplicates]
    """Those with different labels first, then those that leak."""
    leaked_images: int | None
    why_no_folds: str | None
    label_check: LabelCheck | None
    why_no_label_check: str | None
    object_numbers: dict[str, str]
    """By the id of each image that has one."""
    labels_sheet: Path | None
    """Where to correct a label, if the task has a sheet."""


def audit(
    task: TaskLike,
    *,
    out: PathLike | None = None,
    model: PathLike = DEFAULT_MODEL,
    labels: bool = True,
    data: PathLike | None = None,
    device: str | None = None,
) -> Audit:
    """Look for damaged files, copies, leaks, rare classes and, with `labels`, wrong labels. Changes no input.

    `task` may also be a folder of photographs without labels.
    """
    plan = make_plan(RunOptions.of(task=task, model=model, regime="probe", data=data))
    name = plan.task.definition.name
    report = Path(f"{slug(name)}-audit.html" if out is None else out).expanduser()
    if report.suffix.lower() not in (".html", ".htm"):
        raise ArtbenchError(f"The report is a web page, and {report} is not named as one.", "Try --out audit.html.")
    require_replaceable([report], is_earlier_output=lambda path: has_title(path, TITLE))
    unlabelled = unlabelled_listing(plan.task)
    chosen_device = None
    if labels and not unlabelled:
        from artbench.training.devices import choose_device  # torch is slow to import

        chosen_device = choose_device(device)
    listing = unlabelled or chosen_samples(plan.task)
    samples, images = sorted(dict.fromkeys(listing.samples)), listing.open_images()
    sizes = sorted({PRETRAINED_SIZE, plan.recipe.image_size if chosen_device else PRETRAINED_SIZE})
    digests, damaged = examine_images(images, [sample.id for sample in samples], sizes)
    sound = [sample for sample in samples if sample.id not in damaged]
    pictures = picture_names(images, {sample.id: digests[sample.id] for sample in sound})
    table = why_no_folds = label_check = None
    why_no_label_check: str | None = "It was switched off."
    if unlabelled:
        why_no_folds = why_no_label_check = "The images have no labels."
    else:
        try:
            table = load_task(plan.task, sizes, listing).table
        except ArtbenchError as error:
            why_no_folds = str(error)
    if chosen_device:
        try:
            label_check, why_no_label_check = check_labels(plan, images, sound, digests, pictures, chosen_device), None
        except ArtbenchError as error:
            why_no_label_check = error.cause
            say(f"Going on without the check of labels. {error.cause}")
    duplicates = find_duplicates(sound, pictures, digests, table)
    given = listing.split == "given"
    rare = _missing_from_a_side(samples, sound) if given else set(too_rare(samples, pictures))
    counts = Counter(sorted(sample.label for sample in samples if not unlabelled))
    record = sheet_record(plan.task, counts)
    findings = Audit(
        task=name,
        report=report,
        images=len(samples),
        classes=[ClassSize(label=label, images=count, too_rare=label in rare) for label, count in counts.most_common()],
        damaged=[DamagedImage(id=s.id, label=s.label, reason=damaged[s.id].reason) for s in samples if s.id in damaged],
        skipped=skipped_files(plan.task, images, {sample.id for sample in samples}, report),
        duplicates=duplicates,
        leaked_images=None if table is None else sum(len(each.leaked) for each in duplicates),
        why_no_folds=why_no_folds,
        label_check=label_check,
        why_no_label_check=why_no_label_check,
        object_numbers=record.object_numbers,
        labels_sheet=record.sheet,
    )
    needed = "an undamaged training and test image" if given else f"{MIN_GROUPS_PER_CLASS} different, undamaged objects"
    write_page(
        report,
        "audit.html",
        title=TITLE + name,
        source=plan.task.reference.removeprefix("./"),
        audit=findings,
        pictures=_pictures(findings, images, digests),
        pictured=PICTURED,
        pictured_per_set=PICTURED_PER_SET,
        needed_per_class=needed,
        labels_are_folders=isinstance(plan.task.definition.source, FolderSource),
    )
    return findings


def _pictures(findings: Audit, images: ImageSet, readable: Collection[str]) -> dict[str, str | None]:
    doubts = findings.label_check.doubts if findings.label_check else []
    ids = {image.id for image in findings.damaged[:PICTURED]} | {doubt.id for doubt in doubts[:PICTURED]}
    for differ in (True, False):
        sets = [copies for copies in findings.duplicates if copies.labels_differ == differ]
        ids.update(sample_id for copies in sets[:PICTURED] for sample_id in copies.ids[:PICTURED_PER_SET])
    shown, side = sorted(sample_id for sample_id in ids if sample_id in readable), picture_side(len(ids))
    return embedded_pictures(((sample_id, content, side) for sample_id, content in images.read(shown)), len(shown))


def _missing_from_a_side(samples: Sequence[Sample], sound: Sequence[Sample]) -> set[str]:
    trained, tested = ({sample.label for sample in sound if sample.split == side} for side in (TRAIN, TEST))
    return {sample.label for sample in samples} - (trained & tested)
