import numpy as np
import pytest
import timm.optim
import torch
from torch import nn
from torch.nn import functional

import artbench
from artbench.plugins.registry import find_optimizer
from artbench.regimes import REGIMES
from artbench.training.checkpoints import Checkpoint
from artbench_zoo.optimistic_adam import OptimisticAdam
from artbench_zoo.optimizers import OPTIMIZERS
from plugins.helpers import encoder_of

NAMES = [spec.name for spec in OPTIMIZERS]
SCHEDULE_FREE = """
from artbench import OptimizerSpec, hookimpl

def build(parameters, lr):
    from schedulefree import AdamWScheduleFree
    return AdamWScheduleFree(parameters, lr)

@hookimpl
def artbench_optimizers():
    return [OptimizerSpec(name="free", summary="", lr={"ots": 1e-2, "ft": 1e-2, "scratch": 1e-2}, build=build)]
"""


def path_of(build, gradients):
    """Where a parameter that starts at 1 is after each of these gradients."""
    parameter = nn.Parameter(torch.ones(1))
    optimizer, path = build([parameter]), []
    for gradient in gradients:
        parameter.grad = torch.tensor([float(gradient)])
        optimizer.step()
        path.append(parameter.item())
    return path


def test_optimistic_adam_takes_the_steps_of_its_paper():
    """Worked through Algorithm 1 with η = 0.1, β1 = 1/2, β2 = 3/4 and ε = 0:

    t   g    m      v       m̂      v̂       d = m̂/√v̂    θ − 2η·d(t) + η·d(t − 1)
    1   2    1      1       2      4       1           0.8
    2  −4   −3/2    19/4   −2      76/7   −0.606977    1.021395
    3   1   −1/4    61/16  −2/7    244/37 −0.111260    0.982950
    """
    path = path_of(lambda parameters: OptimisticAdam(parameters, 0.1, betas=(0.5, 0.75), eps=0), [2, -4, 1])
    assert path == pytest.approx([0.8, 1.021395, 0.982950], abs=2e-6)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("sgd", [0.8, 1.2]),
        ("momentum", [0.8, 0.8 - 0.1 * (0.9 * 2 - 4)]),
        ("rmsprop", [1 - 0.2 / 0.4**0.5, 1 - 0.2 / 0.4**0.5 + 0.4 / 1.96**0.5]),
        ("adamax", [0.9, 0.9 + 0.1 * (0.22 / 0.19) / 4]),
        ("adam", [0.9, 0.9 + 0.1 * (0.22 / 0.19) / (0.019996 / 0.001999) ** 0.5]),
        ("optimistic-adam", [0.8, 0.9 + 0.2 * (0.22 / 0.19) / (0.019996 / 0.001999) ** 0.5]),
    ],
)
def test_the_papers_optimizers_follow_their_definitions(name, expected):
    build = find_optimizer(name).spec.build
    assert path_of(lambda parameters: build(parameters, 0.1), [2, -4]) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("name", NAMES)
def test_the_runners_memory_layout_does_not_change_a_step(name):
    ends = []
    for layout in (torch.contiguous_format, torch.channels_last):
        torch.manual_seed(0)
        weight = nn.Parameter(torch.randn(4, 3, 3, 3).to(memory_format=layout))
        optimizer = find_optimizer(name).spec.build([weight], 0.1)
        for _ in range(3):
            optimizer.zero_grad()
            (weight * torch.randn(weight.shape)).sum().backward()
            optimizer.step()
        ends.append(weight)
    assert torch.allclose(*ends, atol=1e-5)


def test_momentum_starts_from_zero_after_a_skipped_first_step():
    parameter = nn.Parameter(torch.ones(1000))
    optimizer, scaler = find_optimizer("momentum").spec.build([parameter], 0.1), torch.amp.GradScaler("cpu")
    for gradient in (torch.inf, 1):
        optimizer.zero_grad()
        scaler.scale((gradient * parameter).sum()).backward()
        torch.full([1000], 5.0)  # leaves numbers in the memory that is handed out next
        scaler.step(optimizer)
        scaler.update()
    assert torch.allclose(parameter, torch.tensor(0.9))


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_each_optimizer_lowers_vit_arts_loss_at_its_default_rate(name):
    torch.manual_seed(0)
    spec, labels = find_optimizer(name).spec, torch.arange(4)
    images = functional.interpolate(torch.randn(4, 3, 2, 2) / 2, size=REGIMES["scratch"].recipe().image_size)
    network = nn.Sequential(encoder_of("vit_art", size=images.shape[-1]), nn.Linear(256, 4))
    optimizer = spec.build(list(network.parameters()), spec.lr["scratch"])

    def loss(training):
        return functional.cross_entropy(network.train(training)(images), labels)

    before = loss(False).item()
    for _ in range(8):
        optimizer.zero_grad()
        loss(True).backward()
        optimizer.step()
    after = loss(False).item()
    print(f"{name}: {before:.3f} to {after:.3f}")
    assert after < 0.8 * before


def failures(name):
    return [check for check in artbench.check_plugin(name, device="cpu").checks if not check.passed]


@pytest.mark.parametrize("name", [*(pytest.param(name, marks=pytest.mark.slow) for name in NAMES), "timm:lion"])
def test_optimizers_learn_and_resume_in_the_loop(name):
    assert failures(name) == []


@pytest.mark.slow
def test_each_of_timms_optimizers_works_in_the_loop_or_is_refused():
    refused = []
    for name in [*timm.optim.list_optimizers(exclude_filters=["kron?"]), "lookahead_adam"]:
        try:
            find_optimizer(f"timm:{name}")
        except artbench.ArtbenchError:
            refused.append(name)
        else:
            assert failures(f"timm:{name}") == []
    assert {name for name in refused if not name.startswith(("bnb", "fused"))} == {"adahessian"}


@pytest.mark.parametrize(
    ("name", "message"), [("adahessian", "second derivatives"), ("lino", "Did you mean timm:lion")]
)
def test_a_timm_optimizer_that_cannot_work_is_refused_before_the_run(name, message, run_tiny):
    with pytest.raises(artbench.ArtbenchError, match=message):
        run_tiny(optimizer=f"timm:{name}")


def test_a_schedule_free_optimizer_trains_and_resumes(run_tiny, tmp_path, monkeypatch):
    pytest.importorskip("schedulefree")
    (tmp_path / "free.py").write_text(SCHEDULE_FREE)
    options = {"optimizer": "free.py", "regime": "ft", "fold": 0, "max_epochs": 6}
    whole = run_tiny(**options, out="whole").folds[0].curves
    assert whole.validation_loss[-1] < whole.validation_loss[0]

    save, saves = Checkpoint.save, iter(range(5, -1, -1))

    def save_then_stop(self, state):
        save(self, state)
        if next(saves) == 0:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoint, "due", True)
        patch.setattr(Checkpoint, "save", save_then_stop)
        run_tiny(**options, out="stopped")
    assert list((tmp_path / "stopped").rglob("*.pt"))
    resumed = run_tiny(**options, out="stopped").folds[0].curves
    assert np.allclose(resumed.validation_loss, whole.validation_loss, atol=2e-5)
