"""The optional libraries. Each takes seconds to import, so that waits until one of its models is built."""

import importlib
import importlib.metadata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from artbench import ArtbenchError


@dataclass(frozen=True)
class Extra:
    module: str
    package: str

    def version(self) -> str:
        with self._installed():
            return importlib.metadata.version(self.package)

    def load(self) -> Any:
        with self._installed():
            return importlib.import_module(self.module)

    @contextmanager
    def _installed(self) -> Iterator[None]:
        try:
            yield
        except ImportError as error:
            raise ArtbenchError(
                f"This model needs {self.package}, which cannot be loaded: {error}.",
                f"Install it with `pip install {self.package}`.",
            ) from error


TRANSFORMERS = Extra("transformers", "transformers")
OPEN_CLIP = Extra("open_clip", "open_clip_torch")
