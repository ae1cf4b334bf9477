"""The mean accuracy over the laptop suite's tasks, and where it would stand on the board."""

import statistics
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from artbench.base.errors import ArtbenchError
from artbench.base.progress import say
from artbench.board.configurations import components_of
from artbench.board.rules import SIGNERS_FILE, Board, find_board_folder
from artbench.board.verification import check_results, results_on
from artbench.protocol.recipes import PROTOCOL_VERSION
from artbench.results.schema import Result
from artbench.results.store import load_result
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


@dataclass(frozen=True)
class _Entry:
    """Not told apart by name: a built-in model has two, and anyone's plugin may be `./net.py`."""

    components: Hashable
    regime: str
    model: str = field(compare=False)
    optimizer: str | None = field(compare=False)


@cache
def suite_tasks() -> list[str]:
    return read_study(ready_made()["laptop"]).tasks


def suite_scores(results: Iterable[Result]) -> list[SuiteScore]:
    """One for each entry that has an official result on every task of the suite."""
    if not (ours := _means(result for result in results if result.official)):
        return []
    board = _means(_board_results({entry.regime for entry in ours}))
    return [_placed(entry, accuracy, board) for entry, accuracy in ours.items()]


def _placed(entry: _Entry, accuracy: float, board: dict[_Entry, float]) -> SuiteScore:
    rivals = [
        Rival(model=other.model, optimizer=other.optimizer, accuracy=mean)
        for other, mean in board.items()
        if other.regime == entry.regime and other != entry
    ]
    place = 1 + sum(rival.accuracy > accuracy for rival in rivals) if rivals else None
    return SuiteScore(
        model=entry.model, regime=entry.regime, optimizer=entry.optimizer, accuracy=accuracy, place=place, rivals=rivals
    )


def _counts(result: Result) -> bool:
    is_usual = result.protocol_version == PROTOCOL_VERSION and result.fraction == 1 and not result.recipe.tunes_lr
    return is_usual and result.task in suite_tasks()


def _means(results: Iterable[Result]) -> dict[_Entry, float]:
    """The best first."""
    scores: defaultdict[_Entry, dict[str, float]] = defaultdict(dict)
    for result in filter(_counts, results):
        entry = _Entry(components_of(result), result.regime, result.model, result.optimizer)
        scores[entry][result.task] = result.metrics.accuracy.mean
    whole = {entry: by_task for entry, by_task in scores.items() if len(by_task) == len(suite_tasks())}
    means = {entry: statistics.fmean(by_task.values()) for entry, by_task in whole.items()}
    return dict(sorted(means.items(), key=lambda item: -item[1]))


def _board_results(regimes: Collection[str]) -> list[Result]:
    """The ranked ones. Only a checkout has the board, and a fault in it must not cost a sweep its report."""
    if (home := find_board_folder()) is None:
        return []
    try:
        board = Board.of(home / SIGNERS_FILE, None)
    except ArtbenchError as failure:
        say(f"The board is left out. {failure}")
        return []
    checked = check_results([folder for folder in results_on(home) if _is_rival(folder, regimes)], board)
    return [each.result for each in checked if each.result and each.standing == "official"]


def _is_rival(folder: Path, regimes: Collection[str]) -> bool:
    with suppress(ArtbenchError, OSError):
        return _counts(result := load_result(folder)) and result.regime in regimes
    return False
