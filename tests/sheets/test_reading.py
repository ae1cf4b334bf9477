import datetime
import io
import zipfile
from pathlib import Path

import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from artbench import ArtbenchError
from artbench.sheets import reading, workbooks
from artbench.sheets.matching import match_names
from collection.catalogue import as_csv, as_xlsx

shared_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def read(content, **options):
    Path("sheet").write_bytes(content.encode() if isinstance(content, str) else content)
    rows = reading.read_rows(Path("sheet"), ["file", "label"], **options)
    return [(row.number, row.cells["file"], row.cells["label"]) for row in rows]


@shared_folder
@given(
    labels=st.lists(st.text("abÉø日 ,;|\t\"'\n", min_size=1).map(lambda text: f"x{text}"), min_size=1, max_size=5),
    delimiter=st.sampled_from(reading.DELIMITERS),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_what_a_csv_writer_wrote_is_read_back(labels, delimiter, encoding):
    text = as_csv([["a.jpg", label] for label in labels], ["file", "label"], delimiter=delimiter)
    assert [label for *_, label in read(text.encode(encoding))] == labels


@shared_folder
@given(st.sampled_from([b"", b"file,label\n", *reading.WORKBOOK_SIGNATURES]), st.binary(max_size=200))
def test_any_bytes_give_rows_or_a_message(start, rest):
    try:
        assert read(start + rest)
    except ArtbenchError as error:
        assert "sheet" in error.cause


@pytest.mark.parametrize("label", ["Bruegel l’Ancien, Liège", "Muñoz", "Søren Krøyer", "São João", "België", "É"])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_western_accents_survive(label, encoding):
    assert read(f"file;label\r\na.jpg;{label}\r\n".encode(encoding)) == [(2, "a.jpg", label)]


@pytest.mark.parametrize("labels", [["€5"], ["€5", "Café", "€5"]])
def test_utf_8_is_never_taken_for_a_code_page(labels):
    text = "file;label\r\n" + "".join(f"{number}.jpg;{label}\r\n" for number, label in enumerate(labels))
    assert [label for *_, label in read(text)] == labels


def test_a_code_page_that_is_not_western_gets_a_message_that_names_the_option():
    with pytest.raises(ArtbenchError, match="--encoding"):
        read("file;label\na.jpg;Айвазовский\n".encode("cp1251"))


def test_another_code_page_is_pointed_out_and_can_be_named(capsys):
    content = "file;label\na.jpg;Dvořák\n".encode("cp1250")
    read(content)
    assert "Does 'Dvoøák' look wrong?" in capsys.readouterr().err
    assert read(content, encoding="cp1250") == [(2, "a.jpg", "Dvořák")]


def test_rows_are_numbered_as_a_spreadsheet_shows_them():
    text = 'Title\n\nfile,label\na,"two\nlines"\n,\nb,The "Night" Watch\nc,#N/A\nd\n'
    assert read(text) == [(4, "a", "two\nlines"), (6, "b", 'The "Night" Watch'), (7, "c", ""), (8, "d", "")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("file,label\n", "no rows"),
        ("Export\nfile;maker\na;b\n", "no column named 'label'. Its columns seem to be 'file', 'maker'"),
        ("file,Label,LABEL\na,b,c\n", "2 columns named 'label'"),
        ("file,label\na,Passmore, Deborah\n", "Row 2 .* more cells"),
        ('file,label\na,"Untitled\nb,x\nc,y\n', "Line 2 .* quotation mark"),
        ('file,label\na,"Untitled\nb,"x"\nc,y\n', "Line 2 .* quotation mark"),
        (as_xlsx(One=[["file", "label"]])[:200], "cannot be read as a workbook"),
    ],
    ids=range(8),
)
def test_a_sheet_that_cannot_be_trusted_names_the_cause(content, cause):
    with pytest.raises(ArtbenchError, match=cause):
        read(content)


def test_the_worksheet_with_the_columns_is_found_or_must_be_named():
    one, two = ([["file", "label"], ["a", label]] for label in ("one", "two"))
    assert read(as_xlsx(Notes=[["About"]], Objects=one)) == [(2, "a", "one")]
    with pytest.raises(ArtbenchError, match=r"'Old', 'New'.*--worksheet"):
        read(as_xlsx(Old=one, New=two))
    assert read(as_xlsx(Old=one, New=two), worksheet="new") == [(2, "a", "two")]
    with pytest.raises(ArtbenchError, match="no worksheet named 'Newer'"):
        read(as_xlsx(Old=one, New=two), worksheet="Newer")


def test_typed_cells_become_the_text_that_they_show():
    rows = [["file", "label"], [12, True], [1976.1, datetime.date(1976, 10, 1)], [123456789012, "007"]]
    assert read(as_xlsx(One=rows)) == [(2, "12", "TRUE"), (3, "1976.1", "1976-10-01"), (4, "123456789012", "007")]


def test_a_cell_merged_over_rows_holds_for_each():
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in [["file", "label"], ["a", "vase"], ["b"], ["c"]]:
        book.active.append(row)
    book.active.merge_cells("B2:B3")
    book.save(file)
    assert read(file.getvalue()) == [(2, "a", "vase"), (3, "b", "vase"), (4, "c", "")]


def as_ods(rows, manifest="<manifest/>"):
    """A number among the rows is a run of empty ones."""
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'.format
    empty = '<table:table-row table:number-rows-repeated="{}"><table:table-cell/></table:table-row>'.format
    table = "".join(
        empty(row) if isinstance(row, int) else f"<table:table-row>{''.join(map(cell, row))}</table:table-row>"
        for row in rows
    )
    spaces = " ".join(f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "table", "text"))
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", manifest)
        archive.writestr(
            "content.xml",
            f'<office:document-content {spaces}><office:body><office:spreadsheet><table:table table:name="Notes">'
            f'</table:table><table:table table:name="One">{table}</table:table></office:spreadsheet></office:body>'
            "</office:document-content>",
        )
    return file.getvalue()


def test_opendocument():
    assert read(as_ods([("file", "label"), ("a", "é"), 1_048_574])) == [(2, "a", "é")]


def test_a_workbook_with_a_password_says_so():
    manifest = "<manifest:file-entry><manifest:encryption-data></manifest:encryption-data></manifest:file-entry>"
    Path("locked.ods").write_bytes(as_ods([], manifest))
    with pytest.raises(ArtbenchError, match="password"):
        reading.read_rows(Path("locked.ods"), ["file"])
    with pytest.raises(ArtbenchError, match="password"):
        read(b"\xd0\xcf\x11\xe0".ljust(512, b"\0") + "EncryptedPackage".encode("utf-16-le"))


# In the next two, the whole rectangle has more cells than calamine agrees to make room for.
def test_a_stray_cell_far_away_costs_nothing_and_moves_nothing():
    book, file = openpyxl.Workbook(), io.BytesIO()
    cells = {"C3": "file", "F3": "label", "C5": 12, "F5": 'c r="A1"', "C6": "b", "C9": "c", "C900001": "d"}
    for place, value in (cells | {"XFD900001": "stray"}).items():
        book.active[place] = value
    book.active["G700000"].number_format = "0.0"
    for merged in ["F5:F7", "E8:E9"]:
        book.active.merge_cells(merged)
    book.save(file)
    assert read(file.getvalue()) == [(5, "12", 'c r="A1"'), (6, "b", 'c r="A1"'), (9, "c", ""), (900_001, "d", "")]


def test_a_stray_row_far_down_an_opendocument_sheet():
    rows = [2, ("file", "label", *"x" * 200), ("a", "b"), 899_996, ("c", "d")]
    assert read(as_ods(rows)) == [(4, "a", "b"), (900_001, "c", "d")]


@shared_folder
@given(
    shifted=st.sets(st.integers(2, 10), max_size=4),
    note=st.sampled_from(["", "cracked"]),
    header_end=st.sampled_from(["", ","]),
    row_end=st.sampled_from(["", ",", ",,"]),
)
def test_rows_with_an_unquoted_separator_are_refused_by_number(shifted, note, header_end, row_end):
    rows = [f"{n}.jpg,{'Jug, blue' if n in shifted else 'Jug'},Ada,{note}{row_end}\n" for n in range(2, 11)]
    text = f"file,title,label,note{header_end}\n{''.join(rows)}"
    if shifted:
        with pytest.raises(
            ArtbenchError, match=rf"Rows? {', '.join(map(str, sorted(shifted)))} of sheet .* more cells"
        ):
            read(text)
    else:
        assert [label for *_, label in read(text + "Nine objects\n")][:9] == ["Ada"] * 9


def test_shifted_rows_are_refused_even_as_the_majority():
    with pytest.raises(ArtbenchError, match="Rows 2, 3 of"):
        read("file,title,label,note\na,Jug, blue,Ada,\nb,Jug, red,Ada,\nc,Jug,Bo\n")


@pytest.mark.parametrize(
    ("name", "files", "expected"),
    [
        ("435621.0", ["435621.jpg", "43562.jpg"], ["435621.jpg"]),
        ("435621,00", ["a/435621.jpg"], ["a/435621.jpg"]),
        ("12.0", ["0012.jpg"], ["0012.jpg"]),
        ("12.0", ["12.jpg", "012.jpg"], ["12.jpg"]),
        ("1976.0", ["1976.0.jpg", "1976.jpg"], ["1976.0.jpg"]),
        ("1976.0", ["1976.00.jpg", "1976.jpg"], []),
        ("1976.10", ["1976.1.jpg", "1976.jpg"], []),
        ("1.000", ["1.jpg"], []),
    ],
)
def test_a_whole_number_written_with_decimals_finds_its_file_and_no_other(name, files, expected):
    assert list(match_names([name], files)[0].files) == expected


@pytest.mark.parametrize("limit", ["MAX_FILE_BYTES", "MAX_UNPACKED_BYTES", "MAX_ROWS"])
def test_limits(limit, monkeypatch):
    monkeypatch.setattr(workbooks if limit == "MAX_UNPACKED_BYTES" else reading, limit, 1)
    with pytest.raises(ArtbenchError, match="over the limit"):
        read(as_xlsx(One=[["file", "label"], ["a", "b"], ["c", "d"]]))
