"""Which answers of a host are usable, and how long a failed request is repeated."""

import re
import time
from collections.abc import Callable
from typing import TypeVar

# The Hub's client raises this library's errors: httpx before its version 2, and httpx2 since.
from huggingface_hub.utils import httpx as httpx  # type: ignore[attr-defined]

from artbench.base.errors import ArtbenchError
from artbench.base.progress import say

Answer = TypeVar("Answer")

PAUSES: tuple[float, ...] = (1, 2, 4, 8, 15, 30, 60, 60, 60, 60)
QUICK_RETRIES = 2
LONGEST_PAUSE = 60


class BadAnswer(httpx.HTTPError):
    """The host answered, but not with what was asked for. The message completes "answered with"."""


def status_of(error: httpx.HTTPError) -> int | None:
    response: httpx.Response | None = getattr(error, "response", None)
    return None if response is None else response.status_code


def first_byte_of(response: httpx.Response) -> int:
    """Where in the file the body starts. Raises unless it is the file or a part of it."""
    if response.raise_for_status().status_code not in (200, 206):
        raise BadAnswer(f"HTTP {response.status_code} in place of the file, as a firewall may")
    if response.headers.get("Content-Type", "").lower().startswith("text/html"):
        raise BadAnswer("a web page in place of the file")
    if response.status_code == 200:
        return 0
    if part := re.match(r"bytes (\d+)-", response.headers.get("Content-Range", "")):
        return int(part[1])
    raise BadAnswer("an unnamed part of the file")


def with_retries(
    request: Callable[[], Answer],
    explain: Callable[[httpx.HTTPError], ArtbenchError],
    headway: Callable[[], int] = int,
    *,
    has_answered: bool = False,
) -> Answer:
    """Repeat a request whose failure may pass. An attempt that raised `headway` starts the pauses anew.

    A host that has never answered gets only the quick retries, since the machine is probably offline.
    """
    failures, furthest = 0, headway()
    while True:
        try:
            return request()
        except httpx.HTTPError as error:
            if headway() > furthest:
                failures, furthest, has_answered = 0, headway(), True
            status = status_of(error)
            has_answered = has_answered or status is not None or isinstance(error, BadAnswer)
            is_final = status is not None and status < 500 and status not in (408, 429)
            if is_final or failures >= (len(PAUSES) if has_answered else QUICK_RETRIES):
                raise explain(error) from error
            asked = error.response.headers.get("Retry-After", "") if status else ""  # type: ignore[attr-defined]
            pause = min(max(PAUSES[failures], int(asked) if asked.isdecimal() else 0), LONGEST_PAUSE)
            failures += 1
            if failures > QUICK_RETRIES or pause > PAUSES[QUICK_RETRIES]:
                say(f"{explain(error).cause} Retry {failures} of {len(PAUSES)} in {pause:g} s.")
            time.sleep(pause)
