"""The file that `fit` writes: safetensors, with a JSON description. It holds data alone and stands on its own.

Released files must keep opening, so the description grows only by fields with defaults.
"""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, ValidationError

from artbench.base.errors import ArtbenchError, invalid_fields
from artbench.base.files import PathLike, write_atomically
from artbench.base.records import Record, Share
from artbench.collection.calibration import HeldOut
from artbench.collection.labelling.novelty import Novelty
from artbench.protocol.recipes import Framing
from artbench.results.schema import ModelDetails, RegimeName
from artbench.tasks.sources.sheet import OTHER_CLASS

Arrays = dict[str, NDArray[Any]]

DESCRIPTION_KEY = "artbench_model"
CHECKSUM_KEY = "artbench_checksum"
REQUIRED_ARRAYS = {"head.weight", "head.bias", "check.pictures", "check.features"}
REQUIRED_ARRAYS |= {"held_out.confidence", "held_out.right", "held_out.groups"}


class Description(Record):
    format_version: Literal[1] = 1
    artbench_version: str
    task: str
    model: str
    model_details: ModelDetails
    regime: RegimeName
    image_size: PositiveInt
    classes: Annotated[dict[str, int], Field(min_length=2)]
    """The number of catalogued images in each, in the order of the head's outputs."""
    temperature: PositiveFloat
    held_out_images: int
    held_out_accuracy: Share
    framing: Framing = "crop"
    shots: PositiveInt | None = None
    settings: dict[str, str] = Field(default_factory=dict)
    """Where the recipe differs from the regime's own."""
    other_class: str | None = OTHER_CLASS
    """Stands for many terms, and so is never a finished label."""
    label_column: str | None = None
    """The catalogue's column that the labels came from."""
    left_out_images: int = 0
    """Held-out images whose term is no class. They count as mistakes, though not in `held_out_accuracy`."""
    max_distance: NonNegativeFloat | None = None
    """An image beyond it is unlike the catalogued ones. None in a file of version 0.1, which holds no distances."""


@dataclass(frozen=True)
class ModelFile:
    path: Path
    description: Description
    arrays: Arrays

    @property
    def held_out(self) -> HeldOut:
        """Of single images."""
        stored = self._under("held_out.")
        # Version 0.1 stored neither.
        unknown: Arrays = {"predicted": np.full(len(stored["right"]), -1), "distance": np.zeros(len(stored["right"]))}
        return HeldOut(**unknown | stored)

    @property
    def held_out_objects(self) -> HeldOut | None:
        """With each object's photographs combined, if any catalogued object has several."""
        return HeldOut(**stored) if (stored := self._under("held_out_objects.")) else None

    @property
    def novelty(self) -> Novelty | None:
        return Novelty(**stored) if (stored := self._under("novelty.")) else None

    @property
    def learnt(self) -> set[int]:
        """The `fingerprint` of each file that the model learnt from. Version 0.1 stored none."""
        return set(self.arrays["learnt"].tolist()) if "learnt" in self.arrays else set()

    def _under(self, prefix: str) -> Arrays:
        return {name.removeprefix(prefix): array for name, array in self.arrays.items() if name.startswith(prefix)}

    def save(self) -> None:
        text = self.description.model_dump_json()
        # safetensors writes an array's memory as it lies, whatever its strides.
        arrays = {name: np.asarray(array, order="C") for name, array in self.arrays.items()}
        metadata = {DESCRIPTION_KEY: text, CHECKSUM_KEY: _checksum(text, arrays)}
        write_atomically(self.path, safetensors.numpy.save(arrays, metadata))


def arrays_of(prefix: str, record: HeldOut | Novelty) -> Arrays:
    return {f"{prefix}.{name}": array for name, array in vars(record).items()}


def fingerprint(digest: str) -> int:
    """Enough of a file's digest to know it again."""
    return int(digest[:15], 16)


def is_model_file(path: Path) -> bool:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return DESCRIPTION_KEY in (file.metadata() or {})
    except (safetensors.SafetensorError, OSError):
        return False


def open_model_file(location: PathLike) -> ModelFile:
    path = Path(location).expanduser()
    remedy = "Give a whole, unchanged copy of the file that `artbench fit` wrote, before the images."
    if not path.is_file():
        raise ArtbenchError(f"There is no model file {path}.", remedy)
    if not is_model_file(path):
        raise ArtbenchError(f"{path} is not a model file, or is cut short or unreadable.", remedy)
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata()
            text = metadata[DESCRIPTION_KEY]
            description = Description.model_validate(json.loads(text))
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (ValueError, TypeError) as error:
        fault = invalid_fields(error) if isinstance(error, ValidationError) else error
        raise ArtbenchError(
            f"This artbench cannot read {path} ({fault}).", f"If a later artbench wrote it, update yours. {remedy}"
        ) from error
    if metadata.get(CHECKSUM_KEY) != _checksum(text, arrays) or not arrays.keys() >= REQUIRED_ARRAYS:
        raise ArtbenchError(f"{path} is damaged: its contents do not match its checksum.", remedy)
    return ModelFile(path, description, arrays)


def _checksum(description: str, arrays: Arrays) -> str:
    digest = hashlib.sha256(description.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.shape}{array.dtype}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
