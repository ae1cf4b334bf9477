import json
import os
import subprocess
import sys
from pathlib import Path

import openpyxl
import pytest

import artbench
from artbench import ArtbenchError
from artbench.collection.labelling.label_sheet import COLUMNS, Guess, Suggestion, sheet_writer
from artbench.sheets.writing import from_cell
from collection.labelling.helpers import accuracy, predicted_rows, read_csv
from support import TINY, cli, write_class_folders

AWKWARD = ["=1+1", "@SUM(A1)", "1976.10", "None", 'a,"b"\nc', "Dürer 北斎", "<r><t>x</t></r>", "{=A1}", "mailto:x"]


def test_every_image_has_one_row_and_failures_say_why(model_file, pictures):
    whole = (pictures / "red/0.jpg").read_bytes()
    for name, content in {"cut.jpg": whole[:-200], "empty.png": b"", "text.tif": b"hello"}.items():
        (pictures / name).write_bytes(content)
    (pictures / "gone.jpg").symlink_to("nowhere")
    (pictures / "Thumbs.db").touch()
    rows = predicted_rows(model_file, pictures, target_precision=0.8)
    failed, sound = [row for row in rows if row["error"]], [row for row in rows if not row["error"]]
    assert [row["file"] for row in failed] == ["cut.jpg", "empty.png", "gone.jpg", "text.tif"]
    assert {(row["label"], row["confidence"], row["needs_review"]) for row in failed} == {("", "", "true")}
    assert len({row["file"] for row in sound}) == len(sound) == 60
    assert accuracy(sound) > 0.9
    for row in sound:
        chances = [float(row[name]) for name in ("confidence", "confidence_2", "confidence_3")]
        assert chances == sorted(chances, reverse=True)
        assert sum(chances) == pytest.approx(1, abs=1e-3)
    assert Path("labels.html").read_text().count("Cannot be read") == 4


def test_nothing_but_failures_still_gives_a_sheet(model_file):
    Path("empty.jpg").touch()
    assert [row["needs_review"] for row in predicted_rows(model_file, "empty.jpg")] == ["true"]


def test_rows_under_the_threshold_are_marked(tmp_path):
    alike = {"a": (150, 100, 100), "b": (100, 150, 100)}
    folder = write_class_folders(tmp_path / "alike", 80, alike)
    file = artbench.fit(folder, TINY, "model.safetensors", examples=False).path
    predicted = artbench.predict(file, folder, "some.csv", model=TINY, target_precision=0.93)
    confidences = {"true": [], "false": []}
    for row in read_csv("some.csv"):
        confidences[row["needs_review"]].append(float(row["confidence"]))
    assert max(confidences["true"]) <= round(predicted.review.threshold, 4) <= min(confidences["false"])
    assert (predicted.needs_review, predicted.review_share) == (len(confidences["true"]), predicted.needs_review / 160)
    assert {row["needs_review"] for row in predicted_rows(file, folder, target_precision=0.999)} == {"true"}


def test_cells_stay_text_in_both_formats():
    for path in (Path("a.csv"), Path("a.XLSX")):
        with sheet_writer(path, len(AWKWARD)) as write_row:
            for text in AWKWARD:
                write_row(Suggestion(text, [Guess(text, 0.75), Guess("b", 0.25)]).cells())
    assert Path("a.csv").read_bytes().startswith(b"\xef\xbb\xbffile,")
    cells = [row["label"] for row in read_csv("a.csv")]
    assert [from_cell(cell) for cell in cells] == AWKWARD
    assert not any(cell.startswith(("=", "@")) for cell in cells)
    sheet = openpyxl.load_workbook("a.XLSX").active
    assert list(sheet.values) == [
        COLUMNS,
        *((text, text, 0.75, "b", 0.25, None, None, False, None, None, False, "model") for text in AWKWARD),
    ]
    assert {(cell.data_type, cell.hyperlink) for cell in sheet["B"]} == {("s", None)}


def test_nothing_is_overwritten_unasked_and_inputs_never(model_file, pictures):
    for existing in ("a.csv", "b.html"):
        Path(existing).write_text("corrections")
        with pytest.raises(ArtbenchError, match="--overwrite"):
            artbench.predict(model_file, pictures, Path(existing).with_suffix(".csv"), model=TINY)
        assert Path(existing).read_text() == "corrections"
    Path("c.csv").hardlink_to(model_file)
    Path("d.xlsx").symlink_to(pictures / "red/0.jpg")
    for out, message in [("c.csv", "the input"), ("d.xlsx", "the input"), (pictures / "red/0.jpg", r"\.xlsx or \.csv")]:
        with pytest.raises(ArtbenchError, match=message):
            artbench.predict(model_file, pictures, out, model=TINY, overwrite=True)


def test_memory_holds_only_the_names_of_more_images(model_file, pictures):
    """In a new process, since tracemalloc also counts the growth of any table that earlier tests have filled."""
    for count in (1, 300, 900):  # the first call imports
        (folder := Path(str(count))).mkdir()
        for number in range(count):
            (folder / f"{number}.jpg").hardlink_to(pictures / "red/0.jpg")
    code = f"""
import tracemalloc, artbench
for count in "1", "300", "900":
    if count != "1":
        tracemalloc.start()
    artbench.predict({str(model_file)!r}, count, count + ".xlsx", model={TINY!r}, show=10)
    print(tracemalloc.get_traced_memory()[1])
    tracemalloc.stop()"""
    _, fewer, more = map(int, subprocess.check_output([sys.executable, "-c", code]).split())
    assert 0 < (more - fewer) / 600 < 1000  # one image's pixels alone are 3,072 bytes


def test_the_command_line(model_file, pictures):
    shown = cli("predict", model_file, pictures, "--out", "a.xlsx", "--model", TINY, "--target-precision", 0.999).stdout
    assert "60 of 60 images (100.0%) need a person" in shown
    assert "cannot be promised" in shown
    assert "--model" in cli("predict", model_file, pictures, "--out", "b.xlsx", exit_code=2).stderr
    fitted = json.loads(cli("fit", "--task", pictures, "--model", TINY, "--out", "b.safetensors", "--json").stdout)
    assert fitted["description"]["classes"] == {"blue": 20, "green": 20, "red": 20}


def test_a_killed_command_leaves_nothing_in_the_way(model_file, pictures):
    code = f"""
import os, artbench
from artbench.collection.labelling import review_page
review_page.write_page = lambda *arguments, **context: os.kill(os.getpid(), 9)
artbench.predict({str(model_file)!r}, "pictures", "out/a.xlsx", model={TINY!r})"""
    Path("out").mkdir()
    assert subprocess.run([sys.executable, "-c", code], env=os.environ | {"TMPDIR": "."}).returncode == -9
    assert list(Path("out").iterdir()) == []
    assert artbench.predict(model_file, pictures, "out/a.xlsx", model=TINY).images == 60
