import json
import shutil

import datasets
import pytest

from artbench import ArtbenchError, export_task, prepare_task, show_task
from artbench.images.pixel_cache import pixel_store
from artbench.tasks import export
from artbench.tasks.definition import builtin_tasks, official_task
from artbench.tasks.loading import load_task
from artbench.tasks.lookup import open_task
from fetch.client import digests_by_id
from support import cli

SIZES = {
    "wikiart-21": (80_833, 21, "60/20/20"),
    "wikiart-21-unseen-artists": (80_833, 21, "60/20/20"),
    "wikiart-style": (81_444, 27, "given"),
    "wikiart-genre": (64_992, 10, "given"),
    "wikiart-artist": (19_050, 23, "given"),
    "rijks-type": (9607, 30, "80/10/10"),
    "rijks-material": (7788, 30, "80/10/10"),
    "rijks-artist": (6530, 30, "80/10/10"),
    "rijks-artist-merged": (6530, 26, "80/10/10"),
    "rijks-type-15": (7926, 15, "80/10/10"),
    "usda-artist": (2000, 8, "70/10/20"),
    "usda-fruit": (1798, 14, "70/10/20"),
    "wikiart-small-style": (3300, 11, "70/10/20"),
    "wikiart-small-genre": (2000, 8, "70/10/20"),
    "wikiart-small-artist": (2000, 20, "70/10/20"),
}


@pytest.mark.parametrize("name", SIZES)
def test_a_built_in_task_is_shown_without_a_download(name, home):
    task = show_task(name)
    assert (task.samples, len(task.classes), task.split) == SIZES[name]
    assert task.official_as == name
    assert all([task.description, task.licence, task.citation, task.caveats, task.download_bytes])
    assert set(task.display_names) <= set(task.classes)
    assert not home.exists()


@pytest.mark.parametrize("name", ["rijks-type", "rijks-type-15", "rijks-material", "rijks-artist"])
def test_dutch_classes_have_english_names(name):
    assert builtin_tasks()[name].display_names.keys() == builtin_tasks()[name].pins.classes.keys()


def test_a_task_without_a_pinned_table_pins_the_form_of_its_rows():
    pinned = [task for task in builtin_tasks().values() if task.pins]
    assert all(task.pins.source_rows or (task.pins.table and task.pins.test_rows) for task in pinned)
    assert all(official_task(task.split, task.pins.table or "any", task.pins.classes) is task for task in pinned)


@pytest.fixture
def untidy(pictures):
    """With a damaged file, a copy, and names that need care."""
    (pictures / "red" / "broken.jpg").write_bytes(b"not a picture")
    shutil.copy(pictures / "blue" / "1.jpg", pictures / "blue" / "copy é.jpg")
    (pictures / "green").rename(pictures / "<b>|=007")
    return pictures


def test_show_agrees_with_run(untidy, run_tiny):
    shown, data = json.loads(cli("task", "show", untidy, "--json").stdout), run_tiny(task=untidy).data
    assert shown["classes"] == data.classes == {"<b>|=007": 20, "blue": 21, "red": 20}
    assert (shown["samples"], shown["table_digest"], shown["left_out"]) == (61, data.table_digest, data.left_out)
    assert sum(fold["test"] for fold in shown["folds"]) == 61


def test_classes_can_be_renamed_and_chosen(pictures, tmp_path):
    task = tmp_path / "t.toml"
    start = '[source]\nkind = "folder"\npath = "pictures"\n[selection]\nrename = {blue = "cool", green = "cool"}\n'
    task.write_text(start + 'only_classes = ["cool", "red"]\nmax_per_class = 30')
    assert show_task(task).classes == {"cool": 30, "red": 20}
    task.write_text(start + 'only_classes = ["cool", "rde"]')
    with pytest.raises(ArtbenchError, match="asks for: rde"):
        show_task(task)


def test_prepare_decodes_for_every_regime(pictures):
    prepare_task(pictures)
    digests = digests_by_id(pictures).values()
    assert [pixel_store(size).missing(digests) for size in (224, 256)] == [[], []]


def test_the_disk_is_checked_before_decoding(pictures):
    with pytest.raises(ArtbenchError, match="is free"):
        load_task(open_task(pictures), [10**7])


def test_an_export_has_the_same_digests_in_every_way_of_reading_it(untidy, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "ROW_GROUP_ROWS", 10)
    monkeypatch.setattr(export, "SHARD_BYTES", 25_000)
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    original, out = prepare_task(untidy), export_task(untidy, tmp_path / "out").path
    assert len(list(out.glob("data/*"))) > 1
    assert not any(str(tmp_path).encode() in file.read_bytes() for file in out.rglob("*.*"))
    opened = datasets.load_dataset(str(out), cache_dir=tmp_path / "datasets")
    assert opened["train"].features["label"].names == ["<b>|=007", "blue", "red"]
    assert opened["train"][0]["image"].size == (48, 40)
    for task in (out, out / "artbench.toml", opened, opened["train"].shuffle(seed=1)):
        back = prepare_task(task)
        assert (back.table_digest, back.images_digest) == (original.table_digest, original.images_digest)


@pytest.mark.parametrize(("damage", "message"), [("flip", "checksum is not the one"), ("delete", "lacks files")])
def test_a_damaged_export_is_refused(pictures, tmp_path, damage, message):
    out = export_task(pictures, tmp_path / "out").path
    content = bytearray((shard := out / "data" / "train-00000.parquet").read_bytes())
    content[2000] ^= 1
    shard.write_bytes(content) if damage == "flip" else shard.unlink()
    with pytest.raises(ArtbenchError, match=message):
        prepare_task(out)


def test_an_export_overwrites_nothing(pictures, tmp_path):
    out = export_task(pictures, tmp_path / "out").path
    before = {file: file.read_bytes() for file in out.rglob("*.*")}
    (pictures / "red" / "0.jpg").unlink()
    for occupied in (out, pictures, out / "README.md"):
        with pytest.raises(ArtbenchError, match="holds something else"):
            export_task(pictures, occupied)
    assert {file: file.read_bytes() for file in out.rglob("*.*")} == before


def test_a_dataset_object_runs(pictures, run_tiny):
    files = sorted(pictures.glob("*/*.jpg"))
    columns = {"scan": list(map(str, files)), "colour": [file.parent.name for file in files]}
    dataset = datasets.Dataset.from_dict(columns).cast_column("scan", datasets.Image())
    assert run_tiny(task=dataset).data.classes == {"blue": 20, "green": 20, "red": 20}
    assert sorted(digests_by_id(dataset).values()) == sorted(digests_by_id(pictures).values())
    with pytest.raises(ArtbenchError, match="Which column holds the label: colour, name"):
        show_task(dataset.add_column("name", [file.name for file in files]))
    with pytest.raises(ArtbenchError, match="not streamed"):
        show_task(dataset.to_iterable_dataset())


def test_the_commands_print_for_people(pictures, tmp_path):
    assert "pewter" in cli("task", "show", "rijks-material").stdout
    assert "60 images are ready at 224 and 256 pixels" in cli("task", "prepare", pictures).stdout
    assert "pictures: 60 images" in cli("task", "export", pictures, "--out", tmp_path / "out").stdout
