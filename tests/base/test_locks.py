"""Locks on a file system without flock, between real processes."""

import errno
import signal
import subprocess
import sys
from contextlib import ExitStack, nullcontext
from pathlib import Path

import pytest

from artbench.base.files import atomic_file
from support import TINY
from sweeps.watching import journal, leftovers, predictions, rigged, until

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no flock to lose")

PROLOGUE = """\
import fcntl, socket, sys, time
from pathlib import Path
from artbench.base import locks

def flock(*arguments):
    raise OSError({code}, "no flock")

fcntl.flock, socket.gethostname, locks.LEASE_SECONDS = flock, lambda: {host!r}, {lease}
"""
HOLD = "with locks.locked(Path('fold.lock')): print('held', flush=True); sys.stdin.read()"
TAKE = "with locks.locked(Path('fold.lock')): print('taken')"
COUNT = """\
for _ in range(10):
    with locks.locked(Path('fold.lock')):
        count = int(Path('count').read_text())
        time.sleep(0.01)
        Path('count').write_text(str(count + 1))
"""


@pytest.fixture
def start():
    with ExitStack() as stack:

        def start(program, host, lease=2, code=errno.ENOSYS):
            command = [sys.executable, "-c", PROLOGUE.format(code=code, host=host, lease=lease) + program]
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            stack.callback(stack.enter_context(process).kill)
            return process

        yield start


@pytest.mark.parametrize(
    ("host", "lease", "code"),
    [("node-1", 3600, errno.ENOSYS), ("node-2", 2, errno.ENOSYS), ("node-2", 2, errno.ENOLCK)],
)
def test_a_killed_holder_is_replaced_at_once_on_its_node_and_after_its_lease_on_another(start, host, lease, code):
    holder = start(HOLD, "node-1", lease, code)
    assert holder.stdout.readline() == "held\n"
    holder.kill()
    holder.wait()
    assert start(TAKE, host, lease, code).communicate(timeout=60)[0] == "taken\n"


def test_a_live_holder_keeps_the_lock_for_longer_than_a_lease(start):
    holder = start(HOLD, "node-1")
    assert holder.stdout.readline() == "held\n"
    waiter = start("print('asking', flush=True)\n" + TAKE, "node-2")
    assert waiter.stdout.readline() == "asking\n"
    with pytest.raises(subprocess.TimeoutExpired):
        waiter.wait(timeout=5)
    holder.communicate()
    assert waiter.communicate(timeout=60)[0] == "taken\n"


def test_nodes_take_turns(start, tmp_path):
    (tmp_path / "count").write_text("0")
    for process in [start(COUNT, f"node-{number}", lease=60) for number in range(3)]:
        assert process.wait(timeout=120) == 0
    assert (tmp_path / "count").read_text() == "30"
    assert not list(tmp_path.glob("*lease*"))


def test_a_suspended_run_and_the_one_that_took_its_fold_over_give_one_right_result(start, pictures, run_tiny):
    options = {"optimizer": rigged("gated"), "fold": 0, "max_epochs": 5, "device": "cpu"}
    program = f"import artbench; print(artbench.run({str(pictures)!r}, {str(TINY)!r}, 'scratch', **{options}).path)"
    first = start(program, "node-1")
    until(lambda: journal("waiting"))
    first.send_signal(signal.SIGSTOP)
    second = start(program, "node-2")
    until(lambda: journal("resumed"))
    first.send_signal(signal.SIGCONT)
    Path("gate-open").touch()
    [result] = {process.communicate(timeout=120)[0].strip() for process in (first, second)}
    assert (first.returncode, second.returncode) == (0, 0)
    alone = run_tiny(regime="scratch", optimizer=rigged("steady"), fold=0, out="alone")
    assert predictions(result) == predictions(alone.path)


def test_a_run_that_is_overtaken_while_it_saves_returns_the_others_result(run_tiny, monkeypatch):
    from artbench.training.checkpoints import Checkpoint

    options, overtaking = {"regime": "scratch", "optimizer": rigged("steady"), "fold": 0}, []

    def save(checkpoint, state):
        with atomic_file(checkpoint.path):
            monkeypatch.setattr(Checkpoint, "due", False)
            overtaking.append(run_tiny(**options))

    monkeypatch.setattr("artbench.runner.execution.locked", lambda path, wait=True: nullcontext())
    monkeypatch.setattr(Checkpoint, "due", True)
    monkeypatch.setattr(Checkpoint, "save", save)
    assert run_tiny(**options).path == overtaking[0].path
    assert leftovers() == []
