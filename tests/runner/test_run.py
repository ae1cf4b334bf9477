import csv
import gzip
import hashlib
import io
import json
import os
import random
import shlex
import shutil
import stat
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch

import artbench
from artbench import ArtbenchError
from artbench.regimes import REGIMES
from artbench.runner.cross_validation import CrossValidation
from artbench.tasks.loading import load_task
from artbench.tasks.lookup import open_task
from artbench.tasks.sources.demo import draw
from support import TINY, artbench_command, cli, edit_result, write_class_folders

LEARNING = [name for name, regime in REGIMES.items() if regime.uses_labels]


def quick_training(regime):
    return {"lr": 0.03, "max_epochs": 25 if regime == "scratch" else 3} if REGIMES[regime].uses_optimizer else {}


def prediction_rows(result):
    return list(
        csv.DictReader(io.StringIO(gzip.decompress((result.path / "predictions.csv.gz").read_bytes()).decode()))
    )


@pytest.mark.parametrize("regime", LEARNING)
def test_each_regime_learns_and_repeats_itself_exactly(run_tiny, monkeypatch, regime):
    options = {"regime": regime} | (quick_training(regime))
    first = run_tiny(**options)
    monkeypatch.setenv("ARTBENCH_HOME", "another home")
    second = run_tiny(**options, out="again")
    assert first.metrics.accuracy.mean > 0.8
    assert second.predictions_digest == first.predictions_digest
    assert artbench.verify(first.path).ok


@pytest.mark.skipif(not (torch.cuda.is_available() or torch.backends.mps.is_available()), reason="no GPU")
@pytest.mark.parametrize("regime", LEARNING)
def test_each_regime_learns_on_the_gpu_that_it_chooses(run_tiny, regime):
    result = run_tiny(
        regime=regime,
        device=None,
        **(quick_training(regime)),
    )
    assert "thread" not in result.hardware
    assert result.precision in (("bf16", "fp16") if torch.cuda.is_available() else ("fp32",))
    assert result.metrics.accuracy.mean > 0.8
    assert artbench.verify(result.path).ok


def test_another_seed_changes_the_training_and_not_the_folds(run_tiny):
    first, second = run_tiny(), run_tiny(seed=1)
    assert first.predictions_digest != second.predictions_digest
    assert first.predictions().test_rows_digest() == second.predictions().test_rows_digest()


@pytest.mark.parametrize("regime", ["ots", "ft"])
def test_shuffled_labels_score_at_chance(run_tiny, regime):
    root = write_class_folders(Path("shuffled"), per_class=100)
    files = sorted(root.rglob("*.jpg"))
    for number, file in enumerate(random.Random(0).sample(files, len(files))):
        file.rename(root / ["red", "green", "blue"][number % 3] / f"moved-{number}.jpg")
    assert run_tiny(task=root, regime=regime, lr=0.03).metrics.accuracy.mean == pytest.approx(1 / 3, abs=0.08)


def test_ids_are_relative_paths_and_identical_files_are_tested_together(run_tiny, pictures):
    (pictures / "blue" / "copies").mkdir()
    for number in range(10):
        shutil.copy(pictures / "red" / "0.jpg", pictures / "blue" / "copies" / f"{number}.jpg")
    rows = {row["id"]: row for row in prediction_rows(run_tiny())}
    assert len(rows) == 70
    assert list(rows["red/0.jpg"])[:6] == ["id", "group", "fold", "label", "predicted", "confidence"]
    copies = [rows["red/0.jpg"], *(rows[f"blue/copies/{number}.jpg"] for number in range(10))]
    assert len({(row["group"], row["fold"]) for row in copies}) == 1


def test_damaged_files_are_named_and_left_out_before_folds_are_cut(run_tiny, pictures, capsys):
    clean = run_tiny()
    (pictures / "red" / "cut.jpg").write_bytes((pictures / "red" / "0.jpg").read_bytes()[:-200])
    (pictures / "red" / "empty.png").touch()
    (pictures / "red" / "link.jpg").symlink_to("nowhere")
    (pictures / "red" / "loop").symlink_to("..")
    for junk in ("red/.DS_Store", "red/._0.jpg", "red/Thumbs.db", "__MACOSX/red/0.jpg", ".trash/1.jpg", "notes.txt"):
        (pictures / junk).parent.mkdir(parents=True, exist_ok=True)
        (pictures / junk).write_text("junk")
    for out in ("cold", "warm"):
        result = run_tiny(out=out)
        assert list(result.data.left_out) == ["red/cut.jpg", "red/empty.png", "red/link.jpg"]
        assert "red/cut.jpg" in capsys.readouterr().err
        assert result.predictions_digest == clean.predictions_digest


def test_fixed_rows_keep_a_truncated_image_and_stop_at_one_without_pixels(run_tiny, pictures):
    Path("fixed.toml").write_text(
        'source = {kind = "folder", path = "pictures"}\npins.classes = {red=20, green=20, blue=20}'
    )
    file = pictures / "red" / "3.jpg"
    file.write_bytes(file.read_bytes()[:-200])
    result = run_tiny(task="fixed.toml")
    assert (result.data.samples, result.data.truncated, result.data.left_out) == (60, ["red/3.jpg"], {})
    file.write_bytes(b"")
    with pytest.raises(ArtbenchError, match=r"no pixels: red/3\.jpg"):
        run_tiny(task="fixed.toml")


def test_file_names_give_the_same_ids_on_every_system(pictures):
    (pictures / "red" / "0.jpg").rename(pictures / "red" / "Du\u0308rer.jpg")
    (pictures / "red" / "1.jpg").rename(pictures / "red" / os.fsdecode(b"caf\xe9.jpg"))
    assert {"red/D\u00fcrer.jpg", "red/caf\\xe9.jpg"} <= set(load_task(open_task(pictures), [32]).table.ids)


def test_a_class_whose_files_are_all_damaged_does_not_just_vanish(run_tiny, pictures):
    for file in (pictures / "red").iterdir():
        file.write_bytes(b"")
    with pytest.raises(ArtbenchError, match=r"'red' \(0\)"):
        run_tiny()


def test_data_does_not_replace_a_folder_task(run_tiny):
    with pytest.raises(ArtbenchError, match="its own data"):
        run_tiny(data=write_class_folders(Path("others")))


def test_numpy_numbers_make_the_same_run(run_tiny):
    numbers = {"fold": np.int64(0), "seed": np.int32(1), "max_epochs": 2.0, "fraction": np.float32(0.1)}
    assert run_tiny(**numbers).path == run_tiny(fold=0, seed=1, max_epochs=2, fraction=0.1).path


def test_finished_folds_are_kept_when_a_run_is_cut_short(run_tiny, monkeypatch):
    expected = run_tiny(out="undisturbed")
    begun, train_fold = [], CrossValidation.test_fold

    def stop_in_the_third(self, fold, *arguments):
        begun.append(fold)
        if len(begun) == 3:
            raise KeyboardInterrupt
        return train_fold(self, fold, *arguments)

    monkeypatch.setattr(CrossValidation, "test_fold", stop_in_the_third)
    with pytest.raises(KeyboardInterrupt):
        run_tiny()
    assert run_tiny().predictions_digest == expected.predictions_digest
    assert begun == [0, 1, 2, 2, 3, 4]


def test_a_finished_result_is_returned_as_it_is_and_never_overwritten(run_tiny):
    first = run_tiny()
    content = (first.path / "result.json").read_bytes()
    changes = [{"seed": 1}, {"lr": 0.01}, {"fold": 2}, {"fraction": 0.5}, {"batch_size": 8}, {"tune_lr": True}]
    assert len({first.path, *(run_tiny(**change).path for change in changes)}) == 7
    assert run_tiny().path == first.path
    assert (first.path / "result.json").read_bytes() == content


def test_two_runs_can_share_an_empty_cache_and_home(pictures, home):
    command = ["run", "--task", pictures, "--model", TINY, "--regime", "ots", "--max-epochs", 3, "--json", "--out"]
    runs = [subprocess.Popen(artbench_command(*command, out), stdout=subprocess.PIPE) for out in "ab"]
    first, second = (json.loads(run.communicate()[0]) for run in runs)
    assert (first["predictions_digest"], first["signer"]) == (second["predictions_digest"], second["signer"])
    assert {len(list(store.glob("*.safetensors"))) for store in home.glob("cache/[pf]*/*")} == {1}


def test_a_result_gives_away_no_path_and_its_command_repeats_it(run_tiny, tmp_path):
    result = run_tiny(model=shutil.copy(TINY, tmp_path), fraction=0.56, fold=[3, 1], seed=2)
    text = (result.path / "result.json").read_text()
    assert tmp_path.name not in text
    assert '"/' not in text
    again = json.loads(cli(*shlex.split(result.command)[1:], "--device", "cpu", "--out", "again", "--json").stdout)
    assert again["predictions_digest"] == result.predictions_digest
    assert again == json.loads(next(Path("again").glob("*/result.json")).read_text())


def test_ssh_keygen_accepts_the_signature_and_the_key_is_private(run_tiny, home):
    if not shutil.which("ssh-keygen"):
        pytest.skip("ssh-keygen is not installed")
    result = run_tiny()
    Path("signers").write_text(f"me {result.signer.public_key}\n")
    command = [
        "ssh-keygen",
        "-Y",
        "verify",
        "-f",
        "signers",
        "-I",
        "me",
        "-n",
        "artbench-result",
        "-s",
        result.path / "result.json.sig",
    ]
    content = (result.path / "result.json").read_bytes()
    assert subprocess.run(command, input=content).returncode == 0
    assert subprocess.run(command, input=content + b" ").returncode != 0
    assert stat.S_IMODE((home / "signing_key").stat().st_mode) == 0o600


@pytest.mark.parametrize("sign_again", [False, True])
def test_verify_rejects_an_edited_score(run_tiny, sign_again):
    result = run_tiny()
    edit_result(result.path, lambda result: result["metrics"]["accuracy"].update(mean=0.987), sign_again=sign_again)
    assert ("accuracy" if sign_again else "signature") in cli("verify", result.path, exit_code=1).stdout


@pytest.mark.parametrize("sign_again", [False, True])
def test_verify_rejects_an_edited_prediction(run_tiny, sign_again):
    result = run_tiny()
    rows, text = prediction_rows(result), io.StringIO()
    rows[0]["predicted"], rows[0]["second"] = rows[0]["second"], rows[0]["predicted"]
    csv.writer(text).writerows([rows[0].keys(), *(row.values() for row in rows)])
    (result.path / "predictions.csv.gz").write_bytes(packed := gzip.compress(text.getvalue().encode()))
    if sign_again:
        digest = hashlib.sha256(packed).hexdigest()
        edit_result(result.path, lambda result: result.update(predictions_digest=digest), sign_again=True)
    assert ("confusion" if sign_again else "digest") in cli("verify", result.path, exit_code=1).stdout


def test_the_demo_is_drawn_from_its_seed_and_is_never_official(run_tiny):
    assert draw("rings/1.jpg", 0) == draw("rings/1.jpg", 0) != draw("rings/1.jpg", 1)
    result = run_tiny(task="demo", regime="probe")
    assert (result.data.samples, result.data.synthetic, result.official) == (300, True, False)


def test_only_the_unchanged_protocol_on_a_built_in_task_is_official(run_tiny, real_data):
    usda = {"task": "usda-artist", "data": real_data / "usda-watercolors", "fraction": 0.1}
    assert run_tiny(**usda, regime="probe").official
    changed = run_tiny(**usda | {"fraction": 0.2}, seed=1, fold=0, lr=0.01, batch_size=9)
    assert not changed.official
    assert len(changed.unofficial_reasons) == 6


def test_a_dry_run_downloads_and_writes_nothing(home):
    plan = artbench.run("usda-artist", "resnet18", "ots", dry_run=True)
    assert (plan.samples, plan.data_download_bytes, plan.unofficial_reasons) == (2000, 38_000_000, [])
    assert plan.estimated_seconds > 2000 / plan.images_per_second
    assert not list(home.parent.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "model", "known", "margin"),
    [("usda-artist", "resnet50", 0.653, 0.04), ("wikiart-sample/images", "resnet18", 0.649, 0.025)],
)
def test_real_images_score_as_with_plain_pytorch(real_data, task, model, known, margin):
    place = (
        {"task": task, "data": real_data / "usda-watercolors"} if task == "usda-artist" else {"task": real_data / task}
    )
    assert artbench.run(**place, model=model, regime="ots").metrics.accuracy.mean == pytest.approx(known, abs=margin)
