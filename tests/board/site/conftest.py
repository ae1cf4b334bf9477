from contextlib import ExitStack
from types import SimpleNamespace

import asyncssh
import pytest
from PIL import Image

import artbench
from artbench.base.digests import content_digest, digest_of
from artbench.board.statements import Statement, claimed_accuracy, write_statement
from artbench.results.signing import public_key_line
from board.site.simulated import KEY, SimulatedTask, write_rules

REPOSITORY = "https://code.example/lab/artbench"
KINDS = [f"kind {n}" for n in range(30)]
MODELS = {
    "sim/swin": (
        0.80,
        {"family": "transformer", "parameters": 88_000_000, "trained_on": "ImageNet-22k", "source": "hf:lab/swin"},
    ),
    "sim/convnext": (0.79, {"parameters": 28_000_000, "sizes": (256,)}),
    "sim/clip": (0.60, {"family": "transformer", "parameters": 300_000_000, "trained_on": None}),
    "sim/resnet": (0.50, {"parameters": 9_000_000, "hardware": "Another machine"}),
}


@pytest.fixture(autouse=True)
def made_up_task():
    """These tests make their own tasks built in, in place of the one in the folder above."""


@pytest.fixture
def task():
    with SimulatedTask("painters").built_in() as task:
        yield task


@pytest.fixture(scope="session")
def board(tmp_path_factory):
    """A built site with every kind of row, figure and page."""
    root = tmp_path_factory.mktemp("board")
    results, witness = root / "results", asyncssh.generate_private_key("ssh-ed25519")
    with ExitStack() as stack:
        painters = stack.enter_context(SimulatedTask("painters").built_in(display_names={"Hals": "Frans Hals"}))
        objects = stack.enter_context(SimulatedTask("objects", KINDS, 10, "{label}/{i}.png").built_in(show_images=True))
        for number, kind in enumerate(KINDS):
            (root / "data" / kind).mkdir(parents=True)
            for place in range(10):  # the colour says which image it is
                Image.new("RGB", (8, 8), (8 * number, 20 * place, 0)).save(root / "data" / kind / f"{place}.png")
        for model, (accuracy, facts) in MODELS.items():
            painters.write(results, model, accuracy - 0.2, fraction=0.1, **facts)
            if model != "sim/swin":
                objects.write(results, model, accuracy - 0.1, **facts)
        leader, *_ = [painters.write(results, model, accuracy, **facts) for model, (accuracy, facts) in MODELS.items()]
        painters.write(results, "sim/resnet", 0.55, regime="probe")
        painters.write(results, "sim/resnet", 0.85, tune_lr=True)
        painters.write(results, "sim/resnet", 0.84, tune_lr=True, optimizer="sim/sgd")
        painters.write(results, "sim/lucky", 0.99, seed=7)
        painters.write(results, "sim/resized", 0.98, images=digest_of("other files"))
        statement = Statement(
            result_digest=content_digest(leader.path / "result.json"),
            accuracy=claimed_accuracy(leader),
            hardware="A second CPU",
            precision="fp32",
            versions={},
            created=leader.created,
            signer={"public_key": public_key_line(witness)},
        )
        write_statement(leader, statement, witness)
        rules = write_rules(root, [painters, objects], maintainer=KEY, witness=witness)
        built = artbench.build_leaderboard(
            results, root / "site", repository=f"{REPOSITORY}.git", pictures=True, data=root / "data", **rules
        )
    return SimpleNamespace(site=root / "site", built=built, leader=leader, repository=REPOSITORY)
