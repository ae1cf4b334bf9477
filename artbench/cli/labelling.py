"""`artbench fit`, `predict` and `explain`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

import artbench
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
    regime: options.Regime = "probe",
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
    target_precision: Annotated[float, Option(help="The share of unmarked rows that should be right.")] = 0.95,
    show: Annotated[int, Option(help="The most objects on the review page; 0 for no page.")] = 5000,
    model: Annotated[str | None, Option(help=CODE_HELP)] = None,
    device: options.Device = None,
    overwrite: Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Suggest a label for each image, and mark those that need a person."""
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
    from artbench.protocol.settings import describe_changes  # brings pydantic, which `--help` does without

    about = fitted.description
    images = f"{sum(about.classes.values()):,} images in {len(about.classes)} classes"
    print_line(f"{about.model}, {about.regime}, on {about.task}: {images}", "bold")
    if changes := describe_changes(about.shots, about.settings):
        print_line(f"Not the regime's own recipe: {changes}.")
    print_line(f"Right on {percent(about.held_out_accuracy)} of {about.held_out_images:,} held-out images.")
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
        print_line(_limit(unreached[0]))
    print_line(f"Model file: {fitted.path} ({byte_size(fitted.bytes)})")
    if fitted.examples:
        print_line(f"It holds names and thumbnails of {fitted.examples:,} of your images; --no-examples omits them.")


def _show_predicted(predicted: "Predicted") -> None:
    rule, target = predicted.review, percent(predicted.review.target_precision)
    share = percent(predicted.review_share)
    print_line(f"{predicted.needs_review:,} of {predicted.images:,} images ({share}) need a person.", "bold")
    if rule.threshold is None or rule.held_out_precision is None:
        print_line(f"A precision of {target} cannot be promised, so every row is marked. {_limit(rule)}")
    else:
        print_line(
            f"Rows with a confidence under {percent(rule.threshold)} are marked. Of the others, at least {target} "
            f"should be right if these images are like the catalogued ones ({percent(rule.held_out_precision)} of "
            "held-out ones were)."
        )
    if predicted.failed:
        print_line(f"Images that could not be read: {predicted.failed:,}. The column `error` says why.")
    print_line(f"Sheet: {predicted.sheet}")
    if predicted.review_page:
        part = (
            f" ({predicted.shown:,} of them, the marked ones first; see --show)"
            if predicted.shown < predicted.images
            else ""
        )
        print_line(f"Review page: {predicted.review_page}{part}")


def _limit(rule: "ReviewRule") -> str:
    highest = math.floor(100 * rule.highest_target) / 100
    return (
        f"The held-out images support a --target-precision of at most {highest:g}. "
        "More labelled objects or a better model would raise that."
    )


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
