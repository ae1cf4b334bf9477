import math
import subprocess
import sys

import numpy as np
import pytest
import timm
import torch
import torchvision
from safetensors.torch import save_file
from torch import nn

import artbench
from artbench.base.digests import content_digest
from artbench.plugins.registry import find_model
from artbench.plugins.weights import fetch_weights
from artbench.protocol.recipes import PROTOCOL_VERSION
from artbench.regimes import REGIMES
from artbench.training.devices import CPU
from artbench.training.features import Extractor
from artbench.training.networks import ModelBuilder
from artbench_zoo.downloads import url_weights
from artbench_zoo.models import MODELS
from plugins.helpers import assert_same_features, encoder_of, unsettled
from support import REPOSITORY

SPECS = {spec.name: spec for spec in MODELS}
ON_THE_HUB = [spec.name for spec in MODELS if spec.weights and spec.weights.source.startswith("hf:")]
PINNED = [name for name in ON_THE_HUB if SPECS[name].weights.sha256]
TORCHVISION = {"vit_b_16": "vit_b_16", "convnext_b": "convnext_base"}
PAPER = {
    "vit_b_16": (86_567_656, "https://download.pytorch.org/models/vit_b_16-c867db91.pth"),
    "swin_b": (87_768_224, "hf:timm/swin_base_patch4_window7_224.ms_in22k_ft_in1k"),
    "beit_b_16": (86_530_984, "hf:timm/beit_base_patch16_224.in22k_ft_in22k_in1k"),
    "deit_b_16": (86_567_656, "hf:timm/deit_base_patch16_224.fb_in1k"),
    "vgg19": (143_667_240, "hf:timm/vgg19.tv_in1k"),
    "resnet50": (25_557_032, "hf:timm/resnet50.tv_in1k"),
    "efficientnetv2_m": (53_236_442, "hf:timm/efficientnetv2_rw_m.agc_in1k"),
    "convnext_b": (88_591_464, "https://download.pytorch.org/models/convnext_base-6075fbad.pth"),
}


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def outline(name, size=224):
    with torch.device("meta"):
        return ModelBuilder.of(SPECS[name], size, pretrained=False).build()


@pytest.mark.parametrize("name", PAPER)
def test_the_papers_models_have_their_parameter_counts_and_weights(name):
    backbone = outline(name)
    head = (backbone.width + 1) * 1000
    assert (sum(each.numel() for each in backbone.encoder.parameters()) + head, SPECS[name].weights.source) == PAPER[
        name
    ]


@pytest.mark.parametrize("name", ON_THE_HUB)
def test_what_is_written_out_agrees_with_timm(name):
    spec = SPECS[name]
    config = timm.get_pretrained_cfg(spec.build.architecture)
    assert spec.earlier_weights.get(1, spec.weights).source == f"hf:{config.hf_hub_id}"
    assert (spec.preprocessing.mean, spec.preprocessing.std) == (config.mean, config.std)
    assert spec.weights.licence.lower() == config.license


@pytest.mark.parametrize("name", TORCHVISION)
def test_what_is_written_out_agrees_with_torchvision(name):
    spec, weights = SPECS[name], torchvision.models.get_model_weights(TORCHVISION[name])["IMAGENET1K_V1"]
    assert spec.weights.source == weights.url
    assert weights.url.endswith(f"-{spec.weights.sha256}.pth")
    assert list(spec.preprocessing.mean) == weights.transforms().mean
    assert list(spec.preprocessing.std) == weights.transforms().std


def test_convnext_b_keeps_torchvisions_stochastic_depth():
    with torch.device("meta"):
        original = torchvision.models.convnext_base()
    expected = [layer.p for layer in original.modules() if isinstance(layer, torchvision.ops.StochasticDepth)]
    blocks = [block for stage in outline("convnext_b").encoder.stages for block in stage.blocks]
    assert [getattr(block.drop_path, "drop_prob", 0) for block in blocks] == pytest.approx(expected)


def test_the_wikiart_networks_have_what_their_paper_gives():
    vit, mixer = outline("vit_art", 256).encoder, outline("mixer_art", 256).encoder
    assert {(block.attn.num_heads, block.mlp.drop1.p) for block in vit.blocks} == {(8, 0.2)}
    assert [block.mlp_channels.drop1.p for block in mixer.blocks] == [0.3] * 8


@pytest.mark.parametrize("name", ["vit_art", slow("mixer_art")])
def test_the_wikiart_networks_leave_room_on_an_8_gb_gpu(name):
    """Counts what the backward pass keeps, in a GPU's half precision, and the weights with Adam's state."""
    encoder, kept = encoder_of(name, size=256).train(), {}

    def keep(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    def bytes_kept(batch):
        kept.clear()
        with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor), torch.autocast("cpu"):
            encoder(torch.zeros(batch, 3, 256, 256))
        return sum(kept.values())

    one, two = bytes_kept(1), bytes_kept(2)
    total = one + (two - one) * (REGIMES["scratch"].recipe().batch_size - 1)
    total += 16 * sum(each.numel() for each in encoder.parameters())
    print(f"{name}: {total / 1e9:.2f} GB")
    assert two > one
    assert total < 5e9


def test_listing_imports_neither_torch_nor_timm():
    code = """
import sys, artbench
from artbench.plugins.registry import find_model
artbench.list_models(), artbench.list_optimizers(), artbench.list_plugins(), find_model("timm:resnet18.a1_in1k")
sys.exit(", ".join({"torch", "timm"} & set(sys.modules)) or 0)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_docs_list_every_model_and_optimizer():
    page = (REPOSITORY / "docs" / "models.md").read_text()
    for model in MODELS:
        row = next(line for line in page.splitlines() if line.startswith(f"| `{model.name}` |"))
        if model.weights:
            assert f"| {model.weights.trained_on} | {model.weights.licence} |" in row
    for optimizer in artbench.list_optimizers():
        if "/" not in optimizer.name:
            [row] = [line for line in page.splitlines() if line.startswith(f"| `{optimizer.name}` |")]
            assert list(map(float, row.split("|")[-4:-1])) == list(optimizer.lr.values())


def random_checkpoint(name, folder):
    """A file in the format that the model's own weights have, head included."""
    if name in TORCHVISION:
        torch.save(torchvision.models.get_model(TORCHVISION[name]).state_dict(), file := folder / "random.pth")
    else:
        save_file(timm.create_model(SPECS[name].build.architecture).state_dict(), file := folder / "random.safetensors")
    return file


BATTERY = [("mobilenetv3_l", False), ("vit_art", False)] + [
    slow(name, name in PINNED) for name in SPECS if name != "vit_art"
]


@pytest.mark.parametrize(("name", "real_weights"), BATTERY)
def test_every_model_runs_in_every_regime(name, real_weights, run_briefly, tmp_path):
    spec = SPECS[name]
    file = random_checkpoint(name, tmp_path) if spec.weights and not real_weights else None
    for regime in REGIMES if spec.weights else ["scratch"]:
        if regime == "zero-shot" and not spec.text_side:
            continue
        pretrained = REGIMES[regime].recipe().pretrained
        result = run_briefly(name, regime, weights=file if pretrained else None)
        assert result.recipe.image_size == (224 if pretrained else 252 if "dinov2" in name else 256)
        assert all(math.isfinite(trial.validation_loss) for trial in result.folds[0].trials)
        weights = result.model_details.weights
        if pretrained:
            assert weights.digest == (content_digest(file) if file else spec.weights.sha256)
            assert ("the weights are not the model's declared ones" in result.unofficial_reasons) == bool(file)
        else:
            assert weights is None
    if file:
        file.unlink()


@pytest.mark.slow
# Those with a text side are compared with their own libraries, in zero-shot.
@pytest.mark.parametrize("name", [name for name in PINNED if not SPECS[name].text_side])
def test_real_weights_give_the_features_that_timm_gives(name):
    spec, file = SPECS[name], fetch_weights(find_model(name))
    assert file.stat().st_size == spec.weights.download_bytes
    size = {"img_size": 224} if "dinov2" in name else {}
    reference = timm.create_model(spec.build.architecture, pretrained=True, num_classes=0, **size).eval()
    config = reference.pretrained_cfg
    pixels = np.random.default_rng(0).integers(256, size=(2, 14, 14, 3), dtype=np.uint8).repeat(16, 1).repeat(16, 2)
    images = torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255
    with torch.no_grad():
        expected = reference(torchvision.transforms.Normalize(config["mean"], config["std"])(images)).numpy()
    ours = Extractor(ModelBuilder.of(spec, 224, True, file), CPU)(pixels)
    error = np.abs(ours - expected).max() / np.abs(expected).max()
    print(f"{name}: {error:.1e}")
    assert error < 1e-4


@pytest.mark.parametrize(
    ("name", "original", "head"),
    [
        slow("vit_b_16", "vit_b_16", "heads"),
        slow("convnext_b", "convnext_base", "classifier.2"),
        slow("vgg19", "vgg19", "classifier.6"),
        ("convnext_t", "convnext_tiny", "classifier.2"),
        slow("swin_t", "swin_t", "head"),
    ],
)
def test_torchvisions_checkpoints_give_torchvisions_features(name, original, head, tmp_path):
    reference = unsettled(torchvision.models.get_model(original))
    torch.save(reference.state_dict(), file := tmp_path / "weights.pth")
    reference.set_submodule(head, nn.Identity())
    assert_same_features(encoder_of(name, file), reference)
    file.unlink()


def test_the_older_names_in_torchvisions_vit_files_are_read(tmp_path):
    reference = unsettled(torchvision.models.VisionTransformer(224, 16, 12, 3, 192, 768))
    older = {
        key.replace("mlp.0", "mlp.linear_1").replace("mlp.3", "mlp.linear_2"): tensor
        for key, tensor in reference.state_dict().items()
    }
    torch.save(older, tmp_path / "old.pth")
    reference.heads = nn.Identity()
    assert_same_features(encoder_of("timm:vit_tiny_patch16_224", tmp_path / "old.pth"), reference)


def test_a_model_without_weights_is_refused_in_a_pretrained_regime(run_briefly):
    with pytest.raises(artbench.ArtbenchError, match="--regime scratch"):
        run_briefly("vit_art", "ots")


def test_dinov2_runs_at_the_nearest_multiple_of_its_patch():
    sizes = SPECS["dinov2_s"].preprocessing.sizes
    assert [REGIMES[regime].recipe(PROTOCOL_VERSION, sizes, 1, False).image_size for regime in ("ots", "scratch")] == [
        224,
        252,
    ]


def test_weights_at_a_url_are_checked_against_the_digits_in_their_name(file_server):
    name = f"net-{content_digest(b'weights')[:8]}.pth"
    weights = url_weights(f"{file_server.url}/{name}", licence="MIT", trained_on=None)
    (file_server.root / name).write_bytes(b"other weights")
    with pytest.raises(RuntimeError, match="invalid hash"):
        weights.fetch()
    (file_server.root / name).write_bytes(b"weights")
    assert weights.fetch().read_bytes() == b"weights"
    (file_server.root / name).unlink()
    assert weights.fetch().read_bytes() == b"weights"


def test_another_file_in_torchvisions_cache_is_never_used(file_server, run_briefly):
    cached = file_server.root.parent / "torch" / "hub" / "checkpoints" / "vit_b_16-c867db91.pth"
    cached.parent.mkdir(parents=True)
    cached.write_bytes(b"other weights")
    with pytest.raises(artbench.ArtbenchError, match="instead of c867db91"):
        run_briefly("vit_b_16", "ots")


def test_a_run_stops_if_the_weights_cannot_be_downloaded(file_server, run_briefly, tmp_path):
    with pytest.raises(artbench.ArtbenchError, match=r"weights of swin_b could not be downloaded.*--weights"):
        run_briefly("swin_b", "ft")
    assert not (tmp_path / "results").exists()
