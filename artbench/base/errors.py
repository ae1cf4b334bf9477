"""Errors that a user can act on: each names a cause and a remedy."""

import difflib
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class ArtbenchError(Exception):
    """A mistake in the call or the input."""

    exit_code = 2

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.cause} {self.remedy}"


class CheckFailed(ArtbenchError):
    """The call was fine, but what it examined is not."""

    exit_code = 1


class Diverged(CheckFailed):
    """Training reached a loss that is not a number, so there is nothing to score."""


def unknown_name(kind: str, name: str, known: Iterable[str], remedy: str) -> ArtbenchError:
    nearest = difflib.get_close_matches(name.lower(), list(known), cutoff=0.5)
    nearest.sort(key=lambda each: sorted(each) != sorted(name.lower()))  # difflib is hard on swapped letters
    suggestion = f"Did you mean {nearest[0]!r}? " if nearest else ""
    return ArtbenchError(f"There is no {kind} named {name!r}.", suggestion + remedy)


def some_of(items: Sequence[object], shown: int = 5) -> str:
    """The start of a list that may be too long for a message."""
    rest = f" and {len(items) - shown:,} more" if len(items) > shown else ""
    return ", ".join(map(str, items[:shown])) + rest


def invalid_fields(error: "ValidationError") -> str:
    return some_of([f"{'.'.join(map(str, fault['loc'])) or 'file'}: {fault['msg']}" for fault in error.errors()], 3)
