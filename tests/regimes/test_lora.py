import copy

import pytest
import timm
import torch
from safetensors.torch import load_file
from torch import nn

import artbench
from artbench.training.low_rank import add_updates, merge_updates
from collection.labelling.helpers import accuracy, predicted_rows
from support import TINY
from tiny_model import build


def tied():
    first, second = nn.Linear(32, 32), nn.Linear(32, 32)
    second.weight = first.weight
    return nn.Sequential(first, nn.Tanh(), second)


NETWORKS = {
    "grouped": (lambda: nn.Sequential(nn.Conv2d(3, 12, 3, groups=3), nn.Conv2d(12, 12, 3, groups=12)), 2),
    "tied": (tied, 1),
    "attention": (lambda: nn.Sequential(nn.Flatten(1, 2), nn.TransformerEncoderLayer(32, 2, 16, batch_first=True)), 4),
    "beit": (lambda: timm.models.Beit(32, 8, num_classes=0, embed_dim=16, depth=1, num_heads=2, init_values=1.0), 5),
    "swin v2": (
        lambda: timm.models.SwinTransformerV2(32, num_classes=0, embed_dim=8, depths=[1], num_heads=[2], window_size=4),
        7,
    ),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_every_layer_learns_through_its_update_and_merges_into_the_original_network(name):
    torch.manual_seed(0)
    make, layers = NETWORKS[name]
    network, images = make().eval(), torch.randn(2, 3, 32, 32)
    for norm in (layer for layer in network.modules() if isinstance(layer, nn.LayerNorm)):
        nn.init.ones_(norm.weight)  # Swin V2's start at zero, which lets no gradient through
    original = copy.deepcopy(network)
    add_updates(network, rank=2)
    torch.testing.assert_close(network(images), original(images))

    trained = {name: each for name, each in network.named_parameters() if each.requires_grad}
    assert sorted(name.rpartition(".")[2] for name in trained) == ["down"] * layers + ["up"] * layers
    outputs = network(images)
    outputs.backward(torch.randn_like(outputs))
    with torch.no_grad():
        for up in (each for name, each in trained.items() if name.endswith("up")):
            assert up.grad.any()
            up.normal_(0, 0.2)
        updated = network(images)

    merge_updates(network)
    before, merged = original.state_dict(), network.state_dict()
    changes = [merged[name] - before[name] for name in before if not torch.equal(merged[name], before[name])]
    assert len(changes) == layers + (name == "tied")
    assert {int(torch.linalg.matrix_rank(change.flatten(1), atol=1e-5)) for change in changes} == {2}
    original.load_state_dict(merged)
    torch.testing.assert_close(original(images), updated, atol=1e-4, rtol=1e-4)


def test_a_run_has_ten_times_the_rate_of_ft_and_every_regime_counts_what_it_trains(run_tiny):
    results = {name: run_tiny(regime=name, fold=0) for name in ("lora", "ft", "scratch", "ots", "probe")}
    head, whole = 17 * 3, 28 * 16 + 2 * 16 + 17 * 3
    counts = {name: result.trained_parameters for name, result in results.items()}
    assert counts == {"lora": 8 * (27 + 16) + head, "ft": whole, "scratch": whole, "ots": head, "probe": head}
    assert results["lora"].recipe.model_dump() == results["ft"].recipe.model_dump() | {"lr": 1e-3, "rank": 8}
    assert results["lora"].unofficial_reasons == results["ft"].unofficial_reasons
    assert artbench.verify(results["lora"].path).ok


def test_fit_saves_a_merged_network_with_the_statistics_of_the_task(pictures):
    fitted = artbench.fit(pictures, TINY, "lora.safetensors", regime="lora", max_epochs=8, device="cpu")
    assert accuracy(predicted_rows(fitted.path, pictures)) > 0.8
    saved = load_file(fitted.path)
    pretrained = build(artbench.BuildRequest(pretrained=True, image_size=32)).encoder.state_dict()
    changed = {name for name, tensor in pretrained.items() if not torch.equal(saved[f"encoder.{name}"], tensor)}
    assert changed == {"0.weight", "1.running_mean", "1.running_var", "1.num_batches_tracked"}
