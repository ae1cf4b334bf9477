"""An on-disk map from content digests to arrays of one shape: the body of the pixel and the feature caches."""

import json
import uuid
import zlib
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from artbench.base.errors import ArtbenchError
from artbench.base.files import remove_abandoned_drafts, write_atomically

ROWS_PER_SHARD = 256


class DamagedCache(ArtbenchError):
    """A shard turned out to be damaged, and is gone. Doing the same again makes its rows anew."""


class _Place(NamedTuple):
    path: Path
    offset: int
    checksum: int
    note: Any


class RowStore:
    """Shards are written whole and never changed, so any number of processes can share a store.

    Reading takes no memory beyond the rows asked for, and keeps no file open.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._shards: set[Path] = set()
        self._places: dict[str, _Place] = {}
        self._checked: set[tuple[Path, int]] = set()
        remove_abandoned_drafts(folder)
        self._open_new_shards()

    def __contains__(self, key: str) -> bool:
        return key in self._places

    def missing(self, keys: Iterable[str]) -> list[str]:
        self._open_new_shards()
        return [key for key in dict.fromkeys(keys) if key not in self._places]

    def read(self, keys: Sequence[str]) -> NDArray[Any]:
        rows = np.empty(len(keys), self._row_type)
        places = enumerate(self._places[key] for key in keys)
        for path, run in groupby(places, key=lambda numbered: numbered[1].path):
            with path.open("rb") as file:
                for number, place in run:
                    file.seek(place.offset)
                    length = file.readinto(rows[number].data)
                    # Once for each row, since training reads the same ones in every epoch.
                    if length < rows[number].nbytes or (path, place.offset) not in self._checked:
                        self._check(place, rows[number])
        return rows

    def _check(self, place: _Place, row: NDArray[Any]) -> None:
        if zlib.crc32(row.data) != place.checksum:
            place.path.unlink(missing_ok=True)
            raise DamagedCache(f"The cache file {place.path} was damaged, and has been removed.", "Repeat the command.")
        self._checked.add((place.path, place.offset))

    def note(self, key: str) -> Any:
        return self._places[key].note

    def add(self, keys: Sequence[str], rows: NDArray[Any], notes: Sequence[object]) -> None:
        """Store one shard. Each row has a note, which is any JSON value."""
        rows = np.ascontiguousarray(rows)
        path = self._folder / f"{uuid.uuid4().hex}.safetensors"
        index = json.dumps(list(zip(keys, map(zlib.crc32, rows), notes, strict=True)))
        write_atomically(path, safetensors.numpy.save({"rows": rows}, {"index": index}))
        self._open(path)

    def _open_new_shards(self) -> None:
        for path in sorted(set(self._folder.glob("*.safetensors")) - self._shards):
            self._open(path)

    def _open(self, path: Path) -> None:
        try:
            with safetensors.safe_open(path, "numpy") as file:
                index, first = json.loads(file.metadata()["index"]), file.get_slice("rows")[0:1]
            # The rows are the file's one tensor, so they end where it ends.
            start = path.stat().st_size - len(index) * first.nbytes
        except OSError:  # gone, or someone else's
            return
        except (safetensors.SafetensorError, ValueError):
            # Cut short or overwritten. Its rows count as missing and are made again.
            path.unlink(missing_ok=True)
            return
        self._row_type = np.dtype((first.dtype, first.shape[1:]))
        self._shards.add(path)
        for row, (key, checksum, note) in enumerate(index):
            self._places.setdefault(key, _Place(path, start + row * first.nbytes, checksum, note))
