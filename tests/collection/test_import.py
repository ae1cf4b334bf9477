import csv
import json
import shutil
import sys
import unicodedata
from pathlib import Path
from urllib.parse import quote

import pytest

import artbench
from artbench import ArtbenchError
from collection.catalogue import (
    HEADER,
    MAKERS,
    ROWS,
    as_csv,
    as_xlsx,
    extra,
    imported,
    labels_of,
    photograph,
    reasons,
    table_of,
    write_photographs,
)
from support import TINY, cli

LABELS = {file: maker for file, maker, _ in ROWS}


@pytest.fixture(autouse=True)
def photographs(home):
    write_photographs()


def each_name(change):
    return as_csv([[change(file), *rest] for file, *rest in ROWS])


def one_label(label):
    return as_csv([[ROWS[0][0], label, ROWS[0][2]], *ROWS[1:]])


VARIANTS = {
    "semicolons in cp1252": as_csv(delimiter=";").encode("cp1252"),
    "tabs in UTF-16": as_csv(delimiter="\t").encode("utf-16"),
    "byte-order mark": as_csv(quoting=csv.QUOTE_ALL).encode("utf-8-sig"),
    "old Mac line ends": as_csv(lineterminator="\r"),
    "title and empty rows": "sep=;\nCatalogue, 2024\n\n" + as_csv(delimiter=";").replace("\r\n", "\r\n;;\r\n\r\n"),
    "header": as_csv(header=[" FILE", "maker ", "object\n"]),
    "row order": as_csv(ROWS[::-1]),
    "repeated rows": as_csv(ROWS + ROWS[2:5]),
    "decomposed accents": unicodedata.normalize("NFD", as_csv()),
    "spaces": as_csv([[f" {cell}\u00a0" for cell in row] for row in ROWS]),
    "name case": each_name(str.upper),
    "no extension": each_name(lambda file: file.removesuffix(".jpg")),
    "other extension": each_name(lambda file: file.replace(".jpg", ".tif")),
    "Windows paths": each_name(lambda file: f"D:\\Scans\\{file}"),
    "web addresses": each_name(lambda file: f"https://example.org/media/{quote(file)}?width=800#top"),
    "names in a query": each_name(lambda file: f"http://example.org/get.ashx?db=1&value={quote(file)}"),
    "IIIF": each_name(lambda file: f"https://example.org/iiif/{quote(file[:-4])}/full/max/0/default.jpg"),
    "closing separator": each_name(lambda file: f"{file};"),
    "repeated header": as_csv([*ROWS[:9], HEADER, *ROWS[9:]]),
    "label case": one_label("PASSMORE,deborah  griscom."),
    "wrapped label": one_label("Passmore,\nDeborah Griscom\n"),
    "label twice": one_label(f"{MAKERS[0]}; {MAKERS[0]};"),
    "workbook": as_xlsx(Notes=[["About"]], Objects=[["Catalogue"], [], *([None, *row] for row in [HEADER, *ROWS])]),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_variant_gives_the_same_files(variant):
    imported(ROWS, "clean/task.toml")
    imported(VARIANTS[variant], "variant/task.toml")
    for name in ("task.toml", "task.labels.csv"):
        assert Path("variant", name).read_bytes() == Path("clean", name).read_bytes()
    assert labels_of("variant/task.toml") == LABELS
    assert len(set(table_of("variant/task.toml").groups)) == len(ROWS)


def test_a_file_with_a_decomposed_name_is_found():
    Path("photos/café.jpg").rename(unicodedata.normalize("NFD", "photos/café.jpg"))
    imported(ROWS)
    assert labels_of() == LABELS


@pytest.mark.parametrize("variant", ["row order", "spaces", "name case", "no extension", "other extension"])
def test_thumbnails_in_a_subfolder_do_not_make_names_ambiguous(variant):
    shutil.copytree("photos", "photos/thumbs")
    assert imported(VARIANTS[variant]).left_out == {"not_in_sheet": len(ROWS)}
    assert labels_of() == LABELS


def test_web_addresses_download_nothing():
    [note] = imported(VARIANTS["web addresses"] + "https://example.org/lost.jpg,None,x").notes
    assert "Nothing is downloaded: 18 of 19" in note


@pytest.mark.parametrize("columns", [{"file_column": None}, {"file_column": "Object", "group_column": None}])
def test_photographs_are_found_by_object_number(columns):
    views = [photograph(f"photos/{name}") for name in ("1994.12_front.jpg", "1994.12_back.jpg", "1994.14/a.jpg")]
    result = imported([*ROWS, ["", "None", "1994.1"], ["", "Dürer", "1994.12"], ["", "None", "1994.14"]], **columns)
    assert reasons(result) == {"1994.1": "file_not_found"}
    assert labels_of() == LABELS | {"1994.12_front.jpg": "Dürer", "1994.12_back.jpg": "Dürer", "1994.14/a.jpg": "None"}
    assert result.samples - result.groups == len(views) - 2


def test_letters_that_case_folding_takes_apart():
    photograph("photos/Μαΐου.jpg")
    assert imported([*ROWS, ["Μαΐου", "None", "x"]]).samples == len(ROWS) + 1


def test_a_comma_parts_file_names_only_after_an_extension():
    files = [photograph(f"photos/{name}").name for name in ("vase, front.JPG", "vase, back.jpg")]
    imported([*ROWS, [", ".join(f"D:\\Scans\\{file}" for file in files), "None", ""]])
    assert labels_of() == LABELS | dict.fromkeys(files, "None")
    assert len(set(table_of().groups)) == len(ROWS) + 1


def test_a_name_in_another_folder_points_to_its_namesake():
    photograph("photos/box1/x.jpg")
    assert "box1/x.jpg" in imported([*ROWS, ["D:\\Scans\\x.jpg", "None", ""]]).omissions[0].detail


def test_rows_without_a_group_and_labels_held_as_numbers_are_pointed_out():
    ungrouped, numbers = imported(as_xlsx(One=[HEADER, *ROWS, *extra(2.1, 5)])).notes
    assert "no 'Object' counts as an object of its own: row 20, row 21" in ungrouped
    assert "'Maker' as numbers" in numbers


def test_names_that_start_with_a_tilde():
    Path("export").write_text(as_csv(), "utf-8")
    shutil.move("photos", "~photos")
    artbench.import_collection("~photos", "export", file_column="File", label_column="Maker", out="~task.toml")
    assert labels_of(Path("~task.toml").absolute()) == LABELS


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not allow these names")
@pytest.mark.parametrize("folder", ["back\\slash", "caf\udce9"], ids=ascii)
def test_a_folder_that_a_task_file_cannot_name_is_refused(folder):
    Path("export").write_text(as_csv(), "utf-8")
    shutil.move("photos", folder)
    with pytest.raises(ArtbenchError, match="cannot name"):
        artbench.import_collection(folder, "export", file_column="File", label_column="Maker", out="task.toml")


def test_the_task_moves_with_its_folder_and_runs():
    imported(ROWS, "tasks/task.toml")
    Path("moved").mkdir()
    shutil.move("photos", "moved")
    shutil.move("tasks", "moved")
    assert artbench.run("moved/tasks/task.toml", TINY, "probe", device="cpu").data.samples == len(ROWS)


def test_everything_left_out_is_reported():
    for name in ("a/twice.jpg", "b/twice.jpg", "unlisted.jpg", "blank.jpg", "both.jpg", "disputed.jpg", "rare.jpg"):
        photograph(f"photos/{name}")
    Path("photos/broken.jpg").write_bytes(b"not a picture")
    odd = [["lost.jpg", "None"], ["twice", "None"], ["blank.jpg", " "], ["both.jpg", "Dürer; None"], ["", "None"]]
    odd += [["disputed.jpg", "None"], ["disputed", "Dürer"], ["rare.jpg", "=Vermeer"], ["broken.jpg", "None"], ROWS[4]]
    result = imported(ROWS + odd)
    assert reasons(result) == {
        "": "no_file_name",
        "lost.jpg": "file_not_found",
        "twice": "several_files",
        "blank.jpg": "no_label",
        "both.jpg": "several_values",
        "disputed.jpg": "conflicting_rows",
        ROWS[4][0]: "repeated_row",
        "rare.jpg": "rare_class",
        "broken.jpg": "damaged",
        "unlisted.jpg": "not_in_sheet",
    }
    assert result.samples + sum(result.left_out.values()) - result.left_out["not_in_sheet"] == result.rows
    report = result.report.read_text("utf-8-sig")
    assert "No image has this name,20,lost.jpg" in report
    assert "a/twice.jpg, b/twice.jpg" in report
    assert ",'=Vermeer" in report
    assert labels_of() == LABELS


@pytest.mark.parametrize("cell", ["Dürer; None", "Dürer|Someone", "Dürer, None", "Dürer\nNone", "Dürer / None"])
def test_several_values(cell):
    rows = ROWS + extra(cell, 5)
    assert imported(rows, "skip.toml").left_out == {"several_values": 5}
    assert imported(rows, "first.toml", several_values="first").classes["Dürer"] == 11
    assert imported(rows, "keep.toml", several_values="keep").classes[" ".join(cell.split())] == 5


def test_a_list_of_values_that_occur_nowhere_else_is_still_a_list():
    assert imported(ROWS + extra("Hals; Vermeer", 2)).left_out == {"several_values": 2}


def test_signs_within_a_label_do_not_split_it_unless_asked():
    rows = ROWS + extra("Dürer, follower of", 5, "a") + extra("Bowl; lidded", 5, "b")
    result = imported(rows)
    assert result.classes["Dürer, follower of"] == result.classes["Bowl; lidded"] == 5
    assert "--separator" in result.notes[-1]
    assert imported(rows, "split.toml", separator=";").left_out == {"several_values": 5}


@pytest.mark.parametrize("flaw", ["identical", "damaged", "grouped"])
def test_a_class_is_counted_as_a_run_counts_it(flaw):
    rows = extra("Vermeer", 5)
    if flaw == "grouped":
        rows[0][2], rows[1][2] = "SK-1", "sk-1 "
    else:
        Path("photos/extra0.jpg").write_bytes(Path("photos/extra1.jpg").read_bytes() if flaw == "identical" else b"")
    assert "Vermeer" not in imported(ROWS + rows).classes
    assert labels_of() == LABELS


def test_rare_classes_can_be_pooled():
    rows = ROWS + extra("Vermeer", 3, "a") + extra("Hals", 2, "b")
    assert imported(rows, rare_classes="pool").classes["Other"] == 5
    assert table_of().class_counts["Other"] == 5


def test_photographs_of_one_object_share_a_part():
    backs = [[photograph(f"photos/back of {file}").name, maker, number.upper()] for file, maker, number in ROWS]
    listed = [f"{photograph('photos/p.jpg').name}; {photograph('photos/q.jpg').name}", "None", ""]
    imported([*ROWS, *backs, listed])
    table = table_of()
    groups = dict(zip(table.ids, table.groups, strict=True))
    assert all(groups[file] == groups[f"back of {file}"] for file in LABELS)
    assert groups["p.jpg"] == groups["q.jpg"]
    assert len(set(groups.values())) == len(ROWS) + 1


@pytest.mark.parametrize("kind", ["workbook", "workbook with one of the two", "CSV"])
def test_object_numbers_that_lost_their_zeros_are_refused(kind):
    rows = [[1976.1, *ROWS[0][1:]], [1976.1, *ROWS[1][1:]], *ROWS[2:]]
    content = as_csv(rows) if kind == "CSV" else as_xlsx(One=[HEADER, *rows[kind != "workbook" :]])
    with pytest.raises(ArtbenchError, match=r"1976\.1 may stand for 1976\.1 or 1976\.10"):
        imported(content)
    assert not Path("task.toml").exists()


def test_numbers_that_can_mean_only_one_file_are_matched():
    photograph("photos/007.jpg")
    rows = [[1976.1, *ROWS[0][1:]], ["1976.10", *ROWS[1][1:]], *ROWS[2:], [7, "None", ""]]
    imported(as_xlsx(One=[HEADER, *rows]))
    assert labels_of() == LABELS | {"007.jpg": "None"}


def test_a_near_miss_does_not_take_another_object_s_file():
    for name in ("10.jpg", "box1/x.jpg", "5.20.jpg"):
        photograph(f"photos/{name}")
    names = ["1976/10", "box2/x.jpg", "5.2", "obj 1.png"]
    result = imported(ROWS + [[name, "None", ""] for name in names])
    assert [name for name, reason in reasons(result).items() if reason == "file_not_found"] == names
    assert labels_of() == LABELS


def test_nothing_is_overwritten():
    first = imported([*ROWS, ["lost.jpg", "None"]])
    before = {path: path.read_bytes() for path in Path().glob("task.*")}
    assert imported([*ROWS, ["lost.jpg", "None"]]).report == first.report
    assert imported([*ROWS, ["gone.jpg", "None"]]).report != first.report
    with pytest.raises(ArtbenchError, match="add --overwrite"):
        imported(ROWS[1:])
    with pytest.raises(ArtbenchError, match="would replace the input"):
        artbench.import_collection("photos", first.labels, file_column="file", label_column="label", out="task.toml")
    assert before == {path: path.read_bytes() for path in before}


def test_too_little_left_says_where_the_rows_went():
    with pytest.raises(ArtbenchError, match=r"No image has this name: 18, such as row 2, 'Passmore"):
        imported(ROWS, file_column="Maker")
    assert not list(Path().glob("task.*"))


def test_the_labels_survive_being_edited_and_saved_in_a_spreadsheet():
    result = imported(ROWS + extra("=1+1", 5, "a") + extra("1.50", 5, "b") + extra("1.5", 5, "c"))
    before = table_of()

    def as_saved(cell):
        assert not cell.startswith("=")
        return f"{float(cell):g}" if cell.replace(".", "").isdigit() else cell

    header, *rows = csv.reader(result.labels.read_text("utf-8-sig").splitlines())
    rows = [list(map(as_saved, row)) for row in reversed(rows)]
    result.labels.write_bytes(as_csv([*rows, ["", "", ""]], header, delimiter=";").encode("cp1252"))
    assert table_of().digest == before.digest
    assert {"=1+1", "1.50", "1.5"} < set(before.classes)


def test_a_hand_written_task():
    Path("task.toml").write_text("[source]\nkind = 'sheet'\nimages = '.\\photos'\nsheet = 'labels.xlsx'\n")
    rows = [["Label", "File"], *([maker, name] for _, maker, name in ROWS), ["", "later.jpg"], ["dürer ", "1976.10"]]
    Path("labels.xlsx").write_bytes(as_xlsx(One=rows))
    assert labels_of() == LABELS
    Path("labels.xlsx").write_bytes(as_xlsx(One=[*rows, ["None", "lost"]]))
    with pytest.raises(ArtbenchError, match=r"row 22 \('lost' fits no file\)"):
        table_of()


def test_the_command():
    Path("export.csv").write_text(as_csv([*ROWS, ["lost.jpg", "None"]]), "utf-8")
    command = ["import", "photos", "export.csv", "--file-column", "file", "--label-column", "maker", "--out"]
    printed = cli(*command, "task.toml").stdout
    assert "18 images in 3 classes" in printed
    assert "row 20, 'lost.jpg'" in printed
    assert json.loads(cli(*command, "task.toml", "--json").stdout)["left_out"] == {"file_not_found": 1}
    assert "ends in .toml" in cli(*command, "export.csv", exit_code=2).stderr
