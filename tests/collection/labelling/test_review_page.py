"""The review page in real Chromium, from rows made by hand."""

import base64
import csv
import random
import shutil
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect

import artbench
from artbench import ArtbenchError
from artbench.collection import pages
from artbench.collection.labelling.examples import Example
from artbench.collection.labelling.review_page import ReviewRow, write_review_page
from artbench.sheets.writing import to_editable_cell
from collection.labelling.helpers import page_objects, read_csv
from collection.reading_pages import LONG_NAME, alone, check_for_every_reader, download_decisions, enlarged_shape
from support import TINY

TERMS = ["Sword", "Épée", "Dagger"]
GUESSES = list(zip(TERMS, [0.6, 0.3, 0.1], strict=True))
BLOCKED = "Object.defineProperty(window, 'localStorage', { get() { throw new DOMException('', 'SecurityError') } })"
FILL = """() => {
  for (let size = 2 ** 22; size >= 1; size /= 2)
    try { localStorage[size] = "x".repeat(size) } catch {}
  try { for (let key = 0; ; key++) localStorage[`f${key}`] = "" } catch {}
}"""


@pytest.fixture(autouse=True)
def sword():
    Image.new("RGB", (400, 40), "grey").save("sword.jpg")


def row(id, **fields):
    usual = {"files": {f"{id}.jpg": Path("sword.jpg")}, "guesses": GUESSES, "needs_review": True}
    return ReviewRow(id=id, **usual | fields)


def write(rows, name="labels.html", terms=TERMS, limit=5000):
    about = {"sheet": "labels.xlsx", "source": "From a model.", "conditions": ["Only for swords."]}
    write_review_page(Path(name), iter(rows), terms=terms, limit=limit, **about)
    return Path(name)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def start(page):
    page.get_by_role("button", name="Next undecided").click()


def shown(page):
    return page.locator("article h2").all_inner_texts()


def decided(page):
    return {each["id"]: each["label"] for each in read_csv(download_decisions(page))}


def test_deciding_by_keyboard_and_mouse(open_page):
    pooled = row("g", guesses=[("Other", 0.9), ("Sword", 0.1)])
    views = row("h", files={"front.jpg": Path("sword.jpg"), "back.jpg": Path("missing.jpg")}, needs_review=False)
    page = open_page(alone(write([views, *map(row, "abcdef"), pooled])))
    expect(page.locator("#counts")).to_have_text("7 of 8 to review, 0 done")
    start(page)
    page.keyboard.down("Enter")
    page.keyboard.down("Enter")  # held down, which decides nothing more
    page.keyboard.up("Enter")
    press(page, "2", "t")
    page.keyboard.type(" dAGGER ")
    press(page, "Enter", "3", "k", "u", "j", "t")
    page.keyboard.type("Slip")
    press(page, "Escape", "ArrowDown", "t")
    page.keyboard.type("Halberd")
    page.get_by_role("article", name="g").focus()
    press(page, "Enter", "t")
    page.keyboard.type("other")
    press(page, "Enter", "Escape")
    page.get_by_role("article", name="h").get_by_role("button", name="Épée").click()
    expect(page.locator("#counts")).to_have_text("3 of 8 to review, 5 done")
    expect(page.get_by_role("article", name="f")).to_contain_text("Halberd (a new term)")
    assert download_decisions(page).read_bytes().startswith(b"\xef\xbb\xbfid,file,label,suggested,label_source\r\n")
    assert [list(each.values()) for each in read_csv("decisions.csv")] == [
        ["a", "a.jpg", "Sword", "Sword", "reviewer"],
        ["b", "b.jpg", "Épée", "Sword", "reviewer"],
        ["c", "c.jpg", "Dagger", "Sword", "reviewer"],
        ["f", "f.jpg", "Halberd", "Sword", "reviewer"],
        ["h", "front.jpg", "Épée", "Sword", "reviewer"],
        ["h", "back.jpg", "Épée", "Sword", "reviewer"],
    ]


def test_decisions_follow_the_content_of_a_page_and_not_its_name(open_page):
    rows = [row("a"), row("b")]
    first = open_page(write(rows))
    second_tab = open_page(Path("labels.html"), beside=first)
    for page, name, label in [(first, "a", "Dagger"), (second_tab, "b", "Épée")]:
        page.get_by_role("article", name=name).get_by_role("button", name=label).click()
    expect(first.locator("#counts")).to_contain_text("2 done")
    first.reload()
    expect(first.locator("#download-state")).to_have_text("Not downloaded yet")
    first.goto(alone("labels.html").absolute().as_uri())
    assert decided(first) == {"a": "Dagger", "b": "Épée"}
    write(rows, terms=[*TERMS, "Axe"])
    second_tab.reload()
    expect(second_tab.locator("#counts")).to_contain_text("0 done")
    Image.new("RGB", (400, 40), "red").save("sword.jpg")
    write(rows)
    second_tab.reload()
    expect(second_tab.locator("#counts")).to_contain_text("0 done")


@pytest.mark.parametrize("storage", ["blocked", "full"])
def test_decisions_that_cannot_be_kept_are_not_lost_in_silence(open_page, storage):
    page = open_page(write([row("a")]), first_script=BLOCKED if storage == "blocked" else None)
    if storage == "full":
        page.evaluate(FILL)
    page.get_by_role("button", name="Dagger").click()
    expect(page.get_by_role("alert")).to_contain_text("cannot keep your decisions")
    with page.expect_event("dialog") as question:
        page.close(run_before_unload=True)
    question.value.dismiss()
    assert decided(page) == {"a": "Dagger"}


def test_search_and_filters_reach_every_row(open_page):
    rows = [row(f"1994.{n}", needs_review=n % 2 == 0, in_sample=n == 119) for n in range(120)]
    rows[117] = row("1994.117", guesses=[("Épée", 1.0)], needs_review=False)
    page = open_page(write(rows))
    expect(page.locator("#counts")).to_have_text("61 of 120 to review (1 in the sample), 0 done")
    assert shown(page) == ["1994.119", *(f"1994.{n}" for n in range(0, 98, 2))]
    page.locator("article").last.focus()
    press(page, "3", "Enter", "/")  # on to the second page
    page.keyboard.type("epee")
    assert shown(page) == ["1994.117"]
    page.get_by_label("Search").fill("")
    for choice, ids in [("sample", ["1994.119"]), ("decided", ["1994.96", "1994.98"]), ("corrected", ["1994.96"])]:
        page.locator("#show").select_option(choice)
        assert shown(page) == ids
    page.locator("#show").select_option("open")
    expect(page.locator("#found")).to_have_text("59 of 120 objects shown")
    page.locator("#show").select_option("all")
    page.locator("#term").select_option("Dagger")
    assert shown(page) == ["1994.96"]


def test_any_text_stays_text_through_the_page_its_sheet_and_back(open_page):
    chance = random.Random(0)
    made_up = ["".join(chance.choices("01.'=-@\",;e:ü北\n", k=chance.randint(1, 5))) + "1" for _ in range(40)]
    awkward = ["</script><script>console.error(1)</script>", "<!--<script>", "=1+1", "1976.10", "12", "__proto__"]
    texts = list({" ".join(text.split()): text for text in [*awkward, *made_up]}.values())
    rows = [row(text, files={text: Path("sword.jpg")}, guesses=[(text, 1.0)], reason=text) for text in texts]
    page = open_page(write(rows, terms=texts))
    page.evaluate("document.querySelectorAll('.guesses button').forEach(button => button.click())")
    sheet = download_decisions(page)
    written = [list(each.values()) for each in read_csv(sheet)]
    assert written == [[*4 * [to_editable_cell(text)], "reviewer"] for text in texts]

    with Path("resaved.csv").open("w", encoding="utf-8", newline="") as file:
        header, other_question = ["id", "file", "Label ", "suggested", "label_source"], ["12", "", "Oak", "Elm", ""]
        csv.writer(file, delimiter=";").writerows([header, *written, [], other_question])
    Path("cut.csv").write_bytes(sheet.read_bytes()[:-5])
    elsewhere = open_page(alone("labels.html"))
    for file, answer in [("cut.csv", "Nothing was loaded"), ("resaved.csv", "from another page: 1.")]:
        elsewhere.locator("#load").set_input_files(file)
        expect(elsewhere.locator("#loaded")).to_contain_text(answer)
    assert download_decisions(elsewhere, "again.csv").read_bytes() == sheet.read_bytes()


def test_the_page_suits_every_reader_and_shows_the_whole_object(open_page):
    example = Example(LONG_NAME, LONG_NAME, 0, base64.b64encode(Path("sword.jpg").read_bytes()).decode())
    long = row(LONG_NAME, guesses=[(LONG_NAME, 0.5), ("Other", 0.5)], similar=[example], in_sample=True)
    unreadable = row("b", files={"b.jpg": Path("missing.jpg")}, guesses=[], reason="Cannot be read")
    page = open_page(alone(write([row("a"), long, unreadable], terms=[*TERMS, LONG_NAME])))
    start(page)
    press(page, "Enter")
    page.get_by_text("How to review").click()
    expect(page.locator("main")).to_contain_text("From a model. Only for swords.")
    assert enlarged_shape(page, "a.jpg") == 10
    check_for_every_reader(page)


def test_a_full_page_keeps_the_marked_rows_and_shares_its_pixels(monkeypatch):
    files = [Path(shutil.copy("sword.jpg", f"{n}.jpg")) for n in range(7)]
    rows = [row(str(n), files={"a.jpg": files[n]}, needs_review=n >= 4, in_sample=n == 2) for n in range(7)]
    assert [each["id"] for each in page_objects(write(rows, limit=3))] == ["2", "4", "5"]
    assert "holds 3 of the 7 objects, and lacks 1 that need review" in Path("labels.html").read_text()
    monkeypatch.setattr(pages, "PAGE_PIXELS", (4 * 4 + 3) * 150**2)
    widths = []
    for each in page_objects(write(rows)):
        Path("picture").write_bytes(base64.b64decode(each["photographs"][0]["picture"].partition(",")[2]))
        widths.append(Image.open("picture").width)
    assert widths == 4 * [300] + 3 * [150]


def test_overwriting_leaves_no_earlier_page(model_file, pictures):
    def pages_after(**options):
        artbench.predict(model_file, pictures / "red/0.jpg", "[a].csv", model=TINY, **options)
        return {path.name for path in Path().glob("*.html")}

    Path("[a]-page-2.html").write_text("<title>Suggested labels in [a].csv</title>")
    Path("[a]-page-3.html").write_text("<title>My own notes</title>")
    with pytest.raises(ArtbenchError, match="--overwrite"):
        pages_after()
    assert pages_after(overwrite=True) == {"[a].html", "[a]-page-3.html"}
    assert pages_after(overwrite=True, show=0) == {"[a]-page-3.html"}
