"""Who gave each label: a model's never become samples, and a reviewer's are never lost."""

import shutil
from pathlib import Path

import pytest

import artbench
from artbench import ArtbenchError
from artbench.sheets.reading import read_rows
from collection.catalogue import HEADER, ROWS, as_csv, as_xlsx, imported, labels_of, photograph, write_photographs
from support import TINY, cli

LABELS = {file: maker for file, maker, _ in ROWS}
NEW = [["n1.jpg", "Dürer", "2001.10"], ["n1 back.jpg", "Dürer", "2001.10"], ["n2.jpg", "None", "2001.2"]]
UNLABELLED = [[file, "", number] for file, _, number in NEW]
SUGGESTED = [["file", "label", "confidence", "needs_review"], *([file, label, 0.9, "false"] for file, label, _ in NEW)]


@pytest.fixture(autouse=True)
def photographs(home):
    write_photographs()
    for file, *_ in NEW:
        photograph(f"photos/{file}")


def write_sheet(name, rows, **dialect):
    content = as_xlsx(One=rows) if name.endswith(".xlsx") else as_csv(rows[1:], rows[0], **dialect).encode("cp1252")
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(content)
    return name


def decisions(*rows):
    header = ["id", "file", "label", "suggested", "label_source"]
    return write_sheet("decisions.csv", [header, *([*row, "reviewer"] for row in rows)], delimiter=";")


def test_the_catalogues_own_column_is_carried_over():
    rows = [*ROWS, [*NEW[0], "Model "], [*NEW[1], "model"], [*NEW[2], "reviewer"]]
    result = imported(as_csv(rows, [*HEADER, "Label source"]))
    assert result.label_sources == {"catalogue": 18, "model": 2, "reviewer": 1}
    assert result.left_out == {"model_label": 2}
    assert labels_of() == LABELS | {"n2.jpg": "None"}
    with pytest.raises(ArtbenchError, match="'AI' in row 20"):
        imported(as_csv([*ROWS, [*NEW[0], "AI"]], [*HEADER, "By"]), source_column="By")


def test_a_real_sheet_from_predict_is_known_wherever_its_labels_go():
    imported(ROWS + UNLABELLED)
    file = artbench.fit("task.toml", TINY, "model.safetensors", device="cpu").path
    sheet = artbench.predict(file, "photos", "suggested.csv", model=TINY, show=0, device="cpu").sheet
    with pytest.raises(ArtbenchError, match="A model gave the label, and nobody reviewed it: 21"):
        artbench.import_collection("photos", sheet, file_column="file", label_column="label", out="own.toml")
    with pytest.raises(ArtbenchError, match="no label that a reviewer gave"):
        imported(ROWS, reviewed=sheet)
    suggested = {row.cells["file"]: row.cells["label"] for row in read_rows(sheet, ["file", "label"])}
    loaded = [[file, suggested[file], number] for file, _, number in NEW]
    # The model also agrees with catalogued labels, which stay the catalogue's.
    assert imported(ROWS + loaded, "next.toml").left_out == {"model_label": 3}
    assert labels_of("next.toml") == LABELS


@pytest.mark.parametrize("name", ["suggested.csv", "suggested.xlsx"])
def test_suggestions_stay_a_models_until_a_person_changes_them(name):
    write_sheet(name, SUGGESTED)
    Path("notes.csv").write_bytes(b'\xff\x00"not a table')
    assert imported(ROWS + NEW, "trusting/task.toml", find_suggestions=False).label_sources == {"catalogue": 21}
    assert name in imported(ROWS + NEW).notes[0]
    Path(name).unlink()
    imported([*ROWS, *NEW[:2], ["n2.jpg", "Dürer", "2001.2"]], overwrite=True)
    assert labels_of() == LABELS | {"n2.jpg": "Dürer"}


def test_a_sheet_elsewhere_can_be_named_afterwards():
    sheet = write_sheet("mail/suggested.csv", SUGGESTED)
    assert imported(ROWS + NEW).samples == 21
    imported(ROWS + NEW, suggestions=sheet, overwrite=True)
    assert labels_of() == LABELS
    assert imported(ROWS + NEW, overwrite=True).samples == 18


def test_decisions_are_merged_and_outlast_later_imports():
    photograph("photos/new/unlisted.jpg")
    imported(ROWS + UNLABELLED)
    # As Excel saves it: the object number has lost its zero.
    first = decisions(["2001.1", "n1.jpg", "none", "Dürer"], ["unlisted.jpg", "unlisted.jpg", "Dürer", "Dürer"])
    with pytest.raises(ArtbenchError, match="add --overwrite"):
        imported(ROWS + UNLABELLED, reviewed=first)
    imported(ROWS + UNLABELLED, reviewed=first, overwrite=True)
    expected = LABELS | {"n1.jpg": "None", "n1 back.jpg": "None", "new/unlisted.jpg": "Dürer"}
    assert labels_of() == expected
    write_sheet("suggested.csv", SUGGESTED)
    second = decisions(["x", ROWS[0][0], "None", ""], ["y", "later.jpg", "Dürer", ""])
    result = imported(ROWS + NEW, reviewed=second, overwrite=True)
    assert result.left_out == {"model_label": 1, "decision_without_image": 1}
    assert "1976.1.jpg ('None', not 'Passmore" in result.notes[0]
    Path(second).unlink()
    photograph("photos/later.jpg")
    imported(ROWS + NEW, overwrite=True)
    assert labels_of() == expected | {ROWS[0][0]: "None", "later.jpg": "Dürer"}


def test_a_name_from_a_subfolder_does_not_relabel_its_namesake():
    name = ROWS[0][0]
    photograph(f"photos/new/{name}")
    imported([*ROWS, [f"new/{name}", "", "2002.1"]], reviewed=decisions([name, name, "None", "None"]))
    assert labels_of() == LABELS | {f"new/{name}": "None"}
    Path("task.reviewed.csv").write_text("id,file,label\n,,\n")
    assert imported(ROWS, overwrite=True).decisions is None


def test_a_decision_in_predicts_own_sheet_reaches_each_of_an_objects_photographs():
    shutil.copy("photos/n2.jpg", "photos/vase; back.jpg")
    result = imported(ROWS, reviewed=decisions(["2001.1", "n1.jpg; vase; back.jpg", "None", ""]))
    assert result.label_sources["reviewer"] == 2
    assert "decision_without_image" not in result.left_out


def test_decisions_that_contradict_each_other_are_refused():
    with pytest.raises(ArtbenchError, match=r"Row 3 .* labels n1.jpg as 'b', and an earlier row as 'a'"):
        imported(ROWS, reviewed=decisions(["", "n1.jpg", "a", ""], ["", "n1.jpg", "b", ""]))


def test_overwriting_loses_no_edit_and_no_other_file():
    result = imported(ROWS)
    imported(ROWS + NEW, overwrite=True)
    assert not list(Path().glob("*earlier*"))
    edited = result.labels.read_bytes().replace(b"None", b"Hals")
    result.labels.write_bytes(edited)
    result.task.write_text(task := "description = 'Ours'  # keep\n" + result.task.read_text())
    imported(ROWS, overwrite=True)
    assert (Path("task.earlier-labels.csv").read_bytes(), result.task.read_text()) == (edited, task)
    Path("other.toml").write_text("[project]\n")
    with pytest.raises(ArtbenchError, match="holds something else"):
        imported(ROWS, "other.toml", overwrite=True)


def test_the_command():
    Path("export.csv").write_text(as_csv(ROWS + UNLABELLED), "utf-8")
    columns = ["--file-column", "file", "--id-column", "object", "--label-column", "maker", "--skip-term", "x"]
    reviewed = decisions(["2001.2", "n2.jpg", "None", "Dürer"])
    printed = cli("import", "photos", "export.csv", *columns, "--reviewed", reviewed, "--out", "task.toml").stdout
    assert "19 images in 3 classes" in printed
    assert "kept in task.reviewed.csv" in printed
