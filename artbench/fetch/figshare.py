"""The files of a figshare article, with the names, sizes and checksums that its API gives."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from pydantic import BaseModel, ValidationError

from artbench.base.digests import digest_of
from artbench.base.errors import ArtbenchError, invalid_fields, some_of
from artbench.base.files import write_atomically
from artbench.base.home import downloads_folder
from artbench.base.text import slug
from artbench.fetch.http import Checksum, Download, download_all, explain, get
from artbench.fetch.retries import first_byte_of, with_retries

OWN_COPY = "Download the files from the article's page yourself, and give their folder with --data."


class _File(BaseModel):
    name: str
    size: int
    download_url: str
    computed_md5: str | None = None
    supplied_md5: str | None = None


class _Listing(BaseModel):
    files: list[_File]


class Article:
    """Files are asked for by a pattern that their whole name matches."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._folder = downloads_folder() / f"figshare-{digest_of(url)[:12]}"
        self._stored_listing = self._folder / "article.json"

    def missing_bytes(self, patterns: Sequence[re.Pattern[str]]) -> int | None:
        """None if figshare has not been asked yet."""
        try:
            listing = self._stored_listing.read_bytes()
            return sum(self._download(listing, pattern).missing_bytes for pattern in patterns)
        except (FileNotFoundError, ArtbenchError):
            return None

    def fetch(self, pattern: re.Pattern[str], terms: str) -> Path:
        if self.missing_bytes([pattern]) != 0:
            write_atomically(self._stored_listing, with_retries(self._ask, partial(explain, self._url)))
        download = self._download(self._stored_listing.read_bytes(), pattern)
        download_all([download], terms)
        return download.target

    def _ask(self) -> bytes:
        with get(self._url) as response:
            first_byte_of(response)
            return response.read()

    def _download(self, listing: bytes, pattern: re.Pattern[str]) -> Download:
        try:
            files = _Listing.model_validate_json(listing).files
        except ValidationError as error:
            raise ArtbenchError(f"{self._url} gave no list of files ({invalid_fields(error)}).", OWN_COPY) from error
        file = next((file for file in files if pattern.fullmatch(file.name)), None)
        if file is None:
            names = some_of([file.name for file in files], 10) or "none"
            raise ArtbenchError(f"{self._url} has no file like {pattern.pattern}. Its files: {names}.", OWN_COPY)
        if not (md5 := file.computed_md5 or file.supplied_md5):
            raise ArtbenchError(f"{self._url} gives no checksum for {file.name}.", OWN_COPY)
        target = self._folder / slug(file.name)
        return Download(url=file.download_url, target=target, size=file.size, checksum=Checksum("md5", md5.lower()))
