"""The settings given as --slurm, and Slurm's commands."""

import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence

from artbench.base.errors import ArtbenchError

DEFAULTS = {"time": "4:00:00"}
# The sweep needs these as it sets them, to find its jobs again and to requeue them.
RESERVED = frozenset(
    {"array", "chdir", "clusters", "error", "job-name", "no-requeue", "nodes", "ntasks", "ntasks-per-node"}
    | {"open-mode", "output", "signal", "test-only", "wait", "wrap"}
)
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
    return DEFAULTS | settings


def with_gpu(settings: Settings) -> Settings:
    """Ask for one GPU if the partition has any and the settings do not speak of them."""
    if any(name == "gres" or name.startswith("gpus") for name in settings):
        return settings
    wanted = str(settings.get("partition", "")).split(",")
    for line in slurm_command("sinfo", "--noheader", "--format=%P %G").splitlines():
        partition, _, resources = line.partition(" ")
        if "gpu" in resources and (partition.endswith("*") if wanted == [""] else partition.rstrip("*") in wanted):
            return settings | {"gres": "gpu:1"}
    return settings


def require_accepted(settings: Settings) -> None:
    flags = [f"--{name}" if value is True else f"--{name}={value}" for name, value in settings.items()]
    slurm_command("sbatch", "--test-only", *flags, "--wrap=true", remedy=EXAMPLE)


def slurm_command(program: str, *arguments: str, remedy: str = "Repeat the command once Slurm answers.") -> str:
    if not shutil.which(program):
        raise ArtbenchError(f"Slurm's {program} is not on this machine.", "Start the sweep on a cluster's login node.")
    try:
        done = subprocess.run([program, *arguments], capture_output=True, text=True, timeout=SECONDS_TO_ANSWER)
    except subprocess.TimeoutExpired as error:
        raise ArtbenchError(f"{program} gave no answer in {SECONDS_TO_ANSWER} s.", remedy) from error
    if done.returncode:
        raise ArtbenchError(f"{program} failed: {' '.join(done.stderr.split()).rstrip('.')}.", remedy)
    return done.stdout
