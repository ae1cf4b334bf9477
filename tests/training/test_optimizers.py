"""Optimizers that need names or a closure, and the settings that act on an optimizer."""

import copy
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from torch import nn
from torch.nn import functional

import artbench
from artbench import ArtbenchError
from artbench.plugins.registry import find_model, find_optimizer
from artbench.regimes import REGIMES
from artbench.training.checkpoints import Checkpoint
from artbench.training.devices import CPU, Device
from artbench.training.identity import identify_optimizer
from artbench.training.loop import Training
from artbench.training.networks import ModelBuilder, classifier
from support import TINY
from training import own_optimizers
from training.own_optimizers import own_optimizer
from training.test_loop import noise


def training(optimizer, network=None, data=None, **changes):
    torch.manual_seed(0)
    plain = {"lr": 0.1, "flip": False, "rotation_degrees": 0, "label_smoothing": 0, "min_epoch_steps": 0}
    recipe = replace(REGIMES["ft"].recipe(), **plain | changes)
    data = replace(data or noise()[0], optimizer=find_optimizer(optimizer).spec)
    return Training(network or nn.Linear(30, 3), recipe, data)


def test_they_pass_plugin_check():
    report = artbench.check_plugin(own_optimizers.__file__, device="cpu")
    assert [check for check in report.checks if not check.passed] == []
    assert sum(check.name == "saving and restoring" for check in report.checks) == 3


@pytest.mark.parametrize("name", ["lbfgs", "sam", "layerwise"])
@pytest.mark.parametrize("regime", ["ots", "ft"])
def test_they_learn_in_a_run(run_tiny, name, regime):
    result = run_tiny(optimizer=own_optimizer(name), regime=regime, fold=0, max_epochs=2)
    assert result.metrics.accuracy.mean > 0.7


@pytest.mark.parametrize(("name", "variable"), [("sam", "SAM_RADIUS"), ("layerwise", "LAYER_DECAY")])
def test_their_settings_are_part_of_their_identity(name, variable, monkeypatch):
    optimizer = find_optimizer(own_optimizer(name))
    before = identify_optimizer(optimizer)
    assert identify_optimizer(optimizer) == before
    monkeypatch.setenv(variable, "0.2")
    assert identify_optimizer(optimizer) != before


def test_names_are_the_models_own_and_weight_decay_spares_exempt_groups():
    network = classifier(ModelBuilder.of(find_model(TINY).spec, 32, pretrained=True), 3, 0, CPU)
    groups = training(own_optimizer("layerwise"), network, weight_decay=0.3).optimizer.param_groups
    assert [(*group["param_names"], group["lr"], group["weight_decay"]) for group in groups] == [
        *[("encoder.0.weight", 0.05, 0.3), ("encoder.0.bias", 0.05, 0)],
        *[("encoder.1.weight", 0.05, 0.3), ("encoder.1.bias", 0.05, 0)],
        *[("head.weight", 0.1, 0.3), ("head.bias", 0.1, 0)],
    ]
    assert training(own_optimizer("layerwise")).optimizer.param_groups[0]["param_names"] == ["head.weight"]


def test_weight_decay_replaces_the_optimizers_own_or_is_refused():
    assert training("adamw", weight_decay=0).optimizer.param_groups[0]["weight_decay"] == 0
    assert training("adam", weight_decay=0.2).optimizer.param_groups[0]["weight_decay"] == 0.2
    with pytest.raises(ArtbenchError, match="no weight decay"):
        training("optimistic-adam", weight_decay=0.2)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_step_of_lbfgs_is_torchs_own_whatever_the_loss_scale(precision):
    data, features = noise()
    ours = training(own_optimizer("lbfgs"), data=replace(data, device=Device(CPU.target, precision)), lr=1)
    network, rows = copy.deepcopy(ours.network), torch.from_numpy(data.train)
    optimizer = own_optimizers.lbfgs(network.parameters(), 1)

    def closure():
        optimizer.zero_grad()
        loss = functional.cross_entropy(network(features[rows]), torch.from_numpy(data.labels)[rows])
        loss.backward()
        return loss.detach()

    optimizer.step(closure)
    ours.step(ours.data.inputs(rows), rows)
    torch.testing.assert_close(ours.network.weight, network.weight)


def test_gradients_that_overflow_inside_a_closure_are_taken_again():
    data, weights = replace(noise()[0], device=Device(CPU.target, "fp16")), []
    for factors in iter([]), iter([1, math.inf, math.inf]):
        each = training(own_optimizer("sam"), data=data)
        each.network.weight.register_hook(lambda gradient, factors=factors: gradient * next(factors, 1))
        each.step(each.data.inputs(torch.arange(8)), torch.arange(8))
        weights.append(each.network.weight)
    assert each.scaler.get_scale() == 2**14
    torch.testing.assert_close(*weights)


def test_a_closure_repeats_its_dropout_and_leaves_one_update_in_batch_norm():
    network, masks = nn.Sequential(nn.Linear(30, 20), nn.BatchNorm1d(20), nn.Dropout(0.5), nn.Linear(20, 3)), []
    plain = training("sgd", copy.deepcopy(network))
    network[2].register_forward_hook(lambda module, inputs, outputs: masks.append(outputs == 0))
    for each in plain, training(own_optimizer("lbfgs"), network):
        each.step(each.data.inputs(torch.arange(16)), torch.arange(16))
    assert len(masks) > 2 and all(torch.equal(mask, masks[0]) for mask in masks)
    torch.testing.assert_close(list(network.buffers()), list(plain.network.buffers()))


def test_lbfgs_resumes_with_its_history():
    settings, file = {"batch_size": 8, "patience": None, "lr": 0.1}, Path("state.pt")
    saving = replace(noise()[0], checkpoint=Checkpoint(file, every_step=True))
    training(own_optimizer("lbfgs"), data=saving, max_epochs=2, **settings).run()
    assert Checkpoint(file).load()["steps_into_epoch"] == 5
    resumed = training(own_optimizer("lbfgs"), data=saving, max_epochs=4, **settings).run()
    assert resumed.validation_loss == training(own_optimizer("lbfgs"), max_epochs=4, **settings).run().validation_loss


def rates(**changes):
    each, seen = training("sgd", batch_size=20, patience=None, **changes), []
    each.optimizer.register_step_pre_hook(lambda optimizer, *_: seen.append(optimizer.param_groups[0]["lr"]))
    each.run()
    return seen


def test_the_rate_warms_up_and_then_follows_its_schedule():
    warmup = [0.025, 0.05, 0.075, 0.1]
    cosine = [0.1, 0.0853553, 0.05, 0.0146447]
    assert rates(schedule="cosine", warmup_epochs=2, max_epochs=4) == pytest.approx(warmup + cosine, abs=1e-6)
    assert set(rates(schedule="constant", max_epochs=40)) == {0.1}
    on_plateaus = rates(warmup_epochs=2, max_epochs=40)
    assert on_plateaus[:5] == pytest.approx([*warmup, 0.1]) and on_plateaus[-1] < 0.011


def lopsided():
    data, features = noise(train=200)
    keep = (data.labels[data.train] != 0) | (data.train % 8 == 0)
    return replace(data, train=data.train[keep], balanced=True), features


def test_balanced_weights_in_the_loop_are_torchs_class_weights():
    data, features = lopsided()
    each, labels = training("sgd", data=data, batch_size=500, max_epochs=1), torch.from_numpy(data.labels)

    def loss(network, rows):
        return functional.cross_entropy(network(features[rows]), labels[rows], 1 / labels[rows].bincount()).item()

    before = loss(each.network, data.train)
    history = each.run()
    assert history.train_loss == pytest.approx([before], rel=1e-5)
    assert history.validation_loss == pytest.approx([loss(each.network, data.validation)], rel=1e-5)


def test_balanced_weights_in_the_probe_are_scikit_learns():
    data, features = lopsided()
    fit = REGIMES["probe"].learn(replace(REGIMES["probe"].recipe(), probe_strengths=(0.1,)), data)
    rows = data.train_and_validation
    scaled = StandardScaler().fit_transform(features[rows])
    theirs = LogisticRegression(C=0.1, class_weight="balanced").fit(scaled, data.labels[rows])
    np.testing.assert_allclose(fit.network(features[rows]).softmax(1), theirs.predict_proba(scaled), atol=2e-3)
