"""`--set` and `--shots`, from the command to the site."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import artbench
from artbench import ArtbenchError
from artbench.sweeps.grid import list_jobs
from collection.labelling.helpers import accuracy, predicted_rows
from small_networks import __file__ as small_networks
from support import COLOURS, TINY, cli


@pytest.fixture
def margins(tmp_path):
    """Wide pictures whose class shows only outside the centre square."""
    chance = np.random.default_rng(0)
    for label, colour in COLOURS.items():
        (tmp_path / "margins" / label).mkdir(parents=True)
        for number in range(20):
            pixels = chance.normal(colour, 10, (32, 128, 3))
            pixels[:, 32:96] = chance.integers(256, size=(4, 8, 3)).repeat(8, 0).repeat(8, 1)
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(tmp_path / f"margins/{label}/{number}.png")
    return tmp_path / "margins"


def test_each_framing_has_its_own_pixels_features_and_name_on_the_same_folds(run_tiny, margins):
    crop, pad, squash = (
        run_tiny(task=margins, regime="probe", set={"framing": each}) for each in ("crop", "pad", "squash")
    )
    assert crop.metrics.accuracy.mean < 0.6 < 0.9 < min(pad.metrics.accuracy.mean, squash.metrics.accuracy.mean)
    assert pad.predictions_digest != squash.predictions_digest
    assert crop.data == pad.data
    assert run_tiny(task=margins, regime="probe").path == crop.path
    assert artbench.compare(pad.path, crop.path).settings == {"framing": ("pad", None)}


def test_a_model_file_keeps_its_framing_for_predict_and_explain(margins):
    fitted = artbench.fit(margins, TINY, "model.safetensors", set={"framing": "squash"}, shots=10)
    assert (fitted.description.shots, fitted.description.settings) == (10, {"framing": "squash"})
    assert accuracy(predicted_rows(fitted.path, margins)) > 0.9

    cnn, image = f"{small_networks}:cnn", margins / "red/0.png"
    padded = artbench.fit(margins, cnn, "pad.safetensors", regime="scratch", max_epochs=2, set="framing=pad").path
    [explained] = artbench.explain(padded, image, "maps", model=cnn).images
    assert Image.open(explained.picture).getpixel((5, 5)) == (128, 128, 128)
    [row] = predicted_rows(padded, image, model=cnn)
    assert explained.explanations[0].confidence == pytest.approx(float(row["confidence"]), abs=1e-3)


def test_such_a_run_says_what_differs_and_its_command_repeats_it(run_tiny, pictures):
    result = run_tiny(shots=5, set={"schedule": "cosine", "min_epoch_steps": 0, "class_weights": "balanced"})
    assert set(result.unofficial_reasons) >= {
        "it is a 5-shot run",
        "schedule is cosine, not None",
        "min_epoch_steps is 0, not 20",
        "class_weights is balanced, not None",
    }
    assert {fold.train_images + fold.validation_images for fold in result.folds} == {15}
    assert artbench.verify(result.path).ok
    assert artbench.reproduce(result.path, task=pictures, model=TINY).same_answers == 1
    words = [TINY if "tiny" in word else word for word in shlex.split(result.command)[1:]]
    assert "done already" in cli(*words).stderr


@pytest.mark.parametrize("regime", ["probe", "ots", "ft"])
def test_one_shot_is_enough(run_tiny, regime):
    [fold] = run_tiny(regime=regime, shots=1, fold=0).folds
    assert (fold.train_images, fold.validation_images) == (3, 0)


def test_other_settings_and_shots_have_their_own_tables_on_the_site(run_tiny):
    for options in {}, {"lr": 0.01}, {"shots": 4}, {"shots": 5}, {"set": "framing=pad"}:
        run_tiny(**options)
    cli("leaderboard", "build", "results", "--out", "site")
    [page] = Path("site/tasks").glob("pictures*.html")
    titles = re.findall(r"<h2>Off the shelf(.*?) <code>", page.read_text("utf-8"))
    assert titles == ["", ", 4-shot", ", 5-shot", ", framing=pad"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shots": 0}, "at least 1"),
        ({"shots": 2.5}, "whole number"),
        ({"shots": 2, "fraction": 0.5}, "one of them"),
        ({"set": "max_epochs=3"}, "twice"),
        ({"set": "image_size=64"}, "Set image_size to 32"),
        ({"regime": "probe", "set": "schedule=cosine"}, "setting of probe.*probe_strengths"),
        ({"model": "convnext_t", "regime": "scratch", "set": "image_size=16", "dry_run": True}, "take 16-pixel"),
    ],
)
def test_mistakes(run_tiny, options, message):
    with pytest.raises(ArtbenchError, match=message):
        run_tiny(**options)


def test_a_sweep_gives_each_regime_the_settings_that_it_has_and_overrides_them_by_key():
    Path("sweep.toml").write_text(
        """tasks = ["demo"]
        models = ["resnet18"]
        seed = 4
        shots = 3
        set = {framing = "pad", image_size = 64}
        [[grid]]
        regimes = ["probe", "ft"]
        set = {image_size = 96, flip = false}"""
    )
    probe, ft = list_jobs("sweep.toml", {"set": ["framing=squash"]})
    assert dict(probe.settings) == {"framing": "squash", "image_size": "96"}
    assert (dict(ft.settings), ft.shots, ft.seed) == (dict(probe.settings) | {"flip": "false"}, 3, 4)
    assert [job.seed for job in list_jobs("sweep.toml", {"seeds": [1, 2, 1]})] == [1, 2, 1, 2]
    for flags, message in [({"set": {"rank": 2}}, "setting of probe or ft"), ({"seed": 1, "seeds": 2}, "not both")]:
        with pytest.raises(ArtbenchError, match=message):
            list_jobs("sweep.toml", flags)


def test_a_sweep_over_seeds_ends_with_their_mean_and_sd(run_tiny, pictures):
    words = ["sweep", "--tasks", pictures, "--models", TINY, "--regimes", "probe", "--seeds", 0, 1, 2]
    words += ["--shots", 1, "--set", "framing=pad"]
    [summary] = json.loads(cli(*words, "--json").stdout)["over_seeds"]
    runs = [run_tiny(regime="probe", shots=1, seed=seed, set="framing=pad", out="alone") for seed in range(3)]
    scores = [run.metrics.accuracy.mean for run in runs]
    mean, sd = np.mean(scores), np.std(scores, ddof=1)
    assert sd > 0 and summary["seeds"] == [0, 1, 2]
    assert summary["accuracy"] == pytest.approx({"mean": mean, "sd": sd})
    shown = cli(*words).stdout
    assert re.search(rf"1-shot, framing=pad +3 +{mean:.1%} ± {100 * sd:.1f}", shown) and "SD over seeds" in shown
