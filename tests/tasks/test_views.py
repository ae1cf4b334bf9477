"""Several photographs of one object must not stand on both sides of a fold."""

import random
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
