"""How five folds rotate through a task's ten parts."""

from typing import Literal

FOLDS = (0, 1, 2, 3, 4)
PARTS = 10
Split = Literal["80/10/10", "60/20/20", "70/10/20"]
# How many of the ten parts each fold tests on, and validates on.
HELD_OUT_PARTS: dict[Split, tuple[int, int]] = {"80/10/10": (1, 1), "60/20/20": (2, 2), "70/10/20": (2, 1)}


def held_out_parts(split: Split, fold: int) -> tuple[list[int], list[int]]:
    """The test parts and the validation parts of a fold."""
    tested, validated = HELD_OUT_PARTS[split]
    parts = [(2 * fold + step) % PARTS for step in range(tested + validated)]
    return parts[:tested], parts[tested:]
