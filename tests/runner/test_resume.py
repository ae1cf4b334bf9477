"""However a run is cut short, it ends with the predictions and curves of one that was left alone."""

import itertools
import random
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import artbench
from artbench.results.store import find_results
from artbench.training import checkpoints
from artbench.training.checkpoints import Checkpoint
from runner.interrupting import cut_short, run_in_child
from support import TINY
from sweeps.watching import leftovers, rigged
from training.own_optimizers import own_optimizer

ONE_PASS = {"min_epoch_steps": 0}
RUNS = {
    "ots": {"regime": "ots", "max_epochs": 6, "batch_size": 16},
    # At this rate the schedule steps down, and patience ends the run.
    "ft": {"regime": "ft", "max_epochs": 40, "lr": 0.5, "fold": 0, "set": {"min_epoch_steps": 3}},
    "tuned": {"regime": "ft", "max_epochs": 2, "tune_lr": True, "optimizer": "momentum", "set": ONE_PASS},
    "lora with settings": {
        "regime": "lora",
        "max_epochs": 3,
        "shots": 6,
        "fold": 0,
        "set": ["schedule=cosine", "warmup_epochs=1", "framing=pad", "class_weights=balanced", "weight_decay=0.1"],
    },
    "closure": {"regime": "ft", "max_epochs": 2, "fold": 0, "optimizer": own_optimizer("sam")},
    "partly diverged": {
        "regime": "ots",
        "max_epochs": 3,
        "tune_lr": True,
        "optimizer": rigged("nan-when-fast"),
        "set": ONE_PASS,
    },
}
SHORT = {"regime": "ft", "max_epochs": 2}


@pytest.fixture
def base(pictures):
    return {"task": pictures, "model": TINY, "device": "cpu", "fold": [0, 1]}


def outcome(out):
    [result] = map(artbench.load_result, find_results(Path(out)))
    return result.predictions_digest, [(fold.chosen, fold.trials, fold.curves) for fold in result.folds]


def left_alone(options, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("ARTBENCH_HOME", str(Path("other-home").absolute()))
        assert run_in_child(options | {"out": "alone"})[0] == 0
    return outcome("alone")


@pytest.mark.parametrize("name", RUNS)
def test_sigkill_at_random_moments(name, base, monkeypatch):
    options, chance, said = base | RUNS[name], random.Random(name), []
    for _ in range(100):
        code, words = run_in_child(options, kill_at=(chance.randint(1, 80), ""))
        said.append(words)
        if code != -signal.SIGKILL:
            break
    assert code == 0, said[-1]
    assert len(said) > 3 and sum("Carrying on from epoch" in words for words in said) >= 2
    assert outcome("results") == left_alone(options, monkeypatch)
    assert leftovers() == []


def test_the_fine_tuned_run_above_is_ended_by_patience(base):
    assert run_in_child(base | RUNS["ft"])[0] == 0
    [result] = map(artbench.load_result, find_results(Path("results")))
    assert not result.folds[0].hit_epoch_cap


@pytest.mark.slow
def test_sigkill_at_every_step_of_writing_the_result(base):
    options = base | {"regime": "ots", "max_epochs": 1, "fold": 0}
    run_in_child(options, kill_at=(1, ".result.lock"))
    shutil.copytree("results", "trained")
    outcomes = []
    for count in itertools.count(1, 2):
        shutil.rmtree("results")
        shutil.copytree("trained", "results")
        code, _ = run_in_child(options, kill_at=(count, ""))
        artbench.run(**options)
        outcomes.append(outcome("results"))
        assert leftovers() == []
        if code == 0:
            break
    assert len(outcomes) > 5 and outcomes == outcomes[:1] * len(outcomes)


def test_the_drafts_of_killed_saves_do_not_pile_up(base):
    for _ in range(3):
        run_in_child(base | SHORT, kill_at=(1, "trial-0.pt"))
        assert len([file for file in leftovers() if file.suffix == ".tmp"]) == 1


@pytest.mark.parametrize(
    ("regime", "files"),
    [("ots", "home/cache/**/*.*"), ("ft", "results/**/*.pt"), ("ft", "results/**/fold-0.json")],
)
def test_truncated_files(regime, files, base, monkeypatch):
    options = base | {"regime": regime, "max_epochs": 4}
    assert run_in_child(options, kill_at=(3, "fold-1/trial-0.pt"))[0] == -signal.SIGKILL
    damaged = [file for file in Path().glob(files) if file.is_file()]
    assert damaged
    for file in damaged:
        cut_short(file)
    code, said = run_in_child(options)
    assert code == 0, said
    assert outcome("results") == left_alone(options, monkeypatch)
    assert leftovers() == []


def test_writes_that_fail_halfway(base, monkeypatch):
    """The limit on a file's size stops first the pixels, and then a checkpoint."""
    options = base | SHORT
    code, said = run_in_child(options, file_size_limit=14_000)
    assert code == 2 and "Cannot write" in said and "pixels" in said
    run_in_child(options, kill_at=(3, "trial-0.pt"))
    code, said = run_in_child(options, file_size_limit=14_000)
    assert code == 2 and "Cannot write" in said and "trial-0.pt" in said
    code, said = run_in_child(options)
    assert code == 0 and "Carrying on from epoch" in said
    assert outcome("results") == left_alone(options, monkeypatch)
    assert leftovers() == []


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=4k", "none", disk]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("This user cannot mount a tmpfs")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_disk_that_fills_up_again_and_again(base, small_disk, monkeypatch):
    options, said = base | SHORT, []
    monkeypatch.setenv("ARTBENCH_HOME", str(small_disk / "home"))
    pixels = 60 * 3 * 224**2 // 1024  # kilobytes, for the search for near copies
    for kilobytes in (4, *(pixels + more for more in (100, 216, 232, 248, 264, 280, 1000))):
        subprocess.run(["mount", "-o", f"remount,size={kilobytes}k", small_disk], check=True)
        code, words = run_in_child(options | {"out": small_disk / "results"})
        said.append(words)
        assert code == 0 or (code == 2 and "Free some space" in words), words
    assert any("trial-0.pt: No space left" in words for words in said)
    assert outcome(small_disk / "results") == left_alone(options, monkeypatch)
    assert leftovers(small_disk / "results") == []


@given(place=st.floats(0, 1, exclude_max=True), flip=st.integers(0, 255))
def test_a_damaged_checkpoint_gives_its_own_state_or_none(tmp_path_factory, place, flip):
    checkpoint = Checkpoint(tmp_path_factory.mktemp("checkpoint") / "state.pt")
    checkpoint.save({"weights": torch.arange(50.0), "step": 3})
    content = bytearray(checkpoint.path.read_bytes())
    content[int(place * len(content))] ^= flip
    checkpoint.path.write_bytes(content)
    state = checkpoint.load()
    assert (state is None and flip) or (state["step"], state["weights"].tolist()) == (3, list(range(50)))


def test_a_checkpoint_in_another_format_is_not_loaded(tmp_path, monkeypatch):
    checkpoint = Checkpoint(tmp_path / "state.pt")
    checkpoint.save({"step": 3})
    assert checkpoint.load() == {"step": 3}
    monkeypatch.setattr(checkpoints, "FORMAT", checkpoints.FORMAT + 1)
    assert checkpoint.load() is None


@pytest.mark.parametrize(("saving_seconds", "seconds_apart"), [(0.1, 60), (3, 150), (60, 600)])
def test_checkpoints_are_spaced_by_their_cost(saving_seconds, seconds_apart, tmp_path, monkeypatch):
    saved = 60 + saving_seconds
    readings = iter([0, 60, saved, saved + seconds_apart - 1, saved + seconds_apart])
    monkeypatch.setattr(checkpoints, "monotonic", lambda: next(readings))
    checkpoint = Checkpoint(tmp_path / "state.pt")
    checkpoint.save({})
    assert [checkpoint.due, checkpoint.due] == [False, True]


def test_a_changed_digit_in_a_finished_fold_trains_it_again(base, monkeypatch):
    options = base | {"regime": "ots", "max_epochs": 1}
    run_in_child(options, kill_at=(1, ".result.lock"))
    [file] = Path("results").rglob("fold-0.json")
    before, _, after = file.read_text().partition('"ranked": [[')
    file.write_text(f'{before}"ranked": [[7{after[1:]}')
    code, said = run_in_child(options)
    assert (code, "Fold 0 is done" in said, "Fold 1 is done" in said) == (0, False, True)
    assert outcome("results") == left_alone(options, monkeypatch)
