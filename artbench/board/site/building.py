"""`artbench leaderboard build`."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from artbench.base.errors import ArtbenchError, CheckFailed
from artbench.base.files import PathLike
from artbench.board.rules import RESULTS_FOLDER, SIGNERS_FILE, Board, repository_board_folder
from artbench.board.site.folder import FILE_LIST, write_site
from artbench.board.site.pages import site_files
from artbench.board.site.rows import entries_of
from artbench.board.site.tables import task_boards
from artbench.board.verification import check_results
from artbench.results.store import find_results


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
) -> BuiltSite:
    """Verify and rescore every result under `results_dir`, then write a static site to `out`.

    By default that is the repository's board, with its listed keys. If any result fails, nothing is written.
    """
    site = Path(out).expanduser()
    if results_dir is None:
        home = repository_board_folder()
        signers = signers or home / SIGNERS_FILE
        # Git keeps no empty folder, and a board with no results still shows the papers' figures.
        folders = _result_folders(home / RESULTS_FOLDER, site) if (home / RESULTS_FOLDER).is_dir() else []
    elif not (folders := _result_folders(Path(results_dir).expanduser(), site)):
        raise ArtbenchError(f"There are no results under {results_dir}.", "Give a folder that `artbench run` wrote.")
    checked = check_results(folders, Board.of(signers, accepted))
    if failures := [f"{each.path}: {' '.join(each.problems)}" for each in checked if each.problems]:
        raise CheckFailed(
            f"The site was not built: {len(failures):,} of {len(checked):,} results failed.",
            "Restore those results, or move them out of the folder, then build again.",
            failures,
        )
    entries = entries_of(checked)
    write_site(site, dict(site_files(task_boards(entries))))
    standings = Counter(entry.checked.standing for entry in entries)
    return BuiltSite(
        index=site / "index.html",
        official=standings["official"],
        pending=standings["pending"],
        unofficial=standings["unofficial"],
        unlisted=sum(entry.checked.signer is None for entry in entries),
    )


def _result_folders(source: Path, site: Path) -> list[Path]:
    """Without the copies in any site under `source`, which would bring withdrawn results back."""
    if source.resolve().is_relative_to(site.resolve()):
        raise ArtbenchError(
            f"The results in {source} lie within {site}, where the site would go.", "Give the site its own --out."
        )
    return [folder for folder in find_results(source) if not _is_copy(folder, source)]


def _is_copy(folder: Path, source: Path) -> bool:
    site = folder.parent.parent
    return site.is_relative_to(source) and (site / FILE_LIST).is_file() and (folder / "index.html").is_file()
