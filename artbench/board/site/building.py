"""`artbench leaderboard build`."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from artbench.base.errors import ArtbenchError, CheckFailed
from artbench.base.files import PathLike
from artbench.board.rules import RESULTS_FOLDER, SIGNERS_FILE, Board, repository_board_folder
from artbench.board.site.folder import FILE_LIST, write_files
from artbench.board.site.pages import site_files
from artbench.board.site.pictures import Pictures, make_pictures
from artbench.board.site.rows import ResultRow, entries_of
from artbench.board.site.tables import task_boards
from artbench.board.verification import check_results
from artbench.results.store import find_results

# No user name or token, which every page would publish, and nothing that a shell would read as its own.
REPOSITORY_URL = re.compile(r"https?://[\w.-]+(:\d+)?(/[\w.~%-]+)+", re.ASCII)


@dataclass(frozen=True, kw_only=True)
class BuiltSite:
    index: Path
    """The page to open."""
    official: int
    pending: int
    unofficial: int
    unlisted: int
    """How many of the results are signed by a key that no list names."""


def build_leaderboard(
    results_dir: PathLike | None = None,
    out: PathLike = "site",
    *,
    signers: PathLike | None = None,
    accepted: PathLike | None = None,
    repository: str | None = None,
    pictures: bool = False,
    data: PathLike | None = None,
) -> BuiltSite:
    """Verify and rescore every result under `results_dir`, then write a static site to `out`.

    By default that is the repository's board, with its listed keys. If any result fails, nothing is written.
    `repository` is the web address that the pages link to. `pictures` adds thumbnails from the tasks' data, which is
    downloaded unless `data` is a copy of it.
    """
    repository = None if repository is None else _web_address(repository)
    if data is not None and not pictures:
        raise ArtbenchError("--data is read only for pictures.", "Add --pictures, or leave out --data.")
    site = Path(out).expanduser()
    if results_dir is None:
        home = repository_board_folder()
        signers = signers or home / SIGNERS_FILE
        # Git keeps no empty folder, and a board with no results still shows the papers' figures.
        folders = _result_folders(home / RESULTS_FOLDER, site) if (home / RESULTS_FOLDER).is_dir() else []
    else:
        folders = own_results(results_dir, site)
    entries = verified_entries(folders, Board.of(signers, accepted))
    boards = task_boards(entries)
    shown = make_pictures(boards, data) if pictures else Pictures()
    write_files(site, dict(site_files(boards, shown, repository)), FILE_LIST)
    standings = Counter(entry.checked.standing for entry in entries)
    return BuiltSite(
        index=site / "index.html",
        official=standings["official"],
        pending=standings["pending"],
        unofficial=standings["unofficial"],
        unlisted=sum(entry.checked.signer is None for entry in entries),
    )


def own_results(results_dir: PathLike, out: Path) -> list[Path]:
    if folders := _result_folders(Path(results_dir).expanduser(), out):
        return folders
    raise ArtbenchError(f"There are no results under {results_dir}.", "Give a folder that `artbench run` wrote.")


def verified_entries(folders: Sequence[Path], board: Board | None) -> list[ResultRow]:
    checked = check_results(folders, board)
    if failures := [f"{each.path}: {' '.join(each.problems)}" for each in checked if each.problems]:
        raise CheckFailed(
            f"Nothing was written: {len(failures):,} of {len(checked):,} results failed.",
            "Restore those results, or move them out of the folder, then repeat the command.",
            failures,
        )
    return entries_of(checked)


def _web_address(repository: str) -> str:
    address = repository.strip().rstrip("/").removesuffix(".git")
    if not REPOSITORY_URL.fullmatch(address):
        raise ArtbenchError(
            "--repository is not the plain web address of a repository.",
            "Give it as https://HOST/OWNER/NAME, with no user name, token or query.",
        )
    return address


def _result_folders(source: Path, site: Path) -> list[Path]:
    """Without the copies in any site under `source`, which would bring withdrawn results back."""
    if source.resolve().is_relative_to(site.resolve()):
        raise ArtbenchError(
            f"The results in {source} lie within {site}, where the output would go.", "Give --out another folder."
        )
    return [folder for folder in find_results(source) if not _is_copy(folder, source)]


def _is_copy(folder: Path, source: Path) -> bool:
    site = folder.parent.parent
    return site.is_relative_to(source) and (site / FILE_LIST).is_file() and (folder / "index.html").is_file()
