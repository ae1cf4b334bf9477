"""The settings given as --slurm, and Slurm's commands."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager

from artbench.base.errors import ArtbenchError
from artbench.sweeps.slurm.environment import clean_environment, variable_of

DEFAULTS = {"time": "4:00:00"}
# The sweep needs these as it sets them, to find its jobs again and to requeue them.
RESERVED = frozenset(
    {"array", "chdir", "clusters", "error", "job-name", "no-requeue", "nodes", "ntasks", "ntasks-per-node"}
    | {"open-mode", "output", "signal", "test-only", "wait", "wrap"}
)
# The ways to ask for each resource.
GPUS = frozenset({"gres", "gpus", "gpus-per-node", "gpus-per-socket", "gpus-per-task"})
CORES = frozenset({"cpus-per-task", "cpus-per-gpu", "mincpus", "tres-per-task"})
MEMORY = frozenset({"mem", "mem-per-cpu", "mem-per-gpu"})
# What the defaults depend on. sbatch reads its other variables itself.
READ_FROM_VARIABLES = (GPUS, CORES, MEMORY, frozenset({"partition"}), frozenset({"time"}), frozenset({"exclusive"}))
EXAMPLE = "Give sbatch's long options as name=value, such as --slurm partition=gpu,time=8:00:00."
SECONDS_TO_ANSWER = 120

Settings = dict[str, str | bool]


def read_settings(slurm: str | Sequence[str] | Mapping[str, object]) -> Settings:
    """A comma starts a new setting only before `name=`, since values such as a list of partitions have commas."""
    if isinstance(slurm, Mapping):
        words = [name if value is True else f"{name}={value}" for name, value in slurm.items()]
    else:
        texts = [slurm] if isinstance(slurm, str) else slurm
        words = [word for text in texts for word in re.split(r"[,\s]\s*(?=[a-z][a-z_-]*=)", text.strip()) if word]
    settings: Settings = {}
    for word in words:
        if not (match := re.fullmatch(r"(?:--)?([a-z][a-z_-]+)(?:=(.+))?", word)) or not word.isprintable():
            raise ArtbenchError(f"--slurm cannot take {word!r}.", EXAMPLE)
        name = match[1].replace("_", "-")
        if name in RESERVED:
            raise ArtbenchError(f"The sweep sets Slurm's {name} itself.", "Leave it out of --slurm.")
        settings[name] = match[2] or True
    return DEFAULTS | _from_variables(settings) | settings


def _from_variables(given: Settings) -> Settings:
    """What SBATCH_* variables say on the matters that `given` leaves open."""
    settings: Settings = {
        name: value
        for names in READ_FROM_VARIABLES
        if not names & given.keys()
        for name in names
        if (value := os.environ.get(variable_of(name)))
    }
    if os.environ.get(variable_of("exclusive")) in ("", "exclusive"):
        settings["exclusive"] = True
    return settings


def submitting(settings: Settings) -> AbstractContextManager[None]:
    """An environment in which sbatch follows `settings`."""
    return clean_environment(RESERVED.union(settings, *READ_FROM_VARIABLES))


def require_accepted(settings: Settings) -> None:
    flags = [f"--{name}" if value is True else f"--{name}={value}" for name, value in settings.items()]
    with submitting(settings):
        slurm_command("sbatch", "--test-only", *flags, "--wrap=true", remedy=EXAMPLE)


def slurm_command(program: str, *arguments: str, remedy: str = "Repeat the command once Slurm answers.") -> str:
    if not shutil.which(program):
        raise ArtbenchError(f"Slurm's {program} is not on this machine.", "Start the sweep on a cluster's login node.")
    try:
        with clean_environment():
            done = subprocess.run([program, *arguments], capture_output=True, text=True, timeout=SECONDS_TO_ANSWER)
    except subprocess.TimeoutExpired as error:
        raise ArtbenchError(f"{program} gave no answer in {SECONDS_TO_ANSWER} s.", remedy) from error
    if done.returncode:
        raise ArtbenchError(f"{program} failed: {' '.join(done.stderr.split()).rstrip('.')}.", remedy)
    return done.stdout
