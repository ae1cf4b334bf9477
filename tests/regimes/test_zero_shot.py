from pathlib import Path

import pytest

import artbench
from artbench import ArtbenchError
from artbench.results.official import changed_settings, unofficial_reasons
from artbench.tasks.definition import builtin_tasks
from artbench.tasks.loading import load_task
from artbench.tasks.lookup import open_task
from board.forgery import pinned
from support import TINY, cli

WORDS = str(Path(__file__).with_name("colour_words.py"))
SWAPPED = '[display_names]\nred = "green"\ngreen = "red"'


@pytest.fixture
def run(pictures):
    def run(settings="", model=WORDS, regime="zero-shot", **options):
        Path("colours.toml").write_text(f'{settings}\n[source]\nkind = "folder"\npath = "pictures"')
        return artbench.run("colours.toml", model, regime, device="cpu", **options)

    return run


def test_the_answers_come_from_the_display_names_and_not_from_the_labels(run):
    plain, swapped = run(), run(SWAPPED)
    assert plain.metrics.accuracy.mean > 0.9
    assert plain.recipe.prompt == "a picture of {}."
    assert swapped.metrics.confusion["red"] == {
        {"red": "green", "green": "red"}.get(answer, answer): count
        for answer, count in plain.metrics.confusion["red"].items()
    }


def test_it_shares_the_features_of_the_other_frozen_regimes(run, monkeypatch):
    run(regime="probe")
    monkeypatch.delattr("artbench.training.features.Extractor")
    assert run().metrics.accuracy.mean > 0.9


def test_a_prompt_is_recorded_and_its_other_braces_stay_text(run):
    first, second = run(), run('prompt = "{} {0} {name} %s"')
    assert (second.recipe.prompt, second.metrics) == ("{} {0} {name} %s", first.metrics)
    assert second.path != first.path


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ('prompt = "all {}"', None),
        ("", "prompt is a picture of {}., not all {}"),
        (f'prompt = "all {{}}"\n{SWAPPED}', "display_names is"),
    ],
)
def test_only_the_built_in_tasks_own_words_are_official(run, pictures, monkeypatch, settings, reason):
    definition = pinned("colours", load_task(open_task(pictures), [32]).table).model_copy(update={"prompt": "all {}"})
    monkeypatch.setitem(builtin_tasks(), "colours", definition)
    result = run(settings)
    assert [each[: len(reason)] for each in unofficial_reasons(result)] == ([reason] if reason else [])
    assert len(changed_settings(result)) == bool(reason)
    assert artbench.verify(result.path).results[0].ok


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fraction": 0.1}, "no fractions"),
        ({"shots": 5}, "no fractions or shots"),
        ({"set": {"prompt": "a picture"}}, "no place for a class's name"),
        ({"settings": 'prompt = "a picture"'}, "no place for a class's name"),
        ({"settings": '[display_names]\nred = "dark blue"'}, "as the same text"),
        ({"model": "swin_b"}, "swin_b has no text side"),
    ],
)
def test_what_cannot_be_scored_is_refused(run, file_server, options, message):
    with pytest.raises(ArtbenchError, match=message):
        run(**options)


def test_set_overrides_the_tasks_prompt_and_the_run_reproduces(run):
    result = run('prompt = "all {}"\n[display_names]\nred = "dark red"', set={"prompt": "some, {}"})
    assert (result.recipe.prompt, result.recipe.display_names) == ("some, {}", {"red": "dark red"})
    assert artbench.reproduce(result.path, task="colours.toml", model=WORDS, device="cpu").same_answers == 1


def test_there_is_nothing_to_fit(pictures):
    with pytest.raises(ArtbenchError, match="learns no weights"):
        artbench.fit(pictures, WORDS, "model.safetensors", regime="zero-shot")


def test_a_sweep_passes_over_what_does_not_go_together(pictures):
    grid = "--models", WORDS, TINY, "--regimes", "zero-shot", "probe", "--fractions", 1, 0.5
    said = cli("sweep", "--tasks", pictures, *grid, "--dry-run")
    assert "has no text side, which zero-shot needs. Jobs passed over: 1." in " ".join(said.stderr.split())
    report = artbench.sweep(tasks=pictures, models=[WORDS, TINY], regimes=["zero-shot", "probe"], dry_run=True)
    assert [job.regime for job in report.jobs] == ["zero-shot", "probe", "probe"]
    with pytest.raises(ArtbenchError, match="no text side"):
        artbench.sweep(tasks=pictures, models=TINY, regimes="zero-shot", dry_run=True)


def test_every_real_built_in_task_has_a_prompt():
    assert not [
        name for name, task in builtin_tasks().items() if not task.synthetic and "{}" not in (task.prompt or "")
    ]


@pytest.mark.parametrize(("texts", "fault"), [("texts", None), ("texts[1:]", "its module must map features")])
def test_plugin_check_tries_the_text_side(texts, fault):
    code = Path(WORDS).read_text().replace("    import torch\n", f"    import torch\n    texts = {texts}\n")
    Path("mine.py").write_text(code.replace('("red", "green", "blue")', '("0", "1", "2")'))
    [check] = [check for check in artbench.check_plugin("mine.py", device="cpu").checks if check.name == "zero-shot"]
    assert fault in str(check) if fault else check.passed
