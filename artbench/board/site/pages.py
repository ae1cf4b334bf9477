"""Every file of the site, by its path."""

import re
from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from artbench.base.text import byte_size, counted, percent, points, printable
from artbench.board.site import costs, figures, grids, verdicts
from artbench.board.site.charts import PALETTE, style_of
from artbench.board.site.confusion import confusion_of
from artbench.board.site.downloads import downloads
from artbench.board.site.pictures import Pictures
from artbench.board.site.rows import (
    SIZE_BANDS,
    hardware_text,
    name_parts,
    reasons_for_no_interval,
    share_text,
    size_text,
)
from artbench.board.site.tables import STANDINGS, TaskBoard, regime_place
from artbench.protocol import recipes
from artbench.regimes import REGIMES
from artbench.results.published import published_papers
from artbench.scoring import pairs

PACKAGE = "artbench_leaderboard"


def site_files(
    boards: Sequence[TaskBoard], pictures: Pictures, repository: str | None
) -> Iterator[tuple[str, bytes | Path]]:
    """A path stands for a file to copy."""
    environment = templates()
    environment.globals.update(repository=repository, pictures=pictures)

    def page(path: str, template: str, **context: object) -> tuple[str, bytes]:
        # Every link within the site is relative, so it works from a disk and under any subpath.
        return path, rendered(environment.get_template(template), page=path, root="../" * path.count("/"), **context)

    yield ".nojekyll", b""
    yield from ((f"static/{file.name}", file.read_bytes()) for file in (files(PACKAGE) / "static").iterdir())
    colours = (f".c{n} {{ --colour: light-dark({light}, {dark}); }}\n" for n, (light, dark) in enumerate(PALETTE))
    yield "static/colours.css", "".join(colours).encode()
    yield from pictures.files.items()
    home = _home_tables(boards)
    yield page("index.html", "index.html", boards=boards, **home)
    yield page("method.html", "method.html", protocol=recipes)
    yield page("submitting.html", "submitting.html")
    yield from downloads("downloads/leaderboard", boards).items()
    for board in boards:
        tables = _task_tables(board, home["opened"])
        yield page(board.page, "task.html", board=board, places=verdicts.places(board), **tables)
        yield from verdicts.verdict_files(board)
        yield from downloads(f"downloads/tasks/{board.file_name}", [board]).items()
        for track in board.tracks:
            for table in track.tables:
                for entry in table.rows:
                    place = {"board": board, "track": track, "table": table, "entry": entry}
                    yield page(entry.page, "result.html", confusion=confusion_of(entry.result), **place)
                    yield from ((f"results/{entry.name}/{name}", file) for name, file in entry.files.items())


def _best_tables(boards: Sequence[TaskBoard]) -> list[list[grids.Placed]]:
    """The official ones. A board of a user's own runs may have none, and then shows what it has."""
    return next(filter(None, (grids.tables_by_kind(boards, standing) for standing in STANDINGS)), [])


def _home_tables(boards: Sequence[TaskBoard]) -> dict[str, Any]:
    kinds = [grids.largest(tables) for tables in _best_tables(boards)]
    # A score from a tenth of the images must not stand beside one from all of them.
    fraction = max((tables[0].table.fraction for tables in kinds), default=1)
    across = [grids.across_tasks(tables) for tables in kinds if tables[0].table.fraction == fraction]
    return {
        "across": across,
        "opened": grids.fullest(across).name if across else None,
        "overview": grids.across_regimes(each for tables in kinds for each in tables),
        "standing": kinds[0][0].track.standing if kinds else None,
    }


def _task_tables(board: TaskBoard, opened_at_home: str | None) -> dict[str, object]:
    tables = [kind[0] for kind in _best_tables([board])]
    opened = grids.fullest([grids.across_tasks([each]) for each in tables], opened_at_home).name if tables else None
    return {
        "opened": next((each.track.anchor for each in tables if each.track.kind == opened), None),
        "overview": grids.across_regimes(tables),
    }


def rendered(template: jinja2.Template, **context: object) -> bytes:
    return "".join(f"{printable(line)}\n" for line in template.render(**context).split("\n") if line).encode()


def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(PACKAGE),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(
        percent=lambda share, decimals=1: "–" if share is None else percent(share, decimals),
        points=lambda share, decimals=1: "–" if share is None else points(share, decimals),
        fraction=share_text,
        size=size_text,
        hardware=hardware_text,
        name_parts=name_parts,
        general="{:g}".format,
        thousands="{:,}".format,
        millions=lambda count: f"{count / 1e6:,.1f}M" if count >= 100_000 else f"{count:,}",
        counted=counted,
        byte_size=byte_size,
        short_digests=lambda text: re.sub(r"\b([0-9a-f]{8})[0-9a-f]{56}\b", r"\1…", text),
        pieces=re.compile(r"(?<=[_/.:])").split,
    )
    environment.globals.update(
        regimes={name: REGIMES[name] for name in sorted(REGIMES, key=regime_place)},
        papers=published_papers(),
        pairs=pairs,
        style_of=style_of,
        size_bands=SIZE_BANDS,
        interval_axis=figures.interval_axis,
        reasons_for_no_interval=reasons_for_no_interval,
        track_figures=figures.track_figures,
        reported_figures=figures.reported_figures,
        result_figures=figures.result_figures,
        grid_figures=costs.grid_figures,
        regime_figures=costs.regime_figures,
    )
    return environment
