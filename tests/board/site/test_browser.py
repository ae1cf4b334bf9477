"""The site in real Chromium, from a disk and from a server's subpath."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import pytest
from axe_playwright_python.sync_playwright import Axe
from PIL import Image
from playwright.sync_api import expect

import artbench
from artbench.sheets.writing import from_cell
from board.site.reading import contents, exported, result_page, spreadsheet
from board.site.simulated import SimulatedTask
from support import REPOSITORY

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
        return open_page(path if path.startswith("http") else f"{site.absolute().as_uri()}/{path}", **options)

    return visit


@pytest.fixture
def every_kind(board):
    result = result_page(board.site, "sim/swin", fraction=1)
    return [
        "index.html",
        f"{TASK}?compare={key(board, 'swin')}",
        "tasks/objects.html",
        "tasks/wikiart-21.html",
        result,
        "method.html",
        "submitting.html",
    ]


def models(page):
    return page.locator(".track table").first.locator("tbody tr:visible th > a").all_inner_texts()


def key(board, model):
    return result_page(board.site, f"sim/{model}", task="painters", fraction=1).split("_")[-1][:8]


def tick(page, table, model):
    page.locator(f"#{table} tr", has_text=f"sim/{model}").get_by_role("checkbox").click()


def overflow(page):
    return page.evaluate("document.documentElement.scrollWidth - document.documentElement.clientWidth")


def test_tables_read_without_javascript(visit):
    page = visit(TASK, java_script_enabled=False)
    assert models(page) == RANKED
    rows = page.locator("#ots table").first.locator("tbody tr").all_inner_texts()
    assert ["≈" in row for row in rows] == [False, True, False, False]
    assert [row.split()[0].rstrip("≈") for row in rows] == ["1–2", "1–2", "3", "4"]
    assert ["256 px" in row for row in rows] == [False, True, False, False]
    assert ["reproduced" in row for row in rows] == [True, False, False, False]
    assert "ImageNet-22k" in rows[0] and "Undisclosed" in rows[2]
    text = page.inner_text("main")
    assert "majority class 12.5%" in text and "No image was looked at." in text
    assert not page.locator(".filters").is_visible()
    page.get_by_text("10% of the training images, about 4 per class").click()
    assert page.locator("#ots table").nth(1).is_visible()


def test_sorting_by_mouse_and_keyboard(visit):
    page = visit(TASK)
    table = page.locator("#ots table").first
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
    page.get_by_role("link", name="sim/clip", exact=True).first.click()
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


def test_a_model_is_found_as_people_write_its_name(visit):
    page = visit("tasks/rijks-type.html")
    for written, name in {"ResNet-50": "resnet50", "Swin-B": "swin_b", "ViT-B/16": "vit_b_16"}.items():
        page.get_by_role("searchbox").fill(written)
        assert page.locator("tbody th:visible").all_inner_texts() == [name] * 2  # under both regimes


def test_the_address_holds_the_whole_view_and_back_returns_to_it(visit):
    def view(page):
        opened = page.locator(".fraction[open]:visible").evaluate_all("tables => tables.map(table => table.id)")
        return opened, page.locator("tbody th > a:visible").all_inner_texts(), page.locator(":checked:visible").count()

    page = visit(TASK)
    page.get_by_role("link", name="Linear probe").click()
    assert page.url.endswith("#probe") and view(page)[0] == ["probe-at-100"]
    page.go_back()
    page.get_by_text("10% of the training images,").click()
    page.locator("#ots-at-100 summary").click()
    page.locator("#ots-at-10").get_by_role("button", name="Size").click()
    page.get_by_role("combobox", name="Family").select_option("Transformer")
    page.locator("#ots-at-10").get_by_role("button", name="Size").click()
    tick(page, "ots-at-10", "clip")
    wanted = ["ots-at-10"], ["sim/clip", "sim/swin"], 1
    assert view(page) == view(visit(page.url.partition("/site/")[2])) == wanted
    assert page.url.endswith("#ots")
    page.get_by_role("link", name="sim/clip", exact=True).click()
    page.wait_for_url("**/results/**")
    page.go_back()
    assert view(page) == wanted

    page = visit(f"{TASK}#ots-at-10", viewport=PHONE)
    expect(page.locator("#ots-at-10 table")).to_be_in_viewport()
    assert visit(f"{TASK}?sort=ots-at-100~gone~x,~&compare=gone&open=gone#gone").locator("#ots").is_visible()


def test_any_two_rows_get_the_verdict_of_compare(visit, board):
    def compared(*rows):
        folders = [result_page(board.site, f"sim/{model}", task="painters", **fields) for model, fields in rows]
        gap = artbench.compare(*((board.site / folder).parent for folder in folders))
        mean, low, high = (f"{100 * share:+.1f}" for share in (gap.difference, *gap.interval))
        return gap.better, f"{mean} points (95% interval {low} to {high})"

    page = visit(result_page(board.site, "sim/convnext", task="painters"))
    page.get_by_role("link", name="Compare it with another row").click()
    verdict = page.get_by_role("complementary", name="Comparison")
    expect(verdict).to_contain_text("Tick a second row")
    tick(page, "ots-at-100", "swin")
    better, figures = compared(("swin", {}), ("convnext", {}))
    assert better is None
    expect(verdict).to_contain_text(f"A tie. sim/swin (off the shelf) minus sim/convnext (off the shelf): {figures}")
    page.get_by_role("link", name="Linear probe").click()
    tick(page, "probe", "resnet")
    better, figures = compared(("convnext", {}), ("resnet", {"regime": "probe"}))
    assert better == "a"
    expect(verdict).to_contain_text(f"sim/convnext (off the shelf) is better than sim/resnet (linear probe): {figures}")
    expect(verdict).to_be_in_viewport()
    page.get_by_role("link", name="Off the shelf pending").click()
    tick(page, "ots-pending", "resized")
    expect(verdict).to_contain_text("Not comparable")
    verdict.get_by_role("button", name="Clear").click()
    expect(verdict).to_be_hidden()


def test_the_home_page_leads_with_models_across_tasks_and_their_cost(visit):
    page = visit("index.html")
    [table] = page.locator("table:visible").all()
    cells = [row.locator("th, td").all_inner_texts()[:4] for row in table.locator("tbody tr").all()]
    assert [[cell.split()[-1 if "%" in cell else 0] for cell in row] for row in cells] == [
        ["sim/convnext", "74.0%", "69.0%", "79.0%"],
        ["sim/clip", "55.0%", "50.0%", "60.0%"],
        ["sim/resnet", "45.0%", "40.0%", "50.0%"],
        ["sim/swin", "–", "–", "80.0%"],
    ]
    assert page.locator(".point-name:visible").all_text_contents() == ["sim/convnext", "sim/clip"]  # of one machine
    table.get_by_role("link", name="Table of painters").click()
    page.wait_for_url("**/painters.html#ots-at-100")


def test_pictures_show_each_class_and_the_surest_mistakes_where_terms_allow(visit, board):
    def shown(item):
        """The ids of its images, from their colours."""
        files = item.locator("img").evaluate_all("images => images.map(image => image.src)")
        colours = [Image.open(url2pathname(urlsplit(file).path)).getpixel((9, 9)) for file in files]
        return [f"kind {round(red / 8)}/{round(green / 20)}.png" for red, green, _ in colours]

    page = visit("tasks/objects.html")
    assert page.locator(".examples li").count() == 30
    example = page.locator(".examples li", has_text="kind 17")
    assert [name.split("/")[0] for name in shown(example)] == ["kind 17"] * 3
    path = result_page(board.site, "sim/resnet", task="objects")
    mistake = visit(path).locator(".pictures li").first
    answers = artbench.load_result((board.site / path).parent).predictions()
    wrong = [
        (confidence, name)
        for name, label, predicted, confidence in zip(
            answers.ids, answers.labels, answers.predicted, answers.confidence, strict=True
        )
        if mistake.inner_text().startswith(f"{answers.classes[label]} taken for {answers.classes[predicted]}\n")
    ]
    assert shown(mistake) == [name for _, name in sorted(wrong, reverse=True)[:3]] != []
    page = visit(TASK)
    assert page.locator("main img").count() == 0


def test_a_newcomer_can_copy_the_first_steps(visit, board):
    page = visit("submitting.html", permissions=["clipboard-read", "clipboard-write"])
    assert "about 400 MB" in page.inner_text("#run") and "artbench sweep laptop" in page.inner_text("#run")
    assert "if its network is frozen, its task is small" in page.inner_text("#submit")
    page.locator("#install").get_by_role("button", name="Copy").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    copied = page.evaluate("navigator.clipboard.readText()").splitlines()
    assert (copied[0], copied[-1]) == (f"git clone {board.repository} artbench", "pip install .")


def test_on_a_phone_a_table_says_that_it_scrolls_and_keeps_its_names_in_sight(visit):
    page = visit(f"{TASK}#ots-at-100", viewport=PHONE)
    expect(page.locator("#ots-at-100").get_by_text("Scroll sideways")).to_be_visible()
    page.locator("#ots-at-100 .scroll").evaluate("frame => frame.scrollLeft = 999")
    row = page.locator("#ots-at-100 tbody tr").first
    expect(row.get_by_text("reproduced")).to_be_in_viewport()
    expect(row.get_by_role("link", name="sim/swin", exact=True)).to_be_in_viewport(ratio=1)
    page.set_viewport_size({"width": 1280, "height": 700})
    expect(page.locator("#ots-at-100").get_by_text("Scroll sideways")).to_be_hidden()


def test_every_figure_is_drawn_within_its_frame(visit):
    page = visit(TASK)
    assert set(page.locator(".track.official figcaption b").all_text_contents()) == {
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
    for expected in ("80.0%", "Rank 1–2 of 4", "listed key of maintainer", "witness (5 folds)", board.leader.command):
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
    assert page.inner_text("pre code") == f"artbench sweep {sweep}"
    assert figure in page.locator(".track.reported").last.text_content()
    assert page.locator(".track:not(.reported), .place").count() == 0


def test_every_link_leads_to_a_file_of_the_site_or_to_a_known_place(visit, board):
    page = visit("index.html")
    pages = {file.as_uri(): file.read_text("utf-8") for file in board.site.rglob("*.html")}
    links = page.evaluate(
        """pages => Object.entries(pages).flatMap(([address, html]) =>
            [...new DOMParser().parseFromString(html, "text/html").querySelectorAll("[href], [src]")].map(
                link => new URL(link.getAttribute("href") ?? link.getAttribute("src"), address).href))""",
        pages,
    )
    outside = {link for link in links if not link.startswith("file:")}
    manual = {link.removeprefix(f"{board.repository}/blob/HEAD/") for link in outside if "/blob/" in link}
    assert manual and all((REPOSITORY / file).is_file() for file in manual)
    assert {link for link in outside if "/blob/" not in link} == {
        *(board.repository, f"{board.repository}/tree/HEAD/docs", "https://huggingface.co/lab/swin"),
        *("https://arxiv.org/abs/2208.04693", "https://doi.org/10.3390/technologies10010002"),
    }
    reached = set()
    for link in map(urlsplit, set(links) - outside):
        file = Path(url2pathname(link.path))
        assert file.is_file(), link
        assert not link.fragment or f'id="{link.fragment}"' in file.read_text("utf-8"), link
        reached.add(file.relative_to(board.site).as_posix())
    assert reached == {name for name in contents(board.site) if not name.startswith((".", "verdicts/"))}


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
        page.goto(f"{board.site.as_uri()}/{path}")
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
    tasks = page.locator("#tasks h3 a").evaluate_all("links => links.map(link => link.href)")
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
