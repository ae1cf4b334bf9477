import shlex
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import artbench
from artbench import ArtbenchError
from artbench.cli.collection import recommend as recommend_command
from artbench.collection.defaults import DEFAULT_FRAMING, DEFAULT_REGIME
from artbench.collection.recommend import answer as answers
from artbench.collection.recommend import command, sampling, search
from artbench.plugins.registry import find_model
from artbench.tasks.samples import Sample
from artbench.training import features
from collection.catalogue import UNREACHABLE, table_of
from support import TINY, cli, write_class_folders

TWIN, BLIND, FLAT = (f"{Path(__file__).with_name('rival_models.py')}:{name}" for name in ("twin", "blind", "flat"))
AS_FIT = {"regime": DEFAULT_REGIME, "set": {"framing": DEFAULT_FRAMING}}


@pytest.fixture
def rates(monkeypatch):
    """Stops the clock, and lets a test say how many images a second each model takes."""
    rates = {}
    for module in (search, command, answers):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: 0.0))
    monkeypatch.setattr(features, "monotonic", lambda: 0.0)
    monkeypatch.setattr(search, "images_per_second", lambda spec, *_: rates.get(spec.name, 1000))
    return rates


def recommend(task, *models, **options):
    return artbench.recommend(task, models=models, device="cpu", **options)


def short(name):
    return name.rpartition(":")[2]


def test_the_best_model_its_ties_and_one_that_does_not_download(pictures, rates, run_tiny):
    answer = recommend(pictures, UNREACHABLE, BLIND, TINY, TWIN)
    assert [(short(each.model), each.tied) for each in answer.tried] == [
        ("tiny", True),
        ("twin", True),
        ("blind", False),
    ]
    assert (answer.model, answer.tried[0].licence) == (answer.tried[0].model, "Apache-2.0")
    assert answer.tried[0].accuracy == run_tiny(**AS_FIT).metrics.accuracy.mean
    [passed] = answer.passed_over
    assert (short(passed.model), passed.cause) == ("unreachable", "failed")
    assert "could not be downloaded" in passed.detail
    fewest = run_tiny(**AS_FIT, fraction=answer.curve[0].fraction)
    assert answer.curve[0].accuracy == pytest.approx(fewest.metrics.accuracy.mean)


def test_a_model_too_slow_for_the_budget_is_passed_over(pictures, rates):
    rates["twin"] = 0.5
    answer = recommend(pictures, TINY, TWIN, BLIND, minutes=1)
    assert [short(each.model) for each in answer.tried] == ["tiny", "blind"]
    assert [(short(each.model), each.cause) for each in answer.passed_over] == [("twin", "time")]
    assert len(recommend(pictures, TINY, TWIN, minutes=3).tried) == 2
    with pytest.raises(ArtbenchError, match=r"twin: it needs about 2 min here"):
        recommend(pictures, TWIN, minutes=1)


def test_a_model_that_runs_past_the_deadline_is_stopped(pictures, rates, monkeypatch):
    monkeypatch.setattr(features, "monotonic", lambda: 61.0)
    answer = recommend(pictures, TINY, BLIND, minutes=1)
    assert [short(each.model) for each in answer.tried] == ["tiny"]
    assert [(short(each.model), each.cause) for each in answer.passed_over] == [("blind", "time")]


def test_a_collection_too_large_for_the_budget_is_sampled(pictures, rates, monkeypatch):
    monkeypatch.setattr(sampling, "MIN_SAMPLE", 10)
    rates["tiny"] = 0.8
    answer = recommend(pictures, TINY, minutes=1)
    assert (answer.sampled, answer.images, answer.images_used) == (True, 60, 30)


def test_a_large_sample_leaves_time_for_a_slower_model(pictures, rates, monkeypatch):
    for name in ("MIN_SAMPLE", "AMPLE_SAMPLE"):
        monkeypatch.setattr(sampling, name, 10)
    rates.update(tiny=2.6, twin=1)  # on all 60 images, tiny takes 40% of the minute and twin more than the whole
    answer = recommend(pictures, TINY, TWIN, minutes=1)
    assert (len(answer.tried), answer.sampled) == (2, True)


def test_a_task_with_pinned_rows_can_be_sampled_and_counts_only_its_tested_images(pictures, rates, monkeypatch):
    monkeypatch.setattr(sampling, "MIN_SAMPLE", 10)
    rates["tiny"] = 0.8
    task = Path("task.toml")
    task.write_text("split = '80/10/10'\n[source]\nkind = 'folder'\npath = 'pictures'\n")
    pins = f"[pins]\ntable = '{table_of(task).digest}'\nclasses = {{ red = 20, green = 20, blue = 20 }}\n"
    task.write_text(task.read_text() + pins)
    answer = recommend(task, TINY, minutes=1)
    assert (answer.sampled, answer.images, answer.images_used) == (True, 60, 15)


def test_a_sample_keeps_the_balance_the_groups_and_the_small_classes():
    sizes = {"large": 4000, "middling": 1000, "small": 12}
    samples = [Sample(f"{label}{n}", label, f"{label}{n // 2}") for label, size in sizes.items() for n in range(size)]
    kept = sampling.sample_of(samples, 0.1)
    assert Counter(sample.label for sample in kept) == {"large": 400, "middling": 100, "small": 12}
    assert set(Counter(sample.group for sample in kept).values()) == {2}


def test_more_labels_help_only_where_the_curve_still_rises(rates):
    plain = write_class_folders(Path("plain"), colours={"red": (250, 0, 0), "blue": (0, 0, 250)})
    answer = recommend(plain, TINY, TWIN)
    assert (answer.more_labels_help, answer.too_few_to_tell) == ("too few to tell", True)
    plenty = write_class_folders(Path("plenty"), 110, colours={"red": (250, 0, 0), "blue": (0, 0, 250)})
    answer = recommend(plenty, TINY, TWIN)
    assert (answer.more_labels_help, answer.too_few_to_tell) == ("no sign", False)
    # Many classes, each a cloud of colours that a few examples do not pin down.
    chance = np.random.default_rng(0)
    for label in range(60):
        Path(f"subtle/{label}").mkdir(parents=True)
        centre = chance.uniform(60, 200, (4, 4, 3))
        for number in range(5):
            pixels = np.tile(centre + chance.normal(0, 24, centre.shape), (8, 8, 1))
            pixels += np.kron(chance.normal(0, 12, (8, 8, 1)), np.ones((4, 4, 1)))  # or they would be near copies
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(f"subtle/{label}/{number}.png")
    answer = recommend("subtle", TINY)
    assert answer.more_labels_help == "yes"
    assert answer.curve[0].accuracy < answer.curve[-1].accuracy


def test_the_first_choices_are_pretrained_models():
    assert all(find_model(name).spec.weights for name in command.FIRST_CHOICES)


@pytest.mark.parametrize(
    ("options", "cause"), [({"minutes": 0}, "--minutes"), ({"models": ["vit_art"]}, "no pretrained weights")]
)
def test_mistakes(pictures, options, cause):
    with pytest.raises(ArtbenchError, match=cause):
        artbench.recommend(pictures, **options)


def test_the_command_answers_in_words(pictures):
    printed = cli("recommend", pictures, "--models", f"{TINY},{TWIN}", "--device", "cpu").stdout
    for words in (
        "too few to tell which model is best. Start with ./tiny_model.py:tiny",
        "Too close to call",
        "Apache-2.0",
        "images a minute",
        "more labels help?",
    ):
        assert words in printed
    assert f"--model {shlex.quote(TINY)}" in printed


def test_the_next_command_keeps_the_folder_of_a_plugin_file(pictures):
    printed = cli("recommend", pictures, "--models", f"{TINY}:tiny", "--device", "cpu").stdout
    assert f"{TINY}:tiny" in shlex.split(printed.splitlines()[-1])


def test_the_whole_object_is_seen_even_by_a_model_with_no_readable_layers(home, rates, capsys):
    chance = np.random.default_rng(0)
    for label, colour in {"red": (250, 0, 0), "blue": (0, 0, 250)}.items():
        Path("swords", label).mkdir(parents=True)
        for number in range(15):
            pixels = chance.integers(0, 256, (32, 96, 3), np.uint8)
            pixels[:, :24] = colour  # outside the central square
            Image.fromarray(pixels).save(f"swords/{label}/{number}.png")
    answer = recommend("swords", FLAT, TINY)
    assert [(each.regime, each.accuracy) for each in answer.tried] == [("probe", 1), ("multilayer", 1)]
    recommend_command("swords", models=[FLAT], device="cpu")
    assert "--regime probe" in capsys.readouterr().out
