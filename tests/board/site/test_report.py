"""`artbench report`, on a small copy of the transfer paper's experiments."""

import json
import re
import shutil
import statistics
import subprocess
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

import artbench
from artbench import ArtbenchError
from artbench.base.digests import digest_of
from board.site.reading import contents, spreadsheet
from board.site.simulated import SimulatedTask
from support import cli

SVG = "{http://www.w3.org/2000/svg}"
TEXT_BOXES = "[...document.querySelectorAll('text')].map(t => [t.textContent, t.getBoundingClientRect().toJSON()])"
AWKWARD = r"[x] \input{secret} 100% | <b>_a_</b> " + "long_name-" * 9


@pytest.fixture(scope="module")
def paper(tmp_path_factory):
    root = tmp_path_factory.mktemp("paper")
    results, runs = root / "results", {}
    tasks = {"type": SimulatedTask("type"), "artist": SimulatedTask("artist", ["=A1", "B", "C", AWKWARD], 200)}
    for name, task in tasks.items():
        for model, accuracy, family in ("sim/swin", 0.8, "transformer"), ("sim/vgg", 0.5, "cnn"):
            task.write(results, model, accuracy - 0.2, fraction=0.1, family=family)
            runs[name, model] = task.write(results, model, accuracy + 0.1, regime="ft", family=family)
            for seed in range(3):
                runs[name, model, seed] = task.write(results, model, accuracy + seed / 50, seed=seed, family=family)
        task.write(results, "sim/vgg", 0.59, regime="ft", optimizer="sim/sgd")
    tasks["type"].write(results, AWKWARD, 0.3, regime="ft")
    tasks["type"].write(results, "sim/whole", 0.4, seed=1)
    written = artbench.report(results, root / "report")
    tables = {file.stem: file for file in written.tables}
    return SimpleNamespace(folder=root / "report", written=written, runs=runs, tables=tables)


def lines(paper, name):
    rows = [row[2:-2].split(" | ") for row in paper.tables[name].read_text("utf-8").splitlines() if row[:1] == "|"]
    return [rows[0], *rows[2:]]


def test_seeds_are_averaged_into_one_line_with_a_mean_over_tasks(paper):
    header, swin, vgg, whole = lines(paper, "ots-accuracy")
    assert whole == ["sim/whole", "–", "–", "40.0"]
    assert header == ["Model", "Mean", "artist", "type"]
    assert swin == ["sim/swin", "**82.0**", "**82.0** ± 2.0", "**82.0** ± 2.0"]
    assert vgg == ["sim/vgg", "52.0", "52.0 ± 2.0", "52.0 ± 2.0"]
    assert "Means over 1 to 3 seeds. ±: the SD over seeds." in paper.written.index.read_text("utf-8")
    scores = [paper.runs["type", "sim/vgg", seed].metrics.macro_f1.mean for seed in range(3)]
    row = spreadsheet(paper.folder / "tables/ots-macro-f1.csv")[1]
    assert [float(row[name]) for name in ("type", "type sd", "type seeds")] == pytest.approx(
        [statistics.mean(scores), statistics.stdev(scores), 3], abs=1e-6
    )


def test_the_papers_layout_has_both_accuracies_and_the_sd_over_folds(paper):
    row = spreadsheet(paper.folder / "tables/ft-both.csv")[0]
    metrics = paper.runs["type", "sim/swin"].metrics
    assert [float(row[name]) for name in ("type", "type sd", "type, balanced", "type, balanced sd")] == pytest.approx(
        [0.9, metrics.accuracy.sd, metrics.balanced_accuracy.mean, metrics.balanced_accuracy.sd], abs=1e-6
    )


def test_optimizers_sizes_regimes_and_classes_have_tables_and_ties_are_marked(paper):
    [name] = (name for name in paper.tables if "optimizers" in name)
    _, adam, sgd = lines(paper, name)
    assert (adam[:2], sgd[:2]) == (["adam", "**60.0**"], ["sim/sgd", "59.0"])
    assert ["≈" in cell for cell in sgd] == [False, False, True, True]
    assert "≈" not in str(lines(paper, "ft-accuracy"))
    assert lines(paper, "ots-sizes")[::2] == [["Model", "10%", "100%"], ["sim/vgg", "30.0", "52.0"]]
    [name] = (name for name in paper.tables if name.startswith("ots-sizes-type"))
    header, *models = lines(paper, name)
    assert header == ["Model", "10% (4 per class)", "100% (35 per class)"] and len(models) == 2
    assert lines(paper, "regimes")[:2] == [
        ["Model", "Off the shelf", "Fine-tuned"],
        ["sim/swin", "**82.0**", "**90.0**"],
    ]
    [file] = paper.folder.glob("tables/ots-classes-artist-*.csv")
    recall = [paper.runs["artist", "sim/vgg", seed].metrics.per_class_recall["=A1"] for seed in range(3)]
    row = spreadsheet(file)[0]
    assert (row["Class"], float(row["sim/vgg"])) == ("'=A1", pytest.approx(statistics.mean(recall), abs=1e-6))


def test_the_papers_figures_stand_alone_with_their_points_in_place(paper):
    drawn = {file: ElementTree.parse(file).getroot() for file in paper.written.figures}
    assert not [file for file in drawn if re.search(r"<script|<style|href=|class=|<b>", file.read_text("utf-8"))]
    figures = {file.stem: root for file, root in drawn.items() if file.parent.name.startswith("type-")}
    for name in ("ots-validation-accuracy", "ft-validation-accuracy", "ots-accuracy-against-collection-size"):
        assert len(figures[name].findall(f".//{SVG}polyline")) >= 2
    series = figures["regimes-accuracy-against-training-time"].findall(f"{SVG}g")
    heights = {each.findtext(f"{SVG}title"): float(each.find(f"{SVG}rect").get("y")) for each in series}
    top, ots, cnn, low = (
        heights[f"{regime}, {family}"]
        for family in ("Transformer", "CNN")
        for regime in ("Fine-tuned", "Off the shelf")
    )
    assert [(y - top) / (low - top) for y in (ots, cnn)] == pytest.approx([8 / 38, 30 / 38], abs=0.01)


def test_names_stay_text_and_every_link_leads_somewhere(paper):
    assert lines(paper, "ft-accuracy")[-1][0].startswith(r"\[x\] \\input{secret} 100% \| \<b\>\_a\_\</b\> long_name")
    assert not [file for file in paper.folder.rglob("*.tex") if r"\input" in file.read_text("utf-8")]
    links = re.findall(r"\]\((.*?)\)$", paper.written.index.read_text("utf-8"), re.MULTILINE)
    assert links and all((paper.folder / link).is_file() for link in links)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
def test_every_latex_table_compiles_and_fits_an_article(paper, board):
    files = [*paper.folder.rglob("*.tex"), board.site / "downloads/leaderboard.tex"]
    body = "".join(file.read_text("utf-8") + "\\clearpage\n" for file in files)
    start = r"\documentclass{article}\usepackage{booktabs,graphicx}\extrafloats{99}\begin{document}"
    Path("all.tex").write_text(f"{start}\n{body}\\end{{document}}", "utf-8")
    done = subprocess.run(["pdflatex", "-halt-on-error", "all.tex"], capture_output=True, text=True, errors="replace")
    assert done.returncode == 0 and not re.search("Overfull|Float too large", done.stdout), done.stdout


def test_an_earlier_report_is_replaced_only_on_request_and_other_files_stay():
    SimulatedTask("mine").write(Path("results"), "sim/a", 0.6)
    written = json.loads(cli("report", "results", "--json").stdout)
    assert (written["index"], written["results"]) == ("report/report.md", 1)
    first = contents(Path("report"))
    Path(written["index"]).write_text("edited")
    Path("report/notes.txt").write_text("mine")
    with pytest.raises(ArtbenchError, match="--overwrite"):
        artbench.report("results")
    assert Path(written["index"]).read_text() == "edited"
    artbench.report("results", overwrite=True)
    assert contents(Path("report")) == first | {"notes.txt": b"mine"}


def test_versions_of_an_edited_plugin_are_told_apart_and_a_regimes_tables_share_one_order():
    easy, hard = SimulatedTask("easy", per_class=10), SimulatedTask("hard", per_class=20)
    for code, scores in {"before": (0.9, 0.3), "after": (0.8, 0.7)}.items():
        for task, accuracy in zip((easy, hard), scores, strict=True):
            task.write(Path("results"), "./net.py:net", accuracy, code=code)
    easy.write(Path("results"), "sim/other", 0.95)
    index = artbench.report("results").index.read_text("utf-8")
    names = [*(f"./net.py:net · code {digest_of(code)[:8]}" for code in ("after", "before")), "sim/other"]
    for table in ("accuracy", "both"):
        assert [row["Model"] for row in spreadsheet(Path(f"report/tables/ots-{table}.csv"))] == names
    assert "only for models that have all of them" in index
    assert "mean" not in Path("report/tables/ots-both.md").read_text("utf-8").lower()


def test_long_names_in_figures_are_whole_and_cover_nothing(open_page):
    names = ["hf:microsoft/swin-base-patch4-window7-224", "timm:mobilenetv3_small_100.lamb_in1k"]
    task = SimulatedTask("mine", ["Passmore, Deborah Griscom, 1840-1911", "B", "C", "D"], 10)
    for name, family in zip(names, ("transformer", "cnn"), strict=True):
        task.write(Path("results"), name, 0.5, family=family)
    figures = {file.stem: file for file in artbench.report("results").figures}
    for name in ("ots-accuracy-by-class", "ots-cnns-against-transformers"):
        page = open_page(figures[name].absolute().as_uri())
        texts = dict(page.evaluate(TEXT_BOXES))
        _, caption, *_ = texts.values()
        width = int(page.locator("svg").get_attribute("width"))
        assert all(texts[each]["top"] >= caption["bottom"] for each in names)
        assert all(box["left"] >= 0 and box["right"] <= width for box in texts.values())
