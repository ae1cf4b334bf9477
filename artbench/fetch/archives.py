"""The files in a folder, a tar or a zip, read where they are. Nothing is unpacked, so no name can lead anywhere."""

import tarfile
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Protocol

from artbench.base.digests import file_stamp
from artbench.base.errors import ArtbenchError
from artbench.base.folders import files_under, is_visible, portable_name
from artbench.base.memos import memoized
from artbench.base.progress import progress
from artbench.images.sets import ImageFiles, ImageSet

ARCHIVE_SUFFIXES = (".tar", ".tgz", ".tar.gz", ".zip")
INDEX_FORMAT = 1


class Members(ImageSet, Protocol):
    @property
    def files(self) -> Collection[str]:
        """Relative paths, without hidden and system files."""


def open_members(path: Path) -> Members:
    if path.is_dir():
        return ImageFiles(path, dict(files_under(path)))
    return Zip(path) if path.suffix.lower() == ".zip" else _Tar(path)


class _Archive:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.origin = str(path.resolve())
        self._stamp = file_stamp(path)

    def stamp(self, sample_id: str) -> str | None:
        return self._stamp

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, OSError) as error:
            reason = str(error).partition("\n")[0].rstrip(":") or type(error).__name__
            raise ArtbenchError(
                f"{self.path} is cut short, damaged or no archive ({reason}).", "Download it again."
            ) from error
        except RuntimeError as error:  # a password, or a method such as the Deflate64 of Windows
            raise ArtbenchError(
                f"{self.path} is encrypted, or packed in a way that artbench cannot read.",
                "Unpack it, and give the folder with --data.",
            ) from error


class Zip(_Archive):
    def __init__(self, path: Path, content: BinaryIO | None = None) -> None:
        """With `content`, an open file, the path is only a name for messages."""
        super().__init__(path)
        self._file = content or path
        with self.reading(), zipfile.ZipFile(self._file) as archive:
            entries = [entry for entry in archive.infolist() if not entry.is_dir() and is_visible(entry.filename)]
        self.files = {portable_name(entry.filename): entry for entry in entries}

    def read(self, sample_ids: Iterable[str]) -> Iterator[tuple[str, Path | bytes]]:
        with self.reading(), zipfile.ZipFile(self._file) as archive:
            for name in sorted(sample_ids, key=lambda name: self.files[name].header_offset):
                yield name, archive.read(self.files[name])


class _Tar(_Archive):
    """A tar has no table of contents, so one is made once and kept."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.files = memoized([INDEX_FORMAT, self.origin, self._stamp], self._index, keep=self._stamp is not None)

    def _index(self) -> dict[str, tuple[int, int]]:
        places = {}
        with self.reading(), tarfile.open(self.path) as archive, progress(f"Listing {self.path.name}", None) as bar:
            for member in archive:
                if member.isfile() and is_visible(member.name):
                    places[portable_name(member.name)] = member.offset_data, member.size
                    bar.advance()
            # A compressed stream is compared with its checksum only once it is read to the end.
            while archive.fileobj.read(1 << 20):
                pass
        return places

    def read(self, sample_ids: Iterable[str]) -> Iterator[tuple[str, Path | bytes]]:
        # In the archive's order, since a compressed one can only be wound forward.
        with self.reading(), tarfile.open(self.path) as archive:
            for name in sorted(sample_ids, key=self.files.__getitem__):
                offset, size = self.files[name]
                archive.fileobj.seek(offset)
                yield name, archive.fileobj.read(size)
