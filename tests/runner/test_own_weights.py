from pathlib import Path

import pytest
import timm
import torch
from safetensors.torch import save_file

import artbench
import tiny_model
from artbench import ArtbenchError, BuildRequest
from artbench.plugins.weights import OwnWeights


@pytest.mark.parametrize(
    ("given", "file", "key"),
    [
        ("a.pth", "a.pth", None),
        ("runs/12:30/a.pth", "runs/12:30/a.pth", None),
        ("runs/12:30/a.pth:model.ema", "runs/12:30/a.pth", "model.ema"),
        ("loss:0.2.pth", "loss:0.2.pth", None),
        ("loss:0.2.pth:teacher", "loss:0.2.pth", "teacher"),
    ],
)
def test_a_key_follows_the_last_colon_unless_there_is_such_a_file(given, file, key):
    Path("loss:0.2.pth").touch()
    assert OwnWeights.of(Path(given)) == (Path(file), key)


def test_two_networks_of_one_file_are_two_runs(run_tiny, pictures):
    torch.save({key: timm.create_model("test_resnet").state_dict() for key in ("student", "teacher")}, "both.pth")
    options = {"model": "timm:test_resnet", "regime": "probe", "fold": 0}
    student, teacher = (run_tiny(weights=f"both.pth:{key}", **options) for key in ("student", "teacher"))
    assert student.path != teacher.path
    one, two = (run.model_details.weights for run in (student, teacher))
    assert (one.source, two.source) == ("both.pth:student", "both.pth:teacher")
    assert one.digest != two.digest
    assert "--weights ./both.pth:teacher" in teacher.command
    with pytest.raises(ArtbenchError, match="--model or --weights"):
        artbench.reproduce(teacher.path, task=pictures, model="timm:test_resnet", weights="both.pth:student")
    with pytest.raises(ArtbenchError, match=r"both\.pth:student or --weights both\.pth:teacher"):
        run_tiny(weights="both.pth", **options)


def test_a_plugin_that_ignores_the_key_is_refused(run_tiny):
    encoder = tiny_model.build(BuildRequest(pretrained=True, image_size=32)).encoder
    save_file(encoder.state_dict(), "mine.safetensors")
    with pytest.raises(ArtbenchError, match="ignores the :teacher"):
        run_tiny(weights="mine.safetensors:teacher")
