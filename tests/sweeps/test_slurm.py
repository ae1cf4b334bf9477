"""Sweeps on a real one-node Slurm cluster, which listens on loopback for the length of this module."""

import json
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
from artbench.sweeps.slurm.resources import with_resources
from artbench.sweeps.slurm.sbatch import read_settings
from support import TINY, artbench_command
from sweeps.watching import PATIENCE_SECONDS, journal, leftovers, predictions, rigged, until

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
NodeName=node NodeHostname={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=3000
NodeName=absent NodeAddr=127.0.0.1 Port={absent_port} Gres=gpu:1 CPUs=16 RealMemory=64000 State=DOWN
NodeName=large NodeAddr=127.0.0.1 Port={large_port} CPUs=64 RealMemory=256000 State=DOWN
NodeName=uncounted NodeAddr=127.0.0.1 Port={uncounted_port} CPUs=4 State=DOWN
PartitionName=main Nodes=node Default=YES State=UP
PartitionName=accelerated Nodes=absent State=DOWN
PartitionName=large Nodes=large State=DOWN
PartitionName=mixed Nodes=node,large State=DOWN
PartitionName=whole Nodes=large OverSubscribe=EXCLUSIVE State=DOWN
PartitionName=uncounted Nodes=uncounted State=DOWN
"""


def slurm(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.split()


def queue():
    return sorted(slurm("squeue", "--noheader", "--array", "--format=%i"))


def start_again(job):
    """Without Slurm's usual wait. It kills a job that starts within the second in which it was requeued."""
    slurm("scontrol", "update", f"JobId={job}", "StartTime=now+2")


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
        names = [f"{name}_port" for name in ("controller", "node", "absent", "large", "uncounted")]
        ports = dict(zip(names, free_ports(len(names)), strict=True))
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
    arguments = [*grid, "--fold", "0,1", "--max-epochs", 5, "--slurm", "partition=main,time=30,cpus-per-task=1"]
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
    start_again(submitted[1])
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
    until(lambda: not queue())
    assert leftovers() == []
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
    start_again(job)
    assert [job["state"] for job in sweep.end()] == ["done"]
    assert sweep.said().count("Submitted") == len(journal("resumed")) == 1


@pytest.mark.slow
def test_failures_on_nodes_come_back_with_their_logs(cluster, pictures):
    optimizers = [rigged(name) for name in ("raises", "segfault", "nan", "steady")]
    options = {"tasks": pictures, "models": TINY, "regimes": "ots", "max_epochs": 3, "slurm": {"cpus_per_task": 1}}
    raised, crashed, diverged, steady = artbench.sweep(optimizers=optimizers, **options).jobs
    assert "ZeroDivisionError: on cue" in raised.error and "about to [bold]fail" in raised.log
    assert "unfinished 3 times" in crashed.error and "Segmentation fault" in crashed.log
    assert (diverged.state, steady.state) == ("diverged", "done")
    built = journal("built")
    assert artbench.sweep(optimizers=optimizers[2:], **options).jobs[0].state == "diverged"
    assert journal("built") == built


def spy_on(program, monkeypatch, script=""):
    """Put a script before the real program, which notes each call's arguments. Returns the file of notes."""
    spy, calls = Path("spies", program).absolute(), Path(f"{program}-calls").absolute()
    spy.parent.mkdir(exist_ok=True)
    spy.write_text(f'#!/bin/sh\necho "$@" >> {calls}\n{script}\nexec {shutil.which(program)} "$@"\n')
    spy.chmod(0o755)
    monkeypatch.setenv("PATH", str(spy.parent), prepend=os.pathsep)
    return calls


@pytest.fixture
def all_nodes_up(cluster, monkeypatch):
    """sinfo describes the nodes that do not exist, but sbatch would refuse a job for them."""
    spy_on("sbatch", monkeypatch, "exit 0")


def test_a_sweep_inside_an_allocation_gives_its_jobs_nothing_of_it(cluster, pictures):
    stale = {"SLURM_MEM_PER_CPU": "7", "SLURM_STEP_GPUS": "3", "CUDA_VISIBLE_DEVICES": "3", "SRUN_CPUS_PER_TASK": "9"}
    own = {"SBATCH_ACCOUNT": "museum", "SBATCH_JOB_NAME": "mine", "SBATCH_PARTITION": "large", "SQUEUE_NAMES": "mine"}
    variables = [f"{name}={value}" for name, value in (stale | own).items()]
    grid = ["--tasks", pictures, "--models", TINY, "--regimes", "ots", "--optimizers", rigged("telling")]
    sweep = artbench_command("sweep", *grid, "--max-epochs", 2, "--slurm", "partition=main,cpus-per-task=1")
    outer = ["srun", "--cpus-per-task=1", "env", "OMP_NUM_THREADS=5", *variables, *sweep]
    done = subprocess.run(outer, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    assert done.returncode == 0, done.stderr
    seen = json.loads(Path("environment.json").read_text())
    assert not stale.items() & seen.items()
    assert (seen["SLURM_JOB_ACCOUNT"], seen["SLURM_JOB_PARTITION"]) == ("museum", "main")
    assert (seen["SLURM_MEM_PER_NODE"], seen["SLURM_CPUS_PER_TASK"], seen["OMP_NUM_THREADS"]) == ("3000", "1", "1")
    assert done.stderr.count("Submitted") == 1
    assert "Device:" not in done.stderr, "the process that submits trains on nothing"


def test_finished_folds_are_seen_without_asking_the_controller_again(cluster, pictures, monkeypatch):
    calls = spy_on("squeue", monkeypatch)
    monkeypatch.setattr("artbench.sweeps.slurm.cluster.QUEUE_PAUSES", (PATIENCE_SECONDS, PATIENCE_SECONDS))
    monkeypatch.setattr("artbench.sweeps.sweep.clear_logs", lambda out: None)
    options = {"tasks": pictures, "models": TINY, "regimes": "ots", "optimizers": rigged("steady"), "max_epochs": 2}
    [job] = artbench.sweep(**options, slurm="cpus-per-task=1").jobs
    assert job.state == "done"
    [call] = calls.read_text().splitlines()
    assert f"--user={os.getuid()}" in call.split()
    [log] = Path("results").rglob("*_log.out")
    assert log.read_text().count("Device: cpu") == 1


@pytest.mark.parametrize(
    ("given", "added"),
    [
        ("time=9", {"cpus-per-task": "2", "mem": "3000M"}),
        ("partition=large", {"cpus-per-task": "8", "mem": "32768M"}),
        ("partition=mixed", {"cpus-per-task": "2", "mem": "3000M"}),
        ("partition=uncounted", {"cpus-per-task": "4"}),
        ("partition=whole", {}),
        (["partition=large", "exclusive"], {}),
        ("partition=large,mem-per-cpu=1G", {"cpus-per-task": "8"}),
        ("partition=large,mincpus=3,mem=0", {}),
        ("partition=accelerated", {"gres": "gpu:1", "cpus-per-task": "4", "mem": "32768M"}),
        ("partition=main,accelerated", {"gres": "gpu:1", "cpus-per-task": "4", "mem": "32768M"}),
        ("partition=accelerated,gpus-per-node=1,cpus-per-gpu=2,mem-per-gpu=1G", {}),
    ],
)
def test_a_job_asks_for_what_the_user_has_left_open_and_the_nodes_have(all_nodes_up, given, added):
    settings = read_settings(given)
    assert with_resources(settings, gpu=True) == settings | added


def test_sbatch_variables_count_as_given_unless_the_option_says_otherwise(all_nodes_up, monkeypatch):
    for name, value in {"PARTITION": "large", "MEM_PER_CPU": "1G", "TIMELIMIT": "50"}.items():
        monkeypatch.setenv(f"SBATCH_{name}", value)
    common = {"partition": "large", "time": "50", "cpus-per-task": "8"}
    assert with_resources(read_settings(""), gpu=True) == common | {"mem-per-cpu": "1G"}
    assert with_resources(read_settings("mem=2G"), gpu=True) == common | {"mem": "2G"}


def test_defaults_that_a_cluster_forbids_are_left_out(cluster, monkeypatch, capsys):
    spy_on("sbatch", monkeypatch, 'case "$*" in *--mem=*) echo "do not ask for memory" >&2; exit 1; esac')
    assert with_resources({"time": "9"}, gpu=True) == {"time": "9"}
    assert "do not ask for memory" in capsys.readouterr().err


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
