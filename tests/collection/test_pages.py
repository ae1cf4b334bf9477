"""From a catalogue to a better model, by way of each page in real Chromium, alone in an empty folder."""

import shutil
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import expect

import artbench
from collection.catalogue import as_csv
from collection.labelling.helpers import read_csv
from collection.reading_pages import LONG_NAME, alone, check_for_every_reader, download_decisions, enlarged_shape
from small_networks import __file__ as small_networks
from support import TINY

CNN = f"{small_networks}:cnn"
COLOURS = {"red": (200, 60, 60), "blue": (60, 60, 200), "grün": (60, 200, 60)}


def photograph(name, colour):
    """Four times as wide as high, so that a square crop shows."""
    noise = np.random.default_rng(list(name.encode())).normal(COLOURS[colour], 25, (24, 96, 3))
    Image.fromarray(noise.clip(0, 255).astype(np.uint8)).save(Path("photos", name))


def import_catalogue(rows, **options):
    Path("catalogue.csv").write_text(as_csv(rows, ["Object", "File", "Colour"]), "utf-8")
    columns = {"file_column": "File", "label_column": "Colour", "group_column": "Object"}
    return artbench.import_collection("photos", "catalogue.csv", out="colours.toml", **columns, **options)


def fit(model=TINY, **options):
    return artbench.fit("colours.toml", model, "model.safetensors", device="cpu", overwrite=True, **options)


def test_corrections_on_the_pages_reach_the_next_model(open_page):
    Path("photos").mkdir()
    catalogued = {f"1976.{number}": colour for number, colour in enumerate(8 * ["red", "blue"], 1)}
    new = {f"2001.{number}": colour for number, colour in enumerate(["red", "blue", *5 * ["grün"], "red"], 5)}
    for number, colour in (catalogued | new).items():
        photograph(f"{number}.png", colour)
    shutil.copy("photos/1976.10.png", "photos/1976.20.png")
    Path("photos", f"{LONG_NAME}.CR2").touch()
    rows = [[number, f"{number}.png", catalogued.get(number, "")] for number in catalogued | new]
    mistake = ["1976.20", "1976.20.png", "red"]

    page = open_page(alone(artbench.audit(import_catalogue([*rows, mistake]).task, labels=False).report))
    expect(page.locator(".set figcaption")).to_contain_text(["Object 1976.10", "Object 1976.20"])
    for text in ["find the file’s row in colours.labels.csv", f"{LONG_NAME}.CR2"]:
        expect(page.locator("main")).to_contain_text(text)
    assert enlarged_shape(page, "1976.20.png") == 4
    check_for_every_reader(page)
    rows.append([*mistake[:2], "blue"])
    import_catalogue(rows, overwrite=True)
    model = fit()
    assert model.description.classes == {"blue": 9, "red": 8}

    by_catalogue = {"catalogue": "catalogue.csv", "file_column": "File", "id_column": "Object"}
    predicted = artbench.predict(model.path, "photos", "labels.xlsx", model=TINY, **by_catalogue)
    page = open_page(alone(predicted.review_page))
    for number, colour in list(new.items())[:-1]:
        article = page.get_by_role("article", name=number, exact=True)
        if colour == "grün":
            article.get_by_label("Type another label").fill(colour)
            page.keyboard.press("Enter")
        else:
            article.locator(".guesses").get_by_role("button", name=colour).click()
    page.reload()
    expect(page.locator("#counts")).to_contain_text("7 done")
    merged = import_catalogue(rows, reviewed=download_decisions(page), overwrite=True)
    reviewed = {row["file"]: row["label"] for row in read_csv(merged.labels) if row["label_source"] == "reviewer"}
    assert reviewed == {f"{number}.png": colour for number, colour in list(new.items())[:-1]}
    model = fit(CNN, regime="scratch", max_epochs=1)  # one that has layers to draw
    assert model.description.classes == {"blue": 10, "grün": 5, "red": 9}

    photograph(f"{LONG_NAME}.png", "grün")
    explained = artbench.explain(model.path, f"photos/{LONG_NAME}.png", "maps", model=CNN, layers=True)
    page = open_page(alone(explained.page))
    expect(page.locator("figcaption strong")).to_have_text(explained.images[0].explanations[0].label)
    assert [enlarged_shape(page, name) for name in ("photos/Dürer", "at layer 1")] == [4, 1]
    check_for_every_reader(page)
