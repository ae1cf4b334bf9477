"""`hf:` and `open_clip:` models, on a loopback Hub."""

import importlib.metadata
import json
import os
import shutil
import subprocess
import sys
from functools import partial

import open_clip
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import artbench
from artbench import ArtbenchError
from artbench.plugins.registry import find_model, pinned_name
from artbench.plugins.weights import fetch_weights
from artbench.regimes import REGIMES
from artbench.training.identity import identify_builtin
from artbench.training.networks import ModelBuilder
from plugins.helpers import unsettled
from plugins.hub_models import MEAN, SIZE, STD, publish, tokenizer

HF, OPEN_CLIP = "hf:museum/tiny", "open_clip:Tiny/art"
IMAGES = torch.randn(2, 3, SIZE, SIZE, generator=torch.Generator().manual_seed(0))
TEXTS = ["a picture of red .", "blue", "a green picture"]
assert_close = partial(torch.testing.assert_close, atol=1e-4, rtol=1e-4)


def builder_of(name):
    model = find_model(name)
    return ModelBuilder.of(model.spec, SIZE, True, fetch_weights(model)).with_digest()


def features_of(name):
    builder = builder_of(name)
    return builder.sample_features(builder.build(), IMAGES)


def edit_config(server, **changes):
    file = server.root / "museum/tiny/config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


@pytest.fixture(autouse=True)
def _new_hub_client(monkeypatch):
    """transformers keeps one, which would go on asking an earlier test's server."""
    monkeypatch.setattr("transformers.utils.hub._hf_api", None)


@pytest.fixture
def open_clip_model(file_server, monkeypatch):
    """Its weights were trained with QuickGELU, which only its tag says."""
    config = {
        "embed_dim": 12,
        "vision_cfg": {"image_size": SIZE, "layers": 2, "width": 16, "head_width": 8, "patch_size": 8},
        "text_cfg": {"width": 8, "heads": 2, "layers": 1},
    }
    entry = {"hf_hub": "museum/clip/", "mean": MEAN, "std": STD, "quick_gelu": True}
    monkeypatch.setitem(open_clip.factory._MODEL_CONFIGS, "Tiny", config)
    monkeypatch.setitem(open_clip.pretrained._PRETRAINED, "Tiny", {"art": entry})
    model = unsettled(open_clip.create_model("Tiny", force_quick_gelu=True)).eval()
    (folder := file_server.root / "museum/clip").mkdir(parents=True)
    save_file(model.state_dict(), folder / "open_clip_model.safetensors")
    (folder / "open_clip_config.json").write_text("{}")
    return model


@pytest.fixture(params=[HF, OPEN_CLIP])
def name(request, file_server):
    """An image–text model of each library."""
    publish(file_server, "CLIPModel") if request.param == HF else request.getfixturevalue("open_clip_model")
    return request.param


@pytest.mark.parametrize(
    ("kind", "family", "pool"),
    [
        ("ViTModel", "transformer", lambda model: model(IMAGES).last_hidden_state[:, 0]),
        ("ViTForImageClassification", "transformer", lambda model: model.vit(IMAGES).last_hidden_state[:, 0]),
        ("DeiTForImageClassificationWithTeacher", "transformer", lambda model: model.deit(IMAGES)[0][:, :2].mean(1)),
        ("IJepaModel", "transformer", lambda model: model(IMAGES).last_hidden_state.mean(1)),
        ("Dinov2Model", "transformer", lambda model: model(IMAGES).pooler_output),
        ("SwinForImageClassification", "transformer", lambda model: model.swin(IMAGES).pooler_output),
        ("ResNetModel", "cnn", lambda model: model(IMAGES).pooler_output.flatten(1)),
        ("ConvNextForImageClassification", "cnn", lambda model: model.convnext(IMAGES).pooler_output),
        ("CLIPModel", "transformer", lambda model: model.get_image_features(IMAGES).pooler_output),
        ("SiglipModel", "transformer", lambda model: model.vision_model(IMAGES).pooler_output),
    ],
)
def test_each_kind_of_checkpoint_has_its_own_pooling_and_preprocessing(file_server, kind, family, pool):
    original = publish(file_server, kind)
    assert_close(features_of(HF), pool(original))
    spec = find_model(HF).spec
    assert (spec.preprocessing, spec.family) == (artbench.Preprocessing(mean=MEAN, std=STD, sizes=(SIZE,)), family)
    assert (spec.text_side is not None) == (kind in ("CLIPModel", "SiglipModel"))
    assert not [name for name in builder_of(HF).build().encoder.state_dict() if "text" in name or "logit" in name]


def test_a_masked_autoencoder_sees_the_whole_image(file_server):
    original = publish(file_server, "ViTMAEForPreTraining")
    original.config.mask_ratio = 0.0
    assert_close(features_of(HF), original.vit(IMAGES).last_hidden_state[:, 0])


def test_a_processor_that_only_scales_and_swaps_channels_is_followed(file_server):
    processor = transformers.MobileViTImageProcessor(size=SIZE, crop_size=SIZE)
    original = publish(file_server, "ResNetModel", processor=processor)
    preprocessing = find_model(HF).spec.preprocessing
    assert (preprocessing.mean, preprocessing.std) == ((0, 0, 0), (1, 1, 1))
    assert_close(features_of(HF), original(IMAGES.flip(1)).pooler_output.flatten(1))


@pytest.mark.parametrize("form", ["no pooler", "shards", "pickle", "half"])
def test_checkpoints_load_as_people_publish_them(file_server, form):
    original = publish(file_server, "ViTModel", shard="5KB" if form == "shards" else "1GB", add_pooling_layer=False)
    file = file_server.root / "museum/tiny/model.safetensors"
    assert file.exists() == (form != "shards")
    if form == "pickle":
        torch.save(load_file(file), file.with_name("pytorch_model.bin"))
        file.unlink()
    if form == "half":
        original.half().save_pretrained(file.parent)
    assert_close(features_of(HF), original.float()(IMAGES).last_hidden_state[:, 0])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"num_hidden_layers": 3}, "tensors in use random"),
        ({"intermediate_size": 40}, "tensors in use random"),
        ({"num_hidden_layers": 1}, "layers that the encoder lacks"),
        ({"model_type": "mine", "auto_map": {"AutoConfig": "mine.Config"}}, "never runs a repository's own code"),
        ({"pretrained_cfg": {}}, "timm:hf-hub:museum/tiny"),
        ({"quantization_config": {"bits": 4}}, "not a plain image model"),
        ({"hidden_size": "wide"}, "cannot make an image model"),
    ],
)
def test_a_repository_that_would_give_wrong_figures_is_refused(file_server, changes, message):
    publish(file_server, "ViTForImageClassification")
    edit_config(file_server, **changes)
    with pytest.raises(ArtbenchError, match=message):
        features_of(HF)


def test_a_text_model_is_refused(file_server):
    publish(file_server, "BertModel")
    (file_server.root / "museum/tiny/preprocessor_config.json").unlink()
    with pytest.raises(ArtbenchError, match="does not map an image to features"):
        find_model(HF)


class MakesFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_a_repositorys_code_is_not_run(name, file_server, tmp_path):
    folder = next(file_server.root.glob("museum/*"))
    [weights] = folder.glob("*.safetensors")
    torch.save({"a": MakesFolder()}, folder / ("pytorch_model.bin" if name == HF else "open_clip_pytorch_model.bin"))
    weights.unlink()
    if name == HF:
        (folder / "mine.py").write_text("import os; os.mkdir('ran')")
        classes = {"AutoConfig": "mine.Config", "AutoModel": "mine.Model"}
        edit_config(file_server, auto_map=classes, attn_implementation="museum/tiny")
    with pytest.raises(ArtbenchError, match="unsafe to load"):
        features_of(name)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("kind", "padding"), [("CLIPModel", True), ("SiglipModel", "max_length")])
def test_transformers_text_side_gives_the_models_own_logits(file_server, kind, padding):
    original, builder = publish(file_server, kind), builder_of(HF)
    tokens = tokenizer()(TEXTS, padding=padding, max_length=12, truncation=True, return_tensors="pt")
    head = builder.spec.text_side.build(builder.request, TEXTS)
    assert_close(head(features_of(HF)), original(pixel_values=IMAGES, **tokens).logits_per_image)


@pytest.mark.parametrize("lower_case", [True, False])
def test_texts_are_put_in_lower_case_if_the_tokenizers_settings_say_so(file_server, lower_case):
    publish(file_server, "SiglipModel")
    file = file_server.root / "museum/tiny/tokenizer_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"do_lower_case": lower_case}))
    builder = builder_of(HF)
    logits = builder.spec.text_side.build(builder.request, ["Red", "red"])(features_of(HF))
    assert torch.allclose(*logits.T) == lower_case


def test_open_clips_text_side_gives_the_models_own_logits(open_clip_model):
    builder = builder_of(OPEN_CLIP)
    head = builder.spec.text_side.build(builder.request, TEXTS)
    assert_close(head(features_of(OPEN_CLIP)), open_clip_model.get_logits(IMAGES, open_clip.tokenize(TEXTS))[0])
    assert builder.spec.preprocessing == artbench.Preprocessing(mean=MEAN, std=STD, sizes=(SIZE,))


def test_open_clip_refuses_a_checkpoint_that_lacks_a_tensor(open_clip_model, file_server):
    state = {name: tensor for name, tensor in open_clip_model.state_dict().items() if name != "visual.proj"}
    save_file(state, file_server.root / "museum/clip/open_clip_model.safetensors")
    with pytest.raises(ArtbenchError, match=r"do not fit.*visual\.proj"):
        features_of(OPEN_CLIP)


def test_every_regime_runs_and_records_the_commit_and_the_library(name, file_server, run_briefly):
    package = "transformers" if name == HF else "open_clip_torch"
    for regime in REGIMES:
        result = run_briefly(name, regime)
        details = result.model_details
        assert (result.model, details.revision, result.recipe.image_size) == (name, file_server.commit, SIZE)
        assert result.versions[package] == importlib.metadata.version(package)
        assert (details.weights and details.weights.revision) == (None if regime == "scratch" else file_server.commit)
        assert artbench.verify(result.path).results[0].ok


def test_another_commit_config_or_library_version_is_another_model(file_server, monkeypatch):
    publish(file_server, "ViTModel")
    keys = [identify_builtin(builder_of(HF)).key for _ in range(2)]
    assert keys[0] == keys[1]
    file_server.commit = "b" * 40
    keys.append(identify_builtin(builder_of(HF)).key)
    edit_config(file_server, hidden_act="relu")
    shutil.rmtree(file_server.root.parent / "hub")
    keys.append(identify_builtin(builder_of(HF)).key)
    version = importlib.metadata.version
    monkeypatch.setattr("importlib.metadata.version", lambda name: "99" if name == "transformers" else version(name))
    keys.append(identify_builtin(builder_of(HF)).key)
    assert len(set(keys)) == 4


def test_a_warm_frozen_run_is_offline_and_imports_no_transformers(file_server, pictures):
    publish(file_server, "ViTModel")
    first = artbench.run(pictures, HF, "probe", device="cpu")
    code = f"""
import sys, artbench
result = artbench.run({str(pictures)!r}, {HF!r}, "probe", device="cpu", out="again")
print(result.path.name, "transformers" in sys.modules)
"""
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(file_server.root.parent / "hub")}
    done = subprocess.run([sys.executable, "-c", code], env=os.environ | offline, capture_output=True, text=True)
    assert done.stdout.split() == [first.path.name, "False"], done.stderr


def test_results_and_model_files_keep_to_their_commit(name, file_server, pictures, monkeypatch):
    result = artbench.run(pictures, name, "probe", device="cpu", fold=0)
    artbench.fit(pictures, name, "colours.safetensors", device="cpu")
    file_server.commit = "b" * 40
    if name == HF:
        publish(file_server, "ResNetModel")
    assert find_model(name).spec.revision == "b" * 40
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert artbench.reproduce(result.path, task=pictures, device="cpu").same_answers == 1
    artbench.predict("colours.safetensors", pictures / "red", out="labels.csv", device="cpu")
    assert len((pictures.parent / "labels.csv").read_text().splitlines()) == 21


@pytest.mark.parametrize("recorded", ["./mine.py", "hf:../up/x", "hf:/tmp/x", "open_clip:local-dir:x", "resnet18"])
def test_only_hub_names_are_taken_from_a_strangers_file(recorded):
    assert pinned_name(recorded, "a" * 40) is None


def test_a_repository_named_like_a_python_file_is_not_one(file_server):
    publish(file_server, "ResNetModel", "museum/tiny.py")
    assert find_model("hf:museum/tiny.py").plugin.builtin


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ("hf:tiny", "hf:ORG/REPO"),
        ("hf:museum/none", "Check the id"),
        ("open_clip:ViT-B-32/opnai", "Did you mean open_clip:ViT-B-32/openai"),
        ("open_clip:hf-hub:museum/clip", "open_clip:NAME/TAG"),
    ],
)
def test_a_wrong_name_gets_a_remedy(file_server, wrong, message):
    with pytest.raises(ArtbenchError, match=message):
        find_model(wrong)


@pytest.mark.parametrize(
    ("model", "package"), [(HF, "transformers"), (OPEN_CLIP, "open_clip_torch"), ("clip_b_32", "open_clip_torch")]
)
def test_a_missing_library_gives_the_install_command(file_server, monkeypatch, model, package):
    version = importlib.metadata.version

    def without_it(name):
        if name == package:
            raise importlib.metadata.PackageNotFoundError(name)
        return version(name)

    monkeypatch.setattr("importlib.metadata.version", without_it)
    with pytest.raises(ArtbenchError, match=f"pip install {package}"):
        artbench.run("demo", model, "zero-shot")


def test_siglip_in_transformers_names_loads_into_timms_network(file_server):
    from artbench_zoo.networks import Network

    original = publish(file_server, "SiglipModel")
    shape = {"patch_size": 8, "embed_dim": 16, "depth": 2, "num_heads": 2, "mlp_ratio": 1.5, "act_layer": "gelu_tanh"}
    request = artbench.BuildRequest(
        pretrained=True, image_size=SIZE, checkpoint=file_server.root / "museum/tiny/model.safetensors"
    )
    encoder = Network("vit_base_patch16_siglip_224.v2_webli", shape)(request).encoder.eval()
    assert_close(encoder(IMAGES), original.vision_model(IMAGES).pooler_output, atol=1e-3)
