import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance

import artbench
from artbench import ArtbenchError
from artbench.tasks.sources.demo import STYLES, draw
from collection.catalogue import UNREACHABLE
from support import TINY, cli


def audit(task, **options):
    return artbench.audit(task, **{"model": TINY, "device": "cpu"} | options)


def sets_in(task):
    return {frozenset(copies.ids) for copies in audit(task, labels=False).duplicates}


def save_copy(original, copy, scale=0.5):
    picture = Image.open(original).convert("RGB")
    picture.resize((round(scale * picture.width), round(scale * picture.height))).save(copy, quality=35)


@pytest.fixture
def drawings():
    for style in STYLES:
        Path("drawings", style).mkdir(parents=True)
        for number in range(8):
            Path("drawings", style, f"{number}.jpg").write_bytes(draw(f"{style}/{number}", 0))
    return Path("drawings")


def test_copies_are_found_and_those_with_different_labels_come_first(drawings):
    shutil.copy(drawings / "dots/0.jpg", drawings / "dots/same.jpg")
    save_copy(drawings / "facets/0.jpg", drawings / "facets/small.jpg")
    save_copy(drawings / "facets/0.jpg", drawings / "facets/large.webp", 2)
    save_copy(drawings / "rings/0.jpg", drawings / "stripes/misfiled.jpg")
    ImageEnhance.Brightness(Image.open(drawings / "grids/0.jpg")).enhance(0.9).save(drawings / "grids/dim.png")
    Image.open(drawings / "scribbles/0.jpg").crop((4, 3, 252, 251)).save(drawings / "scribbles/trimmed.jpg")
    first, *others = audit(drawings, labels=False).duplicates
    assert (first.ids, first.labels_differ) == (["rings/0.jpg", "stripes/misfiled.jpg"], True)
    assert sorted((copies.ids, copies.exact) for copies in others) == [
        (["dots/0.jpg", "dots/same.jpg"], True),
        (["facets/0.jpg", "facets/large.webp", "facets/small.jpg"], False),
        (["grids/0.jpg", "grids/dim.png"], False),
        (["scribbles/0.jpg", "scribbles/trimmed.jpg"], False),
    ]


def test_different_objects_before_one_backdrop_are_not_copies():
    Path("studio/objects").mkdir(parents=True)
    Path("backdrop.jpg").write_bytes(draw("grids/backdrop", 0))
    for number in range(12):
        Path("object.jpg").write_bytes(draw(f"facets/{number}", 0))
        picture = Image.open("backdrop.jpg")
        picture.paste(Image.open("object.jpg").resize((64, 64)), (96, 96))
        picture.save(f"studio/objects/{number}.jpg")
    for number, glaze in enumerate(["#c03030", "#307830", "#3060f0", "white"]):
        picture = Image.new("RGB", (256, 256), "white")
        ImageDraw.Draw(picture).ellipse((60, 40, 196, 216), glaze)
        picture.save(f"studio/objects/vase{number}.jpg")
    assert sets_in("studio") == set()


def test_copies_leak_only_across_a_given_split(drawings):
    for style in STYLES:
        save_copy(drawings / f"{style}/1.jpg", drawings / f"{style}/copy.jpg")
    found = audit(drawings, labels=False)
    assert (len(found.duplicates), found.leaked_images) == (len(STYLES), 0)
    shutil.copytree(drawings, "split/train")
    for name in ("dots/copy.jpg", "rings/copy.jpg", "rings/2.jpg"):
        Path("split/test", name).parent.mkdir(parents=True, exist_ok=True)
        Path("split/train", name).rename(Path("split/test", name))
    found = audit("split", labels=False)
    assert {name for copies in found.duplicates for name in copies.leaked} == {
        "test/dots/copy.jpg",
        "test/rings/copy.jpg",
    }
    assert found.leaked_images == 2


def test_a_wrong_label_is_doubted_even_when_copies_repeat_it(pictures):
    Image.new("RGB", (48, 40), (190, 70, 70)).save(pictures / "blue/wrong.jpg")
    shutil.copy(pictures / "blue/wrong.jpg", pictures / "blue/wrong again.jpg")
    doubts = audit(pictures).label_check.doubts
    assert {(doubt.id, doubt.predicted) for doubt in doubts} == {
        ("blue/wrong.jpg", "red"),
        ("blue/wrong again.jpg", "red"),
    }


def test_a_task_that_cannot_be_run_is_audited_all_the_same(pictures):
    (pictures / "<b>rare").mkdir()
    save_copy(pictures / "red/0.jpg", pictures / "<b>rare/<script>.jpg", 2)
    (pictures / "red/empty.jpg").touch()
    (pictures / "red/cut.jpg").write_bytes((pictures / "red/1.jpg").read_bytes()[:-300])
    found = audit(pictures)
    assert "'<b>rare' (1)" in found.why_no_folds
    assert found.leaked_images is None
    assert [image.id for image in found.damaged] == ["red/cut.jpg", "red/empty.jpg"]
    assert [(each.label, each.images) for each in found.classes if each.too_rare] == [("<b>rare", 1)]
    assert found.duplicates[0].labels_differ
    assert found.label_check.checked == 60
    page = found.report.read_text()
    assert "&lt;script&gt;.jpg" in page
    assert "<script>.jpg" not in page
    assert "<b>rare" not in page


def test_a_folder_without_labels_is_checked_for_damage_and_copies(drawings):
    flat = drawings / "dots"
    (flat / "1994.14").mkdir()
    save_copy(flat / "0.jpg", flat / "1994.14/a.jpg")
    (flat / "cut.jpg").write_bytes((flat / "1.jpg").read_bytes()[:-300])
    (flat / "raw.CR2").touch()
    assert "dots: 10 images without labels" in cli("audit", flat, "--out", flat / "audit.html").stdout
    found = audit(flat, out=flat / "audit.html", model=UNREACHABLE)
    assert (found.classes, found.label_check, found.leaked_images) == ([], None, None)
    assert [image.id for image in found.damaged] == ["cut.jpg"]
    assert [copies.ids for copies in found.duplicates] == [["0.jpg", "1994.14/a.jpg"]]
    assert [each.file for each in found.skipped] == ["raw.CR2"]
    assert "Class balance" not in found.report.read_text()


def test_loose_images_beside_class_folders_are_named_as_skipped(pictures):
    for number in range(70):
        shutil.copy(pictures / "red/0.jpg", pictures / f"new-{number}.jpg")
    found = audit(pictures, labels=False)
    assert (found.images, len(found.classes)) == (60, 3)
    assert {each.file for each in found.skipped} == {f"new-{number}.jpg" for number in range(70)}


def test_nothing_but_damaged_files():
    Path("ruins/vases").mkdir(parents=True)
    Path("ruins/vases/a.jpg").touch()
    found = audit("ruins")
    assert (len(found.damaged), found.duplicates, found.label_check) == (1, [], None)


def test_the_rest_is_reported_when_the_weights_do_not_download(pictures):
    shutil.copy(pictures / "red/0.jpg", pictures / "blue/same.jpg")
    found = audit(pictures, model=UNREACHABLE)
    assert len(found.duplicates) == 1
    assert "could not be downloaded" in found.why_no_label_check
    assert "could not be downloaded" in found.report.read_text()


def test_a_long_report_names_every_finding_but_pictures_only_the_first():
    Path("many/a").mkdir(parents=True)
    chance = np.random.default_rng(0)
    for number in range(130):
        Image.fromarray(chance.integers(0, 256, (8, 8, 3), np.uint8)).save(f"many/a/{number}.png")
        shutil.copy(f"many/a/{number}.png", f"many/a/{number}-copy.png")
    page = audit("many", labels=False).report.read_text()
    assert page.count("<img src") == 240
    assert all(f"a/{number}-copy.png" in page for number in range(130))


def test_only_an_earlier_report_is_replaced(pictures):
    assert audit(pictures, labels=False).report == audit(pictures, labels=False).report
    Path("mine.html").write_text("my page")
    for out in ("mine.html", pictures / "red/0.jpg"):
        before = Path(out).read_bytes()
        with pytest.raises(ArtbenchError, match="--out"):
            audit(pictures, out=out)
        assert Path(out).read_bytes() == before


def test_the_command(pictures):
    assert "pictures-audit.html" in cli("audit", pictures, "--no-labels").stdout
    assert json.loads(cli("audit", pictures, "--no-labels", "--json").stdout)["leaked_images"] == 0


def test_copies_among_watercolours_that_look_alike(real_data):
    files = random.Random(2).sample(sorted((real_data / "usda-watercolors/data/images").glob("*.jpg")), 400)
    Path("usda/fruit").mkdir(parents=True)
    for file in files:
        shutil.copy(file, "usda/fruit")
    for file in files[:30]:
        save_copy(file, f"usda/fruit/copy-{file.name}")
    assert sets_in("usda") == {frozenset({f"fruit/{file.name}", f"fruit/copy-{file.name}"}) for file in files[:30]}


def test_a_folder_is_refused_as_the_report(drawings):
    Path("report.html").mkdir()
    with pytest.raises(ArtbenchError, match="is a folder"):
        audit(drawings, out="report.html")
