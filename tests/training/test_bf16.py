"""bf16 on a CPU. Within the tests' own process torch emulates it."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from timm.models.vision_transformer import Block
from torch.nn import functional

import artbench
from artbench.runner.job import prepare_job
from artbench.runner.options import RunOptions
from artbench.runner.plan import make_plan
from artbench.training import devices
from artbench.training.devices import CPU, choose_device
from artbench.training.features import Extractor
from artbench.training.speedups import onednn
from artbench.training.speedups.attention import unfused_attention
from artbench.training.speedups.frozen import FrozenKernels
from collection.labelling.helpers import predicted_rows
from support import TINY, cli
from training.test_speedups import NETWORKS, PIXELS, builder_of, timm_encoder

BF16 = replace(CPU, precision="bf16")
needs_bf16 = pytest.mark.skipif(not torch.cpu._is_avx512_bf16_supported(), reason="This processor has no bf16")


def with_bf16():
    return {name: value for name, value in os.environ.items() if name != "ONEDNN_MAX_CPU_ISA"}


@pytest.fixture
def native(monkeypatch):
    monkeypatch.setattr(devices, "has_native_bf16", lambda: True)


@pytest.mark.parametrize("name", NETWORKS)
def test_features_are_near_those_of_fp32_where_the_packed_kernels_are_missing(name):
    builder = builder_of(timm_encoder(name))
    exact, rounded = (Extractor.with_layers(builder, device)(PIXELS[:8]) for device in (CPU, BF16))
    assert rounded.dtype == np.float32
    assert 0 < np.linalg.norm(rounded - exact) < 0.03 * np.linalg.norm(exact)


def errors_of_packed_kernels():
    """Printed by a process that may use the processor's bf16."""
    for name in NETWORKS:
        builder = builder_of(timm_encoder(name))
        exact, rounded = (Extractor.with_layers(builder, device) for device in (CPU, BF16))
        assert isinstance(rounded._encoder._kernels, FrozenKernels)
        print(np.linalg.norm(rounded(PIXELS) - exact(PIXELS)) / np.linalg.norm(exact(PIXELS)))


@needs_bf16
def test_the_processors_own_packed_kernels_give_features_near_those_of_fp32():
    code = "from training.test_bf16 import errors_of_packed_kernels as errors; errors()"
    printed = subprocess.check_output([sys.executable, "-c", code], env=with_bf16(), cwd=Path(__file__).parents[1])
    assert [0 < float(error) < 0.03 for error in printed.split()] == [True] * len(NETWORKS)


@pytest.mark.parametrize(
    "options",
    [{}, {"scale": 0.6}, {"attn_mask": None, "dropout_p": 0.0}, {"is_causal": True}, {"attn_mask": torch.eye(9) > 0}],
)
def test_unfused_attention_is_torchs_own(options):
    inputs = torch.randn(3, 2, 4, 9, 16, generator=torch.Generator().manual_seed(0)).bfloat16()
    expected = functional.scaled_dot_product_attention(*inputs, **options)
    torch.testing.assert_close(unfused_attention(*inputs, **options), expected, atol=0.05, rtol=0.02)


@pytest.mark.parametrize(
    ("queries", "keys"), [((20, 16), (30, 16)), ((11, 2, 9, 16), (1, 2, 5, 16)), ((11, 9, 16),) * 2]
)
def test_unfused_attention_takes_the_shapes_that_torch_takes(queries, keys):
    torch.manual_seed(0)
    inputs = [torch.randn(shape).bfloat16() for shape in (queries, keys, keys)]
    expected = functional.scaled_dot_product_attention(*inputs)
    torch.testing.assert_close(unfused_attention(*inputs), expected, atol=0.05, rtol=0.02)


def test_unfused_attention_keeps_no_scores_for_the_backward_pass():
    inputs, kept = torch.randn(3, 2, 4, 50, 8).bfloat16().requires_grad_(), []
    with torch.autograd.graph.saved_tensors_hooks(lambda each: kept.append(each.shape) or each, lambda each: each):
        unfused_attention(*inputs)
    assert kept and (50, 50) not in [shape[-2:] for shape in kept]


def test_a_transformer_trains_with_unfused_attention_and_gets_the_gradients_of_fp32(monkeypatch):
    monkeypatch.setattr(onednn, "mkl_is_slow", lambda: True)
    torch.manual_seed(0)
    block, tokens = Block(dim=32, num_heads=2), torch.randn(4, 20, 32)

    def gradient(device):
        with device.autocast(), onednn.fast_kernels(device), torch.profiler.profile() as profile:
            loss = block(tokens).float().square().sum()
        fused = any("flash_attention" in event.name for event in profile.events())
        return torch.autograd.grad(loss, block.attn.qkv.weight)[0], fused

    (exact, fused_in_fp32), (rounded, fused_in_bf16) = gradient(CPU), gradient(BF16)
    assert (fused_in_fp32, fused_in_bf16) == (True, False)
    assert (rounded - exact).norm() < 0.03 * exact.norm()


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


@needs_bf16
@pytest.mark.parametrize("options", [["multilayer"], ["ft", "--lr", 0.03, "--max-epochs", 3, "--fold", 0]])
def test_the_processors_own_bf16_learns(pictures, options):
    done = cli(
        "run", "--task", pictures, "--model", TINY, "--device", "cpu", "--json", "--regime", *options, env=with_bf16()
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


def test_whether_a_model_works_in_bf16_is_remembered(pictures, monkeypatch):
    job = prepare_job(make_plan(RunOptions(task=pictures, model=TINY, regime="probe")))
    monkeypatch.setattr(devices, "has_native_bf16", lambda: True)
    assert job.adapted(choose_device("cpu")).precision == "bf16"
    monkeypatch.setattr(type(job.builder), "build", lambda *_: pytest.fail("The model was built again"))
    assert job.adapted(choose_device("cpu")).precision == "bf16"
