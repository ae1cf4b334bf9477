"""A fault is reported as that of whoever made it."""

import sys
from pathlib import Path

import pytest

import artbench
from artbench.cli.main import main
from artbench.training import loop
from artbench_zoo.networks import Network
from support import TINY


def broken(*arguments, **options):
    raise KeyError("a slip")


@pytest.mark.parametrize("debug", ["", "1"])
def test_a_bug_in_the_training_loop_is_artbenchs_own(pictures, monkeypatch, capsys, debug):
    monkeypatch.setattr(loop, "augment", broken)
    monkeypatch.setattr("artbench.cli.main.calm_garbage_collector", lambda: None)
    monkeypatch.setattr(sys, "argv", ["artbench", "run", "--task", str(pictures), "--model", TINY, "--regime", "ft"])
    monkeypatch.setenv("ARTBENCH_DEBUG", debug)
    with pytest.raises(SystemExit, match="3"):
        main()
    said = capsys.readouterr().err
    assert "artbench itself failed, with KeyError: 'a slip'" in said and "plugin check" not in said
    assert ("Traceback" in said) == bool(debug)


def test_a_bug_in_a_built_in_model_or_in_a_check_is_no_plugins(pictures, monkeypatch):
    monkeypatch.setattr(Network, "create", broken)
    monkeypatch.setattr(loop, "augment", broken)
    with pytest.raises(KeyError):
        artbench.run(pictures, "vit_art", "scratch")
    with pytest.raises(KeyError):
        artbench.check_plugin(TINY)


def test_a_plugin_that_fails_in_training_is_named_with_its_line(run_tiny):
    hook = "    encoder.register_forward_hook(lambda module, *_: 1 / 0 if module.training else None)\n"
    Path("mine.py").write_text(
        Path(TINY).read_text().replace("    if request.checkpoint", hook + "    if request.checkpoint")
    )
    with pytest.raises(artbench.ArtbenchError, match=r"model 'tiny' .* ZeroDivisionError.*mine\.py, line 25"):
        run_tiny(model="mine.py", regime="ft")
