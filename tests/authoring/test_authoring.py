import json
import re
from pathlib import Path

import pytest

import artbench
from artbench import ArtbenchError
from artbench.authoring import checking
from plugins.helpers import install
from support import REPOSITORY, TINY, cli

MODEL = Path(TINY).read_text()
OPTIMIZER = """
from artbench import OptimizerSpec, hookimpl

def build(parameters, lr):
    import torch

    class Descent(torch.optim.Optimizer):
        steps = 0

        @torch.no_grad()
        def step(self):
            for group in self.param_groups:
                for parameter in group["params"]:
                    parameter.sub_(parameter.grad, alpha=group["lr"])

    return Descent(parameters, {"lr": lr})

@hookimpl
def artbench_optimizers():
    return [OptimizerSpec(name="descent", summary="", lr={"ots": 0.1, "ft": 0.1, "scratch": 0.1}, build=build)]
"""


def edited(source, old, new):
    assert old in source
    return source.replace(old, new)


def ending_in(expression, setup="pass"):
    """The tiny model, with `expression` of its features `x` as a last step."""
    last = f"""    class Last(nn.Module):
        def __init__(self):
            super().__init__()
            {setup}

        def forward(self, x):
            return {expression}

    encoder.append(Last())
    return Backbone("""
    return edited(MODEL, "    return Backbone(", last)


PARTLY_FROZEN = edited(
    edited(MODEL, "    return Backbone(", "    encoder[0].requires_grad_(False)\n    return Backbone("),
    "    # Its",
    "    Detach = type('Detach', (nn.Module,), {'forward': lambda self, x: x.detach()})\n    # Its",
)

FAULTS = {
    "width": (edited(MODEL, "width=WIDTH", "width=9"), "shapes at 32 px", "(2, 9), not (2, 16)"),
    "tuple": (ending_in("(x,)"), "shapes at 32 px", "not tuple"),
    "squeeze": (ending_in("x.squeeze()"), "shapes at 32 px", "flatten(1)"),
    "batch": (ending_in("x - x.mean(0)"), "same features in any batch", "others in its batch"),
    "dropout": (ending_in("nn.functional.dropout(x)"), "same features in any batch", "self.training"),
    "detach": (ending_in("x.detach()"), "gradients", "Remove detach()"),
    "detach after a frozen part": (
        edited(PARTLY_FROZEN, "nn.ReLU(),", "nn.Conv2d(WIDTH, WIDTH, 1), Detach(), nn.Conv2d(WIDTH, WIDTH, 3),"),
        "gradients",
        "reaches 1.weight, 1.bias, 2.weight",
    ),
    "wholly frozen": (edited(PARTLY_FROZEN, "encoder[0]", "encoder"), "gradients", "a part at most"),
    "root": (ending_in("x + (0 * x).sqrt()"), "gradients", "epsilon"),
    "loose tensor": (ending_in("x * self.scale", "self.scale = torch.rand(16)"), "saving and restoring", "buffer"),
    "partly random": (ending_in("self.extra(x)", "self.extra = nn.Linear(16, 16)"), "declared weights", "6.extra"),
    "always pretrained": (edited(MODEL, "if request.pretrained:", "if True:"), "declared weights", "scratch"),
    "no download": (edited(MODEL, 'revision="7"', 'revision="7", fetch=lambda: 1 / 0'), "declared weights", "download"),
    "train mode": (ending_in("(x, x) if self.training else x"), "ft", "train mode"),
    "syntax": (MODEL + "(", "hooks", "SyntaxError"),
    "uphill": (edited(OPTIMIZER, "sub_", "add_"), "ft", ""),
    "no rate": (edited(OPTIMIZER, '"ft": 0.1, ', ""), "ft", "OptimizerSpec.lr"),
    "own rate": (edited(OPTIMIZER, '{"lr": lr}', '{"lr": 0.1}'), "build", "parameter groups"),
    "closure": (edited(OPTIMIZER, "step(self)", "step(self, closure)"), "ots", "no closure"),
    "forgetful": (
        edited(OPTIMIZER, 'alpha=group["lr"])', 'alpha=group["lr"] / (1 + self.steps / 9)); self.steps += 1'),
        "saving and restoring",
        "self.state",
    ),
    "object in state": (
        edited(OPTIMIZER, '{"lr": lr}', '{"lr": lr, "span": range(3)}'),
        "saving and restoring",
        "Python objects",
    ),
}


def failures(reference):
    report = artbench.check_plugin(reference, device="cpu")
    failed = {check.name: f"{check.detail} {check.remedy}" for check in report.checks if not check.passed}
    assert report.ok == (not failed)
    return failed


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_fails_its_check_with_advice(fault, tmp_path, monkeypatch):
    monkeypatch.setattr(checking, "_require_light_listing", lambda target: None)  # a new process each; tested below
    source, check, advice = FAULTS[fault]
    (tmp_path / "mine.py").write_text(source)
    message = failures("mine.py")[check]
    assert advice in message
    assert "plugin check" not in message


def test_an_encoder_may_be_partly_frozen_and_only_the_rest_is_counted_as_trained(run_tiny):
    Path("mine.py").write_text(PARTLY_FROZEN)
    report = artbench.check_plugin("mine.py", device="cpu")
    assert report.ok
    assert [check.detail for check in report.checks if check.name == "gradients"] == ["Frozen: 0.weight, 0.bias."]
    counts = [
        run_tiny(model="mine.py", regime=name, fold=0, max_epochs=1).trained_parameters for name in ("ft", "lora")
    ]
    assert counts == [2 * 16 + 17 * 3, 17 * 3]


def test_a_sound_installed_plugin_passes_every_check(site):
    install(site, "sound", MODEL + OPTIMIZER.replace("def build", "def descent").replace("=build", "=descent"))
    report = artbench.check_plugin("sound", device="cpu")
    assert report.ok
    assert {check.subject for check in report.checks} == {"sound", "sound/tiny", "sound/descent"}
    assert {check.subject for check in artbench.check_plugin("sound/descent").checks} == {"sound", "sound/descent"}


def test_torch_at_listing_time_fails_the_command(tmp_path):
    (tmp_path / "heavy.py").write_text("import torch\n" + MODEL)
    report = json.loads(cli("plugin", "check", "heavy.py", "--json", exit_code=1).stdout)
    assert [check["name"] for check in report["checks"] if not check["passed"]] == ["listing without torch"]


def test_weights_are_refused_for_a_model_that_would_ignore_them(run_tiny, tmp_path):
    (tmp_path / "deaf.py").write_text(edited(MODEL, "if request.checkpoint:", "if False:"))
    (tmp_path / "mine.safetensors").write_bytes(b"weights")
    with pytest.raises(ArtbenchError, match="ignores --weights"):
        run_tiny(model="deaf.py", weights="mine.safetensors")


@pytest.mark.parametrize("reference", ["nothing", "nothing.py", "nothing/net", ".", "timm:nothing"])
def test_checking_what_is_not_there_is_a_mistake_in_the_call(reference):
    with pytest.raises(ArtbenchError) as caught:
        artbench.check_plugin(reference)
    assert caught.value.exit_code == 2


def test_the_example_is_what_plugin_new_writes(tmp_path):
    written = json.loads(cli("plugin", "new", "example", "--json").stdout)["files"]
    assert len(written) == 6
    for file in written:
        assert (tmp_path / "example" / file).read_text() == (REPOSITORY / "plugins" / "example" / file).read_text()


@pytest.mark.parametrize("name", ["", "../up", "My Net", "9lives", "a" * 41, "zoo", "artbench-tasks", "net\n", "a.b"])
def test_a_bad_name_is_refused(name, tmp_path):
    with pytest.raises(ArtbenchError):
        artbench.new_plugin(name)
    assert list(tmp_path.iterdir()) == []


def test_a_new_plugin_overwrites_nothing(tmp_path):
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(ArtbenchError, match=r"README\.md exists"):
        artbench.new_plugin("my-net", out=tmp_path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def documented_file(name):
    page = (REPOSITORY / "docs" / "plugins.md").read_text()
    [source] = re.findall(rf"```python\n(# {re.escape(name)}\n.*?)```", page, re.DOTALL)
    Path(name).write_text(source)
    return name


def test_the_docs_plugin_file_passes_every_check():
    assert failures(documented_file("mynet.py")) == {}


@pytest.mark.slow
def test_the_docs_transformers_model_passes_every_check():
    pytest.importorskip("transformers")
    assert failures(documented_file("dino.py")) == {}


def test_the_docs_name_every_field_of_the_contract():
    page = (REPOSITORY / "docs" / "plugins.md").read_text()
    for kind in ("ModelSpec", "Preprocessing", "Weights", "BuildRequest", "Backbone", "Saliency", "OptimizerSpec"):
        for field in getattr(artbench, kind).__dataclass_fields__:
            assert f"`{field}`" in page


@pytest.mark.parametrize("line", ["entry-points = 'x'", "entry-points.artbench = 'x'", "entry-points.artbench = {}"])
def test_a_package_whose_entry_points_are_no_table_of_plugins(line):
    Path("pyproject.toml").write_text(f"[project]\nname = 'mine'\n{line}\n")
    with pytest.raises(ArtbenchError, match=r"not a valid project file of a plugin \(project\.entry-points\.artbench"):
        artbench.check_plugin(".")


def test_a_new_package_is_not_written_over_a_file():
    Path("mylab").write_text("notes")
    with pytest.raises(ArtbenchError, match="is a file"):
        artbench.new_plugin("mylab")
