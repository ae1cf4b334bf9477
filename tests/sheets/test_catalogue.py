from pathlib import Path

import pytest

from artbench.sheets.catalogue import read_catalogue
from collection.catalogue import as_csv


def read(rows, files, file_column="file"):
    Path("export.csv").write_text(as_csv(rows, ["file", "number"]))
    return read_catalogue(Path("export.csv"), dict.fromkeys(files), file_column=file_column, id_column="number")


@pytest.mark.parametrize(
    "names", [("box1/7.jpg", "box2/7.jpg"), ("https://x.org/12/7.jpg", "https://x.org/13/7.jpg"), ("07", "007")]
)
def test_a_file_that_comes_close_to_the_names_of_two_objects_goes_to_neither(names):
    for numbers, expected in [(["1.1", "1.2"], []), (["", ""], []), (["1.1", "1.1"], ["7.jpg"])]:
        assert [row.files for row in read(list(zip(names, numbers, strict=True)), ["7.jpg"])] == [expected] * 2


def test_a_view_in_an_unlisted_folder_does_not_go_to_the_object_of_its_number():
    rows = read([["", "1"], ["", "3"]], ["1/1.jpg", "18/1.jpg", "18/2.jpg", "18/3.jpg"], file_column=None)
    assert [row.files for row in rows] == [["1/1.jpg"], []]
    assert "18/3.jpg" in rows[1].named[0][1].hint


@pytest.mark.parametrize("between", [" ", ",", ", ", "\n"])
def test_several_web_addresses(between):
    cell = between.join(["https://x.org?file=a.jpg", "https://x.org/iiif/b/info.json", "https://x.org/c"])
    assert read([[cell, ""]], ["a.jpg", "b.jpg", "c.jpg"])[0].files == ["a.jpg", "b.jpg", "c.jpg"]


def test_words_for_no_number_tie_no_objects_together():
    cells = ["n/a", "?", "-", "Unknown", "TBD", "s.n.", "0", "Unknown woman"]
    assert [row.id for row in read([["a.jpg", cell] for cell in cells], ["a.jpg"])] == [""] * 6 + cells[6:]


def test_a_name_that_every_folder_holds_is_looked_up_once():
    first, second = read([["front.jpg", "1"], ["front.jpg", "2"]], ["a/front.jpg", "b/front.jpg"])
    assert first.named[0][1].files is second.named[0][1].files
