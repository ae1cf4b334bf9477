import datetime
import io
import zipfile
from pathlib import Path

import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from artbench import ArtbenchError
from artbench.sheets import reading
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


def test_opendocument():
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'.format
    rows = "".join(f"<table:table-row>{cell(a)}{cell(b)}</table:table-row>" for a, b in [("file", "label"), ("a", "é")])
    spaces = " ".join(f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "table", "text"))
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content {spaces}><office:body><office:spreadsheet><table:table table:name="One">{rows}'
            "</table:table></office:spreadsheet></office:body></office:document-content>",
        )
    assert read(file.getvalue()) == [(2, "a", "é")]


@pytest.mark.parametrize("limit", ["MAX_FILE_BYTES", "MAX_UNPACKED_BYTES", "MAX_ROWS"])
def test_limits(limit, monkeypatch):
    monkeypatch.setattr(reading, limit, 1)
    with pytest.raises(ArtbenchError, match="over the limit"):
        read(as_xlsx(One=[["file", "label"], ["a", "b"], ["c", "d"]]))
