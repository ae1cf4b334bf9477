"""An on-disk map from content digests to arrays of one shape: the body of the pixel and the feature caches."""

import json
import sys
import uuid
import weakref
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, nullcontext, suppress
from io import BufferedReader
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from artbench.base.digests import digest_of
from artbench.base.errors import ArtbenchError
from artbench.base.files import remove_abandoned_drafts, write_atomically

ROWS_PER_SHARD = 256
MAX_REFILLS = 3
# Well under what a process may have by default.
MAX_OPEN_FILES = 128 if sys.platform == "darwin" else 512


class _Place(NamedTuple):
    path: Path
    offset: int
    checksum: int
    note: Any


class RowStore:
    """Shards are written whole and never changed, so any number of processes can share a store.

    Reading takes no memory beyond the rows asked for. A damaged shard is deleted, and `refill` is called to make the
    missing rows again.
    """

    def __init__(self, folder: Path, refill: Callable[[], object] = lambda: None) -> None:
        self._folder, self._refill = folder, refill
        self._shards: set[Path] = set()
        self._places: dict[str, _Place] = {}
        self._checked: set[tuple[Path, int]] = set()
        self._files: dict[Path, BufferedReader] = {}
        remove_abandoned_drafts(folder)
        self._open_new_shards()

    def __contains__(self, key: str) -> bool:
        return key in self._places

    def missing(self, keys: Iterable[str]) -> list[str]:
        self._open_new_shards()
        return [key for key in dict.fromkeys(keys) if key not in self._places]

    def keep_open(self, keys: Iterable[str]) -> None:
        """Hold these rows' shards open while the store lives. Only one thread at a time may then read."""
        files = ExitStack()
        weakref.finalize(self, files.close)
        for path in list({self._places[key].path for key in keys if key in self})[:MAX_OPEN_FILES]:
            with suppress(OSError):  # reading finds out what is wrong
                self._files[path] = files.enter_context(path.open("rb"))

    def read(self, keys: Sequence[str]) -> NDArray[Any]:
        refills = 0
        while (rows := self._read(keys)) is None:
            if refills == MAX_REFILLS:
                raise ArtbenchError(
                    f"The cache in {self._folder} has lost rows that cannot be made again here.",
                    "Repeat the command. On a cluster, set ARTBENCH_HOME and HF_HOME to folders that the nodes share.",
                )
            refills += 1
            self._refill()
            self._shards, self._places = set(), {}
            self._open_new_shards()
        return rows

    def _read(self, keys: Sequence[str]) -> NDArray[Any] | None:
        """None if any row is missing or damaged."""
        if not all(key in self._places for key in keys):
            return None
        rows, intact = np.empty(len(keys), self._row_type), True
        places = enumerate(self._places[key] for key in keys)
        for path, run in groupby(places, key=lambda numbered: numbered[1].path):
            try:
                with nullcontext(self._files[path]) if path in self._files else path.open("rb") as file:
                    for number, place in run:
                        self._read_row(file, place, rows[number])
            except (FileNotFoundError, ValueError):
                path.unlink(missing_ok=True)
                intact = False
        return rows if intact else None

    def _read_row(self, file: BufferedReader, place: _Place, row: NDArray[Any]) -> None:
        file.seek(place.offset)
        # Checked once for each row, since training reads the same ones in every epoch.
        if file.readinto(row.data) < row.nbytes or (place.path, place.offset) not in self._checked:
            if zlib.crc32(row.data) != place.checksum:
                raise ValueError("the row is damaged")
            self._checked.add((place.path, place.offset))

    def note(self, key: str) -> Any:
        return self._places[key].note

    def add(self, keys: Sequence[str], rows: NDArray[Any], notes: Sequence[object]) -> None:
        """Store one shard. Each row has a note, which is any JSON value."""
        rows = np.ascontiguousarray(rows)
        path = self._folder / f"{uuid.uuid4().hex}.safetensors"
        index = json.dumps(list(zip(keys, map(zlib.crc32, rows), notes, strict=True)))
        header = {"index": index, "checksum": _header_checksum(index, rows)}
        write_atomically(path, safetensors.numpy.save({"rows": rows}, header))
        self._open(path)

    def _open_new_shards(self) -> None:
        for path in sorted(set(self._folder.glob("*.safetensors")) - self._shards):
            self._open(path)

    def _open(self, path: Path) -> None:
        try:
            with safetensors.safe_open(path, "numpy") as file:
                header, first = file.metadata(), file.get_slice("rows")[0:1]
            if header["checksum"] != _header_checksum(header["index"], first):
                raise ValueError("the header is damaged")
            index = json.loads(header["index"])
            # The rows are the file's one tensor, so they end where it ends.
            start = path.stat().st_size - len(index) * first.nbytes
        except OSError:  # gone, or someone else's
            return
        except (safetensors.SafetensorError, ValueError, KeyError, TypeError):
            path.unlink(missing_ok=True)
            return
        self._row_type = np.dtype((first.dtype, first.shape[1:]))
        self._shards.add(path)
        for row, (key, checksum, note) in enumerate(index):
            self._places.setdefault(key, _Place(path, start + row * first.nbytes, checksum, note))


def _header_checksum(index: str, rows: NDArray[Any]) -> str:
    return digest_of([index, str(rows.dtype), rows.shape[1:]])
