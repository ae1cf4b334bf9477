import os
import shutil
import sys
import time
from pathlib import Path

import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

import artbench
import tiny_model
from artbench.base import digests
from artbench.base.files import write_atomically
from artbench.base.row_store import RowStore
from artbench.images import decoding
from artbench.plugins.registry import Plugin
from artbench.protocol.recipes import PRETRAINED_SIZE
from artbench.runner.cross_validation import CrossValidation
from artbench.runner.job import prepare_job
from artbench.runner.options import RunOptions
from artbench.runner.plan import make_plan
from artbench_zoo import models
from support import TINY


@pytest.fixture
def computed(monkeypatch):
    """Counts the rows written to each cache since the last look. Files count as settled, so stamps are relied on."""
    monkeypatch.setattr(digests, "SETTLING_NANOSECONDS", 0)
    counts, add = {"pixels": 0, "features": 0}, RowStore.add

    def counting_add(store, keys, rows, notes):
        # Not the pixels in which near copies are looked for, nor the features' second copy beside the layers'.
        if rows.shape[1] != PRETRAINED_SIZE and store._folder.parent.name != "layers":
            counts["pixels" if rows.ndim == 4 else "features"] += len(keys)
        add(store, keys, rows, notes)

    def look():
        seen = counts["pixels"], counts["features"]
        counts.update(pixels=0, features=0)
        return seen

    monkeypatch.setattr(RowStore, "add", counting_add)
    return look


def test_other_fractions_seeds_regimes_and_paths_share_the_work(run_tiny, pictures, computed):
    run_tiny()
    assert computed() == (60, 60)
    run_tiny(fraction=0.32, seed=3)
    run_tiny(regime="probe")
    run_tiny(regime="ft", fold=0, max_epochs=1)
    run_tiny(task=shutil.copytree(pictures, "elsewhere"), model=shutil.copy(TINY, "moved.py"))
    assert computed() == (0, 0)


def test_changed_pixels_under_the_same_name_size_and_date_miss_the_cache(run_tiny, pictures, computed):
    file = pictures / "red" / "extra.bmp"
    Image.new("RGB", (40, 40), "red").save(file)
    before, dates = run_tiny(), file.stat()
    computed()
    Image.new("RGB", (40, 40), "darkred").save(file)
    os.utime(file, ns=(dates.st_atime_ns, dates.st_mtime_ns))
    after = run_tiny()
    assert computed() == (1, 1)
    assert after.data.images_digest != before.data.images_digest
    assert after.path != before.path


def test_changed_weights_under_the_same_name_miss_the_cache(run_tiny, computed):
    seen = set()
    for seed in (1, 2):
        torch.manual_seed(seed)
        save_file(tiny_model.build(artbench.BuildRequest(pretrained=False, image_size=32)).encoder.state_dict(), "w.st")
        seen.add(run_tiny(weights="w.st").model_details.weights.digest)
        assert computed()[1] == 60
    assert len(seen) == 2


@pytest.mark.parametrize(
    ("old", "new"), [("manual_seed(7)", "manual_seed(8)"), ("ReLU", "GELU"), ("0.1, 0.1)", "0.1, 0.2)")]
)
def test_an_edited_model_misses_the_cache(run_tiny, computed, old, new):
    model = Path(shutil.copy(TINY, "model.py"))
    first = run_tiny(model=model)
    computed()
    model.write_text(model.read_text().replace(old, new))
    assert run_tiny(model=model).path != first.path
    assert computed() == (0, 60)


def test_an_edit_in_a_module_that_the_model_imports_misses_the_cache(run_tiny, computed):
    Path("model.py").write_text(Path(TINY).read_text().replace("nn.ReLU()", "nn.LeakyReLU(__import__('slope').SLOPE)"))
    for slope in ("0.1", "0.25"):
        Path("slope.py").write_text(f"SLOPE = {slope}")
        run_tiny(model="model.py")
        del sys.modules["slope"]
        assert computed()[1] == 60


def test_cache_files_that_were_cut_short_are_made_again(run_tiny, home, computed):
    first = run_tiny()
    computed()
    for file in [file for file in (home / "cache").rglob("*") if file.is_file()]:
        os.truncate(file, file.stat().st_size // 2)
    assert run_tiny(out="again").predictions_digest == first.predictions_digest
    assert computed() == (60, 60)


@pytest.mark.parametrize(("part", "regime"), [("features", "ots"), ("pixels", "ft")])
def test_cache_files_that_were_overwritten_in_part_are_made_again(run_tiny, home, part, regime):
    first = run_tiny(regime=regime)
    [shard] = (home / "cache" / part).glob("32-*/*" if part == "pixels" else "*/*")
    shard.write_bytes(shard.read_bytes()[:-2000] + bytes(2000))
    assert run_tiny(regime=regime, out="again").predictions_digest == first.predictions_digest
    assert not shard.exists()


def test_an_edit_that_shows_only_in_training_makes_a_new_run(run_tiny):
    code = Path(TINY).read_text().replace("nn.Dropout(0.1)", "nn.Dropout(rates.DROP)")
    Path("model.py").write_text(code.replace("    import torch\n", "    import torch, rates\n"))
    Path("rates.py").write_text("from deeper import DROP")
    losses = []
    for drop in ("0.1", "0.95"):
        Path("deeper.py").write_text(f"DROP = {drop}")
        losses.append(run_tiny(model="model.py", regime="ft", fold=0).folds[0].curves.train_loss)
    assert losses[0] != losses[1]


def test_old_drafts_of_killed_runs_are_removed_and_fresh_ones_kept(tmp_path):
    for name in (".old.tmp", ".fresh.tmp"):
        (tmp_path / name).touch()
    os.utime(tmp_path / ".old.tmp", (0, 0))
    RowStore(tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == [".fresh.tmp"]


def test_clearing_the_cache_keeps_the_key_and_the_downloads(run_tiny, home):
    first = run_tiny()
    write_atomically(home / "cache" / "downloads" / "archive", b"12345")
    assert artbench.clear_cache().bytes["pixels"] >= 60 * 32 * 32 * 3
    assert {part: size for part, size in artbench.show_cache().bytes.items() if size} == {"downloads": 5}
    assert run_tiny(out="again").signer == first.signer


def test_a_new_comment_or_model_in_the_zoo_renames_no_run_and_another_network_does(pictures, monkeypatch):
    def name():
        return prepare_job(make_plan(RunOptions(task=pictures, model="mixer_art", regime="scratch"))).name

    before = name()
    monkeypatch.setattr(Plugin, "source_digest", "of a zoo with one more line")
    assert name() == before
    [mixer] = [spec for spec in models.MODELS if spec.name == "mixer_art"]
    monkeypatch.setitem(mixer.build.arguments, "proj_drop_rate", 0.5)
    assert name() != before


@pytest.mark.parametrize("command", ["fit", "audit", "recommend", "sweep", "reproduce"])
def test_every_command_recovers_from_a_damaged_cache(run_tiny, pictures, home, command):
    first = run_tiny(regime="probe")
    for shard in (home / "cache").rglob("*.safetensors"):
        shard.write_bytes(shard.read_bytes()[:-2000] + bytes(2000))
    accuracy_of = {
        "fit": lambda: artbench.fit(pictures, TINY, "model.safetensors", overwrite=True).description.held_out_accuracy,
        "audit": lambda: artbench.audit(pictures, model=TINY).label_check.accuracy,
        "recommend": lambda: artbench.recommend(pictures, models=TINY).tried[0].accuracy,
        "sweep": lambda: (
            artbench.sweep(tasks=pictures, models=TINY, regimes="probe", out="again").jobs[0].accuracy.mean
        ),
        "reproduce": lambda: artbench.reproduce(first.path, task=pictures, model=TINY).reproduced,
    }[command]
    accuracy = accuracy_of()
    artbench.clear_cache()
    assert accuracy == accuracy_of() > 0.9


@pytest.mark.parametrize("part", ["pixels", "features"])
def test_a_changed_byte_in_a_header_is_found(run_tiny, home, part):
    options = {"regime": "probe"} if part == "features" else {"regime": "ft", "max_epochs": 1, "fold": 0}
    first = run_tiny(**options)
    for number, (old, new) in enumerate(
        [(b'"index', b'"indeX'), (b'[[\\"', b'[[\\"0'), (b'"U8"', b'"I8"'), (b'"F32"', b'"I32"')]
    ):
        for shard in (home / "cache" / part).glob("*/*"):
            content = shard.read_bytes()
            start = content.find(old)
            shard.write_bytes(content[:start] + new + content[start + len(new) :] if start > 0 else content)
        assert run_tiny(**options, out=str(number)).predictions_digest == first.predictions_digest


@pytest.mark.parametrize("regime", ["ots", "ft"])
def test_the_cache_may_be_cleared_at_every_stage_of_a_run(run_tiny, monkeypatch, regime):
    options = {"regime": regime, "max_epochs": 1, "fold": [0, 1]}
    alone = run_tiny(**options, out="alone")
    for owner, name in (CrossValidation, "__init__"), (CrossValidation, "test_fold"):

        def after_clearing(*arguments, original=getattr(owner, name)):  # noqa: B008
            artbench.clear_cache()
            return original(*arguments)

        monkeypatch.setattr(owner, name, after_clearing)
    assert run_tiny(**options).predictions_digest == alone.predictions_digest


@pytest.mark.parametrize("undone", [False, True])
def test_a_file_that_changes_between_hashing_and_decoding_poisons_nothing(run_tiny, pictures, monkeypatch, undone):
    untouched, decode = shutil.copytree(pictures, "copy/pictures"), decoding.decode
    expected = run_tiny(task=untouched, regime="probe", out="expected").predictions_digest
    artbench.clear_cache()

    def decode_another_picture(file, *how):
        before = file.read_bytes()
        if file.parent.name == "red":
            file.write_bytes((pictures / "blue" / file.name).read_bytes())
        decoded = decode(file, *how)
        if undone and file.parent.name == "red":
            time.sleep(0.02)  # longer than a tick of the file system's clock
            file.write_bytes(before)
        return decoded

    with monkeypatch.context() as patch, pytest.raises(artbench.ArtbenchError, match=r"red/\d+.jpg has changed"):
        patch.setattr(decoding, "decode", decode_another_picture)
        run_tiny(regime="probe")
    assert run_tiny(task=untouched, regime="probe").predictions_digest == expected
