import argparse
import fractions

import pytest
import timm
import torch
from safetensors.torch import save_file

from artbench import ArtbenchError, BuildRequest
from artbench_zoo.networks import Network
from plugins.helpers import assert_same_features, encoder_of, unsettled


def under(prefix, state):
    return {prefix + key: tensor for key, tensor in state.items()}


def headless(state):
    return {key: tensor for key, tensor in state.items() if not key.startswith(("fc.", "head.weight", "head.bias"))}


SAVED = {
    "plain": lambda state: state,
    "headless": headless,
    "data-parallel": lambda state: under("module.", state),
    "compiled": lambda state: under("_orig_mod.", state),
    "timm's script": lambda state: {"state_dict": state, "args": argparse.Namespace(lr=1), "epoch": 3},
    "tutorial": lambda state: {"model_state_dict": state, "optimizer": {"state": {0: {"step": torch.ones(1)}}}},
    "lightning": lambda state: {"state_dict": under("model.backbone.", state) | {"model.top.bias": torch.ones(3)}},
    "own head": lambda state: headless(state) | {"fc.1.weight": torch.ones(3, 4), "head.1.weight": torch.ones(3, 4)},
    "double": lambda state: {key: each.double() if each.is_floating_point() else each for key, each in state.items()},
}


@pytest.mark.parametrize("architecture", ["test_resnet", "test_vit"])
@pytest.mark.parametrize("form", [*SAVED, "safetensors"])
def test_checkpoints_as_people_save_them_give_the_same_features(architecture, form, tmp_path):
    reference = unsettled(timm.create_model(architecture, num_classes=7))
    if form == "safetensors":
        save_file(reference.state_dict(), file := tmp_path / "mine.safetensors")
    else:
        torch.save(SAVED[form](reference.state_dict()), file := tmp_path / "mine.pth.tar")
    reference.reset_classifier(0)
    assert_same_features(encoder_of(f"timm:{architecture}", file, 160), reference, 160)


def test_a_head_is_passed_over_for_a_model_whose_own_weights_have_none(tmp_path):
    reference = timm.create_model("vit_small_patch14_dinov2", img_size=28, num_classes=7)
    torch.save(reference.state_dict(), tmp_path / "tuned.pt")
    reference.reset_classifier(0)
    assert_same_features(encoder_of("dinov2_s", tmp_path / "tuned.pt", 28), reference, 28)


def test_stored_copies_of_computed_buffers_are_passed_over(tmp_path):
    reference = timm.create_model("beit_base_patch16_224", img_size=32, embed_dim=24, num_classes=0)
    buffers = dict(reference.named_buffers())
    assert "blocks.0.attn.k_bias" in buffers.keys() - reference.state_dict().keys()
    torch.save(reference.state_dict() | buffers, tmp_path / "old.pt")
    request = BuildRequest(pretrained=True, image_size=32, checkpoint=tmp_path / "old.pt")
    assert_same_features(Network("beit_base_patch16_224", {"embed_dim": 24})(request).encoder, reference, 32)


def resnet(**arguments):
    return timm.create_model("test_resnet", **arguments).state_dict()


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (lambda: {key: each for key, each in resnet().items() if key != "layer2.0.conv1.weight"}, "lacks 1 of"),
        (lambda: timm.create_model("test_vit").state_dict(), "lacks"),
        (lambda: resnet(layers=(1, 2, 1, 1)), "layers that the encoder lacks, such as layer2.1"),
        (lambda: resnet(channels=(32, 48, 48, 64)), "size mismatch"),
        (lambda: {"student": resnet(), "teacher": resnet()}, "several networks: 'student', 'teacher'"),
        (lambda: {"epoch": 3}, "no tensors"),
        (lambda: timm.create_model("test_resnet"), "unsafe to load"),
        (lambda: {"state_dict": resnet(), "note": fractions.Fraction(1, 2)}, "unsafe to load"),
        (lambda: torch.ones(3), "cannot be read"),
    ],
)
def test_a_checkpoint_that_does_not_fill_the_encoder_exactly_is_refused(saved, message, tmp_path):
    torch.save(saved(), tmp_path / "mine.pt")
    with pytest.raises(ArtbenchError, match=message):
        encoder_of("timm:test_resnet", tmp_path / "mine.pt")


@pytest.mark.parametrize("name", ["cut.pt", "cut.safetensors"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_cut_checkpoint_is_refused(name, share, tmp_path):
    file = tmp_path / name
    (torch.save if name.endswith(".pt") else save_file)(resnet(), file)
    file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
    with pytest.raises(ArtbenchError, match="damaged"):
        encoder_of("timm:test_resnet", file)
