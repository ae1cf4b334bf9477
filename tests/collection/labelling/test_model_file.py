import json
from dataclasses import replace
from pathlib import Path

import pytest
import safetensors.numpy

import artbench
from artbench import ArtbenchError
from artbench.collection.labelling.model_code import find_code
from artbench.collection.labelling.model_file import DESCRIPTION_KEY, open_model_file
from collection.labelling.helpers import page_objects, predicted_rows, read_csv
from support import TINY

STORED = Path(__file__).with_name("stored")
SAMPLE = STORED / "format-1.safetensors"


def renamed(name):
    sample = open_model_file(SAMPLE)
    replace(
        sample, path=Path("sent.safetensors"), description=sample.description.model_copy(update={"model": name})
    ).save()
    return "sent.safetensors"


def test_a_file_of_the_first_format_gives_the_answers_that_it_gave_then():
    """Never write this sample again: add another beside it."""
    [row] = predicted_rows(SAMPLE, STORED / "orange.png", target_precision=0.8)
    assert (row["label"], row["label_2"], row["needs_review"]) == ("green", "red", "true")
    assert float(row["confidence"]) == pytest.approx(0.515, abs=1e-3)
    assert [len(each["similar"]) for each in page_objects("labels.html")] == [4]
    assert "too old to tell an unfamiliar image" in Path("labels.html").read_text()


def test_a_file_with_distances_gives_the_answers_that_it_gave_then():
    """Never write this sample again either."""
    file = STORED / "format-1-distances.safetensors"
    predicted = artbench.predict(file, STORED / "orange.png", "a.csv", model=TINY, target_precision=0.9, show=0)
    [row] = read_csv("a.csv")
    assert (row["label"], row["label_2"], row["reason"]) == ("green", "red", "unlike anything catalogued")
    assert (float(row["confidence"]), predicted.review.threshold) == pytest.approx((0.9496, 0.9852), abs=1e-3)
    assert len(open_model_file(file).held_out_objects.right) == 61


@pytest.mark.parametrize("name", ["./net.py:tiny", "./net.py", "net.py", "timm:net.py", "timm:local-dir:."])
def test_a_file_cannot_choose_code_to_run(name):
    for file in ("net.py", "timm:net.py"):
        Path(file).write_text("open('ran', 'w').close()")
    for command in (artbench.predict, artbench.explain):
        with pytest.raises(ArtbenchError, match="--model"):
            command(renamed(name), STORED, "out.csv")
    assert not Path("ran").exists()


@pytest.mark.parametrize("name", ["resnet18", "timm:resnet10t.c3_in1k"])
def test_installed_code_is_found_by_itself(name):
    assert [spec.name for spec in find_code([open_model_file(renamed(name))], [])] == [name]


@pytest.mark.parametrize(("old", "new"), [("nn.ReLU()", "nn.GELU()"), ("stride=2", "stride=1"), ("= 16", "= 8")])
def test_changed_code_is_refused(old, new):
    Path("net.py").write_text(Path(TINY).read_text().replace(old, new))
    with pytest.raises(ArtbenchError, match="does not compute what it did"):
        predicted_rows(SAMPLE, STORED, model="./net.py")
    assert not Path("labels.csv").exists()


def test_other_weights_and_preprocessing_in_the_plugin_change_nothing():
    Path("net.py").write_text(Path(TINY).read_text().replace("seed(7)", "seed(8)").replace("(0.5,", "(0.2,"))
    assert predicted_rows(SAMPLE, STORED, model="./net.py") == predicted_rows(SAMPLE, STORED)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: b"", "not a model file"),
        (lambda content: content[:-1], "cut short"),
        (lambda content: content[:-1] + bytes([content[-1] ^ 1]), "damaged"),
        (lambda content: content.replace(b"green", b"greed", 1), "damaged"),
        (lambda content: safetensors.numpy.save(safetensors.numpy.load(content)), "not a model file"),
        (lambda content: safetensors.numpy.save({}, {DESCRIPTION_KEY: json.dumps({"format_version": 2})}), "update"),
        (lambda content: safetensors.numpy.save({}, {DESCRIPTION_KEY: "{"}), "cannot read"),
    ],
)
def test_a_bad_file_gets_a_message(damage, message):
    Path("bad.safetensors").write_bytes(damage(SAMPLE.read_bytes()))
    with pytest.raises(ArtbenchError, match=message):
        open_model_file("bad.safetensors")
