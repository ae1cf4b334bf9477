"""A frozen backbone's features, computed once for each image and cached."""

import math
from collections import Counter
from collections.abc import Sequence
from time import monotonic, perf_counter
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from artbench.base.digests import digest_of
from artbench.base.errors import ArtbenchError
from artbench.base.home import cache_folder
from artbench.base.locks import locked
from artbench.base.parallel import chunks
from artbench.base.progress import progress
from artbench.base.row_store import ROWS_PER_SHARD, RowStore
from artbench.images.pixel_cache import pixel_key
from artbench.tasks.loading import TaskData
from artbench.training.devices import Device
from artbench.training.identity import Identity
from artbench.training.inputs import Normaliser
from artbench.training.networks import ModelBuilder, PlacedEncoder
from artbench.training.speedups.batch_norm import fold_batch_norms

FEATURE_FORMAT = 1
# On a CPU, a small batch keeps the feature maps in the processor's cache.
BATCH_SIZES = {"cpu": 8, "mps": 32, "cuda": 64}


class Speed(NamedTuple):
    images_per_second: float
    hardware: str


class Extractor:
    """uint8 pixels (N, size, size, 3) to fp32 features (N, width), by the quickest path."""

    def __init__(self, builder: ModelBuilder, device: Device, encoder: torch.nn.Module | None = None) -> None:
        self.batch_size, self._device, self._name = BATCH_SIZES[device.target.type], device, builder.spec.name
        folded = fold_batch_norms(builder.build().encoder if encoder is None else encoder, builder.sample_inputs())
        with device.working():
            self._encoder = PlacedEncoder(folded, builder, device, frozen=True)
            self._normalise = Normaliser(builder.spec.preprocessing, device)

    def __call__(self, pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
        # A short batch is filled up: kernels round differently by batch size, and an image's features must not
        # depend on what else was missing from the cache.
        positions = np.arange(len(pixels) + -len(pixels) % self.batch_size).reshape(-1, self.batch_size) % len(pixels)
        with self._device.working(), torch.no_grad():
            batches = [self._encoder(self._normalise(pixels[batch])).clone() for batch in positions]
            features: NDArray[np.float32] = torch.cat(batches)[: len(pixels)].cpu().numpy()
        if not np.isfinite(features).all():
            raise ArtbenchError(
                f"The model {self._name!r} gives features that are not numbers in {self._device.precision}.",
                "Check its weights, or try --device cpu.",
            )
        return features


def cached_features(
    builder: ModelBuilder, identity: Identity, data: TaskData, device: Device, deadline: float = math.inf
) -> tuple[NDArray[np.float32], Speed]:
    """The features of the task's rows. Raises TimeoutError once `time.monotonic()` passes the deadline."""
    size, keys = builder.request.image_size, data.digests
    name = digest_of([FEATURE_FORMAT, identity.key, pixel_key(size, data.framing), device.precision])
    folder = cache_folder() / "features" / name[:32]

    def fill() -> None:
        # A second run on the same images waits here, and then finds nothing left to do.
        with locked(cache_folder() / "locks" / f"features-{digest_of([name, sorted(keys)])}"):
            current = RowStore(folder)
            if missing := current.missing(keys):
                _extract_into(current, missing, data.pixels(size), builder, device, deadline)

    store = RowStore(folder, fill)
    return store.read(keys), _speed([store.note(key) for key in keys])


def _extract_into(
    store: RowStore, keys: Sequence[str], pixels: RowStore, builder: ModelBuilder, device: Device, deadline: float
) -> None:
    extract = Extractor(builder, device)
    step = extract.batch_size if device.is_cpu else ROWS_PER_SHARD
    with progress(f"Features from {builder.spec.name}", len(keys)) as bar:
        for shard in chunks(keys, ROWS_PER_SHARD):
            started, features = perf_counter(), []
            for batch in chunks(shard, step):
                if monotonic() > deadline:
                    raise TimeoutError
                features.append(extract(pixels.read(batch)))
                bar.advance(len(batch))
            note = [round(len(shard) / (perf_counter() - started), 3), device.hardware]
            store.add(shard, np.concatenate(features), [note] * len(shard))


def _speed(notes: Sequence[tuple[float, str]]) -> Speed:
    [(hardware, _)] = Counter(hardware for _, hardware in notes).most_common(1)
    return Speed(float(np.median([rate for rate, where in notes if where == hardware])), hardware)
