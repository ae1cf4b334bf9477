"""`multilayer` and `knn` give what scikit-learn gives for the same definitions."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge as PlainRidge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import artbench
from artbench import ArtbenchError
from artbench.regimes import REGIMES
from artbench.training import fitting
from artbench.training.devices import CPU
from artbench.training.features import Extractor
from artbench.training.fitting import FoldData
from artbench.training.inputs import FeatureInputs
from artbench.training.ridge import Ridge
from collection.labelling.helpers import accuracy, predicted_rows
from support import TINY, write_class_folders

WIDTH = 12


def fold(train, telling=slice(None), classes=3):
    """12 final features and 48 of layers, of which only some tell the classes apart, and one is constant."""
    chance = np.random.default_rng(0)
    labels = chance.choice(classes, train + 300, p=np.arange(1, classes + 1) / sum(range(classes + 1)))
    features = chance.normal(size=(len(labels), 60))
    features[:, telling] += chance.normal(0, 0.6, (classes, 60))[labels][:, telling]
    features = (features * chance.uniform(0.1, 10, 60) + 20).astype(np.float32)
    features[:, -1] = 0.1
    rows, inputs = np.arange(len(labels)), FeatureInputs(features, CPU)
    data = FoldData(
        inputs=inputs, labels=labels, train=rows[:train], validation=rows[train:-200], device=CPU, seed=0, width=WIDTH
    )
    return data, features, rows[-200:]


def learn(regime, data):
    return REGIMES[regime].learn(REGIMES[regime].recipe(), data)


@pytest.mark.parametrize("balanced", [False, True])
@pytest.mark.parametrize("share", [0, 0.25, 1])
@pytest.mark.parametrize("train", [30, 200], ids=["by rows", "by columns"])
def test_the_ridge_is_that_of_the_mixed_blocks(train, share, balanced, monkeypatch):
    monkeypatch.setattr(fitting, "HEAD_BATCH_SIZE", 16)
    data, features, test = fold(train)
    data = replace(data, balanced=balanced)
    weights, plain = data.row_weights(data.train), features[:, :-1].astype(float)
    plain -= np.average(plain[data.train], 0, weights)
    plain /= np.sqrt(np.average(plain[data.train] ** 2, 0, weights))
    plain *= np.sqrt([(1 - share) / WIDTH] * WIDTH + [share / 48] * 47)
    expected = PlainRidge(0.1).fit(plain[data.train], np.eye(3)[data.labels[data.train]], weights).predict(plain[test])
    weight, bias = Ridge(data, data.train).linear_map(share, 0.1)
    np.testing.assert_allclose(features[test] @ weight.T + bias, expected, atol=1e-3)


@pytest.mark.parametrize("train", [30, 200], ids=["by rows", "by columns"])
def test_the_rounds_lead_to_a_linear_svm_for_each_class(train):
    data, features, test = fold(train)
    plain = StandardScaler().fit(features[data.train, :-1]).transform(features[:, :-1].astype(float))
    plain *= np.sqrt([0.5 / WIDTH] * WIDTH + [0.5 / 48] * 47)
    svm = LinearSVC(C=0.5 / 3, intercept_scaling=100, dual=False, tol=1e-8).fit(
        plain[data.train], data.labels[data.train]
    )
    weight, bias = Ridge(data, data.train).linear_map(0.5, 3, hinge_rounds=300)
    np.testing.assert_allclose(
        2 * (features[test] @ weight.T + bias) - 1, svm.decision_function(plain[test]), atol=5e-3
    )


@pytest.mark.parametrize(("telling", "shares"), [(slice(WIDTH), [0, 0.25]), (slice(WIDTH, None), [0.75, 1])])
def test_the_block_that_tells_is_chosen_and_confidences_are_calibrated(telling, shares):
    data, features, test = fold(60, telling)
    fit = learn("multilayer", data)
    confidence, answers = fit.network(torch.from_numpy(features[test])).softmax(1).max(1)
    right = (answers.numpy() == data.labels[test]).mean()
    assert fit.chosen in shares
    assert right > 0.75
    assert confidence.mean().item() == pytest.approx(right, abs=0.06)


def test_the_vote_is_that_of_the_nearest_by_cosine():
    data, features, test = fold(80, classes=2)
    features -= features.mean(0)

    def plain(k, rows):
        return KNeighborsClassifier(int(k), metric="cosine").fit(features[rows], data.labels[rows])

    recipe = replace(REGIMES["knn"].recipe(), neighbours=(1, 3, 9, 21))  # odd, so that no tie is broken
    before, fit = features.copy(), REGIMES["knn"].learn(recipe, data)
    validation = features[data.validation], data.labels[data.validation]
    scores = {k: plain(k, data.train).score(*validation) for k in recipe.neighbours}
    assert {trial.value: trial.validation_accuracy for trial in fit.trials} == pytest.approx(scores)
    assert fit.chosen == max(scores, key=scores.get)
    expected = plain(fit.chosen, data.train_and_validation).predict_proba(features[test])
    np.testing.assert_allclose(fit.network(torch.from_numpy(features[test])).softmax(1), expected, atol=0.02)
    assert np.array_equal(features, before)


def test_a_tie_goes_to_the_class_with_the_nearest_image():
    angles = np.radians([0, 50, 90, 170, 40])
    inputs = FeatureInputs(np.stack([np.cos(angles), np.sin(angles)], 1).astype(np.float32), CPU)
    data = FoldData(
        inputs=inputs, labels=np.arange(4), train=np.arange(3), validation=np.array([3]), device=CPU, seed=0
    )
    vote = REGIMES["knn"].learn(replace(REGIMES["knn"].recipe(), neighbours=(2,)), data).network
    assert vote(inputs(torch.tensor([4])))[0].argsort(descending=True).tolist() == [1, 0, 2, 3]


@pytest.mark.parametrize("regime", ["multilayer", "knn"])
@pytest.mark.parametrize("options", [{}, {"shots": 1}, {"fraction": 0.1}])
def test_five_images_a_class_are_enough(run_tiny, regime, options):
    colours = {"red": (220, 40, 40), "blue": (40, 40, 220), "green": (40, 220, 40)}
    result = run_tiny(task=write_class_folders(Path("few"), 5, colours), regime=regime, **options)
    assert result.metrics.accuracy.mean > 0.8
    assert artbench.verify(result.path).ok


def test_all_frozen_regimes_share_one_pass(run_tiny, monkeypatch):
    seen, extract = [], Extractor.__call__
    monkeypatch.setattr(Extractor, "__call__", lambda self, pixels: seen.extend(pixels) or extract(self, pixels))
    for regime in ("ots", "probe", "knn", "multilayer"):
        run_tiny(regime=regime)
    assert len(seen) == 60


def test_a_model_with_no_feature_map_is_refused_by_multilayer_alone(run_tiny):
    flat = f"{Path(TINY).parent / 'runner' / 'awkward_plugins.py'}:plain"
    assert run_tiny(model=flat, regime="knn").metrics.accuracy.mean > 0.8
    with pytest.raises(ArtbenchError, match=r"No layer of 'plain' gives a feature map.*--regime probe"):
        run_tiny(model=flat, regime="multilayer")
    [check] = [each for each in artbench.check_plugin(flat).checks if each.name == "multilayer"]
    assert check.passed
    assert "multilayer refuses this model" in check.detail


def test_other_layers_are_another_run(run_tiny, monkeypatch):
    layers = 'layers=(encoder[int(__import__("os").environ["LAYER"])],)'
    Path("chosen.py").write_text(Path(TINY).read_text().replace("width=WIDTH", f"width=WIDTH, {layers}"))
    trials = []
    for layer in "02":
        monkeypatch.setenv("LAYER", layer)
        trials.append(run_tiny(model="chosen.py", regime="multilayer", fold=0).folds[0].trials)
    assert trials[0] != trials[1]


def test_a_multilayer_model_file_predicts_and_knn_has_none(pictures):
    fitted = artbench.fit(pictures, TINY, "model.safetensors", regime="multilayer")
    assert accuracy(predicted_rows(fitted.path, pictures)) >= fitted.description.held_out_accuracy > 0.9
    with pytest.raises(ArtbenchError, match="no weights for a model file"):
        artbench.fit(pictures, TINY, "other.safetensors", regime="knn")
