"""The file names that a web address may stand for. Nothing is downloaded."""

import re
from urllib.parse import parse_qsl, unquote

from artbench.images.finding import has_image_suffix

_URL = re.compile(r"(?:(?:https?|ftp|file)://|www\.)[^/?#]*(?P<path>[^?#]*)\??(?P<query>[^#]*)", re.IGNORECASE)
_IIIF_REQUEST = re.compile(r"/([^/]+/[^/]+/!?[0-9.]+/(default|native|color|gray)\.\w+|info\.json)$")


def is_url(name: str) -> bool:
    return bool(_URL.match(name.strip()))


def paths_in_url(name: str) -> list[str]:
    """The likeliest first. Empty if the name is no web address."""
    if not (url := _URL.match(name.strip())):
        return []
    in_query = [f"/{value}" for _, value in parse_qsl(url["query"]) if has_image_suffix(value)]
    path = _IIIF_REQUEST.sub("", url["path"])
    return [*in_query, unquote(path), path]  # a download may have kept the %20 in its name
