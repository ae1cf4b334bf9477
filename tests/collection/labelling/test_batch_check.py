"""The distance and the test of a batch, on simulated features and scores."""

from dataclasses import replace

import numpy as np
import pytest

from artbench.collection.calibration import Scores, distance_limit
from artbench.collection.labelling.batch_check import differences
from artbench.collection.labelling.novelty import Novelty, pair_cosines
from artbench.collection.labelling.suggestions import combined

MIX = np.array([50, 20, 10, 8, 5, 3, 2, 1, 0.5, 0.5]) / 100
LIMIT = 2.054  # which 2% of a normal distribution exceed


def scores(chance, objects, photographs=1, further=0.0, less_sure=0.0, mix=MIX):
    columns = {
        "predicted": chance.choice(len(mix), objects, p=mix),
        "confidence": chance.normal(-less_sure, 1, objects),
        "distance": chance.normal(further, 1, objects),
        "groups": np.arange(objects),
    }
    return Scores(**{name: np.repeat(column, photographs) for name, column in columns.items()})


@pytest.mark.parametrize(("objects", "photographs"), [(1, 1), (3, 1), (10, 1), (100, 1), (30, 3), (5000, 1)])
def test_an_ordinary_batch_is_seldom_refused(objects, photographs):
    chance = np.random.default_rng(0)
    pairs = ((scores(chance, 300, photographs), scores(chance, objects, photographs)) for _ in range(150))
    assert sum(bool(differences(*pair, LIMIT, grouped=False)) for pair in pairs) <= 4


@pytest.mark.parametrize(
    ("change", "found"),
    [({"further": 0.6}, "further"), ({"less_sure": 0.6}, "less sure"), ({"mix": MIX[::-1]}, "proportions")],
)
def test_each_kind_of_difference_is_found(change, found):
    chance = np.random.default_rng(0)
    assert found in differences(scores(chance, 500), scores(chance, 100, **change), LIMIT, grouped=True)[-1]


def test_a_few_strangers_among_ordinary_images_are_found():
    chance = np.random.default_rng(0)
    batch = scores(chance, 40)
    mixed = replace(batch, distance=np.concatenate([np.full(6, 9), np.minimum(batch.distance[6:], 0)]))
    assert differences(scores(chance, 500), mixed, LIMIT, grouped=True) == [
        "15.0% of its images are unlike anything catalogued"
    ]


@pytest.mark.parametrize("change", [{"further": 0.1}, {"further": -1}, {"less_sure": -1}])
def test_a_slight_or_harmless_difference_passes_in_a_large_batch(change):
    chance = np.random.default_rng(0)
    assert differences(scores(chance, 20_000), scores(chance, 20_000, **change), LIMIT, grouped=True) == []


def test_strangers_stand_out_and_one_in_the_catalogue_leaves_no_trace():
    chance = np.random.default_rng(0)
    directions = chance.normal(size=(15, 200))
    features = (chance.normal(size=(2200, 15)) @ directions + chance.normal(size=(2200, 200))).astype(np.float32)
    strangers = chance.normal(0, 4, (50, 200)).astype(np.float32)
    features[0] = 5 * strangers[0]
    novelty = Novelty.of(features, np.arange(2200) // 2, np.arange(200))
    limit = distance_limit(novelty.distances(features[200:1200]))
    assert 0.005 < np.mean(novelty.distances(features[1200:]) > limit) < 0.04
    assert (novelty.distances(np.vstack([strangers, 4 * features[1200:1210]])) > limit).all()
    assert len(novelty.components) == 10
    odd = (features[0] - novelty.mean) * novelty.scale
    assert np.linalg.norm(novelty.components @ odd) < 0.5 * np.linalg.norm(odd)


def test_strangers_that_lie_no_further_out_are_found_by_the_side_that_they_lie_on():
    chance = np.random.default_rng(0)
    held_out, batch = scores(chance, 135), scores(chance, 8)
    cosines = pair_cosines(chance.normal(size=(50, 250)))

    def found(offsets, grouped=True):
        return differences(held_out, batch, LIMIT, grouped=grouped, cosines=cosines, offsets=list(offsets))

    assert found(chance.normal(0.4, 0.9, (8, 250))) == ["its images share traits that the catalogued ones lack"]
    assert not any(found(chance.normal(size=(size, 250))) for size in [0, 1, 2, 5, 8, 100] * 10)
    assert not found(np.repeat(chance.normal(size=(2, 250)), 4, axis=0), grouped=False)  # four views of two objects


def test_a_catalogue_whose_features_are_all_the_same_gives_distances():
    novelty = Novelty.of(np.ones((30, 4), np.float32), np.arange(30), np.arange(30))
    same, other = novelty.distances(np.array([[1, 1, 1, 1], [1, 1, 1, 2]], np.float32))
    assert 0 == same < other < np.inf


def test_photographs_combine_by_their_mean_chances_and_their_greatest_distance():
    chances, distance = combined(np.array([[0.9, 0.1], [1, 0], [0.3, 0.7]]), np.array([1, 2, 5]), np.array([0, 1, 0]))
    assert chances.ravel() == pytest.approx([0.6, 0.4, 1, 0])
    assert distance.tolist() == [5, 2]
