"""`artbench verify`: checks results, and runs none of their code. Only a rerun needs images, torch or a network."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import permutations
from pathlib import Path
from typing import Any, Literal

from artbench.base.errors import ArtbenchError, CheckFailed, some_of
from artbench.base.files import PathLike, listed
from artbench.board.configurations import configuration_of
from artbench.board.copies import find_copies
from artbench.board.pending import reasons_to_wait
from artbench.board.rerun import DEFAULT_MINUTES, Rerun, not_rerun, rerun_all
from artbench.board.rescoring import WRONG_ROWS, implausible_fields, inconsistencies
from artbench.board.rules import RESULTS_FOLDER, Board, key_identity
from artbench.board.statements import STATEMENT_NAMESPACE, Statement, read_statements
from artbench.results.official import unofficial_reasons
from artbench.results.predictions import Predictions
from artbench.results.signing import RESULT_NAMESPACE
from artbench.results.store import MAX_FILE_BYTES, RESTORE, SavedResult, find_results, load_result, signature_of
from artbench.tasks.definition import official_task

Standing = Literal["official", "pending", "unofficial"]

MAX_PROBLEM_LENGTH = 1_000
GIVE_A_RESULT = "Give a folder that `artbench run` wrote."


@dataclass(frozen=True, kw_only=True)
class Judgement:
    """What the verifier makes of a result. With any problem it has failed, and its standing is "unofficial"."""

    path: Path
    problems: list[str] = field(default_factory=list)
    standing: Standing = "unofficial"
    reasons: list[str] = field(default_factory=list)
    """Why it is not official."""
    signer: str | None = None
    """The principal that its key is listed for."""
    reproduced_by: list[str] = field(default_factory=list)
    """The other listed principals who ran it again and agree."""
    rerun: Rerun | None = None
    """If one was asked for, and the result had passed until then."""


@dataclass(frozen=True, kw_only=True)
class Verdict(Judgement):
    """What `verify` reports."""

    ok: bool
    task: str | None
    model: str | None
    regime: str | None
    accuracy: float | None
    """None unless it passed."""


@dataclass(frozen=True, kw_only=True)
class Checked(Judgement):
    """With what the site and `submit` need."""

    result: SavedResult | None = None
    predictions: Predictions | None = None
    reproduced_folds: dict[str, list[int]] = field(default_factory=dict)
    files: list[Path] = field(default_factory=list)
    """All that belongs to the result, statements included."""
    repeats: SavedResult | None = None
    """Another run of its configuration, which is on the board or ahead of it in joining."""

    def failing(self, *problems: str) -> "Checked":
        found = [*self.problems, *(problem[:MAX_PROBLEM_LENGTH] for problem in problems)]
        return replace(self, problems=found, standing="unofficial") if problems else self

    def verdict(self) -> Verdict:
        judged = {each.name: getattr(self, each.name) for each in fields(Judgement)}
        named: dict[str, Any] = {name: getattr(self.result, name, None) for name in ("task", "model", "regime")}
        accuracy = self.result.metrics.accuracy.mean if self.result and not self.problems else None
        return Verdict(ok=not self.problems, accuracy=accuracy, **judged, **named)


@dataclass(frozen=True, kw_only=True)
class Verification:
    ok: bool
    results: list[Verdict]


def verify(
    paths: PathLike | Sequence[PathLike],
    *,
    signers: PathLike | None = None,
    accepted: PathLike | None = None,
    official_only: bool = False,
    rerun: bool = False,
    data: PathLike | None = None,
    minutes: float = DEFAULT_MINUTES,
) -> Verification:
    """Check each result at or under `paths`: its signature, its test rows, every metric, and whether it is official.

    With `signers`, an allowed-signers file, an unlisted key fails, and so does a copy or a repeat of a result in the
    `results` folder beside that file. With `official_only`, so does a result that the board could never rank.
    With `rerun`, frozen runs on small tasks are done again, on `data` or a download, for up to so many `minutes`.
    """
    if data is not None and not rerun:
        raise ArtbenchError("Only a rerun reads images.", "Add --rerun, or leave out --data.")
    held = None if signers is None else results_on(Path(signers).expanduser().parent)
    checked = check_entrants(results_under(paths), Board.of(signers, accepted), held, official_only)
    checked = without_repeats(checked)
    return verification_of(with_reruns(checked, data, minutes) if rerun else checked)


def verification_of(checked: Sequence[Checked]) -> Verification:
    return Verification(ok=not any(each.problems for each in checked), results=[each.verdict() for each in checked])


def without_repeats(checked: Sequence[Checked]) -> list[Checked]:
    return [
        each.failing(
            f"Its configuration has a row already, {each.repeats.path}. `artbench submit` turns another signer's "
            "run into a reproduction of it."
        )
        if each.repeats
        else each
        for each in checked
    ]


def with_reruns(checked: Sequence[Checked], data: PathLike | None, minutes: float) -> list[Checked]:
    ranked = [each.result for each in checked if each.result and each.standing != "unofficial"]
    reruns = rerun_all(ranked, data, minutes)

    def judged(each: Checked) -> Checked:
        if each.problems or not each.result:
            return each
        rerun = reruns.get(each.result.path, not_rerun("it is unofficial"))
        each = replace(each, rerun=rerun)
        return each.failing(f"A rerun disagrees: {rerun.detail}.") if rerun.outcome == "disagrees" else each

    return list(map(judged, checked))


def check_one(path: PathLike) -> tuple[SavedResult, Predictions]:
    """The one result at or under `path`, which must be sound. Its key may be unlisted."""
    checked = _check(only_result(path), Board())
    if checked.problems or not (checked.result and checked.predictions):
        raise CheckFailed(f"{checked.path} does not verify. {' '.join(checked.problems)}", RESTORE)
    return checked.result, checked.predictions


def only_result(path: PathLike) -> Path:
    folders = results_under(path)
    if len(folders) > 1:
        raise ArtbenchError(f"There are {len(folders)} results under {path}.", f"Name one: {some_of(folders)}.")
    return folders[0]


def results_under(paths: PathLike | Sequence[PathLike]) -> list[Path]:
    folders: dict[Path, Path] = {}
    for path in listed(paths):
        if not (found := find_results(Path(path))):
            raise ArtbenchError(f"There are no results under {path}.", GIVE_A_RESULT)
        folders |= {folder.resolve(): folder for folder in found}
    if not folders:
        raise ArtbenchError("No result was given.", GIVE_A_RESULT)
    return list(folders.values())


def results_on(board: Path) -> list[Path]:
    """Git keeps no empty folder, so a new board has none."""
    return find_results(board / RESULTS_FOLDER) if (board / RESULTS_FOLDER).is_dir() else []


def check_entrants(
    folders: Sequence[Path], board: Board, held: Sequence[Path] | None, official_only: bool
) -> list[Checked]:
    """Check results that are to join those in `held`, which is None if they are for no board."""
    entering = {folder.resolve() for folder in folders}
    # Only a result on the same test rows can be copied or repeated, and most of the time goes on reading predictions.
    tasks = set(map(_test_rows, folders)) if held else set()
    others = [other for other in held or () if other.resolve() not in entering and _test_rows(other) in tasks]
    checked = check_results([*others, *folders], board)
    return [
        each.failing(official_only_refusal(each.reasons))
        if official_only and each.standing == "unofficial" and not each.problems
        else each
        for each in (checked if held is None else _with_earlier_runs(checked))[len(others) :]
    ]


def official_only_refusal(reasons: Sequence[str]) -> str:
    return f"The board takes official results only, and {'; '.join(reasons)}."


def _test_rows(folder: Path) -> str | None:
    try:
        return load_result(folder).data.test_rows_digest
    except (ArtbenchError, OSError):  # which is reported where the result is checked
        return None


def _with_earlier_runs(checked: Sequence[Checked]) -> list[Checked]:
    """Earlier in the list, and never by date. A pending result does not take an official one's place."""
    runs: defaultdict[Hashable, list[tuple[Standing, SavedResult]]] = defaultdict(list)
    marked = list(checked)
    for place, each in enumerate(checked):
        if each.result and each.standing != "unofficial":
            earlier = runs[configuration_of(each.result)]
            rivals = [other for standing, other in earlier if standing in ("official", each.standing)]
            if rivals and each.result.digest not in {other.digest for _, other in earlier}:
                marked[place] = replace(each, repeats=rivals[0])
            else:
                earlier.append((each.standing, each.result))
    return marked


def check_results(folders: Sequence[Path], board: Board | None) -> list[Checked]:
    """Check each result alone, then against the others. Without a board, any key and any image files will do."""
    board = board or Board()
    shared_ids: dict[tuple[str, ...], tuple[str, ...]] = {}
    checked = []
    for folder in folders:
        each = _check(folder, board)
        if each.predictions:
            # One list of ids for all results of a task: they are most of what a large board keeps in memory.
            ids = tuple(each.predictions.ids)
            each = replace(each, predictions=replace(each.predictions, ids=shared_ids.setdefault(ids, ids)))
        checked.append(each)
    for place, problem in _copies(checked, strangers=board.signers is not None).items():
        checked[place] = checked[place].failing(problem)
    return checked


def _copies(checked: Sequence[Checked], *, strangers: bool) -> dict[int, str]:
    """Both results of a pair are blamed, unless just one has failed already."""
    runs = {n: (each.result, each.predictions) for n, each in enumerate(checked) if each.result and each.predictions}
    places = list(runs)
    problems: dict[int, str] = {}
    for copy in find_copies(list(runs.values()), strangers=strangers):
        for place, other in permutations([places[copy.first], places[copy.second]]):
            if checked[place].problems or not checked[other].problems:
                problems[place] = (
                    f"It has {copy.evidence} as {checked[other].path}, which is given as another run: "
                    "one was copied from the other, or they are the same model under different descriptions."
                )
    return problems


def _check(folder: Path, board: Board) -> Checked:
    try:
        result = load_result(folder)
        if problems := implausible_fields(result):
            return Checked(path=folder).failing(*problems)
        predictions = result.predictions()
        problems = inconsistencies(result, predictions)
        statements = {} if problems else read_statements(result)
    except ArtbenchError as failure:
        return Checked(path=folder).failing(failure.cause)
    except OSError as error:
        return Checked(path=folder).failing(f"Cannot read {error.filename}: {error.strerror}.")
    against = unofficial_reasons(result)
    waiting = [] if against or problems else reasons_to_wait(result, predictions, board)
    if result.official and against:
        problems.append(f"It claims to be official, but {'; '.join(against)}.")
    signer = board.principal(result.signer.public_key, RESULT_NAMESPACE)
    reproduced = _reproduced_folds(result, signer, list(statements.values()), board)
    files = [result.path / name for name in MAX_FILE_BYTES]
    files += [file for statement in statements for file in (statement, signature_of(statement))]
    return Checked(
        path=folder,
        result=result,
        predictions=predictions,
        standing="unofficial" if against else "pending" if waiting else "official",
        reasons=against or waiting,
        signer=signer,
        reproduced_by=list(reproduced),
        reproduced_folds=reproduced,
        files=files,
    ).failing(*problems, *_refusals(result, signer, files, board))


def _refusals(result: SavedResult, signer: str | None, files: list[Path], board: Board) -> list[str]:
    """What a sound result can still break of the board's own rules."""
    problems = []
    if board.is_revoked(result.signer.public_key):
        problems.append("Its key is revoked.")
    elif board.signers is not None and signer is None:
        problems.append(f"Its key is not listed, or no longer valid: {result.signer.public_key}")
    if board.signers is not None and any(file.is_symlink() for file in files):
        problems.append("Some of its files are links, which a board does not take.")
    accepted, data = board.accepted and board.accepted.tasks.get(result.task), result.data
    claims_the_task = official_task(data.split, data.table_digest, data.classes) is not None
    if (
        claims_the_task
        and accepted
        and data.images_digest in accepted.images
        and accepted.test_rows not in (None, data.test_rows_digest)
    ):
        problems.append(f"Its test rows are not the accepted ones of {result.task}: {WRONG_ROWS}.")
    return problems


def _reproduced_folds(
    result: SavedResult, signer: str | None, statements: list[Statement], board: Board
) -> dict[str, list[int]]:
    """A statement by an unlisted key, or by the result's own signer, does no harm and does not count."""
    folds: dict[str, set[int]] = {}
    for statement in statements:
        key = statement.signer.public_key
        principal = board.principal(key, STATEMENT_NAMESPACE)
        if principal and principal != signer and key_identity(key) != key_identity(result.signer.public_key):
            folds.setdefault(principal, set()).update(statement.accuracy)
    return {principal: sorted(folds[principal]) for principal in sorted(folds)}
