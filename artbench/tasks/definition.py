"""Task definitions: the format of a task file, and the built-in ones. A definition is data and runs no code."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import Field, PositiveInt, model_validator

import artbench_tasks
from artbench.base.errors import ArtbenchError
from artbench.base.files import read_toml
from artbench.base.records import Record
from artbench.protocol.folds import DEFAULT_SPLIT, Split

TASK_FILE = "artbench.toml"
"""The name of the task file in an export or a Hub data set."""


GroupBy = Literal["folder", "name"]


class FolderSource(Record):
    """One subfolder of images per class."""

    kind: Literal["folder"] = "folder"
    path: str


class SheetSource(Record):
    """A folder of images, and a sheet with the columns `file`, `label` and, if wanted, `group`, `split` and others."""

    kind: Literal["sheet"] = "sheet"
    images: str
    sheet: str
    other_class: str = "Other"
    """The class that stands for many terms, if the task has one of this name."""
    label_column: str | None = None
    """The catalogue's column that `import` took the labels from, which `predict --catalogue` fills in."""


class DemoSource(Record):
    kind: Literal["demo"] = "demo"
    seed: int
    per_class: Annotated[int, Field(gt=0, le=100_000)]
    overpainted: Annotated[float, Field(ge=0, le=0.5)] = 0
    """How strongly another style shows through, at most."""


class GithubArchive(Record):
    """A repository at one commit. GitHub's archives are not byte-stable, so what is pinned is the files inside."""

    url: str
    download_bytes: int
    contents_digest: str


class UsdaSource(GithubArchive):
    kind: Literal["usda"] = "usda"
    catalogue_sha256: str
    label: Literal["artist", "fruit"] = "artist"


class WikiArtSmallSource(GithubArchive):
    kind: Literal["wikiart_small"] = "wikiart_small"
    label: Literal["style", "genre", "artist"]
    group_by: Literal["file_name", "artist"]
    lists_url: str = ""
    lists: dict[str, str] = {}
    """The SHA-256 of each of ArtGAN's lists that give the genres."""


class DatasetSource(Record):
    """A data set in the Hub's layout: beside the task file, or in `repo`. Columns that are not named are looked for."""

    kind: Literal["dataset"] = "dataset"
    repo: str | None = None
    config: str | None = None
    files: str = "*"
    image_column: str | None = None
    label_column: str | None = None
    id_column: str | None = None
    group_column: str | None = None
    sha256: dict[str, str] = {}
    """Files that must be there, with these checksums."""


class WikiArtSource(Record):
    kind: Literal["wikiart"] = "wikiart"
    repo: str
    shards: PositiveInt
    download_bytes: int
    lists_url: str
    lists: dict[str, str]
    """The SHA-256 of each of ArtGAN's lists, in the order that gives the Hub's rows."""
    group_by: Literal["file_name", "artist"]
    published: Literal["style", "genre", "artist"] | None = None
    """The pair of lists that gives the labels and the split. Without one, every painting is labelled by style."""


class RijksSource(Record):
    kind: Literal["rijks"] = "rijks"
    article_url: str
    download_bytes: int
    objects: PositiveInt
    label: Literal["type", "material", "creator"]


Source = Annotated[
    FolderSource
    | SheetSource
    | DatasetSource
    | DemoSource
    | UsdaSource
    | WikiArtSource
    | WikiArtSmallSource
    | RijksSource,
    Field(discriminator="kind"),
]


class Selection(Record):
    """Applied in this order."""

    rename: dict[str, str] = {}
    only_classes: tuple[str, ...] | None = None
    commonest_classes: PositiveInt | None = None
    max_per_class: PositiveInt | None = None


class Pins(Record):
    """What the task's rows must come to. A task with pins has fixed rows: none is left out or regrouped."""

    classes: dict[str, int]
    table: str | None = None
    test_rows: str | None = None
    source_rows: PositiveInt | None = None
    """Where the table cannot be pinned: every id is a row number below this, and no sample is grouped."""


class TaskDefinition(Record):
    format_version: Literal[1] = 1
    name: Annotated[str, Field(min_length=1)]
    description: str = ""
    licence: str = ""
    show_images: bool = False
    """Whether its terms let a public page show its images."""
    citation: str = ""
    caveats: tuple[str, ...] = ()
    synthetic: bool = False
    split: Split | None = None
    """None means the data's own if it has one, and else the default."""
    group_by: GroupBy | None = None
    source: Source
    selection: Selection = Selection()
    pins: Pins | None = None
    display_names: dict[str, str] = {}
    prompt: str | None = None
    """For `zero-shot`: a text with {} where a class's display name goes."""

    @model_validator(mode="before")
    @classmethod
    def _pinned_rows_have_one_split(cls, fields: dict[str, Any]) -> dict[str, Any]:
        return {"split": DEFAULT_SPLIT} | fields if fields.get("pins") else fields

    def adjusted(self, split: str | None, group_by: str | None) -> "TaskDefinition":
        """With `--split` and `--group-by`. Where they change the parts, only the class counts stay pinned."""
        for flag, value, known in ("--split", split, get_args(Split)), ("--group-by", group_by, get_args(GroupBy)):
            if value not in (None, *known):
                raise ArtbenchError(f"{flag} cannot be {value!r}.", f"Choose from {', '.join(known)}.")
        changed = self.model_copy(update={"split": split or self.split, "group_by": group_by or self.group_by})
        if self.pins and changed != self:
            return changed.model_copy(update={"pins": Pins(classes=self.pins.classes)})
        return changed


def read_definition(path: Path, default_name: str | None = None) -> TaskDefinition:
    remedy = "See docs/tasks.md for the format of a task file."
    return read_toml(path, TaskDefinition, "task file", remedy, name=default_name or path.stem)


@cache
def builtin_tasks() -> dict[str, TaskDefinition]:
    files = sorted(Path(artbench_tasks.__file__).parent.glob("*.toml"), key=lambda file: file.stem)
    return {definition.name: definition for definition in map(read_definition, files)}


def official_task(split: Split, table_digest: str, classes: Mapping[str, int]) -> TaskDefinition | None:
    """The built-in task that has these rows, whichever source they came from."""
    for definition in builtin_tasks().values():
        pins = definition.pins
        if pins and definition.split == split and pins.classes == classes and pins.table in (None, table_digest):
            return definition
    return None
