"""The site in real Chromium, from a disk and from a server's subpath."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

import artbench
from artbench.sheets.writing import from_cell
from board.site.reading import contents, exported, result_page, spreadsheet
from board.site.simulated import SimulatedTask

PHONE = {"width": 320, "height": 700}
TASK = "tasks/painters.html"
RANKED = ["sim/swin", "sim/convnext", "sim/clip", "sim/resnet"]
AWKWARD_NAMES = [
    "<script>console.error(1)</script>",
    "\"'><img src=x onerror=console.error(2)>",
    "=cmd|' /C calc'!A0",
    "../../x",
    r"\input{secret} 100% {{ 7 * 7 }}",
    "Dürer_" + "x" * 300,
]


@pytest.fixture
def visit(open_page, board):
    def visit(path, site=board.site, **options):
        return open_page(path if path.startswith("http") else site / path, **options)

    return visit


@pytest.fixture
def every_kind(board):
    result = result_page(board.site, "sim/swin", fraction=1)
    return ["index.html", TASK, "tasks/wikiart-21.html", result, "method.html", "submitting.html"]


def models(page):
    return page.locator("#track-1 table").first.locator("tbody tr:visible th a").all_inner_texts()


def overflow(page):
    return page.evaluate("document.documentElement.scrollWidth - document.documentElement.clientWidth")


def test_tables_read_without_javascript(visit):
    page = visit(TASK, java_script_enabled=False)
    assert models(page) == RANKED
    rows = page.locator("#track-1 table").first.locator("tbody tr").all_inner_texts()
    assert ["≈" in row for row in rows] == [False, True, False, False]
    assert ["256 px" in row for row in rows] == [False, True, False, False]
    assert ["reproduced" in row for row in rows] == [True, False, False, False]
    assert "ImageNet-22k" in rows[0] and "Undisclosed" in rows[2]
    text = page.inner_text("main")
    assert "majority class 12.5%" in text and "No image was looked at." in text
    assert not page.locator(".filters").is_visible()
    page.get_by_text("10% of the training images").click()
    assert page.locator("#track-1 table").nth(1).is_visible()


def test_sorting_by_mouse_and_keyboard(visit):
    page = visit(TASK)
    table = page.locator("#track-1 table").first
    table.get_by_role("button", name="Size").click()
    assert models(page) == ["sim/resnet", "sim/convnext", "sim/swin", "sim/clip"]
    page.keyboard.press("Enter")
    assert models(page) == ["sim/clip", "sim/swin", "sim/convnext", "sim/resnet"]
    assert table.locator("[aria-sort=descending]").all_text_contents() == ["Size"]
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Space")
    assert models(page)[2:] == ["sim/swin", "sim/clip"]  # by pretraining
    table.get_by_role("button", name="Model").click()
    assert models(page) == sorted(RANKED)
    table.get_by_role("button", name="Accuracy").click()
    assert models(page) == RANKED


def test_search_and_filters_combine_and_survive_going_back(visit):
    page = visit(TASK)
    page.get_by_role("combobox", name="Family").select_option("Transformer")
    assert models(page) == ["sim/swin", "sim/clip"]
    page.get_by_role("combobox", name="Pretraining").select_option("Undisclosed")
    assert models(page) == ["sim/clip"]
    assert page.locator(".track:visible").count() == 1
    page.get_by_role("link", name="sim/clip").click()
    page.wait_for_url("**/results/**")
    page.go_back()
    expect(page.get_by_role("status")).to_contain_text("2 of 13 rows")
    page = visit(TASK)
    page.get_by_role("combobox", name="Size").select_option("Under 15M")
    assert models(page) == ["sim/resnet"]
    page.get_by_role("searchbox").fill("swin")
    expect(page.get_by_role("status")).to_contain_text("0 of 13 rows")
    page.get_by_role("combobox", name="Size").select_option("")
    page.get_by_role("searchbox").fill(" CONV  cnn")
    assert models(page) == ["sim/convnext"]


def test_every_figure_is_drawn_within_its_frame(visit):
    page = visit(TASK)
    assert set(page.locator(".track.official figcaption b").all_inner_texts()) == {
        *("Validation loss", "Validation accuracy", "Accuracy against collection size", "Accuracy against cost"),
        *("Optimizers", "Accuracy by class", "CNNs against transformers"),
    }
    figure = page.locator("figure", has_text="Accuracy against collection size")
    frame = figure.locator(".plot").bounding_box()
    small, whole = (marker.bounding_box() for marker in reversed(figure.locator("[data-series='sim/swin'] rect").all()))
    assert frame["x"] < small["x"] < whole["x"] < frame["x"] + frame["width"]
    assert frame["y"] < whole["y"] < small["y"] < frame["y"] + frame["height"]
    assert whole["width"] > 5
    figure.locator("li", has_text="sim/swin").hover()
    assert figure.locator("li:not(.faded)").all_inner_texts() == ["sim/swin"]


def test_a_results_page_shows_its_numbers_and_who_stands_behind_them(visit, board):
    page = visit(result_page(board.site, "sim/swin", fraction=1))
    text, confusion = page.inner_text("main"), board.leader.metrics.confusion
    for expected in ("80.0%", "Rank 1 of 4", "listed key of maintainer", "witness (5 folds)", board.leader.command):
        assert expected in text
    cells = page.locator(".matrix tbody tr", has_text="Frans Hals").locator("td").all_inner_texts()
    assert cells[:-1] == [str(confusion["Hals"].get(name, "")) for name in board.leader.data.classes]


@pytest.mark.parametrize(
    ("task", "figure", "sweep"),
    [
        ("rijks-artist", "95.05%", "rijks-transfer"),
        ("rijks-type-15", "94.28%", "rijks-small-collections"),
        ("wikiart-21", "39.89%", "wikiart-optimizers"),
    ],
)
def test_an_empty_task_shows_the_papers_figures_and_its_command(visit, task, figure, sweep):
    page = visit(f"tasks/{task}.html")
    assert page.inner_text("pre") == f"artbench sweep {sweep}"
    assert figure in page.locator(".track.reported").last.inner_text()
    assert page.locator(".track:not(.reported), .place").count() == 0


def test_every_link_stays_in_the_site_and_leads_somewhere(visit, board):
    page = visit("index.html")
    pages = {file.as_uri(): file.read_text("utf-8") for file in board.site.rglob("*.html")}
    links = page.evaluate(
        """pages => Object.entries(pages).flatMap(([address, html]) =>
            [...new DOMParser().parseFromString(html, "text/html").querySelectorAll("[href], [src]")].map(
                link => new URL(link.getAttribute("href") ?? link.getAttribute("src"), address).href))""",
        pages,
    )
    reached = set()
    for link in map(urlsplit, set(links)):
        file = Path(url2pathname(link.path))
        assert link.scheme == "file" and file.is_file(), link
        assert not link.fragment or f'id="{link.fragment}"' in file.read_text("utf-8"), link
        reached.add(file.relative_to(board.site).as_posix())
    assert reached == {name for name in contents(board.site) if not name.startswith(".")}


def test_it_works_under_a_subpath(visit, board):
    handler = partial(SimpleHTTPRequestHandler, directory=board.site.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            page = visit(f"http://127.0.0.1:{server.server_port}/site/")
            page.get_by_role("link", name="painters", exact=True).click()
            page.get_by_role("link", name="sim/swin").first.click()
            with page.expect_download() as download:
                page.get_by_role("link", name="predictions.csv.gz").click()
            assert download.value.path().read_bytes() == (board.leader.path / "predictions.csv.gz").read_bytes()
            page.get_by_role("link", name="Leaderboard").click()
            page.wait_for_url("**/site/index.html")
        finally:
            server.shutdown()


@pytest.mark.parametrize("look", [{"color_scheme": "light"}, {"color_scheme": "dark", "viewport": PHONE}], ids=str)
def test_every_kind_of_page_fits_and_is_accessible(visit, board, every_kind, look):
    page = visit("index.html", **look)
    for path in every_kind:
        page.goto((board.site / path).as_uri())
        assert overflow(page) == 0, path
        report = Axe().run(page, options={"preload": False})  # axe may not fetch style sheets from a disk
        assert report.violations_count == 0, path + report.generate_report()
    ink = page.evaluate("getComputedStyle(document.body).color.match(/\\d+/)[0]")
    assert (int(ink) > 128) == (look["color_scheme"] == "dark")


def test_names_stay_text_in_every_page_export_and_path(visit, tmp_path):
    for name in AWKWARD_NAMES[::3]:
        task = SimulatedTask(name, AWKWARD_NAMES, 10)
        for number, model in enumerate(AWKWARD_NAMES):
            facts = dict.fromkeys(["optimizer", "family", "trained_on"], model) | {"hardware": name}
            task.write(tmp_path / "results", model, 0.9 - number / 10, **facts)
    site, before = tmp_path / "a/b/site", contents(tmp_path)
    artbench.build_leaderboard(tmp_path / "results", site)
    assert {name: content for name, content in contents(tmp_path).items() if not name.startswith("a/b/site/")} == before

    assert [row["model"] for row in exported(site)["results"]] == AWKWARD_NAMES * 2
    rows = [row for row in spreadsheet(site / "downloads/leaderboard.csv") if row["result"]]
    assert [from_cell(row["model"]) for row in rows] == AWKWARD_NAMES * 2
    assert not [cell for row in rows for cell in row.values() if cell.startswith(("=", "+", "-", "@"))]
    latex = (site / "downloads/leaderboard.tex").read_text("utf-8")
    assert r"\textbackslash{}input\{secret\} 100\%" in latex and r"\input" not in latex

    page = visit("index.html", site, viewport=PHONE)
    tasks = page.locator(".exhibit h2 a").evaluate_all("links => links.map(link => link.href)")
    results = [(site / result_page(site, name)).as_uri() for name in AWKWARD_NAMES]
    for address in [page.url, *tasks, *results]:
        page.goto(address)
        assert page.locator("body script, main img").count() == 0
        assert overflow(page) == 0, address
        assert all(
            name in page.text_content("main") for name in AWKWARD_NAMES[: 1 if "site/index" in address else None]
        )
    page.goto(tasks[0])
    page.get_by_role("combobox", name="Family").select_option(AWKWARD_NAMES[1])
    assert [name.split(" · ")[0] for name in models(page)] == [AWKWARD_NAMES[1]]
