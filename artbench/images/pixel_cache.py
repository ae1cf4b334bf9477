"""The pixel cache: each image is decoded once for each size and framing, to uint8 on disk, under its file's SHA-256."""

import importlib.metadata
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from artbench.base.digests import content_digest, digest_of
from artbench.base.errors import ArtbenchError
from artbench.base.home import cache_folder
from artbench.base.locks import locked
from artbench.base.memos import memo_file, read_memo, write_memo
from artbench.base.parallel import chunks, in_parallel
from artbench.base.progress import progress
from artbench.base.row_store import ROWS_PER_SHARD, RowStore
from artbench.images.sets import ImageSet
from artbench.protocol.recipes import Framing

PIXEL_FORMAT = 3


class Damage(NamedTuple):
    reason: str
    has_pixels: bool


@cache
def pixel_key(size: int, framing: Framing) -> str:
    """Everything besides an image's bytes that decides its pixels."""
    frame = size if framing == "crop" else f"{size}-{framing}"
    return f"{frame}-{digest_of([PIXEL_FORMAT, importlib.metadata.version('pyvips-binary')])[:12]}"


def pixel_store(size: int, framing: Framing = "crop") -> RowStore:
    """Rows are (size, size, 3), and a row's note is the damage that its file has."""
    return RowStore(cache_folder() / "pixels" / pixel_key(size, framing))


def cached_pixels(images: ImageSet, digests: Mapping[str, str], size: int, framing: Framing = "crop") -> RowStore:
    """The store with these images' pixels. It decodes again whatever it loses while it is in use."""
    folder = cache_folder() / "pixels" / pixel_key(size, framing)
    return RowStore(folder, lambda: cache_pixels(images, digests, [size], framing))


def cache_pixels(
    images: ImageSet, digests: Mapping[str, str], sizes: Sequence[int], framing: Framing = "crop"
) -> dict[str, Damage]:
    """Decode what the cache lacks, in one pass for all sizes. Returns the damaged images by id."""
    stores = {size: pixel_store(size, framing) for size in sizes}
    ids_by_digest = {digest: sample_id for sample_id, digest in digests.items()}
    failures: dict[str, str] = {}
    if any(store.missing(ids_by_digest) for store in stores.values()):
        # A second run on the same images waits here, and then finds nothing left to do.
        with locked(cache_folder() / "locks" / f"pixels-{digest_of(sorted(ids_by_digest))}"):
            missing = dict.fromkeys(digest for store in stores.values() for digest in store.missing(ids_by_digest))
            failures = _decode_into(stores, images, {ids_by_digest[digest]: digest for digest in missing}, framing)
    damaged = {}
    for sample_id, digest in digests.items():
        if digest in failures:
            damaged[sample_id] = Damage(failures[digest], has_pixels=False)
        elif reason := stores[sizes[0]].note(digest):
            damaged[sample_id] = Damage(reason, has_pixels=True)
    return damaged


def _decode_into(
    stores: Mapping[int, RowStore], images: ImageSet, digests: Mapping[str, str], framing: Framing
) -> dict[str, str]:
    """Returns the reason for each digest that gave no pixels. That may pass, so it is not cached."""
    from artbench.images.decoding import Decoded, decode

    def decode_unchanged(image: tuple[str, Path | bytes]) -> tuple[str, Decoded]:
        """Pixels are filed under the digest, so they must come from the very bytes that have it."""
        sample_id, content = image
        before = _status(content)
        decoded = decode(content, sizes, framing)
        if _digest(image)[1] != digests[sample_id] or _status(content) != before:
            raise ArtbenchError(
                f"The image {sample_id} has changed or gone since the command began.",
                "Wait until nothing writes to the images, then repeat the command. Finished work is kept.",
            )
        return digests[sample_id], decoded

    sizes = list(stores)
    failures: dict[str, str] = {}
    with progress("Decoding images", len(digests)) as bar:
        for chunk in chunks(in_parallel(decode_unchanged, images.read(digests)), ROWS_PER_SHARD):
            failures |= {digest: image.damage or "" for digest, image in chunk if not image.pixels}
            for position, store in enumerate(stores.values()):
                if fresh := {digest: image for digest, image in chunk if image.pixels and digest not in store}:
                    rows = np.stack([image.pixels[position] for image in fresh.values()])
                    store.add(list(fresh), rows, [image.damage for image in fresh.values()])
            bar.advance(len(chunk))
    return failures


def _status(content: Path | bytes) -> object:
    """Shows a change that was undone again."""
    with suppress(OSError):
        if isinstance(content, Path):
            return content.stat().st_ino, content.stat().st_ctime_ns
    return None


def image_digests(images: ImageSet, sample_ids: Sequence[str]) -> tuple[dict[str, str], dict[str, str]]:
    """The digest of each image that can be read, and the reason for each that cannot.

    A file is read again only if it may have changed.
    """
    memo: dict[str, list[str]] = read_memo(memo_file(images.origin)) or {}
    stamps = {sample_id: images.stamp(sample_id) for sample_id in sample_ids}
    digests = {name: memo[name][1] for name, stamp in stamps.items() if name in memo and memo[name][0] == stamp}
    unread = [sample_id for sample_id in sample_ids if sample_id not in digests]
    failures: dict[str, str] = {}
    if not unread:
        return digests, failures
    with progress("Reading images", len(unread)) as bar:
        for sample_id, outcome in in_parallel(_digest, images.read(unread)):
            bar.advance()
            if isinstance(outcome, OSError):
                failures[sample_id] = outcome.strerror or "cannot be read"
                continue
            digests[sample_id] = outcome
            if stamp := stamps[sample_id]:
                memo[sample_id] = [stamp, outcome]
    write_memo(memo_file(images.origin), memo)
    return digests, failures


def _digest(image: tuple[str, Path | bytes]) -> tuple[str, str | OSError]:
    sample_id, content = image
    try:
        return sample_id, content_digest(content)
    except OSError as error:
        return sample_id, error
