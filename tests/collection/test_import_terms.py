import pytest

from artbench import ArtbenchError
from artbench.tasks.lookup import open_task
from artbench.tasks.sources.sheet import sheet_record
from collection.catalogue import ROWS, extra, imported, labels_of, write_photographs


@pytest.fixture(autouse=True)
def photographs(home):
    write_photographs()


def record_of(result):
    return sheet_record(open_task(result.task), result.classes)


@pytest.mark.parametrize("sign", [": ", " > ", "--"])
def test_terms_are_cut_at_a_level(sign):
    rows = [[file, sign.join([maker, "early", number]), number] for file, maker, number in ROWS]
    with pytest.raises(ArtbenchError, match=r"0 images are in classes .* With --level 1, .* about 18"):
        imported(rows)
    rows[1][1] += f"; {ROWS[1][1]}{sign}early{sign}too"
    imported(rows, level=1)
    assert labels_of() == {file: maker for file, maker, _ in ROWS}
    assert imported(rows, "two.toml", level=2).classes == {f"{maker}{sign}early": 6 for _, maker, _ in ROWS}


@pytest.mark.parametrize(("cell", "sign"), [("papier$karton", "'$'"), ("Dürer & None", "'&'"), ("a + b", "+")])
def test_any_sign_between_values_is_pointed_out(cell, sign):
    rows = ROWS + extra(cell, 2)
    assert any(note.endswith(f"--separator {sign}.") for note in imported(rows).notes)
    assert imported(rows, "split.toml", separator=sign.strip("'")).left_out == {"several_values": 2}


@pytest.mark.parametrize("name", ["Hals (Dutch; 1582-1666)", "Hals [style: late]", "Smith &amp; Sons"])
def test_signs_within_brackets_part_nothing(name):
    rows = ROWS + extra(name, 4, "a") + extra(f"{name}; None: late", 1, "b")
    result = imported(rows, several_values="first", level=1, group_column=None)
    assert (result.classes[name], result.notes) == (5, [])


@pytest.mark.parametrize("sign", ["|", "/"])
def test_the_sign_between_levels_is_not_taken_for_one_between_values(sign):
    assert imported(ROWS + extra(f"Dürer{sign}None", 1), level=1, level_separator=sign).classes["Dürer"] == 7


def test_signs_within_names_are_not():
    rows = ROWS + extra("Smith & Sons (St. John's)", 5, "a") + extra("Toulouse-Lautrec, H.", 5, "b")
    assert imported(rows).notes[1:] == []


@pytest.mark.parametrize("term", ["anoniem", "Unknown artist"])
def test_a_class_for_the_unknown_is_pointed_out_and_can_be_skipped(term):
    rows = ROWS + extra(term, 6)
    assert f"{term!r} has 6 images, 25% of all" in imported(rows).notes[-1]
    result = imported(rows, "known.toml", skip_terms=[term.upper()])
    assert result.left_out == {"skipped_term": 6}
    assert [each.label for each in record_of(result).left_out] == [term] * 6


def test_left_out_terms_and_the_pooled_class_are_recorded():
    rows = ROWS + extra("Hals", 3, "a") + extra("1.50", 2, "b") + extra("Dürer; None", 1, "c")
    record = record_of(imported(rows))
    assert {each.id: each.label for each in record.left_out} == {file: term for file, term, _ in rows[len(ROWS) :]}
    assert record.files["a0.jpg"].is_file()
    assert (record.other_class, record.object_numbers["1976.10.jpg"]) == (None, "1976.10")
    pooled = record_of(imported(rows, "pooled.toml", rare_classes="pool"))
    assert (pooled.other_class, [each.id for each in pooled.left_out]) == ("Other", ["c0.jpg"])
