"""Finding copies of one picture that were resized, recompressed, brightened or slightly trimmed.

A short signature of each image picks its likeliest original, and the two are then laid over one another. Drawings on
blank paper, or objects before one backdrop, agree in layout; only copies also agree in the faint detail of each part.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import fft, ndimage, sparse

from artbench.base.parallel import chunks
from artbench.base.progress import progress
from artbench.base.row_store import RowStore

Floats = NDArray[np.float32]

SIDE = 56
MARGIN = 4
BLOCK = 8
FREQUENCIES = 11
ROWS_AT_ONCE = 128
ALIGNING_STEPS = 4

# Likenesses run up to 1, and colours from 0 to 255. `benchmarks/audit_quality.py` shows what a change here does.
CANDIDATE_SIGNATURE = 0.7
PLAIN_SIGNATURE = 0.97
PLAIN_GAP = 4
SAME_FRAMING_SIGNATURE = 0.995
REFRAMED_DETAIL = 0.845
WORST_BLOCK = 0.35
OVERALL_COLOUR_GAP = 45
LOCAL_COLOUR_GAP = 15
# What compression leaves on a blank area, which is no evidence either way.
DETAIL_NOISE = 0.08
BLOCK_NOISE = 12

_GREY = np.array([0.299, 0.587, 0.114], np.float32)
_COSINES = fft.dct(np.eye(SIDE, dtype=np.float32), norm="ortho", axis=0)[:FREQUENCIES]
_BLURS = {
    sigma: ndimage.gaussian_filter1d(np.eye(SIDE, dtype=np.float32), sigma, axis=0, mode="nearest")
    for sigma in (0.8, 1.6, 3.0)
}
_GRID = np.indices((SIDE, SIDE), np.float32)
_FROM_CENTRE = _GRID / (SIDE - 1) * 2 - 1
_INNER = np.s_[..., MARGIN:-MARGIN, MARGIN:-MARGIN]


def near_copies(pixels: RowStore, keys: Sequence[str]) -> list[tuple[int, int]]:
    """Pairs of positions in `keys` that show the same picture. Each image is paired with at most one earlier one."""

    def small(position: int) -> Floats:
        picture = Image.fromarray(pixels.read([keys[position]])[0])
        return np.asarray(picture.resize((SIDE, SIDE), Image.Resampling.BOX, reducing_gap=1), np.float32)

    signatures = np.empty((len(keys), FREQUENCIES**2), np.float32)
    with progress("Looking at images", len(keys)) as bar:
        for rows in chunks(range(len(keys)), ROWS_AT_ONCE):
            signatures[rows] = _signatures(np.stack([small(row) for row in rows]))
            bar.advance(len(rows))
    pairs = []
    with progress("Looking for copies", len(keys)) as bar:
        for earlier, later, likeness in _candidates(signatures):
            bar.update(later, len(keys))
            if _is_copy(small(later), small(earlier), likeness):
                pairs.append((earlier, later))
    return pairs


def linked_sets(count: int, pairs: Iterable[tuple[int, int]]) -> list[int]:
    """For each of `count` positions, a number that it shares with all those that a chain of pairs leads to."""
    ends = np.array(list(pairs), np.int64).reshape(-1, 2).T
    links = sparse.coo_array((np.ones(ends.shape[1], bool), tuple(ends)), shape=(count, count))
    numbers: list[int] = sparse.csgraph.connected_components(links, directed=False)[1].tolist()
    return numbers


def _signatures(pictures: Floats) -> Floats:
    """The coarse cosine frequencies, weighted so that overall light and shade do not drown the rest."""
    weights = np.hypot(*np.indices((FREQUENCIES, FREQUENCIES), np.float32))
    signatures = (_COSINES @ (pictures @ _GREY) @ _COSINES.T * weights).reshape(len(pictures), -1)
    unit: Floats = signatures / np.maximum(np.linalg.norm(signatures, axis=1, keepdims=True), 1)
    return unit


def _candidates(signatures: Floats) -> Iterator[tuple[int, int, float]]:
    for start in range(0, len(signatures), ROWS_AT_ONCE):
        stop = start + ROWS_AT_ONCE
        likeness = signatures[start:stop] @ signatures[:stop].T
        likeness[:, start:] = np.tril(likeness[:, start:], -1)
        for row, earlier in enumerate(likeness.argmax(axis=1).tolist()):
            if likeness[row, earlier] >= CANDIDATE_SIGNATURE:
                yield earlier, start + row, float(likeness[row, earlier])


def _is_copy(first: Floats, second: Floats, signature_likeness: float) -> bool:
    if signature_likeness >= PLAIN_SIGNATURE and _block_means(np.abs(first - second).mean(axis=2)).max() <= PLAIN_GAP:
        return True  # in a picture with little in it, compression is much of what the other measures would see
    grey, other = first @ _GREY, second @ _GREY
    places = _alignment(other, grey)
    other = _sampled(other, places)
    return (
        (signature_likeness >= SAME_FRAMING_SIGNATURE or _detail_likeness(grey, other) >= REFRAMED_DETAIL)
        and _worst_block_likeness(grey, other) >= WORST_BLOCK
        and _same_colours(first, second, places)
    )


def _detail_likeness(first: Floats, second: Floats) -> float:
    # Capped, so that a faint brushstroke weighs as much as the edge of the sheet.
    one, other = (np.tanh(_band(picture, 1.6)[_INNER] / 2) for picture in (first, second))
    return float(2 * (one * other).mean() / ((one**2 + other**2).mean() + DETAIL_NOISE))


def _worst_block_likeness(first: Floats, second: Floats) -> float:
    one, other = _band(first, 3.0)[_INNER], _band(second, 3.0)[_INNER]
    other *= _length(one) / _length(other)
    return float(1 - (_block_means((one - other) ** 2) / (_block_means(one**2 + other**2) + BLOCK_NOISE)).max())


def _same_colours(first: Floats, second: Floats, places: Floats) -> bool:
    """Another exposure changes the whole picture. Another object on the same spot changes one part."""
    differences = np.stack([first[..., channel] - _sampled(second[..., channel], places) for channel in range(3)])
    gaps = np.abs(_block_means(differences[_INNER])).mean(axis=0)
    usual = np.median(gaps)
    return bool(usual <= OVERALL_COLOUR_GAP and gaps.max() <= 2 * usual + LOCAL_COLOUR_GAP)


def _alignment(moving: Floats, fixed: Floats) -> Floats:
    """Where in `moving` each pixel of `fixed` lies, after a shift and a stretch (the Lucas–Kanade method)."""
    target, source = _band(fixed, 3.0), _band(moving, 3.0)
    source *= _length(target[_INNER]) / _length(source[_INNER])
    slopes = np.array(np.gradient(target))
    effects = np.concatenate([target[None], slopes, slopes * _FROM_CENTRE])[_INNER].reshape(5, -1)
    solve = np.linalg.pinv(effects @ effects.T, hermitian=True) @ effects
    places = _GRID
    for step in range(ALIGNING_STEPS):
        seen = _sampled(source, places[_INNER]) if step else source[_INNER]
        _, shift, stretch = np.split((solve @ seen.ravel())[:, None, None], [1, 3])
        places = places - shift - stretch * _FROM_CENTRE
    return places


def _sampled(picture: Floats, places: Floats) -> Floats:
    sampled: Floats = ndimage.map_coordinates(picture, places, order=1, mode="nearest")
    return sampled


def _band(picture: Floats, coarsest: float) -> Floats:
    fine, coarse = _BLURS[0.8], _BLURS[coarsest]
    band: Floats = fine @ picture @ fine.T - coarse @ picture @ coarse.T
    return band


def _block_means(picture: Floats) -> Floats:
    blocks = picture.shape[-1] // BLOCK
    means: Floats = picture.reshape(*picture.shape[:-2], blocks, BLOCK, blocks, BLOCK).mean(axis=(-3, -1))
    return means


def _length(picture: Floats) -> float:
    return float(np.linalg.norm(picture)) + 1e-3
