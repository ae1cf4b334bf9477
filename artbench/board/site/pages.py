"""Every file of the site, by its path."""

import re
from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path

import jinja2

from artbench.base.text import byte_size, percent, printable
from artbench.board.site import figures
from artbench.board.site.confusion import confusion_of
from artbench.board.site.downloads import downloads
from artbench.board.site.rows import SIZE_BANDS, reasons_for_no_interval
from artbench.board.site.tables import TaskBoard, cross_tables
from artbench.protocol import recipes
from artbench.regimes import REGIMES
from artbench.results.published import published_papers
from artbench.scoring import pairs

PACKAGE = "artbench_leaderboard"


def site_files(boards: Sequence[TaskBoard]) -> Iterator[tuple[str, bytes | Path]]:
    """A path stands for a file to copy."""
    templates = _templates()

    def page(path: str, template: str, **context: object) -> tuple[str, bytes]:
        # Every link is relative, so the site works from a disk and under any subpath.
        html = templates.get_template(template).render(page=path, root="../" * path.count("/"), **context)
        return path, "".join(f"{printable(line)}\n" for line in html.split("\n") if line).encode()

    yield ".nojekyll", b""
    yield from ((f"static/{file.name}", file.read_bytes()) for file in (files(PACKAGE) / "static").iterdir())
    yield page("index.html", "index.html", boards=boards, cross_tables=cross_tables(boards))
    yield page("method.html", "method.html", protocol=recipes, pairs=pairs)
    yield page("submitting.html", "submitting.html")
    yield from downloads("downloads/leaderboard", boards).items()
    for board in boards:
        yield page(board.page, "task.html", board=board, size_bands=SIZE_BANDS)
        yield from downloads(f"downloads/tasks/{board.file_name}", [board]).items()
        for track in board.tracks:
            for table in track.tables:
                for entry in table.rows:
                    place = {"board": board, "track": track, "table": table, "entry": entry}
                    yield page(entry.page, "result.html", confusion=confusion_of(entry.result), **place)
                    yield from ((f"results/{entry.name}/{name}", file) for name, file in entry.files.items())


def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(PACKAGE),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters.update(
        percent=lambda share: "–" if share is None else percent(share),
        quoted=lambda share: "–" if share is None else f"{share:.2%}",
        points=lambda share: "–" if share is None else f"{100 * share:.1f}",
        fraction=lambda share: f"{100 * share:g}%",
        general="{:g}".format,
        thousands="{:,}".format,
        millions=lambda count: f"{count / 1e6:,.1f}M" if count >= 100_000 else f"{count:,}",
        counted=lambda count, noun: f"{count:,.9g} {noun}{'' if count == 1 else 's'}",
        byte_size=byte_size,
        short_digests=lambda text: re.sub(r"\b([0-9a-f]{8})[0-9a-f]{56}\b", r"\1…", text),
    )
    templates.globals.update(
        regimes=REGIMES,
        papers=published_papers(),
        interval_axis=figures.interval_axis,
        reasons_for_no_interval=reasons_for_no_interval,
        track_figures=figures.track_figures,
        reported_figures=figures.reported_figures,
        result_figures=figures.result_figures,
    )
    return templates
