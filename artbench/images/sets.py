"""Sets of images that can be read by id, wherever they are kept."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from artbench.base.digests import file_stamp


class ImageSet(Protocol):
    @property
    def origin(self) -> str:
        """Tells this set from others on the machine."""

    def stamp(self, sample_id: str) -> str | None:
        """Text that changes whenever the image's bytes may have, or None if that cannot be promised."""

    def read(self, sample_ids: Iterable[str]) -> Iterator[tuple[str, Path | bytes]]:
        """Each id with its file or its bytes, in whatever order is quickest."""


@dataclass(frozen=True)
class ImageFiles:
    root: Path
    files: Mapping[str, Path]

    @property
    def origin(self) -> str:
        return str(self.root.resolve())

    def stamp(self, sample_id: str) -> str | None:
        return file_stamp(self.files[sample_id])

    def read(self, sample_ids: Iterable[str]) -> Iterator[tuple[str, Path | bytes]]:
        return ((sample_id, self.files[sample_id]) for sample_id in sample_ids)


@dataclass(frozen=True)
class RenamedImages:
    """Some of a set's images, under the ids that a task gives them."""

    images: ImageSet
    names: Mapping[str, str]

    @property
    def origin(self) -> str:
        return f"renamed:{self.images.origin}"

    def stamp(self, sample_id: str) -> str | None:
        stamp = self.images.stamp(self.names[sample_id])
        return stamp and f"{stamp}:{self.names[sample_id]}"

    def read(self, sample_ids: Iterable[str]) -> Iterator[tuple[str, Path | bytes]]:
        ids = {self.names[sample_id]: sample_id for sample_id in sample_ids}
        return ((ids[name], content) for name, content in self.images.read(ids))
