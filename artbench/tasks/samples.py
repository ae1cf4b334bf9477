"""What a source hands over: labelled samples, and a way to read their images."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Protocol, TypeVar

from artbench.images.sets import ImageSet
from artbench.protocol.folds import DEFAULT_SPLIT, Split
from artbench.tasks.definition import GroupBy, TaskDefinition

Source = TypeVar("Source")


class Repository(Protocol):
    """The files of a data set, in a folder or at one commit on the Hub. Only listed files can be reached."""

    @property
    def title(self) -> str: ...

    @property
    def names(self) -> Collection[str]: ...

    def missing_bytes(self, names: Iterable[str]) -> int: ...

    def fetch(self, names: Iterable[str], terms: str = "") -> dict[str, Path]:
        """The whole files, checked. `terms` is shown before anything is downloaded."""

    def open(self, name: str) -> BinaryIO:
        """For reading a small part of a file without downloading the rest."""


@dataclass(frozen=True, kw_only=True)
class Task:
    """A definition, with where it came from."""

    definition: TaskDefinition
    reference: str
    """What to give `--task` to repeat the run. It goes into results, so it holds no absolute path."""
    folder: Path = field(default_factory=Path)
    """What the definition's relative paths start from."""
    data: str | None = None
    """The user's own copy of the data."""
    repository: Repository | None = None
    """The export or Hub data set that the data comes from."""
    dataset: Any = None
    """The `datasets.Dataset` of each split, if the task was given as such. A lone one is a split with no name."""
    groups_near_copies: bool = True
    """False in protocol 1."""

    def source(self, kind: type[Source]) -> Source:
        assert isinstance(self.definition.source, kind)
        return self.definition.source


class Sample(NamedTuple):
    id: str
    label: str
    group: str
    """Samples of one group stay on one side of every fold. One that stands alone has its id here."""
    split: str = ""
    """The data's own name for the split that it is in, such as "train", if the data comes with splits."""


@dataclass(frozen=True)
class Listing:
    samples: list[Sample]
    open_images: Callable[[], ImageSet]
    """Downloads the images if need be. Listing alone reads no more than the labels."""
    split: Split = DEFAULT_SPLIT
    pooled_splits: tuple[str, ...] = ()
    """The data's own splits, if the folds ignore them."""
    views_by: GroupBy | None = None
    """What suggests that ungrouped images are views of one object."""
