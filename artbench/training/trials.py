"""The record of one setting that a fold tried. Results hold these, so this imports no torch."""

from artbench.base.records import Record, Share


class Trial(Record):
    """One candidate value, such as a learning rate, as the fold's validation images judged it."""

    value: float
    validation_loss: float | None
    """None if it diverged."""
    validation_accuracy: Share | None
