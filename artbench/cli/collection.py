"""`artbench import`, `audit` and `recommend`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

import artbench
from artbench.base.errors import some_of
from artbench.base.text import duration, percent
from artbench.cli import options
from artbench.cli.output import forward, print_line, print_table, report
from artbench.cli.parsing import Command

if TYPE_CHECKING:
    from artbench.collection.audit.command import Audit
    from artbench.collection.importing.command import Imported
    from artbench.collection.recommend.answer import Recommendation

app = Typer()

CLASSES_SHOWN = 15
OTHER_CHOICES = {
    "several_values": "To use the rows with several values, add --several-values first or --several-values keep.",
    "rare_class": "To keep the rare classes together as one, add --rare-classes pool.",
    "several_files": "Where a name fits several images, add its folder and extension in the sheet.",
}
MORE_LABELS = {
    "yes": "Probably yes: it was still improving when the labels ran out.",
    "perhaps": "Perhaps: it improved at first, but the last gain is too small to be sure of.",
    "no sign": "There is no clear sign of it.",
    "too few to tell": "The images are too few to tell.",
}


@app.command("import", cls=Command)
def import_collection(
    images: Annotated[Path, Argument(help="The folder of photographs. Subfolders are searched too.")],
    sheet: Annotated[Path, Argument(help="The catalogue export: CSV, .xlsx, .xls or .ods.")],
    label_column: Annotated[str, Option(help="The column that a model should learn, such as the artist.")],
    out: Annotated[Path, Option(help="The task file to write, such as collection.toml.")],
    file_column: Annotated[str | None, Option(help="The column of file names or web addresses.")] = None,
    id_column: Annotated[
        str | None, Option(help="The column of object numbers. Without --file-column, it finds the photographs.")
    ] = None,
    group_column: Annotated[str | None, Option(help="Another name for --id-column.")] = None,
    split_column: Annotated[
        str | None, Option(help="The column that says train, val or test. By default `split`.")
    ] = None,
    source_column: options.SourceColumn = None,
    several_values: Annotated[
        str, Option(help="For a cell with several labels: skip the row, take the first, or keep them as one label.")
    ] = "skip",
    separator: Annotated[str | None, Option(help="The sign between the labels in one cell, if not evident.")] = None,
    level: Annotated[int | None, Option(help="Cut hierarchical terms after this level. 1 is the broadest.")] = None,
    level_separator: Annotated[str | None, Option(help="The sign between a term's levels, if not evident.")] = None,
    skip_terms: Annotated[
        list[str] | None, Option("--skip-term", help="A term not to learn, such as unknown. May be repeated.")
    ] = None,
    rare_classes: Annotated[str, Option(help="For classes under five objects: skip them, or pool them.")] = "skip",
    reviewed: Annotated[
        list[Path] | None, Option(help="The decisions from the review page, to merge. May be repeated.")
    ] = None,
    suggestions: Annotated[
        list[Path] | None, Option(help="A sheet from `predict` that was loaded into the catalogue. May be repeated.")
    ] = None,
    find_suggestions: Annotated[
        bool, Option(help="Look for such sheets beside the catalogue, the task and the photographs.")
    ] = True,
    worksheet: options.Worksheet = None,
    encoding: options.Encoding = None,
    overwrite: Annotated[bool, Option(help="Replace an earlier import. Reviewers' decisions are kept.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Turn a folder of photographs and a catalogue export into a task."""
    forward(artbench.import_collection, locals(), show_imported)


@app.command(cls=Command)
def audit(
    task: Annotated[str, Argument(help=f"{options.TASK_HELP} Or a folder of photographs without labels.")],
    out: Annotated[Path | None, Option(help="The page to write. By default NAME-audit.html.")] = None,
    model: Annotated[str, Option(help="The pretrained model that checks the labels.")] = "resnet18",
    labels: Annotated[bool, Option(help="Look for wrong labels, which is the slowest part.")] = True,
    data: options.Data = None,
    device: options.Device = None,
    as_json: options.AsJson = False,
) -> None:
    """Report damaged files, duplicates, leaks, class balance and likely wrong labels, with pictures."""
    forward(artbench.audit, locals(), show_audit)


@app.command(cls=Command)
def recommend(
    task: options.TaskArgument,
    minutes: Annotated[float, Option(help="How long it may take.")] = 10,
    models: Annotated[list[str] | None, Option(help="Try only these, in this order: a,b,c. May be repeated.")] = None,
    data: options.Data = None,
    group_by: options.GroupBy = None,
    device: options.Device = None,
    as_json: options.AsJson = False,
) -> None:
    """Try the models that fit a time budget on this machine, and say which to use."""
    names = [name.strip() for given in models or () for name in given.split(",") if name.strip()]

    def show(answer: "Recommendation") -> None:
        from artbench.collection.defaults import DEFAULT_REGIME

        show_recommendation(answer)
        regime = [] if answer.tried[0].regime == DEFAULT_REGIME else ["--regime", answer.tried[0].regime]
        source = ["--task", task, *(["--data", data] if data else []), *(["--group-by", group_by] if group_by else [])]
        _show_next("fit", *source, "--model", answer.model_argument, *regime, "--out", "model.safetensors")

    report(
        lambda: artbench.recommend(task, minutes=minutes, models=names, data=data, group_by=group_by, device=device),
        show,
        as_json,
    )


def show_imported(imported: "Imported") -> None:
    from artbench.collection.importing.omissions import REASONS

    classes = list(imported.classes.items())
    print_line(
        f"Made a task of {imported.samples:,} images in {len(classes):,} classes, from {imported.rows:,} rows.", "bold"
    )
    if imported.groups < imported.samples:
        print_line(f"They fall into {imported.groups:,} groups, each of one object or of copies of one picture.")
    print_line()
    print_table(["Images", "Class"], [(f"{count:,}", label) for label, count in classes[:CLASSES_SHOWN]])
    if classes[CLASSES_SHOWN:]:
        print_line(f"and {len(classes) - CLASSES_SHOWN:,} smaller classes")
    if imported.omissions:
        first = {omission.reason: omission for omission in reversed(imported.omissions)}
        print_line()
        print_table(
            ["Left out", "Because", "For example"],
            [(f"{count:,}", REASONS[reason], first[reason].example) for reason, count in imported.left_out.items()],
        )
        print_line(f"Every one of them is listed in {imported.report}")
    print_line()
    for note in [*imported.notes, *(OTHER_CHOICES[reason] for reason in imported.left_out if reason in OTHER_CHOICES)]:
        print_line(note)
    if imported.decisions:
        reviewed = imported.label_sources.get("reviewer", 0)
        print_line(f"Reviewers labelled {reviewed:,} images. Their decisions are kept in {imported.decisions}")
    print_line(f"Task: {imported.task}, with its labels in {imported.labels}")
    _show_next("audit", str(imported.task))


def show_audit(found: "Audit") -> None:
    classes = f"in {len(found.classes):,} classes" if found.classes else "without labels"
    print_line(f"{found.task}: {found.images:,} images {classes}", "bold")
    counts: dict[str, int | None] = {"Damaged files": len(found.damaged), "Skipped files": len(found.skipped)}
    if found.classes:
        counts |= {
            "Pictures whose copies have different labels": sum(each.labels_differ for each in found.duplicates),
            "Pictures whose copies have the same label": sum(not each.labels_differ for each in found.duplicates),
            "Images that leak across folds": found.leaked_images,
            "Classes too rare to test": sum(each.too_rare for each in found.classes),
            "Labels worth a second look": len(found.label_check.doubts) if found.label_check else None,
        }
    else:
        counts["Pictures with copies"] = len(found.duplicates)
    print_table(["", ""], [(name, "not checked" if count is None else f"{count:,}") for name, count in counts.items()])
    if found.classes and found.why_no_folds:
        print_line(f"This task cannot be run yet. {found.why_no_folds}")
    if found.labels_sheet:
        print_line(f"Correct labels in {found.labels_sheet}, and in your catalogue.")
    print_line(f"Open the report in your browser: {found.report}")


def show_recommendation(answer: "Recommendation") -> None:
    from artbench.collection.recommend.answer import NOTABLE_GAIN

    best, *others = answer.tried
    outlook = f"there is no telling how it will do on more, because {best.no_interval}"
    if best.interval:
        outlook = f"on more images like them, expect {' to '.join(map(percent, best.interval))}"
    verdict = f"Use {best.model} ({best.summary})." if others else f"Only {best.model} was tried."
    if answer.too_few_to_tell:
        verdict = f"The images are too few to tell which model is best. Start with {best.model} ({best.summary})."
    print_line(verdict, "bold")
    print_line(
        f"It gave the right label to {percent(best.accuracy)} of {answer.images_used:,} images that it had not learned "
        f"from; {outlook}. Always answering with the commonest class gets "
        f"{percent(answer.majority_accuracy)}. Counting rare classes as much as common ones, it gets "
        f"{percent(best.balanced_accuracy)}."
    )
    least, most = best.interval or (0, 1)
    if least <= answer.majority_accuracy < most - NOTABLE_GAIN:
        print_line("The images are too few to tell whether that is better than guessing, so do not rely on it yet.")
    elif least <= answer.majority_accuracy:
        print_line(
            "That is not clearly better than guessing, so do not rely on it. These labels may not show in a photograph."
        )
    if answer.sampled:
        print_line(
            f"To keep to the time, it used a sample of your {answer.images:,} images. It may do better with all."
        )
    if tied := [each for each in others if each.tied]:
        quickest = max([best, *tied], key=lambda each: each.images_per_second)
        names = some_of([each.model for each in tied], len(tied))
        print_line(f"Too close to call against: {names}. The quickest of these close ones is {quickest.model}.")
    elif others:
        print_line("No other model that was tried ties with it.")
    print_line(f"Its licence is {best.licence}.")
    print_line(
        f"On this machine it labels about {60 * best.images_per_second:,.0f} images a minute, or 10,000 in "
        f"{duration(10_000 / best.images_per_second)}. Opening large photographs takes extra."
    )
    curve = ", ".join(f"{percent(point.accuracy)} from {percent(point.fraction, 0)} of them" for point in answer.curve)
    print_line(f"Would more labels help? {MORE_LABELS[answer.more_labels_help]} Its accuracy was {curve}.")
    print_line()
    print_table(
        ["Model", "Right", "Images a minute", "Licence", ""],
        [
            (each.model, percent(each.accuracy), f"{60 * each.images_per_second:,.0f}", each.licence, standing)
            for each, standing in zip(
                answer.tried, ["best", *("ties" if each.tied else "" for each in others)], strict=True
            )
        ],
    )
    print_line()
    for each in answer.passed_over:
        if each.cause == "failed":
            print_line(f"Passed over {each.model}. {each.detail}")
    if late := [each.model for each in answer.passed_over if each.cause == "time"]:
        print_line(f"There was no time for {some_of(late, len(late))}. Try more --minutes: finished work is kept.")
    print_line(f"This took {duration(answer.seconds)} of the {duration(60 * answer.minutes)} allowed.")


def _show_next(*words: str) -> None:
    print_line(f"Next: {shlex.join(['artbench', *words])}")
