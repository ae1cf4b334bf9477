"""The environment variables that reach Slurm's commands, and through sbatch the jobs."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

# What describes the allocation that the sweep itself runs in.
OF_ALLOCATION = re.compile(
    r"(SLURM|SLURMD|SRUN|SUBMITIT|PMI|PMIX)_.*|SBATCH_(CPU|MEM)_BIND.*"
    r"|(CUDA|ROCR|HIP)_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL|ZE_AFFINITY_MASK|CUDA_MPS_.*|TMPDIR"
)
# Slurm reads these and never sets them for a job, or else they say how to reach the cluster.
OF_USER = re.compile(r"SLURM_(CONF|CONF_SERVER|CLUSTERS|JWT|ACCOUNT|QOS|PARTITION|RESERVATION|TIME_FORMAT)")
# These would narrow a listing, so that a queued job would pass for a lost one.
FILTERS = re.compile(r"(SQUEUE|SINFO)_.*")
IRREGULAR_NAMES = {"time": "TIMELIMIT", "mem": "MEM_PER_NODE", "array": "ARRAY_INX"}
# A line of the job's script. Otherwise libraries follow the login node's settings, or count all the node's cores.
THREADS_FOLLOW_CORES = "export {OMP,MKL,OPENBLAS}_NUM_THREADS=${SLURM_CPUS_PER_TASK:-$SLURM_CPUS_ON_NODE}"


def variable_of(option: str) -> str:
    """The variable that sbatch takes for one of its long options."""
    return f"SBATCH_{IRREGULAR_NAMES.get(option, option).upper().replace('-', '_')}"


@contextmanager
def clean_environment(options: Iterable[str] = ()) -> Iterator[None]:
    """Hide what must not reach Slurm, and the variables of `options`, which sbatch would prefer to a job's script."""
    in_allocation, overriding = "SLURM_JOB_ID" in os.environ, set(map(variable_of, options))
    hidden = {
        name: os.environ.pop(name)
        for name in list(os.environ)
        if name in overriding
        or FILTERS.fullmatch(name)
        or (in_allocation and OF_ALLOCATION.fullmatch(name) and not OF_USER.fullmatch(name))
    }
    try:
        yield
    finally:
        os.environ.update(hidden)
