"""`artbench report`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from artbench.base.files import PathLike
from artbench.board.report.drawings import drawings
from artbench.board.report.formats import as_csv, as_latex, as_markdown, markdown_text
from artbench.board.report.seeds import over_seeds
from artbench.board.report.tables import ReportTable, report_tables
from artbench.board.site.building import own_results, verified_entries
from artbench.board.site.folder import write_files
from artbench.board.site.tables import task_boards

FILE_LIST = ".artbench-report.json"
INDEX = "report.md"


@dataclass(frozen=True, kw_only=True)
class Report:
    index: Path
    """The main tables in Markdown, with links to the others."""
    results: int
    """Repeats of one run count once."""
    tables: list[Path]
    """In Markdown. Each has a .csv and a .tex beside it."""
    figures: list[Path]


def report(results_dir: PathLike, out: PathLike = "report", *, overwrite: bool = False) -> Report:
    """Verify every result under `results_dir`, then write a paper's tables and figures to `out`.

    Runs that differ only in their seed are averaged. An earlier report is replaced only with `overwrite`.
    """
    folder = Path(out).expanduser()
    entries = verified_entries(own_results(results_dir, folder), None)
    boards = [board for board in task_boards(over_seeds(entries)) if board.tracks]
    tables, figures = list(report_tables(boards)), dict(drawings(boards))
    files = figures | {INDEX: _index(tables, list(figures)).encode()}
    for table in tables:
        files[f"tables/{table.name}.md"] = as_markdown(table).encode()
        files[f"tables/{table.name}.csv"] = as_csv(table)
        files[f"tables/{table.name}.tex"] = as_latex(table).encode()
    write_files(folder, files, FILE_LIST, overwrite=overwrite)
    return Report(
        index=folder / INDEX,
        results=len(entries),
        tables=[folder / f"tables/{table.name}.md" for table in tables],
        figures=[folder / name for name in figures],
    )


def _index(tables: Sequence[ReportTable], figures: Sequence[str]) -> str:
    others = [f"- [{markdown_text(table.title)}](tables/{table.name}.md)" for table in tables if not table.leads]
    drawn = [f"- [{markdown_text(name)}]({name})" for name in figures if not name.startswith("figures/runs/")]
    parts = [
        "# Results\n\n## Main tables\n\nEach is also in `tables/`, as Markdown, CSV and LaTeX.\n",
        *(as_markdown(table) for table in tables if table.leads),
        "## Other tables\n",
        *others,
        "\n## Figures\n\nEach run's curves and confusion matrix are in `figures/runs/`.\n",
        *drawn,
    ]
    return "\n".join(parts) + "\n"
