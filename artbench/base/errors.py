"""Errors that a user can act on: each names a cause and a remedy."""

import difflib
import os
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class ArtbenchError(Exception):
    """A mistake in the call or the input."""

    exit_code = 2

    def __init__(self, cause: str, remedy: str, details: Sequence[str] = ()) -> None:
        super().__init__(cause, remedy, details)
        self.lines = [cause, *(f"  {detail}" for detail in details), remedy]
        self.cause = "\n".join(self.lines[:-1])
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.cause} {self.remedy}"


class Unsuited(ArtbenchError):
    """Options that are each right, but do not go together. A sweep passes over such a job."""


class CheckFailed(ArtbenchError):
    """The call was fine, but what it examined is not."""

    exit_code = 1


class Diverged(CheckFailed):
    """Training reached a loss that is not a number, so there is nothing to score."""


class OwnFault(ArtbenchError):
    """A bug in artbench, as the command line reports it."""

    exit_code = 3


def wants_tracebacks() -> bool:
    return os.environ.get("ARTBENCH_DEBUG", "") not in ("", "0")


def explain(error: BaseException) -> ArtbenchError:
    """The message for any exception. One that nothing has blamed on the user or a plugin is artbench's own fault."""
    if isinstance(error, ArtbenchError):
        return error
    if isinstance(error, OSError):
        return ArtbenchError(
            f"{error}.", "Check the path, its permissions and the free space, then repeat the command."
        )
    if isinstance(error, MemoryError):
        return ArtbenchError("This machine ran out of memory.", "Free some, then repeat the command.")
    return OwnFault(
        f"artbench itself failed, with {describe(error)}.",
        "This is a bug in artbench. Please report it, with the traceback that ARTBENCH_DEBUG=1 shows.",
    )


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split()).rstrip('.')}"


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, RuntimeError) and bool(re.search("out of memory|can't allocate memory", str(error)))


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
