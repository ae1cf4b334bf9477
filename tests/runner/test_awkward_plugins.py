from pathlib import Path

import pytest

import artbench
from artbench import ArtbenchError

FILE = Path(__file__).with_name("awkward_plugins.py")


@pytest.fixture
def probe(run_tiny):
    return lambda name, **options: run_tiny(model=f"{FILE}:{name}", regime="probe", **options)


def test_a_sibling_that_differs_only_on_real_images_has_its_own_features(probe):
    plain, grey = probe("plain"), probe("grey")
    artbench.clear_cache()
    assert probe("grey", out="alone").predictions_digest == grey.predictions_digest
    assert grey.metrics.accuracy.mean < 0.6 < 0.9 < plain.metrics.accuracy.mean


def test_a_setting_that_shows_only_on_real_images_misses_the_cache(probe, monkeypatch):
    plain = probe("grey-by-setting")
    monkeypatch.setenv("GREY", "yes")
    assert probe("grey-by-setting").predictions_digest == probe("grey").predictions_digest != plain.predictions_digest
    monkeypatch.delenv("GREY")
    assert probe("grey-by-setting").path == plain.path


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("loaded-once", "Two builds .* share weight"),
        ("sharing-storage", "Two builds .* share weight"),
        ("copying-back", "no longer has the weights"),
    ],
)
def test_no_fold_starts_from_the_one_before(run_tiny, name, cause):
    with pytest.raises(ArtbenchError, match=cause):
        run_tiny(model=f"{FILE}:{name}", regime="ft", max_epochs=1)


def test_a_network_that_is_loaded_once_may_be_frozen_but_fails_the_check(probe):
    assert probe("loaded-once").predictions_digest == probe("plain").predictions_digest
    failed = [check.name for check in artbench.check_plugin(f"{FILE}:loaded-once").checks if not check.passed]
    assert "a new network from each build" in failed


@pytest.mark.parametrize("regime", ["ots", "ft"])
@pytest.mark.parametrize(
    ("name", "cause"), [("random", "other features each time"), ("centred", "others in its batch")]
)
def test_features_that_depend_on_chance_or_the_batch_are_refused(run_tiny, name, cause, regime):
    with pytest.raises(ArtbenchError, match=cause):
        run_tiny(model=f"{FILE}:{name}", regime=regime)


@pytest.mark.parametrize("name", ["decay", "hidden-decay"])
def test_an_optimizer_with_other_settings_makes_a_new_run(run_tiny, monkeypatch, name):
    def run(decay, **options):
        monkeypatch.setenv("DECAY", decay)
        return run_tiny(optimizer=f"{FILE}:{name}", fold=0, **options)

    first, second = run("0"), run("10")
    assert second.folds[0].curves == run("10", out="alone").folds[0].curves != first.folds[0].curves
    assert run("0").path == first.path
