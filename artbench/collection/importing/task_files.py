"""The files that `import` writes, and when it may replace them."""

import os
import re
import tomllib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

import tomli_w

from artbench.base.digests import content_digest
from artbench.base.errors import ArtbenchError
from artbench.base.files import require_replaceable, write_atomically
from artbench.base.memos import memo_file, read_memo, write_memo
from artbench.base.text import printable
from artbench.collection.importing.omissions import REASONS, Omission
from artbench.sheets.decisions import Decision, decisions_csv, read_decisions
from artbench.sheets.reading import has_columns
from artbench.sheets.writing import csv_bytes, to_editable_cell
from artbench.tasks.definition import SheetSource, TaskDefinition, read_definition
from artbench.tasks.sources.sheet import LabelRow


class TaskFiles:
    def __init__(self, out: Path, images: Path, label_column: str) -> None:
        if out.suffix.lower() != ".toml":
            raise ArtbenchError(f"A task file's name ends in .toml, and {out} does not.", "Try --out collection.toml.")
        self.task, self.labels = out, out.with_suffix(".labels.csv")
        self.decisions = out.with_suffix(".reviewed.csv")
        self._source = SheetSource(
            images=_relative(images, out.parent), sheet=_as_written(self.labels.name), label_column=label_column
        )

    def earlier_decisions(self) -> list[Decision]:
        # A person may have deleted every row.
        has_rows = self.decisions.exists() and self.decisions.read_bytes().rstrip(b",; \t\r\n").splitlines()[1:]
        return read_decisions(self.decisions) if has_rows else []

    def write(
        self, entries: Sequence[LabelRow], decisions: Sequence[Decision], inputs: Iterable[Path], overwrite: bool
    ) -> Path | None:
        """`decisions` are all there are, if some are new. Returns where labels that a person may have edited went."""
        contents = {self.labels: _labels_csv(entries), self.task: self._definition()}
        changed = [path for path in contents if _holds_something_else(path, contents[path])]
        require_replaceable(changed, inputs=inputs, is_earlier_output=self._is_earlier_output, overwrite=overwrite)
        if decisions:
            write_atomically(self.decisions, decisions_csv(decisions))
        backup = None
        if self.labels in changed and not read_memo(self._as_imported()):
            backup = self._write_beside("earlier-labels", self.labels.read_bytes())
        for path, content in contents.items():
            if path in changed or not path.exists():
                write_atomically(path, content)
        write_memo(self._as_imported(), True)
        return backup

    def write_report(self, omissions: Sequence[Omission]) -> Path:
        rows = ([REASONS[each.reason], str(each.row or ""), each.name, each.detail] for each in omissions)
        return self._write_beside("left-out", csv_bytes(["reason", "row", "name", "detail"], rows, to_editable_cell))

    def _as_imported(self) -> Path:
        """The memo that `import` itself wrote the present labels."""
        return memo_file(["imported labels", content_digest(self.labels)])

    def _write_beside(self, kind: str, content: bytes) -> Path:
        # An earlier file may carry the user's notes, so a different one takes the next free name.
        paths = (self.task.with_suffix(f".{kind}{f'-{number}' if number > 1 else ''}.csv") for number in count(1))
        path = next(path for path in paths if not _holds_something_else(path, content))
        if not path.exists():
            write_atomically(path, content)
        return path

    def _definition(self) -> bytes:
        """What a person added to an earlier task file stays."""
        source = self._source.model_dump(include={"kind", "images", "sheet", "label_column"})
        if not self._is_earlier_output(self.task):
            fresh = TaskDefinition(name=self.task.stem, source=self._source)
            return tomli_w.dumps(fresh.model_dump(include={"format_version", "name"}) | {"source": source}).encode()
        content = self.task.read_bytes()
        keys = tomllib.loads(content.decode("utf-8-sig"))
        updated = keys | {"source": keys["source"] | source}
        return content if updated == keys else tomli_w.dumps(updated).encode()

    def _is_earlier_output(self, path: Path) -> bool:
        if path == self.labels:
            return has_columns(path, ["file", "label", "group"])
        with suppress(ArtbenchError):
            source = read_definition(path).source
            return isinstance(source, SheetSource) and source.sheet == self._source.sheet
        return False


def _labels_csv(entries: Sequence[LabelRow]) -> bytes:
    optional = {name: any(getattr(entry, name) for entry in entries) for name in ("split", "left_out_term")}
    header = [name for name in LabelRow._fields[:-1] if optional.get(name, True)]
    return csv_bytes(header, ([getattr(entry, name) for name in header] for entry in entries), to_editable_cell)


def _holds_something_else(path: Path, content: bytes) -> bool:
    return os.path.lexists(path) and not (path.is_file() and path.read_bytes() == content)


def _relative(folder: Path, start: Path) -> str:
    """The way from `start` to `folder`: as the user named it if that leads there, so that links stay links."""
    if folder.absolute().anchor != start.absolute().anchor:  # another Windows drive
        return _as_written(folder.absolute().as_posix())
    path = os.path.relpath(folder, start)
    if (start.resolve() / path).resolve() != folder.resolve():
        path = os.path.relpath(folder.resolve(), start.resolve())
    return _as_written(Path(path).as_posix())


def _as_written(path: str) -> str:
    """A task file is UTF-8, and reads a backslash as a slash and a leading tilde as a home folder."""
    if re.search(r"[\\\ud800-\udfff]", path):
        raise ArtbenchError(
            f"A task file cannot name {printable(path)}, which has a backslash or a letter in an old encoding.",
            "Rename it without that.",
        )
    return f"./{path}" if path.startswith("~") else path
