"""Sweeps on a real one-node Slurm cluster, which listens on loopback for the length of this module."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

import artbench
from artbench import ArtbenchError
from artbench.sweeps.slurm.sbatch import read_settings, with_gpu
from support import TINY
from sweeps.watching import journal, leftovers, predictions, rigged, until

PROGRAMS = ("munged", "slurmctld", "slurmd", "sbatch", "srun", "squeue", "sinfo", "scancel", "scontrol")
CONFIGURATION = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={controller_port}
SlurmdPort={node_port}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=node NodeHostname={host} NodeAddr=127.0.0.1 CPUs=2
NodeName=absent NodeAddr=127.0.0.1 Port={absent_port} Gres=gpu:1 State=DOWN
PartitionName=main Nodes=node Default=YES State=UP
PartitionName=accelerated Nodes=absent State=DOWN
"""


def slurm(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.split()


def queue():
    return sorted(slurm("squeue", "--noheader", "--array", "--format=%i"))


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@pytest.fixture(scope="module")
def cluster():
    path = f"{os.environ['PATH']}{os.pathsep}/usr/sbin"
    if missing := [program for program in PROGRAMS if not shutil.which(program, path=path)]:
        pytest.skip(f"Slurm is not installed: no {', '.join(missing)}")
    if os.geteuid():
        pytest.skip("The test's Slurm cluster runs as root")
    with ExitStack() as stack:
        # munged wants its socket in a folder that all can enter, which pytest's are not.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        folder.chmod(0o755)
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        ports = dict(zip(("controller_port", "node_port", "absent_port"), free_ports(3), strict=True))
        host = socket.gethostname().partition(".")[0]
        (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder, host=host, **ports))
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        patch.setenv("PATH", path)
        patch.setenv("OMP_NUM_THREADS", "1")
        log = stack.enter_context((folder / "daemons.log").open("w"))

        def start(*command):
            stack.callback(stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log)).terminate)

        files = {"socket": "munge.socket", "key-file": "munge.key", "pid-file": "munge.pid", "seed-file": "munge.seed"}
        start("munged", "--foreground", *(f"--{option}={folder / name}" for option, name in files.items()))
        until((folder / "munge.socket").exists, (folder / "daemons.log").read_text)
        start("slurmctld", "-D")
        start("slurmd", "-D", "-N", "node")
        until(lambda: slurm("sinfo", "-h", "-p", "main", "-o", "%t") == ["idle"], (folder / "daemons.log").read_text)
        yield
        slurm("scancel", "--user=root")
        until(lambda: not queue())


def test_a_sweep_survives_ctrl_c_the_time_limit_and_a_cancelled_job(cluster, start_sweep, pictures, home, run_tiny):
    grid = ["--tasks", pictures, "--models", TINY, "--regimes", "scratch", "ots", "--optimizers", rigged("gated")]
    arguments = [*grid, "--fold", "0,1", "--max-epochs", 5, "--slurm", "partition=main,time=30"]
    first = start_sweep(*arguments)
    first.until(lambda: len(journal("waiting")) == 2)
    submitted = queue()
    assert len(submitted) == 3, "one job for each trained fold, and one for all the frozen ones"
    assert not (home / "cache" / "features").exists(), "features are the nodes' work"

    os.killpg(first.process.pid, signal.SIGINT)
    first.end(130)
    assert f"scancel {submitted[0].partition('_')[0]}" in first.said()
    assert queue() == submitted

    # Slurm's warning of the time limit. The frozen job takes the free core, with no key and no image file at hand.
    (home / "signing_key").rename("key-away")
    pictures.rename("pictures-away")
    slurm("scancel", "--signal=USR2", submitted[1])
    until(lambda: len(journal("waiting")) == 3)
    assert "Restarts=1" in slurm("scontrol", "show", "job", submitted[1])
    slurm("scontrol", "update", f"JobId={submitted[1]}", "StartTime=now")
    assert not (home / "signing_key").exists()
    Path("key-away").rename(home / "signing_key")
    Path("pictures-away").rename(pictures)

    second = start_sweep(*arguments)
    second.until(lambda: "In Slurm's queue already: 3" in second.said())
    assert queue() == submitted
    slurm("scancel", submitted[0])
    second.until(lambda: "Submitted 1 " in second.said())
    Path("gate-open").touch()
    jobs = second.end()

    assert second.said().count("Submitted") == 1
    assert len(journal("resumed")) == 2, "the requeued and the cancelled fold both carry on from a checkpoint"
    assert queue() == [] and leftovers() == []
    for job in jobs:
        alone = run_tiny(regime=job["regime"], optimizer=rigged("steady"), fold=[0, 1], out="alone")
        assert predictions(job["path"]) == predictions(alone.path)
        assert artbench.load_result(job["path"]).signer == alone.signer


@pytest.mark.slow
def test_a_job_that_reaches_its_time_limit_is_requeued(cluster, start_sweep, pictures):
    grid = ["--tasks", pictures, "--models", TINY, "--regimes", "ots", "--optimizers", rigged("gated")]
    sweep = start_sweep(*grid, "--max-epochs", 5, "--slurm", "time=3")
    sweep.until(lambda: journal("waiting"))
    [job] = queue()
    sweep.until(lambda: {"Restarts=1", "JobState=PENDING"} <= set(slurm("scontrol", "show", "job", job)))
    Path("gate-open").touch()
    slurm("scontrol", "update", f"JobId={job}", "StartTime=now")
    assert [job["state"] for job in sweep.end()] == ["done"]
    assert sweep.said().count("Submitted") == len(journal("resumed")) == 1


@pytest.mark.slow
def test_failures_on_nodes_come_back_with_their_logs(cluster, pictures):
    optimizers = [rigged(name) for name in ("raises", "segfault", "nan", "steady")]
    options = {"tasks": pictures, "models": TINY, "regimes": "ots", "max_epochs": 3, "slurm": {"partition": "main"}}
    raised, crashed, diverged, steady = artbench.sweep(optimizers=optimizers, **options).jobs
    assert "ZeroDivisionError: on cue" in raised.error and "about to [bold]fail" in raised.log
    assert "unfinished 3 times" in crashed.error and "Segmentation fault" in crashed.log
    assert (diverged.state, steady.state) == ("diverged", "done")
    built = journal("built")
    assert artbench.sweep(optimizers=optimizers[2:], **options).jobs[0].state == "diverged"
    assert journal("built") == built


def test_a_gpu_is_asked_for_where_the_partition_has_one(cluster):
    assert with_gpu({"partition": "accelerated"})["gres"] == "gpu:1"
    assert with_gpu({"partition": "main,accelerated"})["gres"] == "gpu:1"
    for settings in ({}, {"partition": "main"}, {"partition": "accelerated", "gpus-per-node": "2"}):
        assert with_gpu(settings) == settings


def test_settings_that_slurm_refuses_stop_the_sweep_before_any_work(cluster, pictures, home):
    with pytest.raises(ArtbenchError, match="nvalid partition"):
        artbench.sweep(tasks=pictures, models=TINY, regimes="ots", slurm="partition=nowhere")
    assert not (home / "cache").exists()


@pytest.mark.parametrize(
    "given",
    [
        "partition=a,b,cpus_per_task=4,exclusive=user",
        "partition=a,b cpus-per-task=4, exclusive=user",
        ["--partition=a,b", "cpus-per-task=4", "exclusive=user"],
        {"partition": "a,b", "cpus_per_task": 4, "exclusive": "user"},
    ],
)
def test_settings_are_read_however_they_are_written(given):
    assert read_settings(given) == {"time": "4:00:00", "partition": "a,b", "cpus-per-task": "4", "exclusive": "user"}


@pytest.mark.parametrize("given", ["=gpu", "partition=", "comment=a\nb c", "job_name=mine", "array=0-3"])
def test_settings_that_cannot_work_are_refused(given):
    with pytest.raises(ArtbenchError, match="--slurm"):
        read_settings(given)
