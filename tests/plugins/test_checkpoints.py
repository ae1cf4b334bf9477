import argparse
import collections
import datetime
import fractions
import re
import zipfile
from pathlib import Path

import numpy as np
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


PLAIN_VALUES = {
    "best": np.float64(0.9),
    "history": collections.defaultdict(list, loss=[np.float32(1), np.int64(2), np.bool_(True), np.str_("a")]),
    "random": np.random.RandomState(0).get_state(),
    "args": argparse.Namespace(out=Path("runs"), started=datetime.datetime(2020, 1, 1), torch=torch.__version__),
}
SAVED = {
    "plain": lambda state: state,
    "headless": headless,
    "data-parallel": lambda state: under("module.", state),
    "compiled": lambda state: under("_orig_mod.", state),
    "compiled by block": lambda state: {re.sub(r"\.\d\.", r"\g<0>_orig_mod.", key): state[key] for key in state},
    "plain values": lambda state: {"model": state, **PLAIN_VALUES},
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


def built(architecture, file, key=None, size=160, **arguments):
    request = BuildRequest(pretrained=True, image_size=size, checkpoint=file, checkpoint_key=key)
    return Network(architecture, arguments)(request).encoder


def test_scalars_that_numpy_1_pickled(tmp_path):
    torch.save({"model": (state := resnet()), "best": np.float64(0.9)}, tmp_path / "new.pt")
    with zipfile.ZipFile(tmp_path / "new.pt") as new, zipfile.ZipFile(tmp_path / "old.pt", "w") as old:
        for name in new.namelist():
            old.writestr(name, new.read(name).replace(b"numpy._core.", b"numpy.core."))
    assert b"numpy.core.multiarray" in (tmp_path / "old.pt").read_bytes()
    assert torch.equal(built("test_resnet", tmp_path / "old.pt").conv1[0].weight, state["conv1.0.weight"])


def test_pickled_code_is_named_and_not_run(tmp_path):
    class Callback:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"model": resnet(), "callback": Callback()}, tmp_path / "mine.pt")
    with pytest.raises(ArtbenchError, match=r"io\.open.*unsafe to load"):
        built("test_resnet", tmp_path / "mine.pt")
    assert not (tmp_path / "ran").exists()


def as_dinov2_saves(network):
    """Four blocks in two chunks, under `backbone`, beside the head that it was trained with."""
    state = network.state_dict() | {"mask_token": torch.zeros(1, 24)}
    if "reg_token" in state:
        state["register_tokens"] = state.pop("reg_token")
        state["pos_embed"] = torch.cat([torch.zeros(1, 1, 24), state["pos_embed"]], 1)
    chunked = {re.sub(r"(?<=^blocks\.)\d", lambda n: f"{int(n[0]) // 2}.{n[0]}", key): state[key] for key in state}
    return under("module.backbone.", chunked) | {"dino_head.mlp.0.weight": torch.ones(4, 24)}


@pytest.mark.parametrize("architecture", ["vit_small_patch14_dinov2", "vit_small_patch14_reg4_dinov2"])
def test_dinov2s_student_and_teacher(architecture, tmp_path):
    shape = {"embed_dim": 24, "depth": 4}
    networks = {key: unsettled(timm.create_model(architecture, img_size=28, **shape)) for key in ("student", "teacher")}
    torch.save({key: as_dinov2_saves(network) for key, network in networks.items()}, file := tmp_path / "both.pth")
    for key, network in networks.items():
        assert_same_features(built(architecture, file, key, 28, **shape), network, 28)
    with pytest.raises(ArtbenchError, match=r"layers that the encoder lacks, such as blocks\.3"):
        built(architecture, file, "teacher", 28, embed_dim=24, depth=3)


def test_a_network_that_numbers_its_blocks_twice_is_not_taken_for_chunks(tmp_path):
    reference = unsettled(timm.create_model("test_efficientnet", num_classes=0))
    torch.save(reference.state_dict(), tmp_path / "mine.pt")
    assert_same_features(built("test_efficientnet", tmp_path / "mine.pt"), reference, 160)


@pytest.mark.parametrize(
    ("save", "keys"),
    [
        (lambda one, two: {"student": under("module.", one), "teacher": two}, ["student", "teacher"]),
        (lambda one, two: {"ema": one, "model": two}, ["ema", "model"]),
        (lambda one, two: {"state_dict": under("module.q.", one) | under("module.k.", two)}, ["q", "k"]),
        (lambda one, two: {"model": one | under("ema.", two)}, ["model", "ema"]),
        (lambda one, two: one | under("ema.", two), [".", "ema"]),
    ],
)
def test_each_of_several_networks_is_offered_and_can_be_named(save, keys, tmp_path):
    torch.save(save(*(states := [resnet(), resnet()])), file := tmp_path / "both.pt")
    for wrong, cause in [(None, "several networks"), ("other", "no network named 'other'")]:
        with pytest.raises(ArtbenchError, match=cause) as refusal:
            built("test_resnet", file, wrong)
        assert all(f"--weights {file}:{key}" in refusal.value.remedy for key in keys)
    for key, state in zip(keys, states, strict=True):
        assert torch.equal(built("test_resnet", file, key).conv1[0].weight, state["conv1.0.weight"])


@pytest.mark.parametrize(("plain", "average"), [("state_dict", "state_dict_ema"), ("model", "model_ema")])
def test_timms_moving_average_is_taken_unless_the_other_is_named(plain, average, tmp_path):
    torch.save(saved := {plain: resnet(), average: resnet()}, file := tmp_path / "both.pt")
    for key, entry in [(None, average), (plain, plain)]:
        assert torch.equal(built("test_resnet", file, key).conv1[0].weight, saved[entry]["conv1.0.weight"])


def test_networks_in_names_that_timm_converts_can_be_named_too(tmp_path):
    def original(state):
        renames = {r"stem\.": "downsample_layers.0.", r"stages\.(\d)\.downsample": r"downsample_layers.\1"}
        renames |= {r"\.blocks": "", "conv_dw": "dwconv", r"mlp\.fc": "pwconv", r"head\.norm": "norm"}
        for pattern, replacement in renames.items():
            state = {re.sub(pattern, replacement, key): tensor for key, tensor in state.items()}
        return under("module.", state)

    one, two = (unsettled(timm.create_model("test_convnext", num_classes=0)) for _ in range(2))
    torch.save({"model": original(one.state_dict()), "ema": original(two.state_dict())}, file := tmp_path / "both.pt")
    assert_same_features(built("test_convnext", file, "ema"), two, 160)
    assert_same_features(built("test_convnext", file, "model"), one, 160)
    with pytest.raises(ArtbenchError, match="several networks: 'ema', 'model'"):
        built("test_convnext", file)
