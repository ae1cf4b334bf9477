"""The format of `result.json`. Released files must keep opening, so it grows only by fields with defaults."""

import json
from dataclasses import MISSING, fields
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, ConfigDict, Field

from artbench.base.records import Digest, Record, Share
from artbench.protocol.folds import Split
from artbench.protocol.recipes import Plateau, Recipe
from artbench.regimes import REGIMES
from artbench.tasks.definition import GroupBy
from artbench.training.trials import Trial


def _known_regime(name: str) -> str:
    if name not in REGIMES:
        raise ValueError(f"the regimes are {', '.join(REGIMES)}")
    return name


Interval = tuple[float, float]
RegimeName = Annotated[str, AfterValidator(_known_regime)]


class Score(Record):
    mean: Share
    """Over the folds. From protocol 2, balanced accuracy and macro F1 are of all the folds' test images together."""
    sd: float | None
    """The sample standard deviation over folds; None for a single fold."""
    interval: tuple[Share, Share] | None
    """95%, over the sampling of test images; None where they cannot support one."""
    no_interval: str | None = None
    """Why there is none."""
    folds: list[Share]


class Metrics(Record):
    accuracy: Score
    balanced_accuracy: Score
    macro_f1: Score
    top3: Score
    top5: Score
    majority_accuracy: Share
    """What always answering the commonest class would score."""
    per_class_recall: dict[str, Share]
    confusion: dict[str, dict[str, int]]
    """Counts by true class, then predicted class, over all folds. Zeros are left out."""


class RecipeRecord(Record):
    """A recipe as it is stored. These fields are in every result, and any other is there only if it is in use."""

    model_config = ConfigDict(extra="allow")

    pretrained: bool
    frozen: bool
    image_size: int
    lr: float | None = None
    lr_factors: tuple[float, ...] = (1.0,)
    batch_size: int = 0
    max_epochs: int = 0
    patience: int | None = None
    plateau: Plateau | None = None
    head_dropout: float = 0.0
    label_smoothing: float = 0.0
    flip: bool = False
    rotation_degrees: float = 0.0
    probe_strengths: tuple[float, ...] = ()

    @classmethod
    def of(cls, recipe: Recipe) -> "RecipeRecord":
        return cls.model_validate_json(json.dumps(recipe.settings()))

    @property
    def tunes_lr(self) -> bool:
        return len(self.lr_factors) > 1

    def differences(self, recipe: Recipe) -> dict[str, tuple[Any, Any]]:
        """This record's value and the recipe's, for each field in which they differ."""
        unused = {field.name: field.default for field in fields(recipe) if field.default is not MISSING}
        ours, theirs = self.model_dump(), self.of(recipe).model_dump()
        pairs = {name: (ours.get(name, unused.get(name)), theirs.get(name, unused.get(name))) for name in ours | theirs}
        return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}

    def departures_from(self, recipe: Recipe) -> list[str]:
        return [f"{name} is {ours}, not {theirs}" for name, (ours, theirs) in self.differences(recipe).items()]


class Provider(Record):
    """Where a model's or an optimizer's code came from."""

    plugin: str
    package: str | None
    version: str | None
    source_digest: Digest


class WeightsRecord(Record):
    source: str
    revision: str | None
    licence: str | None
    trained_on: str | None
    digest: Digest
    declared: bool
    """False for a file given with --weights."""


class ModelDetails(Record):
    summary: str
    family: str
    parameters: int
    """Of the encoder, without a head."""
    width: int
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    sizes: tuple[int, ...] | None
    weights: WeightsRecord | None
    provider: Provider
    revision: str | None = None
    """The commit that an `hf:` or `open_clip:` model was read from, with or without its weights."""


class OptimizerDetails(Record):
    summary: str
    declared_lr: float | None
    provider: Provider


class DataRecord(Record):
    reference: str
    synthetic: bool
    split: Split
    samples: int
    classes: dict[str, int]
    table_digest: Digest
    test_rows_digest: Digest
    """Of all folds, whichever were run."""
    images_digest: Digest
    left_out: dict[str, str]
    truncated: list[str]
    pooled_splits: tuple[str, ...] = ()
    """The data's own splits, if they were pooled."""
    seen_test_images: int = 0
    """On a given split: those whose group, or identical image, is also outside the test split."""
    group_by: GroupBy | None = None
    views_by: GroupBy | None = None
    """What suggests several views of an object, which were not grouped."""


class Curves(Record):
    """One value for each epoch."""

    train_loss: list[float] = []
    validation_loss: list[float] = []
    validation_accuracy: list[Share] = []


class FoldRecord(Record):
    fold: Annotated[int, Field(ge=0, le=4)]
    train_images: int
    validation_images: int
    test_images: int
    chosen: float
    """The value among `trials` of the model that was tested."""
    trials: list[Trial]
    epochs: int
    best_epoch: int
    """Counted from 1."""
    hit_epoch_cap: bool
    curves: Curves
    seconds: float
    """For all trials."""
    seconds_per_epoch: float | None
    peak_memory_bytes: int | None
    precision: str
    hardware: str


class Timings(Record):
    training_seconds: float
    seconds_per_epoch: float | None
    images_per_second: float | None
    """Of the frozen backbone, from when its features were computed."""
    images_per_second_hardware: str | None


class Signer(Record):
    public_key: Annotated[str, Field(pattern=r"^[a-z0-9@.\-]+ [A-Za-z0-9+/=]+$")]


class RunSettings(Record):
    """What a result says of a run that is known before it starts."""

    schema_version: Literal[1] = 1
    protocol_version: int
    model: str
    regime: RegimeName
    optimizer: str | None
    fraction: Annotated[float, Field(gt=0, le=1)]
    shots: Annotated[int, Field(ge=1)] | None = None
    """The most images of each class that a fold learnt from."""
    seed: int
    recipe: RecipeRecord
    model_details: ModelDetails
    optimizer_details: OptimizerDetails | None


class Result(RunSettings):
    task: str
    official: bool
    unofficial_reasons: list[str]
    command: str
    created: str
    metrics: Metrics
    data: DataRecord
    predictions_digest: Digest
    """Of `predictions.csv.gz` as stored."""
    timings: Timings
    peak_memory_bytes: int | None
    precision: str
    hardware: str
    versions: dict[str, str]
    signer: Signer
    folds: list[FoldRecord]
    trained_parameters: int | None = None
    """In each fold, with the head. None if the regime trains none, and in results from before they were counted."""
