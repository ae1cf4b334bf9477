"""A frozen backbone's features, computed once for each image and cached."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from time import monotonic, perf_counter
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from artbench.base.digests import digest_of
from artbench.base.errors import ArtbenchError
from artbench.base.home import cache_folder
from artbench.base.locks import locked
from artbench.base.parallel import chunks, in_parallel
from artbench.base.progress import progress
from artbench.base.row_store import ROWS_PER_SHARD, RowStore
from artbench.images.pixel_cache import pixel_key
from artbench.tasks.loading import TaskData
from artbench.training.devices import Device
from artbench.training.identity import Identity
from artbench.training.inputs import Normaliser
from artbench.training.layers import WithLayerStatistics, layer_names
from artbench.training.networks import ModelBuilder, PlacedEncoder
from artbench.training.speedups.batch_norm import fold_batch_norms
from artbench.training.speedups.frozen import CPU_BATCH_SIZE

FEATURE_FORMAT = 1
BATCH_SIZES = {"cpu": CPU_BATCH_SIZE, "mps": 32, "cuda": 64}


class Speed(NamedTuple):
    images_per_second: float
    hardware: str


class Extractor:
    """uint8 pixels (N, size, size, 3) to fp32 features, then the statistics of `layers`, by the quickest path."""

    def __init__(
        self, builder: ModelBuilder, device: Device, encoder: torch.nn.Module | None = None, layers: Sequence[str] = ()
    ) -> None:
        self.batch_size, self._device, self.name = BATCH_SIZES[device.target.type], device, builder.spec.name
        encoder = builder.build().encoder if encoder is None else encoder
        folded = WithLayerStatistics(fold_batch_norms(encoder, builder.sample_inputs(), keep=layers), layers)
        with device.working():
            self._encoder = PlacedEncoder(folded, builder, device, frozen=True)
            self._normalise = Normaliser(builder.spec.preprocessing, device)

    @classmethod
    def with_layers(cls, builder: ModelBuilder, device: Device) -> "Extractor":
        backbone = builder.build()
        return cls(builder, device, backbone.encoder, layer_names(backbone, builder))

    def __call__(self, pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
        # A short batch is filled up: kernels round differently by batch size, and an image's features must not
        # depend on what else was missing from the cache.
        positions = np.arange(len(pixels) + -len(pixels) % self.batch_size).reshape(-1, self.batch_size) % len(pixels)
        with self._device.working(), torch.no_grad():
            batches = [self._encoder(self._normalise(pixels[batch])).clone() for batch in positions]
            features: NDArray[np.float32] = torch.cat(batches)[: len(pixels)].cpu().numpy()
        if not np.isfinite(features).all():
            raise ArtbenchError(
                f"The model {self.name!r} gives features that are not numbers in {self._device.precision}.",
                "Check its weights, or try --set precision=fp32.",
            )
        return features


def cached_features(
    builder: ModelBuilder,
    identity: Identity,
    data: TaskData,
    device: Device,
    deadline: float = math.inf,
    *,
    with_layers: bool = False,
) -> tuple[NDArray[np.float32], Speed]:
    """The features of the task's rows. Raises TimeoutError once `time.monotonic()` passes the deadline.

    The layers' statistics cost little beside the pass itself, so they are always stored, and no regime needs another.
    The final features also have a store to themselves, which is quicker to read.
    """
    size, keys = builder.request.image_size, data.digests
    name = digest_of([FEATURE_FORMAT, identity.key, pixel_key(size, data.framing), device.precision])
    folders = [cache_folder() / part / name[:32] for part in ("features", "layers")]

    def fill() -> None:
        # A second run on the same images waits here, and then finds nothing left to do.
        with locked(cache_folder() / "locks" / f"features-{digest_of([name, sorted(keys)])}"):
            stores = list(map(RowStore, folders))
            if missing := list(dict.fromkeys(key for store in stores for key in store.missing(keys))):
                extract = Extractor.with_layers(builder, device)
                for shard, rows, rate in _extracted(extract, missing, data.pixels(size), device, deadline):
                    for store, columns in zip(stores, (rows[:, : identity.width], rows), strict=True):
                        store.add(shard, columns, [[rate, device.hardware]] * len(shard))

    store = RowStore(folders[1] if with_layers else folders[0], fill)
    features = store.read(keys)
    if with_layers and features.shape[1] == identity.width:
        raise ArtbenchError(
            f"No layer of {builder.spec.name!r} gives a feature map or a sequence of tokens.",
            "Name the modules that do in its Backbone's `layers`, or use --regime probe.",
        )
    return features, _speed([store.note(key) for key in keys])


def _extracted(
    extract: Extractor, keys: Sequence[str], pixels: RowStore, device: Device, deadline: float
) -> Iterator[tuple[list[str], NDArray[np.float32], float]]:
    """Shard by shard: the keys, their rows, and the images a second."""
    step, shards = extract.batch_size if device.is_cpu else ROWS_PER_SHARD, list(chunks(keys, ROWS_PER_SHARD))
    with progress(f"Features from {extract.name}", len(keys)) as bar:
        for shard, images in zip(shards, in_parallel(pixels.read, shards, workers=1, ahead=1), strict=True):
            started, rows = perf_counter(), []
            for start in range(0, len(shard), step):
                if monotonic() > deadline:
                    raise TimeoutError
                rows.append(extract(images[start : start + step]))
                bar.advance(len(rows[-1]))
            yield shard, np.concatenate(rows), round(len(shard) / (perf_counter() - started), 3)


def _speed(notes: Sequence[tuple[float, str]]) -> Speed:
    [(hardware, _)] = Counter(hardware for _, hardware in notes).most_common(1)
    return Speed(float(np.median([rate for rate, where in notes if where == hardware])), hardware)
