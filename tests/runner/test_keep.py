import random
import shutil
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from safetensors.numpy import load_file
from safetensors.torch import save_file
from torch import nn

import artbench
from artbench.regimes import REGIMES
from artbench.runner.options import RunOptions
from artbench.runner.plan import make_plan
from artbench.tasks.loading import load_task
from artbench.training.weights_file import write_weights
from runner.interrupting import run_in_child
from support import TINY, documented
from sweeps.watching import leftovers


def kept_files(out):
    return {file.parts[-2:]: file.read_bytes() for file in Path(out).glob("*/kept/*/*")}


def assert_signed_logits(result):
    signed = result.predictions()
    assert sorted(result.kept.iterdir()) == [result.kept / f"fold-{fold.fold}" for fold in result.folds]
    for fold in result.folds:
        kept, rows = np.load(result.kept / f"fold-{fold.fold}/logits.npz"), signed.folds == fold.fold
        assert kept["ids"].tolist() == np.array(signed.ids)[rows].tolist()
        assert (kept["classes"].tolist(), kept["labels"].tolist()) == (signed.classes, signed.labels[rows].tolist())
        confidence, predicted = torch.from_numpy(kept["logits"]).softmax(1).max(1)
        assert predicted.tolist() == signed.predicted[rows].tolist()
        assert confidence.numpy() == pytest.approx(signed.confidence[rows], abs=2e-6)


@pytest.mark.parametrize("regime", ["ots", "probe", "ft", "scratch", "lora", "knn", "multilayer"])
def test_the_logits_are_those_that_were_signed(regime, run_tiny):
    epochs = {"max_epochs": 1} if REGIMES[regime].uses_optimizer else {}
    result, plain = (run_tiny(regime=regime, fold=[0, 3], keep=keep, out=str(keep), **epochs) for keep in (True, False))
    assert_signed_logits(result)
    assert (result.path.name, result.predictions_digest) == (plain.path.name, plain.predictions_digest)
    assert plain.kept is None and leftovers("True") == []


def test_tuning_keeps_the_head_of_the_chosen_trial(run_tiny, pictures):
    result = run_tiny(tune_lr=True, lr=None, keep=True, optimizer="momentum", fold=[0, 1])
    assert_signed_logits(result)
    assert all(fold.chosen != fold.trials[0].value for fold in result.folds)
    rows = pd.read_parquet(artbench.features(pictures, TINY, "features.parquet", device="cpu").path)
    head, kept = load_file(result.kept / "fold-1/weights.safetensors"), np.load(result.kept / "fold-1/logits.npz")
    features = np.stack(rows[rows.fold == 1].features)
    assert features @ head["weight"].T + head["bias"] == pytest.approx(kept["logits"], abs=1e-4)


@pytest.mark.parametrize("regime", ["ft", "lora"])
def test_the_manuals_example_gives_the_network_that_was_tested(regime, pictures):
    save_file(timm.create_model("test_resnet", num_classes=0).state_dict(), "start.safetensors")
    options = "weights='start.safetensors', fold=0, max_epochs=1, fraction=0.1, device='cpu'"
    options += ", set=dict(image_size=32)"
    changes = [('"demo"', '"pictures"'), ('"ft"', repr(regime))]
    changes += [('model="resnet18"', f'model="timm:test_resnet", {options}')]
    example = documented("results.md", "Logits and weights", *changes, ("resnet18", "test_resnet"))
    result, tested = example["result"], example["tested"]
    size, details = result.recipe.image_size, result.model_details
    data = load_task(make_plan(RunOptions(task=pictures, model=TINY, regime="ots")).task, [size])
    pixels = data.pixels(size).read([data.digests[data.table.ids.index(name)] for name in example["predicted"]])
    images = torch.from_numpy((pixels / 255 - details.mean) / details.std).float().permute(0, 3, 1, 2)
    tolerance = 1e-4 if result.precision == "fp32" else 5e-2
    assert example["network"](images).detach().numpy() == pytest.approx(tested["logits"], abs=tolerance)


def test_tied_and_strided_weights_are_written_whole():
    network = nn.Sequential(nn.Conv2d(3, 3, 2), nn.Conv2d(3, 3, 2)).to(memory_format=torch.channels_last)
    network[1].weight = network[0].weight
    write_weights(Path("weights"), network)
    written = {name: array.tolist() for name, array in load_file("weights").items()}
    assert written == {name: tensor.tolist() for name, tensor in network.state_dict().items()}


def test_a_finished_run_has_them_or_is_refused(run_tiny):
    done = run_tiny(fold=0)
    with pytest.raises(artbench.ArtbenchError, match="finished without --keep"):
        run_tiny(fold=0, keep=True)
    assert run_tiny(fold=0) == done
    kept = run_tiny(fold=0, keep=True, out="other")
    assert run_tiny(fold=0, out="other") == kept == run_tiny(fold=0, keep=True, out="other")
    assert_signed_logits(kept)


@pytest.fixture
def tuned(pictures):
    return {"task": pictures, "model": TINY, "regime": "ots", "device": "cpu", "fold": [0, 1], "keep": True} | {
        "tune_lr": True,
        "max_epochs": 1,
        "batch_size": 64,
    }


def test_kills_change_nothing_that_is_kept(tuned):
    artbench.run(**tuned, out="alone")
    chance, kills = random.Random(0), 0
    # Runs without --keep come between, and leave trials and folds that have no files.
    for keep, moment in [(False, "trial-2.json"), (True, "trial-1.json"), (False, "fold-1/"), (True, "kept")]:
        assert run_in_child(tuned | {"keep": keep}, kill_at=(1, moment))[0] == -signal.SIGKILL
    while (code := run_in_child(tuned, kill_at=(chance.randint(3, 25), "/trial-" if kills % 2 else ".json"))[0]) < 0:
        kills += 1
        assert kills < 100
    assert code == 0 and kills > 1
    assert kept_files("results") == kept_files("alone") != {}
    assert leftovers() == []


def test_a_kill_after_signing_loses_nothing(tuned):
    name = artbench.run(**tuned, out="alone").path.name
    assert run_in_child(tuned, kill_at=(1, f"results/{name}/kept"))[0] == -signal.SIGKILL
    assert artbench.load_result(f"results/{name}").kept is None
    artbench.run(**tuned)
    assert kept_files("results") == kept_files("alone") != {}


def test_other_commands_pass_over_the_files(run_tiny):
    result = run_tiny(keep=True)
    shutil.copytree("results", "plain", ignore=shutil.ignore_patterns("kept"))
    assert [verdict.ok for verdict in artbench.verify("results").results] == [True]
    kept, plain = (artbench.load_results(folder).drop(columns="path") for folder in ("results", "plain"))
    assert kept.equals(plain)
    artbench.build_leaderboard("results", out="site")
    site = {file.name for file in Path("site").rglob("*")}
    assert "result.json" in site and not site & {file.name for file in result.kept.rglob("*")}
