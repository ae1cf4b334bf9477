"""The SHA-256 of each image file, which is its key in every cache."""

from collections.abc import Sequence
from pathlib import Path

from artbench.base.digests import content_digest
from artbench.base.memos import memo_file, read_memo, write_memo
from artbench.base.parallel import in_parallel
from artbench.base.progress import progress
from artbench.images.sets import ImageSet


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
