"""`run` with a torch module or a ModelSpec as the model."""

import subprocess
import sys
from copy import deepcopy

import pytest
import timm
import torch
from torch import nn

import artbench
from artbench.results.official import unofficial_reasons
from artbench.training.identity import state_digest
from artbench.training.model_objects import found_module
from support import REPOSITORY, documented
from tiny_model import artbench_models, build

[SPEC] = artbench_models()
SMALL = SPEC.preprocessing
NOTEBOOK = """
import torch
from torch import nn
NOISE = 0.1
def noisy(features):
    return features + NOISE * torch.randn_like(features)
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.mode, self.conv = "noisy", nn.Conv2d(3, 4, 3)
    def forward(self, images):
        features = self.conv(images).mean((2, 3))
        return noisy(features) if self.training and self.mode in {"noisy", "loud"} else features
with torch.random.fork_rng(devices=[]):
    torch.manual_seed(0)
    module = Net()
"""


def typed_in(code):
    exec(code, variables := {"__name__": "__main__"})
    return variables["module"]


@pytest.fixture
def module():
    return build(artbench.BuildRequest(pretrained=True, image_size=32)).encoder


@pytest.mark.parametrize("options", [{"regime": "probe"}, {"regime": "ft", "max_epochs": 1, "fold": 1}])
def test_a_module_gives_the_answers_of_the_same_model_as_a_plugin(options, module, run_tiny):
    result, named = run_tiny(model=module, preprocessing=SMALL, **options), run_tiny(**options)
    assert result.predictions_digest == named.predictions_digest
    assert (result.model, result.model_details.width) == ("python:Sequential", 16)
    assert set(unofficial_reasons(result)) - set(unofficial_reasons(named)) == {
        "the model was a Python object, which nobody else can run"
    }
    assert artbench.verify(result.path).ok
    text = (result.path / "result.json").read_text()
    assert " at 0x" not in text and str(REPOSITORY) not in text


def test_each_fold_starts_from_the_module_which_is_left_alone(module, run_tiny):
    module.double()[1].eval()
    before, chance = deepcopy(module), torch.get_rng_state()
    options = {"model": module, "preprocessing": SMALL, "regime": "ft", "max_epochs": 1}
    assert run_tiny(fold=[0, 1], **options).folds[1].curves == run_tiny(fold=1, **options).folds[0].curves
    assert state_digest(module) == state_digest(before) and torch.equal(chance, torch.get_rng_state())
    assert [each.training for each in module.modules()] == [each.training for each in before.modules()]
    assert all(each.grad is None and each.requires_grad and each.is_contiguous() for each in module.parameters())


def test_other_weights_get_other_features_and_the_same_get_the_same_result(module, run_tiny):
    first = run_tiny(model=module, preprocessing=SMALL, fold=0)
    assert run_tiny(model=deepcopy(module).eval(), preprocessing=SMALL, fold=0) == first
    module[0].weight.data.neg_()
    second = run_tiny(model=module, preprocessing=SMALL, fold=0)
    assert second.path != first.path and second.predictions_digest != first.predictions_digest


@pytest.mark.parametrize(
    "edit",
    [
        ("NOISE = 0.1", "NOISE = 0.2"),
        ("features + NOISE", "features - NOISE"),
        ("noisy(features) if", "noisy(features.detach()) if"),
        ('= "noisy",', '= "quiet",'),
        ("module = Net()", "module = Net(); module.conv.bias.requires_grad = False"),
    ],
)
def test_an_edit_that_shows_only_in_training_makes_another_run(edit, run_tiny):
    options = {"preprocessing": SMALL, "regime": "ft", "max_epochs": 1, "fold": 0}
    first, again, edited = (
        run_tiny(model=typed_in(code), **options).path for code in (NOTEBOOK, NOTEBOOK, NOTEBOOK.replace(*edit))
    )
    assert first == again != edited


def test_another_process_knows_the_same_module():
    code = "from artbench.training.model_objects import found_module as f; print(f(module, None).plugin.source_digest)"
    printed = subprocess.check_output([sys.executable, "-c", NOTEBOOK + code], text=True)
    assert printed.strip() == found_module(typed_in(NOTEBOOK), None).plugin.source_digest


def test_the_normalisation_is_the_callers_else_timms_else_imagenets(module):
    vit = timm.create_model("vit_tiny_patch16_224", num_classes=0, img_size=64, depth=1)
    assert found_module(vit, SMALL).spec.preprocessing == SMALL
    assert found_module(vit, None).spec.preprocessing == artbench.Preprocessing(
        mean=(0.5, 0.5, 0.5), std=(0.5, 0.5, 0.5), sizes=(64,)
    )
    assert found_module(module, None).spec.preprocessing == artbench.Preprocessing(
        mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225)
    )


def test_the_manuals_example(pictures):
    changes = ('"demo"', '"pictures"'), ('"resnet18", pretrained=True', '"test_vit", img_size=32')
    example = documented("plugins.md", "A module in Python", *changes)
    assert example["result"].metrics.accuracy.mean > 0.8
    assert artbench.features(pictures, example["module"], "f.parquet").width == example["module"].num_features
    assert artbench.run(pictures, example["module"], "ft", dry_run=True).weights_download_bytes == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": nn.Flatten(), "regime": "scratch"}, "a module comes with its own"),
        ({"model": nn.Conv2d(3, 4, 3)}, r"returns the shape \(2, 4, 222, 222\)"),
        ({"model": nn.Linear(5, 5)}, "fails on 224-pixel images"),
        ({"model": nn.Flatten(), "preprocessing": (0.5, 0.5)}, "cannot be a tuple"),
        ({"model": nn.Flatten}, "cannot be a type"),
        ({"preprocessing": SMALL}, "Only a torch module"),
    ],
)
def test_mistakes_are_named(options, message, run_tiny):
    with pytest.raises(artbench.ArtbenchError, match=message):
        run_tiny(**options)


def test_a_forward_that_holds_on_to_the_original_is_stopped_before_it_changes_it(module, run_tiny):
    wrapper, before = nn.Sequential(module), state_digest(module)
    wrapper.forward = lambda images: module(images)
    with pytest.raises(artbench.ArtbenchError, match="still uses the original's weights"):
        run_tiny(model=wrapper, regime="ft")
    assert state_digest(module) == before


def test_a_spec_can_be_trained_from_scratch(run_tiny):
    options = {"regime": "scratch", "max_epochs": 1, "fold": 0}
    result = run_tiny(model=SPEC, **options)
    assert (result.model, result.predictions_digest) == ("python:tiny", run_tiny(**options).predictions_digest)
