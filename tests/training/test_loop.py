import copy
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn
from torch.nn import functional
from torchvision.transforms.v2 import functional as transforms

from artbench.images.pixel_cache import pixel_store
from artbench.plugins.registry import find_model, find_optimizer
from artbench.regimes import REGIMES
from artbench.runner.cross_validation import CrossValidation
from artbench.runner.job import prepare_job
from artbench.runner.options import RunOptions
from artbench.runner.plan import make_plan
from artbench.training.devices import CPU, Device
from artbench.training.fitting import FoldData
from artbench.training.identity import state_digest
from artbench.training.inputs import FeatureInputs, augment, draw_transforms
from artbench.training.loop import Training
from artbench.training.networks import ModelBuilder
from support import TINY


def noise(train=40, classes=3):
    chance = np.random.default_rng(0)
    labels = chance.integers(classes, size=train + 30)
    features = (chance.normal(3, 2, (len(labels), 30)) + labels[:, None] * 0.2).astype(np.float32)
    rows, inputs = np.arange(len(labels)), FeatureInputs(features, CPU)
    data = FoldData(inputs=inputs, labels=labels, train=rows[:train], validation=rows[train:], device=CPU, seed=0)
    return data, torch.from_numpy(features)


def train(data, regime, network=None, **changes):
    torch.manual_seed(0)
    recipe = replace(REGIMES[regime].recipe(), **changes)
    training = Training(network or nn.Linear(30, 3), recipe, replace(data, optimizer=find_optimizer("adam").spec))
    training.run()
    return training


def test_training_stops_ten_epochs_after_the_best_and_keeps_those_weights():
    data, features = noise()
    training = train(data, "ots", lr=0.02, label_smoothing=0.1)
    history = training.history
    outputs, labels = training.network(features[data.validation]), torch.from_numpy(data.labels[data.validation])
    assert history.epochs == history.best_epoch + 10
    assert functional.cross_entropy(outputs, labels, label_smoothing=0.1).item() == pytest.approx(
        min(history.validation_loss)
    )


def test_the_rate_falls_on_a_plateau_down_to_its_floor():
    training = train(noise()[0], "ft", lr=0.02, flip=False, rotation_degrees=0, patience=None, max_epochs=60)
    assert training.optimizer.param_groups[0]["lr"] == 5e-7


@pytest.mark.parametrize(("images", "batches"), [(10, [4, 4, 2]), (9, [4, 4])])
def test_the_last_short_batch_is_kept_unless_it_is_one_image(images, batches):
    network, seen = nn.Linear(30, 3), []
    network.register_forward_hook(lambda module, inputs, _: seen.append(len(inputs[0])) if module.training else None)
    train(noise(images)[0], "ots", network, lr=0.01, batch_size=4, max_epochs=1)
    assert seen == batches * math.ceil(20 / len(batches))


@pytest.mark.parametrize(
    ("regime", "protocol", "images", "steps"),
    [("ots", 2, 76, 38), ("ots", 2, 80, 20), ("ots", 1, 8, 2), ("scratch", 2, 8, 2)],
)
def test_an_epoch_has_whole_passes_and_at_least_twenty_steps(regime, protocol, images, steps):
    recipe = replace(REGIMES[regime].recipe(protocol, lr=0.01), batch_size=4, max_epochs=1)
    training = Training(nn.Linear(30, 3), recipe, replace(noise(images)[0], optimizer=find_optimizer("adam").spec))
    training.run()
    assert training.optimizer.state_dict()["state"][0]["step"] == steps


def test_a_step_that_overflows_in_fp16_is_skipped_and_is_not_divergence():
    data, _ = noise()
    network, factors = nn.Linear(30, 3), iter([1, float("inf")])
    network.register_forward_hook(lambda module, inputs, outputs: outputs * next(factors, 1))
    training = train(
        replace(data, device=Device(CPU.target, "fp16")), "ots", network, lr=0.01, batch_size=8, max_epochs=3
    )
    assert training.history.epochs == 3
    assert training.scaler.get_scale() == 2**15
    assert network.weight.isfinite().all()


def test_augmentation_is_a_flip_and_a_bilinear_rotation_drawn_per_image():
    drawn = draw_transforms(REGIMES["ft"].recipe(), 2000, torch.Generator().manual_seed(0))
    angles, flipped = torch.asin(drawn[:, 1, 0]).rad2deg(), drawn[:, 0, 0] < 0
    assert 9.9 < angles.max() <= 10
    assert -10 <= angles.min() < -9.9
    assert flipped.float().mean() == pytest.approx(0.5, abs=0.04)
    images = torch.rand(6, 3, 32, 32)
    for image, ours, angle, flip in zip(images, augment(images, drawn[:6]), angles, flipped, strict=False):
        expected = transforms.rotate(
            image.flip(-1) if flip else image, angle.item(), transforms.InterpolationMode.BILINEAR
        )
        torch.testing.assert_close(ours, expected, atol=1e-4, rtol=0)
    assert draw_transforms(REGIMES["scratch"].recipe(), 5, torch.Generator()) is None


def test_ots_leaves_weights_and_buffers_untouched(pictures):
    job = prepare_job(make_plan(RunOptions(task=pictures, model=TINY, regime="ots", max_epochs=3)))
    backbone = job.builder.build()
    plain = copy.deepcopy(backbone.encoder).eval()
    job = replace(job, builder=ModelBuilder(replace(job.builder.spec, build=lambda _: backbone), job.builder.request))
    folds = CrossValidation(job, CPU)
    folds.test_fold(0)
    assert state_digest(backbone.encoder) == state_digest(plain)

    images = (torch.from_numpy(pixel_store(32).read(job.data.digests)).permute(0, 3, 1, 2) / 255 - 0.5) / 0.1
    torch.testing.assert_close(folds.inputs(torch.arange(60)), plain(images), atol=1e-5, rtol=1e-4)


def test_ft_trains_every_weight_and_scratch_does_not_start_from_the_pretrained_ones(pictures):
    pretrained = ModelBuilder.of(find_model(TINY).spec, 32, pretrained=True).build().encoder.state_dict()
    distances = {}
    for regime in ("ft", "scratch"):
        job = prepare_job(make_plan(RunOptions(task=pictures, model=TINY, regime=regime, max_epochs=1)))
        network = CrossValidation(job, CPU).test_fold(0).fit.network
        trained = network.encoder.inner.state_dict()
        assert all(
            not torch.equal(trained[name], pretrained[name]) for name in ("0.weight", "1.bias", "1.running_mean")
        )
        distances[regime] = (trained["0.weight"] - pretrained["0.weight"]).abs().max()
    assert distances["ft"] < 24 * 1e-4 < 0.1 < distances["scratch"]


@pytest.mark.parametrize("classes", [2, 3])
def test_the_probe_is_scikit_learns_regression_refitted_on_training_and_validation(classes):
    data, features = noise(train=120, classes=classes)
    fit = REGIMES["probe"].learn(REGIMES["probe"].recipe(), data)
    head, chosen, trials = fit.network, fit.chosen, fit.trials

    def regression(strength, rows):
        return make_pipeline(StandardScaler(), LogisticRegression(C=strength)).fit(features[rows], data.labels[rows])

    validation = features[data.validation], data.labels[data.validation]
    scores = {
        strength: regression(strength, data.train).score(*validation)
        for strength in (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10)
    }
    assert {trial.value: trial.validation_accuracy for trial in trials} == pytest.approx(scores)
    assert chosen == max(scores, key=scores.get)
    np.testing.assert_allclose(
        head(features).softmax(1), regression(chosen, slice(None)).predict_proba(features), atol=2e-3
    )
