"""Saving a training loop's state often enough to lose little, and rarely enough to cost little."""

import zipfile
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
import torch

from artbench.base.files import atomic_file
from artbench.base.progress import say

FORMAT = 1
MIN_SECONDS_APART, MAX_SECONDS_APART = 60.0, 600.0
MAX_SHARE_OF_TIME = 0.02
# An optimizer that works out its rate with NumPy has these in its state.
NUMPY_SCALARS: list[Any] = [np.float64().__reduce__()[0], np.dtype, *(type(np.dtype(code)) for code in "dfq?l")]


class Checkpoint:
    def __init__(self, path: Path, every_step: bool = False) -> None:
        self.path, self._every_step = path, every_step
        self._next = monotonic() + MIN_SECONDS_APART

    @property
    def due(self) -> bool:
        return self._every_step or monotonic() >= self._next

    def save(self, state: dict[str, Any]) -> None:
        started = monotonic()
        with atomic_file(self.path) as file:
            try:
                torch.save({FORMAT: state}, file)
            except RuntimeError as error:  # how torch reports a write that failed
                raise (error.__context__ if isinstance(error.__context__, OSError) else error) from None
        now = monotonic()
        self._next = now + min(MAX_SECONDS_APART, max(MIN_SECONDS_APART, (now - started) / MAX_SHARE_OF_TIME))

    def load(self) -> dict[str, Any] | None:
        if not self.path.exists():
            return None
        try:
            # torch does not check the archive's checksums itself.
            with zipfile.ZipFile(self.path) as archive:
                if archive.testzip():
                    raise zipfile.BadZipFile
            with torch.serialization.safe_globals(NUMPY_SCALARS):
                state: dict[str, Any] = torch.load(self.path, map_location="cpu", weights_only=True)[FORMAT]
        except Exception:  # damage shows as errors of many kinds
            say(f"The checkpoint {self.path} cannot be read, so this fold starts again.")
            return None
        return state
