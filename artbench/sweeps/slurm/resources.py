"""The GPU, cores and memory that a job asks for where the user has not said."""

from typing import NamedTuple

from artbench.base.errors import ArtbenchError
from artbench.base.progress import say
from artbench.sweeps.slurm.sbatch import CORES, GPUS, MEMORY, Settings, require_accepted, slurm_command

CORES_WITH_GPU, CORES_WITHOUT_GPU = 4, 8
MEGABYTES = 32 * 1024
# A cluster that does not count memory says that each node has 1 MB.
FEWEST_MEGABYTES = 1024


class Node(NamedTuple):
    cores: int
    megabytes: int
    has_gpu: bool
    is_shared: bool


def with_resources(settings: Settings, *, gpu: bool) -> Settings:
    """Settings that sbatch accepts. With `gpu`, they ask for one if the partition has any."""
    nodes = _nodes(str(settings.get("partition", "")))
    if gpu and any(node.has_gpu for node in nodes) and not GPUS & settings.keys():
        settings = settings | {"gres": "gpu:1"}
    if defaults := _cores_and_memory(settings, nodes):
        try:
            require_accepted(settings | defaults)
        except ArtbenchError as refusal:
            # Some clusters forbid these options, or have limits that sinfo does not show.
            require_accepted(settings)
            asked = ",".join(f"{name}={value}" for name, value in defaults.items())
            say(f"Slurm refuses {asked}, so the jobs get the cluster's defaults. {refusal.cause}")
            return settings
    else:
        require_accepted(settings)
    return settings | defaults


def _cores_and_memory(settings: Settings, nodes: list[Node]) -> Settings:
    """No more than the smallest node has, and nothing for a job that gets a whole node."""
    on_gpu = any(name != "gres" or "gpu" in str(settings[name]) for name in GPUS & settings.keys())
    nodes = [node for node in nodes if node.is_shared and (node.has_gpu or not on_gpu)]
    if not nodes or settings.get("exclusive") is True:
        return {}
    cores = min(CORES_WITH_GPU if on_gpu else CORES_WITHOUT_GPU, *(node.cores for node in nodes))
    megabytes = min(MEGABYTES, *(node.megabytes for node in nodes))
    defaults: Settings = {}
    if not CORES & settings.keys():
        defaults["cpus-per-task"] = str(cores)
    if not MEMORY & settings.keys() and megabytes >= FEWEST_MEGABYTES:
        defaults["mem"] = f"{megabytes}M"
    return defaults


def _nodes(partitions: str) -> list[Node]:
    """One of each kind in the partitions, or in the default partition."""
    nodes = []
    for line in slurm_command("sinfo", "--all", "--exact", "--noheader", "--format=%P|%c|%m|%h|%G").splitlines():
        partition, *fields = line.split("|")
        wanted = partition.rstrip("*") in partitions.split(",") if partitions else partition.endswith("*")
        if wanted and fields:
            cores, megabytes, sharing, resources = fields
            nodes.append(Node(int(cores), int(megabytes), "gpu" in resources, sharing != "EXCLUSIVE"))
    return nodes
