import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors.torch import save_file

import artbench
import artbench_zoo
import tiny_model
from artbench.base.digests import content_digest, digest_of
from artbench.board import rerun, rerun_worker
from artbench.board.review import review_comment
from artbench.plugins.registry import builtin_specs
from artbench.tasks.definition import FolderSource, builtin_tasks
from artbench.tasks.loading import load_task
from artbench.tasks.lookup import open_task
from board.forgery import TASK, forge, make_result, pinned, predictions_of, with_predictions
from support import REPOSITORY, write_class_folders

NEAR_COLOURS = {"a": (130, 120, 120), "b": (120, 130, 120), "c": (120, 120, 130), "d": (110, 110, 110)}


@pytest.fixture(scope="module")
def hard_pictures(tmp_path_factory):
    return write_class_folders(tmp_path_factory.mktemp("hard") / "colours", 40, NEAR_COLOURS)


@pytest.fixture
def run_built_in(hard_pictures, tmp_path, monkeypatch):
    """Official runs of a tiny model that is built in, and so known to this process alone, where it is also rerun."""
    task = pinned("colours", load_task(open_task(hard_pictures), [32]).table)
    task = task.model_copy(update={"source": FolderSource(path=str(hard_pictures))})
    monkeypatch.setitem(builtin_tasks(), "colours", task)
    [spec], file = tiny_model.artbench_models(), tmp_path / "tiny.safetensors"
    save_file(spec.build(artbench.BuildRequest(pretrained=True, image_size=32)).encoder.state_dict(), file)
    spec = replace(spec, weights=replace(spec.weights, fetch=lambda: file, sha256=content_digest(file)))
    monkeypatch.setitem(builtin_specs(artbench.ModelSpec), "tiny", spec)
    monkeypatch.setattr(artbench_zoo, "MODELS", [spec])

    def in_this_process(folders, data, seconds):
        return [rerun_worker.rerun(artbench.load_result(folder), data) for folder in folders]

    monkeypatch.setattr(rerun, "_in_another_process", in_this_process)
    return lambda regime, **options: artbench.run(task="colours", model="tiny", regime=regime, **options).path


def rerun_of(folder, **options):
    [verdict] = artbench.verify(folder, rerun=True, **options).results
    assert verdict.rerun, verdict.problems
    assert verdict.ok == (verdict.rerun.outcome != "disagrees")
    return verdict.rerun


def moved_mistakes(predictions):
    """The same answers for each class of each fold, but on other images: every score stays as it is."""
    ranked, chance = predictions.ranked.copy(), np.random.default_rng(0)
    for fold, label in {*zip(predictions.folds, predictions.labels, strict=True)}:
        rows = np.flatnonzero((predictions.folds == fold) & (predictions.labels == label))
        ranked[rows] = ranked[chance.permutation(rows)]
    return replace(predictions, ranked=ranked)


def corrected(predictions, count):
    ranked = predictions.ranked.copy()
    for row in np.flatnonzero(predictions.predicted != predictions.labels)[:count]:
        ranked[row] = sorted(ranked[row], key=lambda answer: answer != predictions.labels[row])
    return replace(predictions, ranked=ranked)


@pytest.mark.parametrize("options", [{"regime": "ots", "fraction": 0.32}, {"regime": "probe"}, {"regime": "knn"}])
def test_an_honest_row_agrees_and_made_up_predictions_of_the_same_accuracy_do_not(run_built_in, options):
    folder = run_built_in(**options)
    honest = artbench.load_result(folder)
    assert (rerun_of(folder).outcome, "; 0 of 160 answers differ" in rerun_of(folder).detail) == ("agrees", True)
    with_predictions(folder, moved_mistakes(honest.predictions()))
    assert artbench.load_result(folder).metrics.accuracy.mean == honest.metrics.accuracy.mean
    assert artbench.verify(folder).ok
    assert rerun_of(folder).outcome == "disagrees"


def test_rounding_passes_and_retouching_does_not(run_built_in):
    folder = run_built_in("knn")
    honest = predictions_of(folder)
    assert rerun_of(with_predictions(folder, corrected(honest, 3))).outcome == "agrees"
    assert rerun_of(with_predictions(folder, corrected(honest, 9))).outcome == "disagrees"
    runners_up = honest.ranked.copy()
    for row, label in zip(runners_up, honest.labels, strict=True):
        row[1:] = sorted(row[1:], key=lambda answer: answer != label)
    assert "top3 is 100" in rerun_of(with_predictions(folder, replace(honest, ranked=runners_up))).detail


def test_the_rerun_builds_the_model_itself_and_holds_the_description_to_it(run_built_in):
    folder = run_built_in("knn")
    for path, value in {"parameters": 400, "width": 8}.items():
        copy = forge(shutil.copytree(folder, Path(path)), {f"model_details.{path}": value})
        assert f"{path} is {value}, not" in rerun_of(copy).detail
    other_images = rerun_of(forge(folder, {"data.images_digest": digest_of("resized")}))
    assert (other_images.outcome, "the images here" in other_images.detail) == ("not rerun", True)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        *(
            ({"model": name}, "its model is neither")
            for name in ["./trap.py:x", "trap.py", "acme/net", "timm:trap.py", "timm:hf-hub:a/b", "timm:local-dir:."]
        ),
        ({"optimizer": "./trap.py:x"}, "its optimizer is neither"),
        ({"official": False, "model_details.weights.declared": False}, "it is unofficial"),
    ],
)
def test_nothing_of_the_submitters_is_run_and_the_review_says_so(result, changes, reason):
    Path("trap.py").write_text("open('sprung', 'w')")
    verification = artbench.verify(forge(result, changes), rerun=True)
    assert verification.ok and reason in verification.results[0].rerun.detail
    assert "nothing shows that a model made their predictions: ` first `" in review_comment(verification)
    assert not Path("sprung").exists()


def test_training_and_large_tasks_are_not_rerun(result, monkeypatch):
    frozen = artbench.load_result(result)
    assert rerun.obstacle(frozen) is None
    recipe = frozen.recipe.model_copy(update={"frozen": False})
    assert "ft trains the network" in rerun.obstacle(frozen.model_copy(update={"regime": "ft", "recipe": recipe}))
    for name in builtin_tasks().keys() - {TASK, "demo"}:
        small = name.startswith(("usda-", "wikiart-small-"))
        assert (rerun.obstacle(frozen.model_copy(update={"task": name})) is None) == small, name


def test_the_time_limit_stops_the_process_and_names_what_is_left(result):
    assert rerun_of(result, minutes=0.0001).detail == "the time limit of 0.0001 minutes ran out"
    for options in {"rerun": True, "minutes": 0}, {"rerun": True, "data": "nowhere"}, {"data": "."}:
        with pytest.raises(artbench.ArtbenchError, match=r"--minutes|--data"):
            artbench.verify(result, **options)


def test_a_crash_costs_one_row_its_rerun(tmp_path, monkeypatch):
    folders = [make_result(tmp_path / name, name) for name in ("resnet50", "resnet18")]
    monkeypatch.setattr("sys.executable", shutil.which("false") or pytest.skip("there is no `false`"))
    details = [verdict.rerun.detail for verdict in artbench.verify(folders, rerun=True).results]
    assert ["ended with status 1" in detail for detail in details] == [True, True]


@pytest.mark.slow
def test_another_process_tells_a_row_of_the_board_from_a_made_up_one(real_data, tmp_path):
    row = sorted((REPOSITORY / "leaderboard" / "results").glob("usda-artist_mobilenetv3_l_probe_*"))[0]
    (tmp_path / "artbench").mkdir()
    (tmp_path / "artbench" / "__init__.py").write_text("open('sprung', 'w')")
    options = {"data": real_data / "usda-watercolors"}
    assert rerun_of(row, **options).outcome == "agrees"
    made_up = with_predictions(shutil.copytree(row, tmp_path / "made-up"), moved_mistakes(predictions_of(row)))
    assert rerun_of(made_up, **options).outcome == "disagrees"
    assert not Path("sprung").exists()
