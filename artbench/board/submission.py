"""`artbench submit`: the maintainer's checks, then a copy into a checkout of the board."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from artbench.base.digests import content_digest
from artbench.base.errors import ArtbenchError, CheckFailed
from artbench.base.files import PathLike, write_atomically
from artbench.base.text import slug
from artbench.board.keys import signer_line
from artbench.board.rules import RESULTS_FOLDER, SIGNERS_FILE, Board, repository_board_folder
from artbench.board.statements import STATEMENT_NAMESPACE, read_statements
from artbench.board.verification import Standing, check_entrants, check_one
from artbench.results.signing import RESULT_NAMESPACE
from artbench.results.store import RESULT_FILE, SavedResult, find_results, write_folder


@dataclass(frozen=True, kw_only=True)
class Submission:
    path: Path
    """The result's folder on the board."""
    added: list[Path]
    """Empty if the board had it all already."""
    standing: Standing
    reasons: list[str]
    signer_line: str | None
    """What the maintainer must list first, if the key is new to the board."""
    reproducer_lines: list[str]
    """The same for the keys of its reproductions, which do not count until they are listed."""
    steps: list[str]
    """Shell commands that lead to the pull request."""


def submit(result: PathLike, *, board: PathLike | None = None) -> Submission:
    """Check a result as the maintainer will, and copy it with its reproductions into the checkout `board`.

    Nothing is committed or sent, and no file on the board is replaced.
    """
    saved, _ = check_one(result)
    folder = _board_folder(board)
    rules, held = Board.of(folder / SIGNERS_FILE, None), folder / RESULTS_FOLDER
    line = signer_line(saved.signer.public_key)
    [checked] = check_entrants([saved.path], rules.admitting(line), held, official_only=True)
    if checked.problems:
        raise CheckFailed(
            f"The board would refuse {saved.path}. {' '.join(checked.problems)}",
            "Nothing was copied. docs/leaderboard.md says what the board takes.",
        )
    target = _place(saved, held)
    files = {file.relative_to(saved.path).as_posix(): file.read_bytes() for file in checked.files}
    new = {name: content for name, content in files.items() if not (target / name).exists()}
    if target.exists():
        for name, content in new.items():
            write_atomically(target / name, content)
    else:
        write_folder(target, new)
    reproducers = {statement.signer.public_key for statement in read_statements(saved).values()}
    unlisted = [key for key in reproducers - {saved.signer.public_key} if not rules.principal(key, STATEMENT_NAMESPACE)]
    return Submission(
        path=target,
        added=[target / name for name in new],
        standing=checked.standing,
        reasons=checked.reasons,
        signer_line=None if rules.principal(saved.signer.public_key, RESULT_NAMESPACE) else line,
        reproducer_lines=sorted(signer_line(key) for key in unlisted if not rules.is_revoked(key)),
        steps=_steps(folder, target, "Reproduce" if reproducers and RESULT_FILE not in new else "Add"),
    )


def _board_folder(board: PathLike | None) -> Path:
    if board is None:
        return repository_board_folder()
    given = Path(board).expanduser().absolute()
    for folder in given / "leaderboard", given:
        if (folder / SIGNERS_FILE).is_file():
            return folder
    raise ArtbenchError(f"{board} has no leaderboard/{SIGNERS_FILE}.", "Give your checkout of artbench as --board.")


def _place(result: SavedResult, held: Path) -> Path:
    """Where the board has this very result already, or else a name that no other result can have."""
    digest = content_digest(result.path / RESULT_FILE)
    for folder in find_results(held) if held.is_dir() else []:
        if (folder / RESULT_FILE).is_file() and content_digest(folder / RESULT_FILE) == digest:
            return folder
    return held / "_".join([slug(result.task), slug(result.model), result.regime, digest[:12]])


def _steps(board: Path, target: Path, verb: str) -> list[str]:
    branch = f"{verb.lower()}-{slug(target.name[-12:])}"
    commands = [
        ["cd", str(board)],
        ["git", "switch", "--create", branch],
        ["git", "add", target.relative_to(board).as_posix()],
        ["git", "commit", "--message", f"{verb} {target.name}"],
        ["git", "push", "--set-upstream", "origin", branch],
        ["gh", "pr", "create", "--fill"],
    ]
    return [shlex.join(command) for command in commands]
