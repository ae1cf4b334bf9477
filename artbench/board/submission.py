"""`artbench submit`: the maintainer's checks, then a copy into a checkout of the board."""

import os
import shlex
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from artbench.base.digests import content_digest, digest_of
from artbench.base.errors import ArtbenchError, CheckFailed
from artbench.base.files import PathLike, write_atomically
from artbench.base.text import percent, slug
from artbench.board.keys import signer_line
from artbench.board.rules import RESULTS_FOLDER, SIGNERS_FILE, Board, key_identity, repository_board_folder
from artbench.board.statements import (
    STATEMENT_NAMESPACE,
    STATEMENTS_FOLDER,
    agrees,
    claimed_accuracy,
    read_statements,
    statement_of,
    write_statement,
)
from artbench.board.verification import (
    Checked,
    Standing,
    check_entrants,
    official_only_refusal,
    results_on,
    results_under,
)
from artbench.results.signing import RESULT_NAMESPACE, signing_key
from artbench.results.store import RESULT_FILE, SavedResult, load_result, signature_of, write_folder

NOTHING_COPIED = "Nothing was copied. Mend or leave out those results; docs/verifying.md says what the board takes."


@dataclass(frozen=True, kw_only=True)
class Submitted:
    source: Path
    path: Path
    """The folder of its configuration's row on the board."""
    action: Literal["added", "reproduced", "already there"]
    added: list[Path]
    standing: Standing
    reasons: list[str]


@dataclass(frozen=True, kw_only=True)
class Submission:
    results: list[Submitted]
    left_out: dict[str, str]
    """By folder, why a result that has no fault is not for the board."""
    path: Path
    """The result's folder on the board or, for several, the folder that holds them."""
    added: list[Path]
    """Empty if the board had it all already."""
    standing: Standing
    """Pending if any of them is."""
    reasons: list[str]
    signer_line: str | None
    """What the maintainer must list first: a line for each key that is new to the board."""
    reproducer_lines: list[str]
    """The same for the keys of reproductions, which do not count until they are listed."""
    steps: list[str]
    """Shell commands that lead to the pull request."""


def submit(result: PathLike | Sequence[PathLike], *, board: PathLike | None = None) -> Submission:
    """Check the results at or under `result` as the maintainer will, and copy them into the checkout `board`.

    A run of a configuration that the board has from another signer becomes a reproduction of that row. Unofficial runs,
    and those that disagree with their row, are left out. If any other fails, none is copied. Nothing is committed or
    sent, and no file on the board is replaced.
    """
    saved, home = list(map(load_result, results_under(result))), _board_folder(board)
    rules, held = Board.of(home / SIGNERS_FILE, None), results_on(home)
    listed = rules.admitting({signer_line(each.signer.public_key) for each in saved})
    entrants, left_out = _entrants(saved, listed, held)

    places = {content_digest(folder / RESULT_FILE): folder for folder in held if (folder / RESULT_FILE).is_file()}
    submitted = []
    with ExitStack() as undo:
        for each, checked in entrants:
            row = checked.repeats or each
            name = "_".join([slug(row.task), slug(row.model), row.regime, row.digest[:12]])
            target = places.get(row.digest, home / RESULTS_FOLDER / name)
            added = _reproduce(target, each, listed, undo) if checked.repeats else _copy(checked, target, undo)
            submitted.append(_submitted(checked, target, added))
        undo.pop_all()

    signers = {each.signer.public_key for each, checked in entrants if not checked.repeats}
    # Not from the rows that they reproduce, which may hold a stranger's unlisted key.
    reproducers = {each.signer.public_key for each, checked in entrants if checked.repeats}
    reproducers |= {statement.signer.public_key for each, _ in entrants for statement in read_statements(each).values()}
    return Submission(
        results=submitted,
        left_out=left_out,
        path=Path(os.path.commonpath([each.path for each in submitted])),
        added=[file for each in submitted for file in each.added],
        standing="pending" if any(each.standing == "pending" for each in submitted) else "official",
        reasons=list(dict.fromkeys(reason for each in submitted for reason in each.reasons)),
        signer_line="\n".join(_unlisted(signers, RESULT_NAMESPACE, rules)) or None,
        reproducer_lines=_unlisted(reproducers - signers, STATEMENT_NAMESPACE, rules),
        steps=_steps(home, submitted),
    )


def _board_folder(board: PathLike | None) -> Path:
    if board is None:
        return repository_board_folder()
    given = Path(board).expanduser().absolute()
    for folder in given / "leaderboard", given:
        if (folder / SIGNERS_FILE).is_file():
            return folder
    raise ArtbenchError(f"{board} has no leaderboard/{SIGNERS_FILE}.", "Give your checkout of artbench as --board.")


def _entrants(
    saved: Sequence[SavedResult], board: Board, held: Sequence[Path]
) -> tuple[list[tuple[SavedResult, Checked]], dict[str, str]]:
    """The results that go to the board, and why each of the others is left out."""
    # Before the checks, so that a trial run cannot get an official one refused as its copy.
    left_out = {str(each.path): official_only_refusal(each.unofficial_reasons) for each in saved if not each.official}
    official = [each for each in saved if each.official]
    judged = check_entrants([each.path for each in official], board, held, official_only=True)
    entrants, refused = [], {}
    for each, checked in zip(official, judged, strict=True):
        if checked.problems:
            refused[str(each.path)] = " ".join(checked.problems)
        elif checked.repeats and not agrees(checked.repeats, claimed_accuracy(each)):
            left_out[str(each.path)] = _disagreement(checked.repeats, each, board)
        elif checked.repeats and not _can_sign_for(checked.repeats, each, board):
            refused[str(each.path)] = (
                f"It reproduces {checked.repeats.path}, which only its own key can sign for. "
                "Set ARTBENCH_SIGNING_KEY to that."
            )
        else:
            entrants.append((each, checked))
    if refused or not entrants:
        details = [f"{path}: {reason}" for path, reason in (refused or left_out).items()]
        raise CheckFailed(f"The board would refuse {len(details):,} of {len(saved):,}.", NOTHING_COPIED, details)
    return entrants, left_out


def _disagreement(first: SavedResult, second: SavedResult, board: Board) -> str:
    theirs, ours = (percent(each.metrics.accuracy.mean) for each in (first, second))
    remedy = "Retract that to replace it" if _same_signer(first, second, board) else "Tell the maintainer"
    return f"Its {ours} does not agree with the {theirs} of its configuration's row, {first.path}. {remedy}."


def _can_sign_for(first: SavedResult, second: SavedResult, board: Board) -> bool:
    return _same_signer(first, second, board) or signing_key().public_data == key_identity(second.signer.public_key)


def _same_signer(first: SavedResult, second: SavedResult, board: Board) -> bool:
    return len({board.principal(each.signer.public_key, RESULT_NAMESPACE) for each in (first, second)}) == 1


def _copy(checked: Checked, target: Path, undo: ExitStack) -> list[Path]:
    files = {file.relative_to(checked.path).as_posix(): file.read_bytes() for file in checked.files}
    new = {name: content for name, content in files.items() if not (target / name).exists()}
    if target.exists():
        for name, content in new.items():
            write_atomically(target / name, content)
            undo.callback((target / name).unlink)
    else:
        write_folder(target, new)
        undo.callback(shutil.rmtree, target)
    return [target / name for name in new]


def _reproduce(target: Path, second: SavedResult, board: Board, undo: ExitStack) -> list[Path]:
    first = load_result(target)
    statement = statement_of(first, second)
    if _same_signer(first, second, board) or statement in read_statements(first).values():
        return []
    file = write_statement(first, statement, signing_key())
    added = [file, signature_of(file)]
    for each in added:
        undo.callback(each.unlink)
    return added


def _submitted(checked: Checked, target: Path, added: list[Path]) -> Submitted:
    return Submitted(
        source=checked.path,
        path=target,
        action="added" if target / RESULT_FILE in added else "reproduced" if added else "already there",
        added=added,
        standing=checked.standing,
        reasons=checked.reasons,
    )


def _unlisted(keys: set[str], namespace: str, board: Board) -> list[str]:
    return sorted(signer_line(key) for key in keys if not (board.principal(key, namespace) or board.is_revoked(key)))


def _steps(board: Path, submitted: Sequence[Submitted]) -> list[str]:
    targets = sorted({each.path for each in submitted})
    # By the folders, and not by what was just written: `reproduce` may have put its statement on the board itself.
    reproduces = all(each.action != "added" and (each.path / STATEMENTS_FOLDER).is_dir() for each in submitted)
    verb = "Reproduce" if reproduces else "Add"
    branch = f"{verb.lower()}-{digest_of([target.name for target in targets])[:12]}"
    commands = [
        ["cd", str(board)],
        ["git", "switch", "--create", branch],
        ["git", "add", *(target.relative_to(board).as_posix() for target in targets)],
        ["git", "commit", "--message", f"{verb} {targets[0].name if len(targets) == 1 else f'{len(targets)} results'}"],
        ["git", "push", "--set-upstream", "origin", branch],
        ["gh", "pr", "create", "--fill"],
    ]
    return [shlex.join(command) for command in commands]
