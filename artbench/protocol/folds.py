"""How folds rotate through a task's parts."""

from typing import Literal

FOLDS = (0, 1, 2, 3, 4)
PARTS = 10

Split = Literal["given", "70/10/20", "80/10/10", "60/20/20"]
DEFAULT_SPLIT: Split = "70/10/20"
# How many parts each fold tests on, and validates on. A given split has three parts: test, validation and training.
HELD_OUT_PARTS: dict[Split, tuple[int, int]] = {
    "given": (1, 1),
    "70/10/20": (2, 1),
    "80/10/10": (1, 1),
    "60/20/20": (2, 2),
}


def folds_of(split: Split) -> tuple[int, ...]:
    return FOLDS[:1] if split == "given" else FOLDS


def held_out_parts(split: Split, fold: int) -> tuple[list[int], list[int]]:
    """The test parts and the validation parts of a fold."""
    tested, validated = HELD_OUT_PARTS[split]
    parts = [(2 * fold + step) % PARTS for step in range(tested + validated)]
    return parts[:tested], parts[tested:]
