"""Who is ranked beside whom, and what the figures and downloads say."""

import html
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import artbench
from artbench.base.digests import digest_of
from artbench.board.site import grids, tables
from artbench.board.site.charts import COLOURS, Plot, linear_axis, log_axis, share_axis
from artbench.board.site.confusion import MAX_CLASSES, confusion_of
from artbench.board.site.costs import cost_figures, regime_figures
from artbench.board.site.figures import result_figures, track_figures
from artbench.board.site.rows import entries_of, name_parts
from artbench.board.verification import check_results
from artbench.results.published import published_figures, published_recall
from artbench.results.schema import Curves
from artbench.results.store import find_results
from artbench.scoring.pairs import later_differences, paired_difference
from artbench.scoring.shown import UNSOUND
from board.site.reading import exported, result_page, spreadsheet
from board.site.simulated import SimulatedTask, write_rules

RESULTS = Path("results")
PAINTINGS = SimulatedTask("paintings")


def boards():
    return tables.task_boards(entries_of(check_results(find_results(RESULTS), None)))


def across_tasks():
    [official] = grids.tables_by_kind(boards(), "official")
    return grids.across_tasks(grids.largest(official))


def means(grid):
    return [(line.row.model, line.cells[0] and round(line.cells[0].accuracy, 9)) for line in grid.lines]


def test_only_official_rows_of_one_track_and_fraction_are_ranked_together(board):
    rows = [row for row in exported(board.site)["results"] if row["task"] == "painters" and row["fraction"] == 1]
    assert [(row["model"], row["standing"], row["rank"], row["tied_with_leader"]) for row in rows] == [
        ("sim/swin", "official", 1, True),
        ("sim/convnext", "official", 2, True),
        ("sim/clip", "official", 3, False),
        ("sim/resnet", "official", 4, False),
        ("sim/resnet", "official", 1, True),  # tuned
        ("sim/resnet", "official", 2, True),
        ("sim/resnet", "official", 1, True),  # probe
        ("sim/resized", "pending", None, True),
        ("sim/lucky", "unofficial", None, True),
    ]
    assert (board.built.official, board.built.pending, board.built.unofficial) == (14, 1, 1)


def test_other_image_files_get_another_table_and_equal_scores_share_a_rank(task):
    for model, accuracy in {"sim/a": 0.7, "sim/b": 0.7, "sim/c": 0.5}.items():
        task.write(RESULTS, model, accuracy)
    task.write(RESULTS, "sim/d", 0.9, images=digest_of("a second copy"))
    ranks = [sorted(map(str, track.tables[0].ranks.values())) for track in boards()[0].tracks]
    assert sorted(ranks) == [["1"], ["1–2", "1–2", "3"]]


def test_the_mean_across_tasks_is_of_complete_rows_and_never_the_luckiest_run(task):
    with SimulatedTask("objects", ["cup", "jug", "vase", "bowl"]).built_in() as objects:
        task.write(RESULTS, "sim/both", 0.6)
        task.write(RESULTS, "sim/both", 0.65, created="2027-01-01T00:00:00+00:00")
        objects.write(RESULTS, "sim/both", 0.7)
        task.write(RESULTS, "sim/one", 0.9)
        objects.write(RESULTS, "sim/one", 0.9, seed=1)
        objects.write(RESULTS, "sim/one", 0.9, fraction=0.1)
        grid = across_tasks()
    assert means(grid) == [("sim/both", 0.65), ("sim/one", None)]


def test_the_mean_across_tasks_joins_no_two_files_of_one_name_and_counts_a_task_once(task):
    with SimulatedTask("objects", ["cup", "jug", "vase", "bowl"]).built_in() as objects:
        task.write(RESULTS, "./mynet.py:net", 0.6, code="ada's")
        objects.write(RESULTS, "./mynet.py:net", 0.9, code="bo's")
        task.write(RESULTS, "sim/both", 0.5)
        objects.write(RESULTS, "sim/both", 0.7)
        task.write(RESULTS, "sim/both", 0.4, images=digest_of("a second copy"))
        grid = across_tasks()
    assert [column.counts for column in grid.columns[1:]] == [True, True, False]
    assert [mean for _, mean in means(grid)] == [0.6, None, None]


def test_one_run_on_a_new_task_leaves_the_others_their_mean_and_prompts_part_no_rows():
    with (
        SimulatedTask("a", per_class=10).built_in(prompt="by {}") as a,
        SimulatedTask("b", per_class=20).built_in(prompt="of {}") as b,
        SimulatedTask("new", per_class=30).built_in() as new,
    ):
        for number in range(3):
            a.write(RESULTS, f"sim/{number}", 0.5, regime="zero-shot")
            b.write(RESULTS, f"sim/{number}", 0.7 - number / 10, regime="zero-shot")
        new.write(RESULTS, "sim/2", 0.9, regime="zero-shot")
        assert means(across_tasks()) == [("sim/0", 0.6), ("sim/1", 0.55), ("sim/2", 0.5)]


def test_a_papers_figure_stands_beside_the_same_experiment_alone(task, monkeypatch):
    quoted = replace(published_figures()[0], task="painters", model="sim/a", accuracy=0.9876)
    monkeypatch.setattr(tables, "published_figures", lambda: [quoted])
    for settings in [{}, {"fraction": 0.1}, {"regime": "ft"}, {"tune_lr": True}, {"optimizer": "sim/sgd"}, {"seed": 1}]:
        task.write(RESULTS, "sim/a", 0.6, **settings)
    artbench.build_leaderboard(RESULTS, "site", **write_rules(Path(), [task]))
    assert Path("site/tasks/painters.html").read_text("utf-8").count("98.76%") == 2  # beside ours, and in its own table


@given(st.integers(0, 2**32), st.integers(1, 400))
def test_all_pairs_at_once_get_the_verdicts_of_one_pair_at_a_time(seed, group_count):
    chance = np.random.default_rng(seed)
    groups = chance.integers(0, group_count, len(PAINTINGS.rows))
    models = [replace(PAINTINGS.predictions(share, chance), groups=groups) for share in chance.uniform(0.5, 0.7, 3)]
    together = [gap for gaps in later_differences([[each] for each in models], 3) for gap in gaps]
    for ours, pair in zip(together, combinations(models, 2), strict=True):
        alone = paired_difference(*pair, 3)
        assert (ours.decisive, ours.no_interval) == (alone.decisive, alone.no_interval)
        assert (ours.mean, *(ours.interval or ())) == pytest.approx((alone.mean, *(alone.interval or ())))


def test_downloads_agree_and_mark_the_papers_figures(board):
    rows, document = spreadsheet(board.site / "downloads/leaderboard.csv"), exported(board.site)
    assert [float(row["accuracy"]) for row in rows] == pytest.approx(
        [row["accuracy"] for row in document["results"] + document["reported"]], abs=1e-6
    )
    reported = [row for row in rows if row["paper"]]
    assert len(reported) == 55 + 80
    assert {(row["standing"], row["rank"], row["signer"]) for row in reported} == {("reported", "", "")}
    assert {row["task"] for row in spreadsheet(board.site / "downloads/tasks/objects.csv")} == {"objects"}
    latex = (board.site / "downloads/leaderboard.tex").read_text("utf-8")
    assert r"1–2$\approx$ & sim/convnext (256 px) & ImageNet-1k & 79.0 $\pm$" in latex
    assert r" & 89.43 $\pm$ 0.93 & 87.47 $\pm$ 1.02 \\" in latex
    assert published_recall("wikiart-21")["mixer_art"]["Ukiyo-e"] == pytest.approx(0.609)


def test_cost_is_drawn_for_one_machine_at_a_time_and_is_the_backbones_when_frozen(task):
    for regime in ("ots", "ft"):
        runs = {
            n: task.write(RESULTS, f"sim/{n}", 0.9 - n / 10, regime=regime, hardware=f"M{n // 2}") for n in range(5)
        }
        [page, *_] = boards()
        figures = [each for each in track_figures(page, page.tracks[-1]) if each.title == "Accuracy against cost"]
        cost = "images_per_second" if regime == "ots" else "seconds_per_epoch"
        assert [[series.x[0] for series in figure.content.series] for figure in figures] == [
            [getattr(runs[n].timings, cost) for n in pair] for pair in [(0, 1), (2, 3)]
        ]


def test_a_cost_chart_says_when_its_rows_ran_in_different_precisions(task):
    for model in ("sim/a", "sim/b"):
        task.write(RESULTS, model, 0.6)
    first, second = boards()[0].entries
    quicker = replace(second, result=second.result.model_copy(update={"precision": "bf16"}))
    [same], [mixed] = (cost_figures([[first], [other]], "Accuracy") for other in (second, quicker))
    assert "precision" not in same.caption and "precisions differ (bf16, fp32)" in mixed.caption


def test_a_curve_is_the_mean_over_folds_with_its_standard_error(task):
    result = task.write(RESULTS, "sim/a", 0.6)
    losses = [[4.0, 2.0, 1.0], [2.0, 3.0]]
    folds = [result.folds[0].model_copy(update={"curves": Curves(validation_loss=loss)}) for loss in losses]
    [figure] = result_figures(result.model_copy(update={"folds": folds}))
    [curve] = figure.content.series
    assert (curve.x, curve.y, curve.error) == ([1, 2, 3], [3, 2.5, 2], pytest.approx([1, 0.5, 1]))


def test_confusion_keeps_the_commonest_mistakes_of_many_classes():
    result = SimulatedTask("many", [f"class {n}" for n in range(60)], 10).write(RESULTS, "sim/a", 0.98)
    predictions, confusion = result.predictions(), confusion_of(result)
    worst = confusion.commonest[0]
    wrong = predictions.labels != predictions.predicted
    pairs, counts = np.unique([predictions.labels[wrong], predictions.predicted[wrong]], axis=1, return_counts=True)
    assert (worst.images, worst.share) == (counts.max(), counts.max() / 10)
    assert len(confusion.classes) == MAX_CLASSES
    assert set(confusion.classes) >= {predictions.classes[number] for number in pairs.ravel()}


@given(st.lists(st.floats(1e-9, 1e9), min_size=1), st.lists(st.floats(0, 1), min_size=1))
def test_an_axis_holds_its_values_and_has_few_ticks(values, shares):
    for axis, held in [
        (linear_axis("", values), values),
        (log_axis("", values), values),
        (share_axis("", shares), shares),
    ]:
        slack = (axis.high - axis.low) * 1e-3
        assert axis.low - slack <= min(held) <= max(held) <= axis.high + slack
        assert 1 <= len(axis.ticks) <= 8
    assert 0 <= axis.low < axis.high <= 1
    assert len(log_axis("", values).ticks) >= 2


def test_a_withheld_interval_is_nowhere_on_the_site_and_its_reason_is(task):
    task.write(RESULTS, "sim/perfect", 1.0, protocol=1)
    site = Path("site")
    artbench.build_leaderboard(RESULTS, site)
    [row] = exported(site)["results"]
    assert (row["accuracy"], row["accuracy_low"], row["accuracy_no_interval"]) == (1, None, UNSOUND)
    for page in (result_page(site, "sim/perfect"), "tasks/painters.html", "downloads/leaderboard.tex"):
        text = html.unescape((site / page).read_text())
        assert UNSOUND in text and "100.0–100.0" not in text and "100.0--100.0" not in text


def test_few_shot_and_zero_shot_rows_do_not_claim_all_the_training_images(run_tiny):
    result = run_tiny(regime="probe", shots=5)
    artbench.build_leaderboard(result.path, "site")
    pages = [file.read_text("utf-8") for file in Path("site").rglob("*.html")]
    assert not [page for page in pages if result.task in page and "all training images" in page.lower()]
    assert sum("5-shot, with about 4 per class for training" in page for page in pages) == 2
    with SimulatedTask("a", per_class=10).built_in(prompt="by {}") as task:
        task.write(Path("prompted"), "sim/a", 0.5, regime="zero-shot")
        [row] = entries_of(check_results(find_results(Path("prompted")), None))
    assert row.per_class == 0


def test_a_run_from_scratch_does_not_hide_a_models_pretraining_in_the_regimes_table(task):
    for regime in ("ots", "scratch"):
        task.write(RESULTS, "sim/a", 0.6, regime=regime)
    [page, *_] = boards()
    [line] = grids.across_regimes(grids.Placed(page, track, track.tables[0]) for track in page.tracks).lines
    assert all(line.cells) and line.row.pretraining == "ImageNet-1k"


def test_regimes_go_by_how_much_they_learn_and_a_model_keeps_its_colour_in_each(task):
    for regime, models in {"ft": "bc", "ots": "abc", "zero-shot": "ac"}.items():
        for model in models:
            task.write(RESULTS, f"sim/{model}", 0.6, regime=regime)
    [page, *_] = boards()
    assert [track.regime for track in page.tracks] == ["zero-shot", "ots", "ft"]
    charts = [figure.content for track in page.tracks for figure in track_figures(page, track)]
    colours = {(each.label, each.style.colour) for chart in charts if isinstance(chart, Plot) for each in chart.series}
    assert colours == {("sim/a", 0), ("sim/b", 1), ("sim/c", 2)}


def test_with_more_models_than_colours_a_chart_repeats_none_and_still_shows_small_fractions(task):
    for number in range(COLOURS + 2):
        task.write(RESULTS, f"sim/{number:02}", 0.4 if number in (1, 2) else 0.7)
    task.write(RESULTS, "sim/01", 0.3, fraction=0.1)
    [page, *_] = boards()
    charts = {figure.title: figure.content for figure in track_figures(page, page.tracks[0])}
    assert len({series.style.colour for series in charts["Validation loss"].series}) == COLOURS
    assert [series.label for series in charts["Accuracy against collection size"].series] == ["sim/01"]


def test_fine_tuning_is_drawn_beside_multilayer_with_the_epochs_that_it_took(task):
    for regime in ("ots", "ft"):
        result = task.write(RESULTS, "sim/a", 0.6, regime=regime, hardware="CPU, 1 threads")
    [page, *_] = boards()
    same_again = tables.table_of([replace(page.entries[0])])
    page.tracks.append(replace(page.tracks[0], regime="multilayer", tables=[same_again]))
    [figure] = regime_figures(page)
    assert "Multilayer probe, CNN" in [series.label for series in figure.content.series]
    epochs = np.mean([fold.epochs for fold in result.folds])
    assert "on CPU, 1 thread. " in figure.caption and f"took {epochs:.0f} epochs" in figure.caption


def test_pretraining_is_filtered_without_its_remark_and_a_library_is_not_said_to_hide_it(task):
    models = {"hf:lab/net": None, "sim/a": None, "sim/b": "ImageNet-1k", "timm:net.in1k": "ImageNet-1k (by its tag)"}
    for model, data in models.items():
        task.write(RESULTS, model, 0.6, trained_on=data)
    assert {row.model: row.pretraining_parts for row in boards()[0].entries} == {
        "hf:lab/net": ("Not recorded", ""),
        "sim/a": ("Undisclosed", ""),
        "sim/b": ("ImageNet-1k", ""),
        "timm:net.in1k": ("ImageNet-1k", "by its tag"),
    }


@pytest.mark.parametrize(
    "parts",
    [
        ("timm:", "vit_tiny_patch16_224", ".augreg_in21k", " · seed 1"),
        ("timm:hf-hub:lab/", "net", "@v2", ""),
        ("hf:google/", "mobilenet_v2_1.0_224", "", ""),
        ("open_clip:", "ViT-B-32", "/openai", ""),
        ("", "./net.py:net · sim/sgd", "", ""),
    ],
)
def test_a_long_name_is_cut_around_its_network(parts):
    assert name_parts("".join(parts)) == parts


def test_a_tasks_page_opens_on_the_home_pages_regime(task):
    with SimulatedTask("objects", ["cup", "jug", "vase", "bowl"]).built_in() as objects:
        for regime, scores in {"ots": (0.61, 0.5), "probe": (0.6, 0.8)}.items():
            for each, accuracy in zip((task, objects), scores, strict=True):
                each.write(RESULTS, "sim/a", accuracy, regime=regime)
        artbench.build_leaderboard(RESULTS, "site", **write_rules(Path(), [task, objects]))
    for page in ("index.html", "tasks/painters.html"):
        assert 'id="probe" data-opened' in Path("site", page).read_text("utf-8")
