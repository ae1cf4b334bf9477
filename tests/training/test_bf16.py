"""bf16 on a CPU. Where the processor lacks it, torch emulates it, and oneDNN's two kernels are stood in for."""

import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn import functional

import artbench
from artbench.runner.options import RunOptions
from artbench.runner.plan import make_plan
from artbench.training import devices
from artbench.training.devices import CPU, choose_device
from artbench.training.features import Extractor
from artbench.training.speedups import onednn
from artbench.training.speedups.attention import unfused_attention
from collection.labelling.helpers import predicted_rows
from support import TINY, cli
from training.test_speedups import NETWORKS, PIXELS, builder_of, timm_encoder

BF16 = replace(CPU, precision="bf16")


@pytest.fixture
def native(monkeypatch):
    monkeypatch.setattr(devices, "has_native_bf16", lambda: True)


@pytest.fixture(params=["sound", "wrong", "missing"])
def packed_calls(request, monkeypatch):
    calls, real_pack, real_convolve = [], onednn._pack, onednn._convolve_packed

    def convolve(images, kernel, bias, geometry):
        if images.dtype == torch.float32:
            return real_convolve(images, kernel, bias, geometry)
        if request.param == "missing":
            raise RuntimeError("bf16 path needs the cpu support")
        calls.append({images.dtype, kernel.dtype, (images if bias is None else bias).dtype})
        padding, stride, *rest = geometry
        return functional.conv2d(images, kernel, None if request.param == "wrong" else bias, stride, padding, *rest)

    monkeypatch.setattr(onednn, "_convolve_packed", convolve)
    monkeypatch.setattr(
        onednn, "_pack", lambda kernel, *rest: kernel if kernel.dtype.itemsize == 2 else real_pack(kernel, *rest)
    )
    onednn._packs_bf16.cache_clear()
    assert onednn._packs_bf16() == (request.param == "sound")
    calls.clear()
    yield calls, request.param == "sound"
    onednn._packs_bf16.cache_clear()


@pytest.mark.parametrize("name", NETWORKS)
def test_features_are_near_those_of_fp32_whether_or_not_packing_works(name, packed_calls):
    builder, (calls, works) = builder_of(timm_encoder(name)), packed_calls
    exact, rounded = (Extractor.with_layers(builder, device)(PIXELS[:8]) for device in (CPU, BF16))
    assert rounded.dtype == np.float32
    assert 0 < np.linalg.norm(rounded - exact) < 0.03 * np.linalg.norm(exact)
    assert bool(calls) == works
    assert all(types == {torch.bfloat16} for types in calls)


@pytest.mark.parametrize(
    "options",
    [{}, {"scale": 0.6}, {"attn_mask": None, "dropout_p": 0.0}, {"is_causal": True}, {"attn_mask": torch.eye(9) > 0}],
)
def test_unfused_attention_is_torchs_own(options):
    inputs = torch.randn(3, 2, 4, 9, 16, generator=torch.Generator().manual_seed(0)).bfloat16()
    expected = functional.scaled_dot_product_attention(*inputs, **options)
    torch.testing.assert_close(unfused_attention(*inputs, **options), expected, atol=0.05, rtol=0.02)


@pytest.mark.parametrize("regime", ["ots", "ft"])
def test_bf16_is_the_default_where_it_is_native_and_can_be_turned_off(run_tiny, native, regime):
    options = {"regime": regime, "fold": 0, "lr": 0.03, "max_epochs": 2}
    usual, exact = run_tiny(**options), run_tiny(**options, set={"precision": "fp32"})
    assert (usual.precision, exact.precision) == ("bf16", "fp32")
    assert usual.folds[0].curves != exact.folds[0].curves
    assert min(usual.metrics.accuracy.mean, exact.metrics.accuracy.mean) > 0.8


def test_protocol_1_is_reproduced_in_fp32(pictures, native):
    plan = make_plan(RunOptions(task=pictures, model=TINY, regime="ots", protocol=1))
    assert (choose_device("cpu").precision, plan.adapted(choose_device("cpu")).precision) == ("bf16", "fp32")


@pytest.mark.parametrize("regime", ["probe", "multilayer"])
@pytest.mark.parametrize("fitted_in_bf16", [False, True])
def test_a_model_file_works_in_the_other_precision(pictures, monkeypatch, regime, fitted_in_bf16):
    monkeypatch.setattr(devices, "has_native_bf16", lambda: fitted_in_bf16)
    file = artbench.fit(pictures, TINY, "model.safetensors", regime=regime).path
    same = predicted_rows(file, pictures)
    monkeypatch.setattr(devices, "has_native_bf16", lambda: not fitted_in_bf16)
    other = predicted_rows(file, pictures)
    assert sum(one["label"] != two["label"] for one, two in zip(same, other, strict=True)) <= 1
    assert same != other


def test_a_model_that_was_fitted_in_fp32_on_purpose_predicts_in_it(pictures, monkeypatch):
    file = artbench.fit(pictures, TINY, "model.safetensors", set={"precision": "fp32"}).path
    exact = predicted_rows(file, pictures)
    monkeypatch.setattr(devices, "has_native_bf16", lambda: True)
    assert predicted_rows(file, pictures) == exact


@pytest.mark.skipif(not torch.cpu._is_avx512_bf16_supported(), reason="This processor has no bf16")
@pytest.mark.parametrize("options", [["multilayer"], ["ft", "--lr", 0.03, "--max-epochs", 3, "--fold", 0]])
def test_the_processors_own_bf16_learns(pictures, options):
    environment = {name: value for name, value in os.environ.items() if name != "ONEDNN_MAX_CPU_ISA"}
    done = cli(
        "run", "--task", pictures, "--model", TINY, "--device", "cpu", "--json", "--regime", *options, env=environment
    )
    result = json.loads(done.stdout)
    assert result["precision"] == "bf16"
    assert result["metrics"]["accuracy"]["mean"] > 0.8


def test_a_model_that_needs_fp32_gets_it_in_every_command(run_tiny, pictures, native):
    through_numpy = (
        "encoder[0].register_forward_hook(lambda layer, inputs, maps: maps.detach().numpy() is None or None)"
    )
    Path("net.py").write_text(
        Path(TINY).read_text().replace("    return Backbone", f"    {through_numpy}\n    return Backbone")
    )
    assert run_tiny(model="net.py", regime="probe").precision == "fp32"
    with pytest.raises(artbench.ArtbenchError, match="--set precision=fp32"):
        run_tiny(model="net.py", regime="probe", set={"precision": "bf16"})
    assert artbench.check_plugin("net.py").ok
    assert artbench.features(pictures, "net.py", "features.parquet").precision == "fp32"
    assert artbench.audit(pictures, model="net.py").label_check.accuracy > 0.9
    assert artbench.recommend(pictures, models="net.py").tried[0].accuracy > 0.9
    file = artbench.fit(pictures, "net.py", "model.safetensors").path
    assert artbench.predict(file, pictures, "labels.csv", model="net.py").failed == 0
