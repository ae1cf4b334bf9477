"""Why an image file gives no pixels, in the words that the user sees."""

MAX_PIXELS = 1_000_000_000
DAMAGED = "truncated or corrupt"
UNKNOWN_FORMAT = "not an image, or in a format that is not supported"
WIDE_SAMPLES = "floating-point, signed or 32-bit samples are not supported; save it with 8 or 16 bits"


class Refused(Exception):
    """A file that is not worth a second, lenient reading."""


def require_within_limit(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise Refused(f"{width}×{height} is over the limit of {MAX_PIXELS:,} pixels")
