"""A run's unfinished work on disk, from which the same command carries on after a kill."""

import shutil
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from artbench.base.errors import Diverged
from artbench.base.memos import read_memo, write_memo
from artbench.runner.cross_validation import FoldOutcome

UNFINISHED = ".unfinished"


class Workspace:
    """A hidden folder beside the place of the run's result."""

    def __init__(self, out: Path, name: str) -> None:
        self.result_folder = out / name
        self.folder = out / UNFINISHED / name
        self._verdict = self.folder / "diverged.json"

    def lock_file(self, part: str) -> Path:
        """Outside `folder`, so that a lock outlives the clean-up at the end of the run."""
        return self.folder.with_name(f"{self.folder.name}.{part}.lock")

    def outcome(self, name: str) -> FoldOutcome | None:
        try:
            return FoldOutcome.model_validate(read_memo(self.folder / f"{name}.json"))
        except ValidationError:
            return None

    def keep(self, name: str, outcome: FoldOutcome) -> None:
        write_memo(self.folder / f"{name}.json", outcome.model_dump(mode="json"))

    def finished_fold(self, fold: int) -> FoldOutcome | None:
        return self.outcome(f"fold-{fold}")

    def needs(self, fold: int) -> bool:
        """Whether the fold is still to be trained. Raises Diverged if the run has, since it would do so again."""
        if cause := read_memo(self._verdict):
            raise self._diverged(cause)
        # In this order, since the result appears before the finished folds are cleared away.
        return not (self.finished_fold(fold) or self.result_folder.exists())

    def give_up(self, cause: str) -> Diverged:
        write_memo(self._verdict, cause)
        return self._diverged(cause)

    def _diverged(self, cause: str) -> Diverged:
        return Diverged(
            cause, f"Nothing was scored. Try a lower --lr, or --tune-lr. To try it unchanged, delete {self.folder}."
        )

    def clear_away(self) -> None:
        """Only once the result exists: whoever takes a lock from then on finds it and does nothing."""
        shutil.rmtree(self.folder, ignore_errors=True)
        for lock_file in self.folder.parent.glob(self.lock_file("*").name):
            with suppress(OSError):  # Windows keeps a file that is open
                lock_file.unlink()
