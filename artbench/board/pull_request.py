"""`artbench review`: the check of a pull request, by the keys and digests of the branch that it would join."""

import subprocess
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from artbench.base.errors import ArtbenchError
from artbench.base.files import PathLike
from artbench.board.rerun import DEFAULT_MINUTES
from artbench.board.rules import RESULTS_FOLDER, SIGNERS_FILE, Board
from artbench.board.verification import (
    Verification,
    check_entrants,
    check_results,
    results_on,
    results_under,
    verification_of,
    with_reruns,
    without_repeats,
)
from artbench.results.store import RESULT_FILE

BOARD = PurePosixPath("leaderboard")
RESULTS = BOARD / RESULTS_FOLDER


@dataclass(frozen=True, kw_only=True)
class Review(Verification):
    retracted: dict[str, str | None]
    """The results that it removes or replaces, each with its signer."""
    altered: list[str]
    """The other files of the board's results that it changes or removes."""
    outside: list[str]
    """The files that it changes outside the board's results, which are not checked."""


def review_pull_request(
    base: PathLike, proposed: PathLike, *, data: PathLike | None = None, minutes: float = DEFAULT_MINUTES
) -> Review:
    """Verify the results that the last commit of the checkout `proposed` adds or changes, and rerun the new ones.

    `base` is a checkout of the branch that it would join. `proposed` is only ever read as data.
    """
    base, proposed = Path(base).expanduser(), Path(proposed).expanduser()
    board, changes = Board.of(base / BOARD / SIGNERS_FILE, None), _changes(proposed)
    inside = {file: status for file, status in changes.items() if RESULTS in file.parents and file.name != ".gitkeep"}
    altered = {file for file, status in inside.items() if status != "A"}
    retracted = {file.parent for file in altered if file.name == RESULT_FILE}
    held = sorted(set(results_on(base / BOARD)) - {base / folder for folder in retracted})

    entries = sorted({proposed.joinpath(*file.parts[: len(RESULTS.parts) + 1]) for file in inside})
    entries = [entry for entry in entries if entry.exists()]
    checked = without_repeats(check_entrants(results_under(entries) if entries else [], board, held, True))
    signed_anew = {proposed / file.parent for file in inside if file.name == RESULT_FILE}
    new = with_reruns([each for each in checked if each.path in signed_anew], data, minutes)
    verification = verification_of([*new, *(each for each in checked if each.path not in signed_anew)])
    return Review(
        ok=verification.ok,
        results=verification.results,
        retracted={str(folder): check_results([base / folder], board)[0].signer for folder in sorted(retracted)},
        altered=sorted(str(file) for file in altered if file.parent not in retracted),
        outside=sorted(str(file) for file in changes if RESULTS not in file.parents),
    )


def _changes(checkout: Path) -> dict[PurePosixPath, str]:
    """Each file with git's letter for what happened to it. GitHub checks a pull request out as one merge commit."""
    command = ["git", "-C", str(checkout), "diff", "--name-status", "--no-renames", "-z", "HEAD^1", "HEAD", "--"]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="surrogateescape")
    if done.returncode:
        raise ArtbenchError(
            f"git cannot compare the last commit of {checkout} with the one before.",
            "Give a checkout of the pull request's merge commit, with a depth of at least 2.",
            done.stderr.splitlines()[:1],
        )
    words = done.stdout.split("\0")[:-1]
    return dict(zip(map(PurePosixPath, words[1::2]), words[::2], strict=True))
