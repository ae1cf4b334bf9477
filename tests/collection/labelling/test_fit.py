import csv
import shutil
from pathlib import Path

import numpy as np
import pytest

import artbench
from artbench import ArtbenchError
from artbench.collection.labelling import examples
from artbench.collection.labelling.model_file import open_model_file
from artbench.training import checkpoints, loop
from collection.labelling.helpers import accuracy, page_objects, predicted_rows
from support import COLOURS, TINY, write_class_folders

FINE_TUNING = {"regime": "ft", "max_epochs": 4, "lr": 0.03, "batch_size": 8, "device": "cpu"}


@pytest.mark.parametrize(
    ("options", "held_out"), [({}, 60), ({"regime": "ots", "max_epochs": 40, "lr": 0.03}, 60), (FINE_TUNING, 12)]
)
def test_each_regime_gives_a_file_that_stands_on_its_own(options, held_out, pictures, home, tmp_path):
    fitted = artbench.fit(pictures, TINY, "out/model.safetensors", **options)
    assert fitted.description.held_out_images == held_out
    assert list(Path("out").iterdir()) == [fitted.path]
    content = fitted.path.read_bytes()
    assert str(tmp_path).encode() not in content
    assert TINY.encode() not in content
    shutil.rmtree(home)
    assert accuracy(predicted_rows(fitted.path, pictures.rename("moved"))) > 0.85
    assert [len(each["similar"]) for each in page_objects("labels.html")] == 60 * [examples.SIMILAR_SHOWN]


def test_a_fine_tuned_file_repeats_its_held_out_confidences(pictures):
    fitted = artbench.fit(pictures, TINY, "model.safetensors", **FINE_TUNING)
    now = np.array([float(row["confidence"]) for row in predicted_rows(fitted.path, pictures)])
    then = open_model_file(fitted.path).held_out.confidence
    assert np.abs(now - then[:, None]).min(axis=1).max() < 2e-4
    assert np.ptp(then) > 0.01


def test_an_interrupted_fit_carries_on_to_the_same_model(pictures, monkeypatch):
    steps, real_step = [], loop.Training.step

    def step(training, *batch):
        steps.append(None)
        if len(steps) == 10:
            raise KeyboardInterrupt
        real_step(training, *batch)

    whole = open_model_file(artbench.fit(pictures, TINY, "whole.safetensors", **FINE_TUNING).path)
    monkeypatch.setattr(checkpoints.Checkpoint, "due", True)
    monkeypatch.setattr(loop.Training, "step", step)
    with pytest.raises(KeyboardInterrupt):
        artbench.fit(pictures, TINY, "model.safetensors", **FINE_TUNING)
    assert not Path("model.safetensors").exists()
    resumed = open_model_file(artbench.fit(pictures, TINY, "model.safetensors", **FINE_TUNING).path)
    assert len(steps) == 4 * 24 + 1
    np.testing.assert_array_equal(resumed.arrays["head.weight"], whole.arrays["head.weight"])


def test_labels_that_follow_only_the_object_promise_nothing(tmp_path):
    """Eight photographs of each object look alike, and say nothing about other objects."""
    colours = {f"object{n}": colour for n, colour in enumerate(np.random.default_rng(1).integers(256, size=(40, 3)))}
    folder = write_class_folders(tmp_path / "objects", 8, colours)
    with Path("labels.csv").open("w", newline="") as file:
        rows = ([f"{name}/{n}.jpg", "ab"[int(name[6:]) % 2], name] for name in colours for n in range(8))
        csv.writer(file).writerows([["file", "label", "group"], *rows])
    Path("task.toml").write_text(f'[source]\nkind = "sheet"\nimages = "{folder.name}"\nsheet = "labels.csv"\n')
    fitted = artbench.fit("task.toml", TINY, "model.safetensors")
    assert len(set(open_model_file(fitted.path).held_out.groups)) == 40
    assert [rule.threshold for rule in fitted.review] == [None] * 4


def test_examples_are_capped_evenly_or_left_out(pictures, monkeypatch):
    monkeypatch.setattr(examples, "MAX_EXAMPLES", 9)
    capped = artbench.fit(pictures, TINY, "capped.safetensors")
    assert [capped.path.read_bytes().count(f'"{label}/'.encode()) for label in COLOURS] == [3, 3, 3]
    bare = artbench.fit(pictures, TINY, "bare.safetensors", examples=False)
    assert (capped.examples, bare.examples) == (9, 0)
    assert b".jpg" not in bare.path.read_bytes()
    assert len(predicted_rows(bare.path, pictures)) == 60
    assert not any(each["similar"] for each in page_objects("labels.html"))


def test_only_a_model_file_is_replaced_and_only_on_request(pictures, model_file):
    picture = pictures / "red" / "0.jpg"
    with pytest.raises(ArtbenchError, match="holds something else"):
        artbench.fit(pictures, TINY, picture, overwrite=True)
    with pytest.raises(ArtbenchError, match="--overwrite"):
        artbench.fit(pictures, TINY, model_file)
    artbench.fit(pictures, TINY, model_file, regime="ots", max_epochs=1, overwrite=True)
    assert open_model_file(model_file).description.regime == "ots"


def test_a_model_that_cannot_be_restored_is_refused_before_training(pictures):
    Path("net.py").write_text(
        Path(TINY).read_text().replace("nn.ReLU()", "nn.ReLU() if request.pretrained else nn.Tanh()")
    )
    with pytest.raises(ArtbenchError, match=r"whether or not request\.pretrained is true"):
        artbench.fit(pictures, "./net.py", "model.safetensors")


def test_the_default_sees_the_whole_image_through_any_layers_that_can_be_read(model_file, pictures):
    about = open_model_file(model_file).description
    assert (about.regime, about.framing) == ("multilayer", "squash")
    flat = f"{Path(TINY).parent / 'runner' / 'awkward_plugins.py'}:plain"
    fitted = artbench.fit(pictures, flat, "flat.safetensors", set="framing=crop")
    assert (fitted.description.regime, fitted.description.framing) == ("probe", "crop")
    assert accuracy(predicted_rows(fitted.path, pictures, model=flat)) > 0.85


def test_the_held_out_predictions_are_those_of_a_run(pictures):
    """There, each fold chooses its settings without its test images."""
    ran = artbench.run(pictures, TINY, regime="probe", set="framing=squash")
    assert len({fold.chosen for fold in ran.folds}) > 1
    held_out = open_model_file(artbench.fit(pictures, TINY, "model.safetensors", regime="probe").path).held_out
    assert held_out.predicted.tolist() == ran.predictions().predicted.tolist()
