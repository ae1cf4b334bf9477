"""Several photographs of one object must not stand on both sides of a fold."""

import random
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import artbench
from artbench.tasks.samples import Sample
from artbench.tasks.views import objects, suggested_views
from support import cli

PIXELS = f"{Path(__file__).parent.parent / 'runner' / 'awkward_plugins.py'}:plain"


def write_objects(pattern, change):
    """Sixty objects with four views each, and labels that nothing in the pictures explains."""
    chance = np.random.default_rng(0)
    for number in range(60):
        picture = np.array(Image.fromarray(chance.integers(40, 215, (8, 8, 3), np.uint8)).resize((96, 96), 3))
        for view in range(4):
            file = Path("objects", pattern.format(label="ab"[number % 2], number=number, view=view))
            file.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(change(picture, chance).clip(0, 255).astype(np.uint8)).save(file)
    return "objects"


def another_exposure(picture, chance):
    return picture * chance.uniform(0.95, 1.05) + chance.normal(0, 2, picture.shape)


def another_view(picture, chance):
    return picture + np.kron(chance.normal(0, 12, (8, 8, 3)), np.ones((12, 12, 1)))


def test_near_copies_are_one_group():
    result = artbench.run(write_objects("{label}/{view}x{number}x.png", another_exposure), PIXELS, "probe")
    assert len(set(result.predictions().groups)) == 60
    assert result.metrics.accuracy.mean < 0.7


@pytest.mark.parametrize(
    ("pattern", "by"), [("{label}/o{number}/{view}.png", "folder"), ("{label}/o{number}_{view}.png", "name")]
)
def test_views_are_pointed_out_and_can_be_grouped(pattern, by):
    task = write_objects(pattern, another_view)
    assert f"--group-by {by}" in cli("run", "--task", task, "--model", PIXELS, "--regime", "probe").stdout
    leaking, grouped = artbench.run(task, PIXELS, "probe"), artbench.run(task, PIXELS, "probe", group_by=by)
    assert (leaking.data.views_by, grouped.data.views_by, grouped.data.group_by) == (by, None, by)
    assert len(set(grouped.predictions().groups)) == 60
    assert grouped.metrics.accuracy.mean < 0.7 < 0.9 < leaking.metrics.accuracy.mean


@pytest.mark.parametrize(
    "names",
    [
        ["vase_12", "vase_12_back", "vase_12-detail2"],
        ["SK-A-4691_recto", "SK-A-4691_verso"],
        ["1976.10a", "1976.10b"],
        ["jug", "jug (2)", "jug copy"],
    ],
)
def test_names_of_views(names):
    samples = [Sample(f"c/{name}.jpg", "c", name) for name in [*names, "vase_13", "vase_13_back"]]
    found = list(objects(samples, "name").values())
    assert len(set(found[:-2])) == 1 and found[0] != found[-1] == found[-2]


@pytest.mark.parametrize(
    "pattern", ["{label}/{number}.jpg", "{label}/IMG_{number}.jpg", "{label}/{label}_{number}.jpg"]
)
@pytest.mark.parametrize("count", [10, 300])
def test_numbered_files_are_no_views(pattern, count):
    numbers = random.Random(0).sample(range(900), 3 * count)
    names = {pattern.format(label="abc"[n % 3], number=number): "abc"[n % 3] for n, number in enumerate(numbers)}
    assert suggested_views([Sample(name, label, name) for name, label in names.items()]) is None


def samples_named(pattern, views):
    return [
        Sample(name, label, name)
        for number, label in enumerate("ab" * 20)
        for view in views
        for name in [f"{label}/{pattern.format(number=number + 50, view=view)}.jpg"]
    ]


@pytest.mark.parametrize(
    ("pattern", "views", "by"),
    [
        ("1994.{number}_{view}", ["overall", "signature", "frame"], "name"),
        ("BK{number}-{view}", ["voor", "achter"], "name"),
        ("o{number}{view}", ["front", "back"], "name"),
        ("o{number}_{view}", ["cam1", "cam2"], "name"),
        ("o{number}_{view}", ["0001", "0002"], "name"),
        ("1994.{number}.{view}", "ab", "name"),
        ("{view}_o{number}", ["recto", "verso"], "name"),
        ("{view}/o{number}", ["front", "back", "left", "right", "top"], "name"),
        ("o{number}/{view}/1", ["front", "details"], "folder"),
    ],
)
def test_the_suggested_grouping_gives_the_objects(pattern, views, by):
    samples = samples_named(pattern, views)
    assert suggested_views(samples) == by
    assert list(Counter(objects(samples, by).values()).values()) == [len(views)] * 40


def test_accession_numbers_of_one_year_are_no_views():
    assert suggested_views(samples_named("19{number}-{view}", [17, 52, 130])) is None


@pytest.mark.parametrize("pattern", ["{}.jpg", "img_{:04}.jpg"])
def test_splits_that_each_number_their_files_hold_no_views(pattern):
    names = [(split, label, pattern.format(n)) for split in ("train", "test") for label in "ab" for n in range(30)]
    samples = [Sample("/".join(name), name[1], "/".join(name), name[0]) for name in names]
    assert suggested_views(samples) is None
    assert len(set(objects(samples, "name").values())) == 120


def test_views_on_both_sides_of_a_given_split_are_counted():
    task = Path(write_objects("train/{label}/o{number}_{view}.png", another_view))
    for file in sorted(task.glob("train/*/*_3.png")):
        (folder := task / "test" / file.parent.name).mkdir(parents=True, exist_ok=True)
        file.rename(folder / file.name)
    assert "A given split moves no image" in cli("run", "--task", task, "--model", PIXELS, "--regime", "probe").stdout
    assert artbench.run(task, PIXELS, "probe", group_by="name").data.seen_test_images == 60


def test_an_export_keeps_the_warning():
    artbench.export_task(write_objects("{label}/o{number}/{view}.png", another_view), "exported")
    assert artbench.run("exported", PIXELS, "probe").data.views_by == "folder"
