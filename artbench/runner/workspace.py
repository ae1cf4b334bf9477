"""A run's unfinished work on disk, from which the same command carries on after a kill."""

import shutil
from contextlib import suppress
from pathlib import Path

from artbench.base.errors import Diverged
from artbench.base.memos import read_memo, write_memo
from artbench.base.records import Record
from artbench.results.schema import FoldRecord
from artbench.results.store import KEPT_FOLDER

UNFINISHED = ".unfinished"


class FoldOutcome(Record):
    """What a result needs of one fold."""

    record: FoldRecord
    ranked: list[list[int]]
    confidence: list[float]
    speed: tuple[float, str] | None
    """The backbone's images per second, and where that was measured."""
    trained_parameters: int | None = None


class Workspace:
    """A hidden folder beside the place of the run's result."""

    def __init__(self, out: Path, name: str) -> None:
        self.result_folder = out / name
        self.folder = out / UNFINISHED / name
        self.kept = self.folder / KEPT_FOLDER
        self._verdict = self.folder / "diverged.json"
        self._remedy = f"Nothing was scored. Try a lower --lr, or --tune-lr. To try it unchanged, delete {self.folder}."

    def lock_file(self, part: str) -> Path:
        """Outside `folder`, so that a lock outlives the clean-up at the end of the run."""
        return self.folder.with_name(f"{self.folder.name}.{part}.lock")

    def outcome(self, name: str) -> FoldOutcome | None:
        kept = read_memo(self.folder / f"{name}.json")
        return None if kept is None else FoldOutcome.model_validate(kept)

    def keep(self, name: str, outcome: FoldOutcome) -> None:
        write_memo(self.folder / f"{name}.json", outcome.model_dump(mode="json"))

    def forget(self, name: str) -> None:
        (self.folder / f"{name}.json").unlink(missing_ok=True)

    def finished_fold(self, fold: int) -> FoldOutcome | None:
        return self.outcome(f"fold-{fold}")

    def kept_fold(self, fold: int) -> Path:
        """Appears whole, and only once the fold is finished."""
        return self.kept / f"fold-{fold}"

    def needs(self, fold: int, keep: bool = False) -> bool:
        """Whether the fold is still to be trained. Raises Diverged if the run has, since it would do so again."""
        if cause := read_memo(self._verdict):
            raise Diverged(cause, self._remedy)
        # In this order, since the result appears before the finished folds are cleared away.
        finished = self.finished_fold(fold) and (not keep or self.kept_fold(fold).exists())
        return not (finished or self.result_folder.exists())

    def give_up(self, cause: str) -> Diverged:
        write_memo(self._verdict, cause)
        return Diverged(cause, self._remedy)

    def clear_away(self) -> None:
        """Only once the result exists: whoever takes a lock from then on finds it and does nothing."""
        shutil.rmtree(self.folder, ignore_errors=True)
        for lock_file in self.folder.parent.glob(self.lock_file("*").name):
            with suppress(OSError):  # Windows keeps a file that is open
                lock_file.unlink()
