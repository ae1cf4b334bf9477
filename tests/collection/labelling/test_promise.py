"""From `import` through `fit` to `predict`: which rows may go into a catalogue unseen."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import xlsxwriter
from PIL import Image

import artbench
from artbench import ArtbenchError
from artbench.collection.labelling.model_file import arrays_of, open_model_file
from artbench.collection.labelling.promise import catalogue_rule
from artbench.sheets.writing import csv_bytes
from collection.labelling.helpers import page_objects, read_csv
from support import TINY

COLOURS = {"red": (190, 70, 70), "green": (70, 190, 70), "blue": (70, 70, 190)}


def photograph(path, colour, chance, grain=12):
    Path(path).parent.mkdir(exist_ok=True, parents=True)
    pixels = chance.normal(colour, 10, 3) + chance.normal(0, grain, (32, 32, 3))
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path)


def photographs(folder, count, seed, grain=12, colours=COLOURS):
    """Returns each file's label."""
    chance = np.random.default_rng(seed)
    labels = {f"{seed}-{number}.png": list(colours)[number % len(colours)] for number in range(count)}
    for name, label in labels.items():
        photograph(Path(folder, name), colours[label], chance, grain)
    return labels


def write_sheet(path, header, rows):
    Path(path).write_bytes(csv_bytes(header, rows))
    return path


def fit_catalogue(folder, rows, header=("file", "Colour"), **options):
    sheet = write_sheet(folder / "catalogue.csv", header, rows)
    columns = {"file_column": "file", "label_column": "Colour"} | options
    task = artbench.import_collection(
        folder / "photos", sheet, out=folder / "task.toml", overwrite=True, **columns
    ).task
    return artbench.fit(task, TINY, folder / "model.safetensors", examples=False, overwrite=True)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("catalogue")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ARTBENCH_HOME", str(folder / "home"))
        return fit_catalogue(folder, photographs(folder / "photos", 150, seed=0).items()).path


def predict(file, images="new", **options):
    predicted = artbench.predict(file, images, "labels.csv", model=TINY, overwrite=True, **{"show": 0} | options)
    return predicted, {row.get("id", row["file"]): row for row in read_csv("labels.csv")}


def test_a_stranger_is_marked_however_sure_the_model_is(model):
    truth = photographs("new", 60, seed=1)
    photograph("new/stranger.png", (250, 0, 0), np.random.default_rng(0), grain=90)
    predicted, rows = predict(model)
    stranger = rows.pop("stranger.png")
    assert float(stranger["confidence"]) > predicted.review.threshold
    assert (stranger["needs_review"], stranger["reason"]) == ("true", "unlike anything catalogued")
    assert not predicted.withdrawn
    assert predicted.needs_review < 8
    assert {name: row["label"] for name, row in rows.items()} == truth
    assert {(row["label_source"], row["in_sample"]) for row in rows.values()} == {("model", "false")}
    # Nothing but the network's own weights is as large as the images' features would be.
    file = open_model_file(model)
    assert not [name for name, array in file.arrays.items() if array.ndim > 1 and len(array) > 16]


def test_a_batch_from_another_studio_loses_the_promise_and_a_reviewed_sample_restores_it(model):
    truth = photographs("new", 180, seed=2, grain=40)
    first, rows = predict(model, target_precision=0.9, show=100)
    assert (first.withdrawn, first.needs_review, first.review.threshold) == (True, 180, None)
    assert "share traits" in first.differences[-1]
    assert "--reviewed" in first.conditions[-1]
    sample = [name for name, row in rows.items() if row["in_sample"] == "true"]
    assert {each["id"] for each in page_objects("labels.html")} == set(sample)
    assert len(sample) == first.sample == 100

    def review(names, path="decisions.csv"):
        return write_sheet(path, ["file", "label"], [(name, truth[name].upper()) for name in names])

    # Neither skipping some of the sample nor reviewing other rows will do.
    partial, _ = predict(model, target_precision=0.9, reviewed=review(truth.keys() - sample[::2]))
    assert (partial.review.threshold, partial.needs_review) == (None, 50)
    assert "50 of the" in partial.conditions[-1]

    sheets = [review(sample[:60]), review(sample[60:], "more.csv")]
    second, rows = predict(model, target_precision=0.9, reviewed=sheets)
    assert (second.withdrawn, second.basis, second.reviewed) == (False, "sample", 100)
    assert second.needs_review < 8
    for name, row in rows.items():
        expected = (truth[name].upper(), "reviewer") if name in sample else (truth[name], "model")
        assert (row["label"], row["label_source"]) == expected

    wrong = write_sheet("wrong.csv", ["file", "label"], [(name, "plaid") for name in sample])
    assert predict(model, target_precision=0.9, reviewed=wrong)[0].needs_review == 80
    with pytest.raises(ArtbenchError, match="None of the files"):
        predict(model, reviewed=write_sheet("other.csv", ["file", "label"], [("elsewhere.png", "red")]))


def test_images_that_the_model_has_learnt_neither_hide_a_difference_nor_enter_the_sample(model):
    shutil.copytree(model.with_name("photos"), "new/catalogued")
    unseen = photographs("new", 6, seed=2, grain=40)
    predicted, rows = predict(model, sample=100)
    assert predicted.differences[0] == "100.0% of its images are unlike anything catalogued"
    assert {name for name, row in rows.items() if row["in_sample"] == "true"} == unseen.keys()


def test_a_sample_that_was_asked_for_is_the_reason_to_wait(model):
    photographs("new", 3, seed=1)
    assert predict(model, sample=1)[0].reasons == {"the sample is not yet reviewed": 2, "in the random sample": 1}


def test_a_catalogue_that_import_reads_with_an_option_can_be_labelled(model):
    photograph("new/Ж-1.png", COLOURS["red"], np.random.default_rng(0))
    Path("export.csv").write_bytes("Номер,Colour\nЖ-1,\n".encode("cp1251"))
    with xlsxwriter.Workbook("export.xlsx") as book:
        for name, label in [("Last year", "blue"), ("Now", "")]:
            sheet = book.add_worksheet(name)
            sheet.write_row(0, 0, ["Номер", "Colour"])
            sheet.write_row(1, 0, ["Ж-1", label])
    for options in (
        {"catalogue": "export.csv", "encoding": "cp1251"},
        {"catalogue": "export.xlsx", "worksheet": "Now"},
    ):
        assert predict(model, id_column="Номер", **options)[1]["Ж-1"]["label"] == "red"


@pytest.mark.parametrize("column", ["label_source", "By"])
def test_an_object_with_a_models_label_gets_a_new_suggestion(model, column):
    first, second, third = photographs("new", 3, seed=1)
    rows = [(first, "blue", "model"), (second, "blue", "reviewer"), (third, "blue", "")]
    export = write_sheet("export.csv", ["File", "Colour", column], rows)
    _, rows = predict(model, catalogue=export, file_column="File", source_column="By" if column == "By" else None)
    assert {name: row["label"] for name, row in rows.items()} == {first: "red"}


def test_left_out_terms_are_mistakes_and_other_is_never_finished(tmp_path):
    labels = photographs("photos", 90, seed=0)
    rare = photographs("photos", 30, seed=1)
    fitted = fit_catalogue(tmp_path, [*labels.items(), *((name, f"rare {name}") for name in rare)])
    about, [*_, rule, _] = fitted.description, fitted.review
    assert (about.held_out_images, about.held_out_accuracy, about.left_out_images) == (90, 1, 30)
    assert rule.threshold is None
    assert [(term.term, term.precision) for term in rule.terms] == [("blue", 0.75), ("green", 0.75), ("red", 0.75)]

    rows = [(name, f"rare {name}" if label == "blue" else label) for name, label in labels.items()]
    predicted, rows = predict(fit_catalogue(tmp_path, rows, rare_classes="pool").path, "photos", target_precision=0.9)
    assert not predicted.withdrawn
    assert {row["needs_review"] for row in rows.values() if row["label"] == "Other"} == {"true"}
    assert predicted.reasons["stands for many terms"] > 30
    assert predicted.needs_review < 50


def test_a_models_own_labels_change_no_figure(tmp_path):
    labels = [(name, label, "") for name, label in photographs("photos", 45, seed=0).items()]
    own = [(name, label, "model") for name, label in photographs("photos", 60, seed=1).items()]
    header = ("file", "Colour", "label_source")
    before, after = (fit_catalogue(tmp_path, rows, header) for rows in (labels, labels + own))
    assert (after.description, after.review) == (before.description, before.review)


def test_a_catalogue_gets_one_row_for_each_object_that_has_no_label(model):
    chance = np.random.default_rng(3)
    views = {"1.1_front": "red", "1.1_back": "red", "1.10_front": "red", "1.10_back": "blue", "1.2": "blue"}
    for name, colour in (views | {"1.3_front": "green", "1.5_front": "green", "unlisted": "red"}).items():
        photograph(f"new/{name}.png", COLOURS[colour], chance)
    Path("new/1.3_back.png").touch()
    photograph("new/1.5_back.png", (250, 0, 0), chance, grain=90)
    listed = [("1.10", ""), ("1.1", " "), ("1.2", ""), ("1.2", "blue"), ("1.3", ""), ("1.4", ""), ("1.5", "")]
    options = {"catalogue": write_sheet("export.csv", ["Number", "Colour"], listed), "id_column": "Number"}
    _, single = predict(model)
    predicted, rows = predict(model, show=10, **options)
    assert list(rows) == ["1.10", "1.1", "1.3", "1.5"]
    assert (predicted.objects, predicted.images, predicted.without_photograph) == (4, 8, ["1.4"])
    assert [rows["1.1"][name] for name in ("file", "label", "reason")] == ["1.1_back.png; 1.1_front.png", "red", ""]
    mean = np.mean([float(single[f"1.1_{view}.png"]["confidence"]) for view in ("front", "back")])
    assert float(rows["1.1"]["confidence"]) == pytest.approx(mean, abs=1e-3)
    reasons = [rows[name]["reason"] for name in ("1.10", "1.3", "1.5")]
    assert reasons == ["low confidence", "cannot be read", "unlike anything catalogued"]
    assert rows["1.3"]["label"] == "green"
    assert rows["1.3"]["error"].startswith("1.3_back.png: ")
    assert [len(each["photographs"]) for each in page_objects("labels.html")] == [2] * 4

    split = write_sheet("decisions.csv", ["file", "label"], [("1.10_back.png", "blue"), ("1.10_front.png", "red")])
    labelled = write_sheet("full.csv", ["Number", "Colour"], [("1.1", "red")])
    shutil.copy("export.csv", "labels.csv")
    for change, message in [
        ({"reviewed": split}, r"photographs of 1\.10 different labels"),
        ({"catalogue": labelled}, "Every object"),
        ({"catalogue": None}, "no catalogue"),
        ({"catalogue": "labels.csv"}, "the input"),
        ({"id_column": None}, "--id-column"),
        ({"label_column": "Kind"}, "Kind"),
    ]:
        with pytest.raises(ArtbenchError, match=message):
            predict(model, **options | change)


def test_combined_photographs_are_held_out_as_objects_and_meet_both_rules(tmp_path):
    labels = photographs("photos", 120, seed=0)
    rows = [(name, label, f"no. {number % 60}") for number, (name, label) in enumerate(labels.items())]
    file = open_model_file(fit_catalogue(tmp_path, rows, ("file", "Colour", "Number"), id_column="Number").path)
    images, objects = file.held_out, file.held_out_objects
    assert (len(images.right), len(objects.right)) == (120, 60)
    for group, confidence in zip(objects.groups, objects.confidence, strict=True):
        assert confidence == pytest.approx(images.confidence[images.groups == group].mean())
    file.arrays.update(arrays_of("held_out_objects", replace(objects, right=np.arange(60) % 2 == 0)))
    assert catalogue_rule(file, 0.9).threshold
    assert catalogue_rule(file, 0.9, combines=True).threshold is None
