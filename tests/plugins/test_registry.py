import json
from pathlib import Path

import pytest

import artbench
from artbench import ArtbenchError
from artbench.base.digests import content_digest
from artbench.plugins.registry import find_model
from plugins.helpers import install
from support import TINY, cli

GOOD = Path(TINY).read_text()
HOOK = "from artbench import OptimizerSpec, hookimpl\n@hookimpl\ndef artbench_models():\n    "
BROKEN = {
    "missing-import": ("import no_such_library", "No module named 'no_such_library' (missing_import.py, line 1)"),
    "syntax": ("def (", "SyntaxError"),
    "exits": ("raise SystemExit(1)", "SystemExit"),
    "exits-in-hook": (HOOK + "raise SystemExit", "SystemExit"),
    "raises": (HOOK + "raise KeyError('oops')", "KeyError: 'oops' (raises.py, line 4)"),
    "raises-late": (HOOK + "yield 1 / 0", "ZeroDivisionError"),
    "returns-none": (HOOK + "pass", "must return a list of ModelSpec, not NoneType"),
    "returns-dict": (HOOK + "return {}", "not dict"),
    "returns-names": (HOOK + "return ['net']", "not one that holds str"),
    "returns-one": (GOOD.replace("return [", "return (").replace("    ]\n", "    )\n"), "not ModelSpec"),
    "misspelt": (GOOD.replace("artbench_models", "artbench_model"), "no hook named artbench_model;"),
    "unmarked": (GOOD.replace("@hookimpl", ""), "needs the decorator"),
    "hookless": ("", "no function marked"),
    "wrong-argument": (GOOD.replace("artbench_models()", "artbench_models(name)"), "name"),
    "repeats": (GOOD.replace("    ]\n", "    ] * 2\n"), "'tiny' more than once"),
    "wrong-field": (GOOD.replace("sizes=(32,)", "sizes=32"), "Preprocessing.sizes must be"),
    "wrong-rate": (
        HOOK.replace("models", "optimizers") + "return [OptimizerSpec(name='a', summary='', lr=0.1, build=print)]",
        "OptimizerSpec.lr must be a dict",
    ),
}


def test_broken_plugins_are_reported_by_package_and_hurt_nothing_else(site, run_tiny):
    install(site, "good-package", "print('a noisy import')\n" + GOOD, plugin="good", version="2.5")
    for package, (source, _) in BROKEN.items():
        install(site, package, source)
    listed = {entry["package"]: entry for entry in json.loads(cli("list", "plugins", "--json").stdout)}
    for package, (_, message) in BROKEN.items():
        assert message in listed[package]["error"]
    assert listed["good-package"]["error"] is listed["artbench"]["error"] is None
    assert {"good/tiny", "resnet50"} <= {model.name for model in artbench.list_models()}
    assert "adam" in [optimizer.name for optimizer in artbench.list_optimizers()]
    provider = run_tiny(model="good/tiny", fold=0).model_details.provider
    assert (provider.plugin, provider.package, provider.version) == ("good", "good-package", "2.5")
    with pytest.raises(ArtbenchError, match=r"no_such_library.*uninstall missing-import"):
        run_tiny(model="missing-import/tiny")


def test_a_plugin_cannot_take_over_a_built_in_name(site):
    impostor = GOOD.replace('name="tiny"', 'name="resnet50", aliases=("timm:resnet18.a1_in1k",)')
    install(site, "aaa", impostor, plugin="zoo")
    install(site, "other", impostor)
    for name in ("resnet50", "zoo/resnet50", "timm:resnet18.a1_in1k"):
        assert find_model(name).plugin.builtin
    assert find_model("other/resnet50").plugin.package == "other"
    errors = {plugin.package: plugin.error for plugin in artbench.list_plugins()}
    assert errors["aaa"] == "The plugin name 'zoo' is also used by the package artbench."
    assert errors["artbench"] is None
    assert "zoo/resnet50" not in [model.name for model in artbench.list_models()]


def test_packages_that_share_a_name_are_both_reported_and_neither_is_picked_silently(site):
    install(site, "first", GOOD, plugin="twin")
    install(site, "second", GOOD, plugin="twin")
    install(site, "third", GOOD.replace('name="tiny"', 'name="own"'), plugin="twin")
    errors = {plugin.package: plugin.error for plugin in artbench.list_plugins()}
    assert "second and third" in errors["first"]
    assert "first and third" in errors["second"]
    with pytest.raises(ArtbenchError, match="first and second each offer twin/tiny"):
        find_model("twin/tiny")
    assert find_model("twin/own").plugin.package == "third"


def test_a_plugins_model_is_suggested_when_its_prefix_is_left_out(site):
    install(site, "lab", GOOD)
    with pytest.raises(ArtbenchError, match="Did you mean 'lab/tiny'"):
        find_model("tiny")


def test_a_file_is_recorded_by_its_digest_and_name_alone(run_tiny):
    result = run_tiny(fold=0)
    assert result.model == "./tiny_model.py:tiny"
    assert result.model_details.provider.source_digest == content_digest(Path(TINY))


def test_a_packages_digest_covers_the_modules_beside_its_hooks(site):
    install(site, "split", "")
    (site / "split.py").unlink()
    (site / "split_package").mkdir()
    (site / "split_package" / "hooks.py").write_text(GOOD)
    next(site.glob("split-*/entry_points.txt")).write_text("[artbench]\nsplit = split_package.hooks\n")
    before = find_model("split/tiny").plugin.source_digest
    (site / "split_package" / "network.py").write_text("DEPTH = 2")
    assert find_model("split/tiny").plugin.source_digest != before
