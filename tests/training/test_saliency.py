"""Each method points at the patch that decides the class, and does so because of the weights."""

from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from torch import nn

import artbench
from artbench import BuildRequest, Saliency
from artbench.collection.labelling.model_file import open_model_file
from artbench.plugins.registry import find_model
from artbench.training.networks import ModelBuilder
from artbench.training.saliency import heat_maps
from artbench.training.saved_classifier import encoder_arrays
from artbench_zoo.saliency import saliency_for

SMALL = Path(__file__).parents[1] / "small_networks.py"
CELLS = 3


def write_patched(root, count, picture):
    """Pictures of two classes, each decided by one of nine cells. Returns that cell by file."""
    chance, places = np.random.default_rng([count]), {}
    for number in range(count):
        label, place = "ab"[number % 2], tuple(chance.integers(CELLS, size=2))
        (root / label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture(label, place, chance).astype(np.uint8)).save(root / label / f"{number}.png")
        places[f"{label}/{number}.png"] = place
    return places


def among_decoys(label, place, chance):
    """Every cell has its own hue, and much or little blue. Only the blue of the reddest cell counts.

    Even random networks find a patch that stands out, so this one does not.
    """
    angles = np.insert(chance.permutation(8) + 1, place[0] * CELLS + place[1], 0).reshape(CELLS, CELLS) * 2 * np.pi / 9
    cells = np.stack([np.cos(angles), np.sin(angles), chance.choice([-0.7, 0.7], size=angles.shape)], axis=-1)
    cells[(*place, 2)] = {"a": -0.7, "b": 0.7}[label]
    return (128 + 120 * cells).repeat(16, axis=0).repeat(16, axis=1)


def hit_rate(file, model, places, out):
    explained = artbench.explain(file, "new", out, model=model, device="cpu")
    peaks = {image.file: image.explanations[0].maps[0].peak for image in explained.images}
    return np.mean([(int(y * CELLS), int(x * CELLS)) == places[name] for name, (x, y) in peaks.items()])


def hit_rate_with_random_weights(file, model, places):
    """Over three networks, since one may happen to favour a class's pattern. It overwrites the file's weights."""
    rates = []
    for seed in range(3):
        fitted = open_model_file(file)
        builder = ModelBuilder.of(find_model(model).spec, fitted.description.image_size, pretrained=False)
        fitted.arrays.update(encoder_arrays(builder.build(seed).encoder, builder))
        fitted.save()
        rates.append(hit_rate(file, model, places, f"random-{seed}"))
    return np.mean(rates)


@pytest.mark.parametrize("name", ["cnn", "swin", "vit"])
def test_maps_point_at_the_deciding_patch_until_the_weights_are_randomised(name, tmp_path):
    model = f"{SMALL}:{name}"
    write_patched(tmp_path / "known", 160, among_decoys)
    places = write_patched(tmp_path / "new", 20, among_decoys)
    fitted = artbench.fit(
        "known", model, "m.safetensors", regime="scratch", max_epochs=20, lr=5e-3, batch_size=16, examples=False
    )
    assert fitted.description.held_out_accuracy > 0.9
    trained = hit_rate(fitted.path, model, places, "trained")
    chance = hit_rate_with_random_weights(fitted.path, model, places)
    print(f"{name}: {trained:.0%} on the patch, {chance:.0%} with random weights")
    assert trained >= 0.9
    assert chance <= 0.4


@pytest.mark.slow
@pytest.mark.parametrize(("model", "decoys"), [("resnet18", 12), ("swin_t", 12), ("dinov2_s", 12), ("deit_b_16", 0)])
def test_pretrained_models_find_a_pattern_set_into_a_painting(model, decoys, real_data, tmp_path):
    """Rollout knows nothing of classes, so on a frozen model it cannot tell the pattern from decoys."""
    paintings = sorted((real_data / "wikiart-sample/images").rglob("*.jpg"))
    rows, columns = np.indices((75, 75))
    patterns = {"a": rows // 12 + columns // 12, "b": np.hypot(rows - 37, columns - 37) // 7}

    def in_a_painting(label, place, chance):
        pixels = np.array(Image.open(chance.choice(paintings)).convert("RGB").resize((225, 225)))
        cells = {tuple(chance.integers(CELLS, size=2)): (rows + n % 2 * columns) // (7 + n) for n in range(decoys)}
        if not decoys:  # plain cells as dark and as light as the pattern, so that its brightness does not give it away
            cells = {tuple(chance.integers(CELLS, size=2)): np.full_like(rows, shade) for shade in (0, 1)}
        for (row, column), pattern in (cells | {place: patterns[label]}).items():
            cell = pixels[75 * row :][:75, 75 * column :][:, :75]
            cell[:] = np.where(pattern[..., None] % 2, cell // 4, 255 - cell // 4)
        return pixels

    write_patched(tmp_path / "known", 80 if decoys else 20, in_a_painting)
    places = write_patched(tmp_path / "new", 24, in_a_painting)
    file = artbench.fit("known", model, "m.safetensors", examples=False).path
    trained = hit_rate(file, model, places, "trained")
    chance = hit_rate_with_random_weights(file, model, places)
    print(f"{model}: {trained:.0%} on the patch, {chance:.0%} with random weights")
    assert trained >= 0.75
    assert chance <= 0.4


SMALL_VIT = {"img_size": 32, "patch_size": 8, "embed_dim": 16, "depth": 2, "num_heads": 2, "num_classes": 0}


@pytest.mark.parametrize("architecture", ["deit_tiny_distilled_patch16_224", "beit_base_patch16_224"])
def test_rollout_is_the_same_through_fused_and_plain_attention(architecture):
    torch.manual_seed(0)
    encoder, image = timm.create_model(architecture, **SMALL_VIT).eval(), torch.randn(1, 3, 32, 32)
    for parameter in encoder.parameters():
        nn.init.normal_(parameter, std=0.3)
    saliency, head, maps = saliency_for(encoder), nn.Linear(16, 3), []
    for fused in (True, False):
        for layer in saliency.layers:
            layer.fused_attn = fused
        maps.append(np.array(heat_maps(encoder, head, saliency, image)[1]))
    assert maps[0].shape == (2, 4, 4)
    assert maps[0].max() == 1
    np.testing.assert_allclose(*maps, atol=1e-4)


def test_rollout_through_torchs_own_attention_matches_the_definition():
    from torchvision.models import VisionTransformer

    torch.manual_seed(0)
    encoder, image = VisionTransformer(32, 8, 2, 2, 16, 32).eval(), torch.randn(1, 3, 32, 32)
    encoder.heads = nn.Identity()
    layers, inputs = tuple(block.self_attention for block in encoder.encoder.layers), []
    saliency = Saliency(method="attention-rollout", layers=layers, prefix_tokens=1)
    _, maps = heat_maps(encoder, nn.Linear(16, 3), saliency, image)

    hooks = [layer.register_forward_pre_hook(lambda _, arguments: inputs.append(arguments)) for layer in layers]
    encoder(image)
    for hook in hooks:
        hook.remove()
    heads = (layer(*given, average_attn_weights=False)[1][0] for layer, given in zip(layers, inputs, strict=True))
    first, second = (weights.amax(dim=0) + torch.eye(17) for weights in heads)
    expected = (second @ first)[0, 1:].detach().numpy().reshape(4, 4)
    np.testing.assert_allclose(maps[-1], (expected - expected.min()) / np.ptp(expected), atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", [model.name for model in artbench.list_models() if "/" not in model.name])
def test_every_built_in_model_has_maps(name):
    backbone = find_model(name).spec.build(BuildRequest(pretrained=False, image_size=224))
    encoder, head = backbone.encoder.eval().requires_grad_(False), nn.Linear(backbone.width, 3)
    _, maps = heat_maps(encoder, head, backbone.saliency, torch.randn(1, 3, 224, 224))
    assert len(maps) >= 4
    assert (backbone.saliency.method == "attention-rollout") == ("vit" in name or name.endswith(("_b_16", "_b_32")))
    assert all(grid.shape[0] == grid.shape[1] >= 7 and (grid.min(), grid.max()) == (0, 1) for grid in maps)
