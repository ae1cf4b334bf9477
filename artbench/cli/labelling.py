"""`artbench fit`, `predict` and `explain`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

import artbench
from artbench.base.errors import some_of
from artbench.base.text import byte_size, percent
from artbench.cli import options
from artbench.cli.output import forward, print_line, print_table
from artbench.cli.parsing import Command

if TYPE_CHECKING:
    from artbench.collection.calibration import ReviewRule
    from artbench.collection.labelling.explain import Explained
    from artbench.collection.labelling.fit import Fitted
    from artbench.collection.labelling.predict import Predicted

app = Typer()

CODE_HELP = "The model's code, such as ./mynet.py, if no installed plugin lists it."

ModelFile = Annotated[Path, Argument(help="A model file from `artbench fit`.")]
Images = Annotated[list[Path], Argument(help="Image files, or folders of them.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the output of an earlier call.")]


@app.command(cls=Command)
def fit(
    task: options.TaskOption,
    model: options.Model,
    out: Annotated[Path, Option(help="The model file to write, such as model.safetensors.")],
    regime: Annotated[str | None, Option(help=f"By default multilayer. {options.REGIME_HELP}")] = None,
    optimizer: options.Optimizer = None,
    shots: options.Shots = None,
    data: options.Data = None,
    group_by: options.GroupBy = None,
    device: options.Device = None,
    seed: options.Seed = 0,
    max_epochs: options.MaxEpochs = None,
    lr: options.Lr = None,
    batch_size: options.BatchSize = None,
    set: options.Settings = None,
    weights: options.WeightsFile = None,
    examples: Annotated[bool, Option(help="Keep thumbnails of catalogued images, for the review page.")] = True,
    overwrite: Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Learn a task's labels, and write one model file."""
    forward(artbench.fit, locals(), _show_fitted)


@app.command(cls=Command)
def predict(
    file: ModelFile,
    images: Images,
    out: Annotated[Path, Option(help="The sheet to write: .xlsx or .csv.")],
    catalogue: Annotated[
        Path | None, Option(help="A sheet: label its objects that have no label or a model's, one row each.")
    ] = None,
    file_column: Annotated[str | None, Option(help="The catalogue's column with the image files.")] = None,
    id_column: Annotated[str | None, Option(help="Its column with the object numbers.")] = None,
    label_column: Annotated[str | None, Option(help="Its column with the labels. By default the one imported.")] = None,
    source_column: options.SourceColumn = None,
    worksheet: options.Worksheet = None,
    encoding: options.Encoding = None,
    target_precision: Annotated[float, Option(help="The share of unmarked rows that should be right.")] = 0.95,
    reviewed: Annotated[list[Path] | None, Option(help="Decisions from the review page. May be repeated.")] = None,
    sample: Annotated[int | None, Option(help="Set the threshold from a reviewed random sample of this size.")] = None,
    show: Annotated[int, Option(help="The most objects on the review page; 0 for no page.")] = 5000,
    model: Annotated[str | None, Option(help=CODE_HELP)] = None,
    device: options.Device = None,
    overwrite: Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Suggest a label for each image or object, and mark those that need a person."""
    forward(artbench.predict, locals(), _show_predicted)


@app.command(cls=Command)
def explain(
    file: ModelFile,
    images: Images,
    out: Annotated[Path, Option(help="The folder for the maps and their page.")],
    beside: Annotated[list[Path] | None, Option(help="Another model file to compare with. May be repeated.")] = None,
    layers: Annotated[bool, Option("--layers", help="Draw every layer, not only the last.")] = False,
    model: Annotated[list[str] | None, Option(help=f"{CODE_HELP} May be repeated.")] = None,
    device: options.Device = None,
    overwrite: Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Draw saliency maps: where a fitted model looks in each image."""
    forward(artbench.explain, locals(), _show_explained)


def _show_fitted(fitted: "Fitted") -> None:
    # These bring pydantic, which `--help` does without.
    from artbench.collection.calibration import DEFAULT_TARGET
    from artbench.collection.defaults import DEFAULT_FRAMING
    from artbench.collection.labelling.conditions import limit
    from artbench.protocol.settings import describe_changes

    about = fitted.description
    images = f"{sum(about.classes.values()):,} images in {len(about.classes)} classes"
    print_line(f"{about.model}, {about.regime}, on {about.task}: {images}", "bold")
    settings = {key: text for key, text in about.settings.items() if (key, text) != ("framing", DEFAULT_FRAMING)}
    if changes := describe_changes(about.shots, settings):
        print_line(f"Not the regime's own recipe: {changes}.")
    print_line(f"Right on {percent(about.held_out_accuracy)} of {about.held_out_images:,} held-out images.")
    if about.left_out_images:
        print_line(
            f"The tables also count {about.left_out_images:,} images whose terms were left out. No suggestion is right "
            "for those, and new batches will hold others like them."
        )
    print_line()
    _show_terms(next(rule for rule in fitted.review if rule.target_precision == DEFAULT_TARGET))
    print_line()
    print_table(
        ["Target precision", "Confidence needed", "Share for a person to review"],
        [
            [
                percent(rule.target_precision),
                "out of reach" if rule.threshold is None else percent(rule.threshold),
                percent(rule.held_out_review_share),
            ]
            for rule in fitted.review
        ],
    )
    if unreached := [rule for rule in fitted.review if rule.threshold is None]:
        print_line(limit(unreached[0]))
    print_line(f"Model file: {fitted.path} ({byte_size(fitted.bytes)})")
    if fitted.examples:
        print_line(f"It holds names and thumbnails of {fitted.examples:,} of your images; --no-examples omits them.")


def _show_terms(rule: "ReviewRule") -> None:
    def share(value: float | None) -> str | None:
        return None if value is None else percent(value)

    print_table(
        ["Term", "Suggested", "Right", f"Not marked at {percent(rule.target_precision)}", "Of those, right"],
        [
            [
                each.term,
                f"{each.suggested:,}",
                share(each.precision),
                f"{each.unmarked:,}",
                share(each.unmarked_precision),
            ]
            for each in rule.terms
        ],
    )


def _show_predicted(predicted: "Predicted") -> None:
    unit = "images" if predicted.objects == predicted.images else "objects"
    share = percent(predicted.review_share)
    print_line(f"{predicted.needs_review:,} of {predicted.objects:,} {unit} ({share}) need a person.", "bold")
    for reason, count in predicted.reasons.items():
        print_line(f"{count:>7,}  {reason}")
    if predicted.reviewed:
        print_line(f"Rows with a reviewer's label: {predicted.reviewed:,}.")
    for paragraph in predicted.conditions:
        print_line(paragraph)
    if predicted.failed:
        print_line(f"Rows with an image that could not be read: {predicted.failed:,}. The column `error` says why.")
    if missing := predicted.without_photograph:
        print_line(f"Objects with no label and no photograph, which have no row: {some_of(missing)}.")
    print_line(f"Sheet: {predicted.sheet}")
    if predicted.review_page:
        is_cut = predicted.shown < predicted.objects - predicted.reviewed
        part = f" ({predicted.shown:,} of them, the marked ones first; see --show)" if is_cut else ""
        print_line(f"Review page: {predicted.review_page}{part}")


def _show_explained(explained: "Explained") -> None:
    print_table(
        ["Image", "Model file", "Label", "Confidence"],
        [
            [image.file, each.model_file, each.label, percent(each.confidence)]
            for image in explained.images
            for each in image.explanations
        ],
    )
    for image in explained.images:
        if image.error:
            print_line(f"Cannot be read: {image.file} ({image.error})")
    print_line(f"Open the maps in your browser: {explained.page}")
