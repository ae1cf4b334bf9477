"""Users' text, kept as text in terminals and paths; and figures, worded for people."""

import re
from decimal import ROUND_HALF_UP, Decimal, localcontext

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def printable(text: str) -> str:
    """On one line, so that a name can neither forge a line of output nor steer the terminal."""
    return _CONTROL_CHARACTERS.sub("\ufffd", text)


def slug(text: str) -> str:
    """One harmless part of a file name. Different texts can share a slug, so pair it with a digest."""
    return re.sub(r"[^a-z0-9_.]+", "-", text.lower())[:48].strip("-.") or "x"


def points(share: float, decimals: int = 1, *, signed: bool = False) -> str:
    """A share in percentage points. A half rounds away from zero, as it does on paper."""
    # Cut short first, since equal counts of hits can differ in the last bits of their mean.
    with localcontext(rounding=ROUND_HALF_UP):
        return format(Decimal(f"{100 * share:.9f}"), f"{'+' if signed else ''}z.{decimals}f")


def percent(share: float, decimals: int = 1) -> str:
    return f"{points(share, decimals)}%"


def counted(count: float, noun: str) -> str:
    return f"{count:,.9g} {noun}{'' if count == 1 else 's'}"


def byte_size(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.{0 if size >= 1e7 else 1}f} MB"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
