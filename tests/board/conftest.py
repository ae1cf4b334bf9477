import pytest

from artbench.tasks.definition import builtin_tasks
from board.forgery import IMAGES, TABLE, TASK, line_of, make_result, pinned


@pytest.fixture(autouse=True)
def made_up_task(monkeypatch):
    monkeypatch.setitem(builtin_tasks(), TASK, pinned(TASK, TABLE))


@pytest.fixture
def board(tmp_path):
    """A checkout's leaderboard folder that lists ada and bo, and accepts the made-up task's images."""
    folder = tmp_path / "checkout" / "leaderboard"
    (folder / "results").mkdir(parents=True)
    (folder / "allowed_signers").write_text(f"# keys\n{line_of('ada')}\n{line_of('bo')}\n")
    (folder / "accepted.toml").write_text(f'[tasks.{TASK}]\nimages = ["{IMAGES}"]\n')
    return folder


@pytest.fixture
def result(tmp_path):
    return make_result(tmp_path / "mine" / "first")


@pytest.fixture
def judge(board):
    """The maintainer's verdict on one result."""
    import artbench

    return lambda folder, **options: artbench.verify(folder, signers=board / "allowed_signers", **options).results[0]
