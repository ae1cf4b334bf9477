"""What can be tried of the GPU path without a GPU."""

import sys
import threading
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import timm
import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.overrides import TorchFunctionMode

from artbench import ArtbenchError
from artbench.base.row_store import RowStore
from artbench.plugins.registry import find_model, find_optimizer
from artbench.regimes import REGIMES
from artbench.training.devices import CPU, Device
from artbench.training.fitting import FoldData, logits
from artbench.training.inputs import FeatureInputs, Normaliser, StreamedImages, image_inputs
from artbench.training.loop import Training
from artbench.training.neighbours import NeighbourVote
from artbench.training.networks import ModelBuilder, classifier
from artbench.training.speedups import compiling
from artbench.training.speedups.attention import fuse_attention
from support import TINY

CUDA = Device(torch.device("cuda:0"), "bf16")
PIXELS = np.random.default_rng(0).integers(0, 256, (24, 32, 32, 3), np.uint8)
KEYS = list(map(str, range(24)))


@pytest.fixture
def store(tmp_path):
    store = RowStore(tmp_path / "pixels")
    for start in range(0, 24, 6):
        store.add(KEYS[start : start + 6], PIXELS[start : start + 6], [None] * 6)
    return store


def training_on(device, inputs, regime="ft", **changes):
    builder, rows = ModelBuilder.of(find_model(TINY).spec, 32, pretrained=True), np.arange(24)
    data = FoldData(
        inputs=inputs,
        labels=rows % 3,
        train=rows[:18],
        validation=rows[18:],
        device=device,
        seed=0,
        balanced=True,
        optimizer=find_optimizer("adam").spec,
    )
    recipe = replace(REGIMES[regime].recipe(lr=0.01), batch_size=4, max_epochs=2, min_epoch_steps=0, **changes)
    with CPU.seeded(0):
        network = torch.nn.Linear(16, 3).to(device.target) if recipe.frozen else classifier(builder, 3, 0.1, device)
    return Training(network, recipe, data)


def images(store, device):
    return image_inputs(store, KEYS, Normaliser(find_model(TINY).spec.preprocessing, device), device)


def test_resident_and_streamed_pixels_train_alike(store, monkeypatch):
    losses = []
    for spare, is_streamed in (PIXELS.nbytes, False), (PIXELS.nbytes - 1, True):
        monkeypatch.setattr(Device, "spare_bytes", lambda _, spare=spare: spare)
        inputs = images(store, CPU)
        assert isinstance(inputs, StreamedImages) == is_streamed
        with CPU.seeded(0):
            losses.append(training_on(CPU, inputs).run().train_loss)
    assert losses[0] == losses[1]


def test_a_step_opens_no_file_and_reads_none_on_its_own_thread(store, monkeypatch):
    training, opened, readers, read = training_on(CPU, images(store, CPU)), [], set(), store.read
    monkeypatch.setattr(store, "read", lambda keys: readers.add(threading.current_thread()) or read(keys))
    sys.addaudithook(lambda event, arguments: event == "open" and opened.append(str(arguments[0])) if readers else None)
    training.run()
    threads = readers.copy()
    readers.clear()  # an audit hook cannot be removed
    assert threads and threading.main_thread() not in threads
    assert [path for path in opened if path.endswith(".safetensors")] == []


@pytest.fixture
def fake_cuda(monkeypatch):
    """Tensors with a device and a shape but no values. Mixing devices raises, as on a GPU.

    Autograd, pinned memory and moving a module all need a driver, so they are stood in for.
    """
    if not torch.backends.cuda.is_built():
        pytest.skip("This torch has no CUDA code")

    def move(network, target):
        for module in network.modules():
            for name, parameter in list(module.named_parameters(recurse=False)):
                setattr(module, name, torch.nn.Parameter(parameter.detach().to(target)))
            for name, buffer in list(module.named_buffers(recurse=False)):
                setattr(module, name, buffer.to(target))
        return network

    monkeypatch.setattr(torch.nn.Module, "to", move)
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor)
    monkeypatch.setattr(torch.Tensor, "backward", lambda loss: None)
    return FakeTensorMode(allow_non_fake_inputs=True)


class RealRows(TorchFunctionMode):
    """Only what goes to the GPU becomes fake, so that rows on the host keep their values."""

    def __init__(self, fake_mode):
        super().__init__()
        self.fake_mode = fake_mode

    def __torch_function__(self, func, types, args=(), kwargs=None):
        values = [*args, *(kwargs or {}).values()]
        on_gpu = any(
            isinstance(each, FakeTensor) or (isinstance(each, torch.device) and each.type == "cuda") for each in values
        )
        with self.fake_mode if on_gpu else nullcontext():
            return func(*args, **kwargs or {})


@pytest.mark.filterwarnings("ignore:CUDA is not available")
@pytest.mark.parametrize("source", ["features", "resident", "streamed"])
def test_every_tensor_of_a_step_is_on_the_gpu(fake_cuda, store, source, monkeypatch):
    monkeypatch.setattr(Device, "spare_bytes", lambda _: 10**9 if source == "resident" else 0)
    with RealRows(fake_cuda):
        if source == "features":
            training = training_on(CUDA, FeatureInputs(np.ones((24, 16), np.float32), CUDA), "ots")
        else:
            training = training_on(CUDA, images(store, CUDA))
        for parameter in training.network.parameters():
            parameter.grad = torch.zeros_like(parameter)
        monkeypatch.setattr(training.optimizer, "zero_grad", lambda: None)
        training.network.train()
        for inputs, rows in training._inputs(training._batches()):
            training.step(inputs, rows)
        outputs = logits(training.network, training.data.inputs, training.data.validation, 4)
        assert (outputs.device, outputs.shape, training.loss_sum.device) == (CUDA.target, (6, 3), CUDA.target)
        if source == "features":
            vote = NeighbourVote(training.data, training.data.train, [1, 3])
            assert vote(training.data.inputs(torch.arange(2))).device == CUDA.target
        monkeypatch.setattr(Device, "put", lambda _, tensor: tensor)
        with pytest.raises(Exception, match="same device"):
            training.step(inputs, rows)


def test_swin_gets_fused_attention_on_a_gpu_and_the_same_features():
    swin = timm.create_model("swin_tiny_patch4_window7_224", img_size=56, depths=(2, 1), num_heads=(3, 6)).eval()
    inputs = torch.randn(2, 3, 56, 56)
    expected = swin(inputs)
    fuse_attention(swin, CUDA, frozen=False)
    assert all(block.attn.fused_attn for stage in swin.layers for block in stage.blocks)
    torch.testing.assert_close(swin(inputs), expected, atol=1e-5, rtol=1e-4)


@pytest.fixture
def graphs(monkeypatch):
    """The graphs that are compiled. They run as they are, which spares the C++ compiler."""
    graphs = []
    monkeypatch.setattr(
        torch, "compile", partial(torch.compile, backend=lambda graph, _: graphs.append(graph) or graph)
    )
    compiling._compiled_call.cache_clear()
    yield graphs
    compiling._compiled_call.cache_clear()
    torch.compiler.reset()


@pytest.mark.parametrize("regime", ["ft", "multilayer"])
def test_one_compilation_serves_all_folds_and_the_short_last_batch(run_tiny, graphs, regime, monkeypatch):
    options = {"regime": regime} | ({} if regime == "multilayer" else {"max_epochs": 2, "set": {"min_epoch_steps": 0}})
    compiled = run_tiny(**options, compile=True)
    monkeypatch.setenv("ARTBENCH_HOME", "another home")
    plain = run_tiny(**options, out="plain")
    assert len(graphs) == 1
    assert compiled.path.name == plain.path.name
    for ours, theirs in zip(compiled.folds, plain.folds, strict=True):
        assert ours.trials[0].validation_loss == pytest.approx(theirs.trials[0].validation_loss, rel=1e-3)


def test_a_compiler_that_fails_is_not_the_models_fault(run_tiny, graphs, monkeypatch):
    monkeypatch.setattr(torch, "compile", partial(torch.compile.func, backend=lambda graph, _: 1 / 0))
    with pytest.raises(ArtbenchError, match=r"could not compile.*Leave out --compile"):
        run_tiny(regime="ft", compile=True)


@pytest.mark.slow
@pytest.mark.parametrize("regime", ["ft", "ots"])
def test_the_real_compiler_learns(run_tiny, regime):
    assert run_tiny(regime=regime, compile=True, lr=0.03, max_epochs=3).metrics.accuracy.mean > 0.8
