"""Sweeps on this machine, with real worker processes."""

import os
import pty
import re
import signal
import subprocess
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

import artbench
from artbench.cli.sweeps import show_comparison
from artbench.runner.options import RunOptions
from artbench.sweeps import steps
from artbench.sweeps.jobs import SweepJob, SweepReport, with_published
from artbench.sweeps.slots import Scheduler, open_slots
from support import TINY, artbench_command, cli
from sweeps.watching import journal, leftovers, predictions, rigged, until


@pytest.fixture
def grid(pictures):
    return ["--tasks", pictures, "--models", TINY, "--regimes", "ots", "--max-epochs", 5]


def has_ended(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return not state or state.startswith("Z")


def test_one_worker_does_every_job_as_run_would_and_a_second_sweep_repeats_nothing(pictures, run_tiny, home, capsys):
    Path("same.py").write_text(Path(TINY).read_text())
    options = {"tasks": pictures, "regimes": ["ots", "scratch"], "optimizers": rigged("steady"), "max_epochs": 5}
    options |= {"models": ["same.py", "./same.py:tiny"], "fractions": [1, 0.32], "device": "cpu"}
    first = artbench.sweep(**options)
    assert [(job.state, job.done_before) for job in first.jobs] == [("done", False)] * 4
    assert len(journal("built")) == 4 * 5 and len(set(journal("built"))) == 1
    assert len(list(home.glob("cache/features/*/*"))) == 1
    assert leftovers() == []

    assert artbench.sweep(**options).jobs == [replace(job, done_before=True) for job in first.jobs]
    assert len(journal("built")) == 4 * 5
    for job in first.jobs[1::2]:
        alone = run_tiny(model="same.py", regime=job.regime, optimizer=rigged("steady"), fraction=0.32, out="alone")
        assert (job.path.name, predictions(job.path)) == (alone.path.name, predictions(alone.path))

    show_comparison(
        SweepReport(
            [with_published(replace(job, task="rijks-type-15", model="swin_b", optimizer="adam", regime="ft"))]
        ),
        "out",
    )
    ours = f"{job.accuracy.mean:.1%} ± {100 * job.accuracy.sd:.1f}"
    assert re.search(rf"swin_b +ft +0.32 +{ours} .* 91.6% ± 1.9", capsys.readouterr().out)


def test_jobs_that_fail_crash_or_diverge_stop_no_other(grid):
    done = cli("sweep", *grid, "--optimizers", *map(rigged, ["segfault", "nan", "steady", "raises"]), exit_code=1)
    assert re.search(r"rigged.py:steady +\d+\.\d% ± ", done.stdout)
    assert re.search(r"rigged.py:nan +diverged", done.stdout)
    assert "Its process was killed (Segmentation fault)" in done.stdout and "rigged.py" in done.stdout
    assert "  about to [bold]fail\n" in done.stdout and "ZeroDivisionError: on cue" in done.stdout
    assert "Jobs: 1 diverged, 1 done, 2 failed." in done.stdout
    assert len(journal("built")) == 3 + 5

    Path("empty").mkdir()
    again = cli("sweep", *grid, "--tasks", "empty", "--optimizers", rigged("nan"), rigged("steady"), exit_code=1)
    assert "Jobs: 1 diverged, 1 done already, 2 failed." in again.stdout
    assert "has no subfolders with images" in again.stdout and "Traceback" not in again.stdout
    assert len(journal("built")) == 3 + 5


def test_two_sweeps_that_overlap_share_the_work(grid, start_sweep, run_tiny, home):
    shared = [*grid, "--optimizers", rigged("gated"), "--fractions"]
    sweeps = [start_sweep(*shared, 1, 0.56), start_sweep(*shared, 1, 0.56, 0.32, "--gpus", "cpu,cpu")]
    # All three slots train at once: none waits for a fold that another has.
    sweeps[0].until(lambda: len(set(journal("waiting"))) == 3)
    Path("gate-open").touch()
    smaller, larger = (sweep.end() for sweep in sweeps)
    assert smaller == larger[:2]
    assert len(journal("built")) == 3 * 5
    assert len(list(home.glob("cache/pixels/32-*/*"))) == len(list(home.glob("cache/features/*/*"))) == 1
    assert leftovers() == []
    for job in larger:
        alone = run_tiny(optimizer=rigged("steady"), fraction=job["fraction"], out="alone")
        assert predictions(job["path"]) == predictions(alone.path)


def test_ctrl_c_and_sigkill_both_stop_the_workers_and_lose_nothing(grid, start_sweep, run_tiny):
    arguments = [*grid, "--optimizers", rigged("gated")]
    sweep = start_sweep(*arguments)
    sweep.until(lambda: journal("waiting"))
    os.killpg(sweep.process.pid, signal.SIGINT)
    sweep.end(130)
    assert has_ended(journal("waiting")[0])

    sweep = start_sweep(*arguments)
    sweep.until(lambda: journal("waiting")[1:])
    sweep.process.kill()
    until(lambda: has_ended(journal("waiting")[1]))

    Path("gate-open").touch()
    result = run_tiny(optimizer=rigged("gated"))
    assert len(journal("resumed")) == 2 and leftovers() == []
    assert predictions(result.path) == predictions(run_tiny(optimizer=rigged("steady")).path)


def test_a_terminal_shows_a_live_table(grid):
    terminal, device = pty.openpty()
    command = artbench_command("sweep", *grid, "--optimizers", rigged("gated"), "--fractions", 1, 0.1)
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "160", "LINES": "24"}
    with subprocess.Popen(command, stdout=device, stderr=device, env=environment) as process:
        os.close(device)
        shown = b""
        try:
            while not re.search(rb"(?s)gated +0/5 +here +Fold 0.*f=0.1 +0/5 +waiting.*1 at work, 1 waiting", shown):
                shown = shown[-4000:] + os.read(terminal, 4096)
        finally:
            process.kill()
            os.close(terminal)


def test_a_job_whose_code_changed_after_it_was_prepared_is_refused(pictures, tmp_path):
    model = tmp_path / "model.py"
    model.write_text(Path(TINY).read_text())
    prepared = steps.prepare(RunOptions(task=str(pictures), model=str(model), regime="probe"), tmp_path / "results")
    steps._jobs.clear()  # as in another process
    assert steps._job(prepared).name == prepared.name
    steps._jobs.clear()
    model.write_text(model.read_text().replace("ReLU", "GELU"))
    with pytest.raises(artbench.ArtbenchError, match="has changed since"):
        steps._job(prepared)


def test_a_slot_keeps_to_its_job_and_helps_only_when_no_other_is_left():
    def job(name, model, frozen):
        made = SweepJob(RunOptions(task="task", model=model, regime=name), SimpleNamespace(state="planned"), [0, 1])
        made.prepared = SimpleNamespace(frozen=frozen)
        return made

    slots = open_slots(["cuda:0", "cuda:1"])
    scheduler = Scheduler([job("ots", "a", True), job("probe", "a", True), job("ft", "a", False)], slots)
    turns = [scheduler.next_fold(slots[number]) for number in (0, 1, 1, 0, 0, 1)]
    # The second slot passes over `probe`, whose features the first is computing.
    expected = [("ots", 0), ("ft", 0), ("ft", 1), ("ots", 1), ("probe", 0), ("probe", 1)]
    assert [(queued.job.options.regime, queued.fold) for queued in turns] == expected
    assert scheduler.next_fold(slots[0]) is None
