"""The mean accuracy over the laptop suite's tasks, and where it would stand on the board."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from artbench.base.errors import ArtbenchError
from artbench.base.progress import say
from artbench.board.rules import SIGNERS_FILE, Board, find_board_folder
from artbench.board.site.grids import Cell, Column, mean_column
from artbench.board.site.rows import entries_of
from artbench.board.verification import Checked, check_results, results_on
from artbench.protocol.recipes import PROTOCOL_VERSION
from artbench.results.schema import Result
from artbench.results.store import SavedResult, load_result
from artbench.sweeps.grid import read_study, ready_made


@dataclass(frozen=True, kw_only=True)
class Rival:
    model: str
    optimizer: str | None
    accuracy: float


@dataclass(frozen=True, kw_only=True)
class SuiteScore:
    model: str
    regime: str
    optimizer: str | None
    accuracy: float
    """The mean over the tasks."""
    place: int | None
    """Among the rivals, by the mean alone. None without any."""
    rivals: list[Rival]
    """The board's other official entries in this regime, the best first."""


@cache
def suite_tasks() -> list[str]:
    return read_study(ready_made()["laptop"]).tasks


def suite_scores(results: Iterable[SavedResult]) -> list[SuiteScore]:
    """One for each entry that has an official result on every task of the suite."""
    folders = [result.path for result in results if result.official and _counts(result)]
    if not (ours := _means([each for each in check_results(folders, None) if not each.problems])):
        return []
    board = _means(_board_results({mean.rows[0].result.regime for mean in ours}))
    return [_placed(mean, board) for mean in ours]


def _placed(mean: Cell, board: Sequence[Cell]) -> SuiteScore:
    row = mean.rows[0]
    rivals = [
        Rival(model=other.rows[0].model, optimizer=other.rows[0].optimizer, accuracy=other.accuracy)
        for other in board
        if other.rows[0].result.regime == row.result.regime and other.rows[0].setup != row.setup
    ]
    return SuiteScore(
        model=row.model,
        regime=row.result.regime,
        optimizer=row.optimizer,
        accuracy=mean.accuracy,
        place=1 + sum(round(rival.accuracy - mean.accuracy, 9) > 0 for rival in rivals) if rivals else None,
        rivals=rivals,
    )


def _counts(result: Result) -> bool:
    is_usual = result.protocol_version == PROTOCOL_VERSION and result.fraction == 1 and not result.recipe.tunes_lr
    return is_usual and result.task in suite_tasks()


def _means(passed: Iterable[Checked]) -> list[Cell]:
    """The best first. Runs are chosen, joined and averaged as on the site's home page."""
    rows = entries_of(passed)
    columns = [
        Column(task, {(row.result.regime, row.setup): Cell([row]) for row in rows if row.result.task == task})
        for task in suite_tasks()
    ]
    return sorted(mean_column("Mean", columns).cells.values(), key=lambda mean: -mean.accuracy)


def _board_results(regimes: Collection[str]) -> list[Checked]:
    """The ranked ones. Only a checkout has the board, and a fault in it must not cost a sweep its report."""
    if (home := find_board_folder()) is None:
        return []
    try:
        board = Board.of(home / SIGNERS_FILE, None)
    except ArtbenchError as failure:
        say(f"The board is left out. {failure}")
        return []
    checked = check_results([folder for folder in results_on(home) if _is_rival(folder, regimes)], board)
    return [each for each in checked if each.standing == "official"]


def _is_rival(folder: Path, regimes: Collection[str]) -> bool:
    with suppress(ArtbenchError, OSError):
        return _counts(result := load_result(folder)) and result.regime in regimes
    return False
