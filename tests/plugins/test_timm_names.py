import json

import pytest
import timm
from timm.models._hub import save_for_hf

from artbench import ArtbenchError
from artbench.base.digests import content_digest
from artbench.plugins.registry import find_model
from plugins.helpers import assert_same_features, encoder_of, unsettled


def saved_model(folder, safe=True, **arguments):
    """A fine-tuned model as timm publishes it, with arguments of its own."""
    network = unsettled(timm.create_model("test_vit", num_classes=5, depth=2, **arguments))
    folder.mkdir(parents=True)
    save_for_hf(network, folder, model_args={"depth": 2, **arguments}, safe_serialization=safe)
    return network


@pytest.mark.parametrize(
    ("name", "sizes", "family"),
    [
        ("resnet34", None, "cnn"),
        ("vit_small_patch14_reg4_dinov2", (224, 252), "transformer"),
        ("vit_tiny_patch16_384", None, "transformer"),
        ("swin_small_patch4_window7_224", None, "transformer"),
        ("mixer_b16_224", None, "mlp"),
        ("botnet26t_256", (256,), "hybrid"),
        ("eca_halonext26ts", (256,), "hybrid"),
    ],
)
def test_the_protocols_size_wins_where_a_model_can_take_it(name, sizes, family):
    spec = find_model(f"timm:{name}").spec
    assert (spec.preprocessing.sizes, spec.family) == (sizes, family)


def test_a_bare_name_is_recorded_with_its_tag_and_keeps_the_zoos_pins():
    model = find_model("timm:resnet18")
    assert model.name == "timm:resnet18.a1_in1k"
    assert model.spec.weights == find_model("resnet18").spec.weights


def test_the_pretraining_data_is_read_from_the_tag():
    weights = find_model("timm:convnext_tiny.fb_in22k_ft_in1k").spec.weights
    assert weights.trained_on == "ImageNet-22k, then ImageNet-1k (going by its tag)"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("resnet5O", "timm:resnet50"),
        ("resnet50.tv_in1", "Did you mean timm:resnet50.tv_in1k"),
        ("", "no model named"),
        ("./mine.pth", "--weights FILE"),
        ("local-dir:nowhere", "not a folder"),
    ],
)
def test_a_wrong_name_gets_a_remedy(name, message):
    with pytest.raises(ArtbenchError, match=message):
        find_model(f"timm:{name}")


def test_an_architecture_without_weights_trains_from_scratch_only(run_briefly):
    name = "timm:mobilenetv2_035"
    assert not timm.is_model_pretrained("mobilenetv2_035")
    with pytest.raises(ArtbenchError, match="no pretrained weights"):
        run_briefly(name, "ots")
    assert run_briefly(name, "scratch").model_details.weights is None


@pytest.mark.parametrize(("prefix", "file"), [("hf-hub:", "model.safetensors"), ("", "pytorch_model.bin")])
def test_a_hub_repository_runs_at_a_recorded_commit(prefix, file, file_server, run_briefly):
    folder = file_server.root / "lab" / "net"
    reference = saved_model(folder, safe=file.endswith("safetensors"))
    result = run_briefly(f"timm:{prefix}lab/net", "ots")
    weights = result.model_details.weights
    assert (result.model, result.recipe.image_size) == ("timm:hf-hub:lab/net", 224)
    assert (weights.source, weights.revision) == ("hf:lab/net", file_server.commit)
    assert weights.digest == content_digest(folder / file)
    reference.reset_classifier(0)
    assert_same_features(encoder_of("timm:hf-hub:lab/net", folder / file, 160), reference, 160)


def test_a_repository_that_is_missing_or_not_timms_is_refused(file_server):
    with pytest.raises(ArtbenchError, match="could not be downloaded from hf:lab/none"):
        find_model("timm:hf-hub:lab/none")
    (file_server.root / "lab" / "other").mkdir(parents=True)
    (file_server.root / "lab" / "other" / "config.json").write_text('{"model_type": "vit"}')
    with pytest.raises(ArtbenchError, match="plugin file"):
        find_model("timm:hf-hub:lab/other")


@pytest.mark.parametrize("prefix", ["local-dir:", ""])
def test_a_local_folder_runs_and_its_path_stays_out_of_the_result(prefix, run_briefly, tmp_path):
    saved_model(tmp_path / "private" / "net")
    result = run_briefly(f"timm:{prefix}{tmp_path}/private/net", "ots")
    assert result.model == "timm:local-dir:./net"
    assert result.model_details.weights.digest == content_digest(tmp_path / "private" / "net" / "model.safetensors")
    assert "private" not in (result.path / "result.json").read_text()


def test_a_folder_whose_configuration_changes_is_another_model(run_briefly, tmp_path):
    saved_model(tmp_path / "net")
    first = run_briefly("timm:./net", "ots")
    config = json.loads((tmp_path / "net" / "config.json").read_text())
    config["model_args"]["act_layer"] = "relu"
    (tmp_path / "net" / "config.json").write_text(json.dumps(config))
    second = run_briefly("timm:./net", "ots")
    assert first.folds[0].curves.validation_loss != second.folds[0].curves.validation_loss
