"""NVIDIA cards as their driver reports them, and the build of torch that a card needs."""

import os
import re
import subprocess
from importlib.metadata import version
from typing import NamedTuple

import torch

from artbench.base.errors import ArtbenchError

SECONDS_TO_ANSWER = 30
USE_CPU = "To go on without the GPU, add --device cpu."


class Card(NamedTuple):
    name: str
    capability: float | None
    """The compute capability, which old drivers do not report."""


class Build(NamedTuple):
    """One of torch's wheel indexes. Its wheels run on any driver of their major CUDA version, or of a later one."""

    tag: str
    cuda: int
    driver: int
    """The first series of drivers with that CUDA version."""
    capabilities: tuple[float, float]
    torch: str
    torchvision: str
    """The latest releases that the index is known to have."""


# From the CUDA support matrix in torch's RELEASE.md, in order of preference.
CUDA_13 = Build("cu130", 13, 580, (7.5, 12.9), "2.14.1", "0.29.1")
CUDA_12 = Build("cu126", 12, 525, (5.0, 9.0), "2.14.1", "0.29.1")
CUDA_12_BLACKWELL = Build("cu128", 12, 570, (10.0, 12.9), "2.11.0", "0.26.0")
BUILDS = (CUDA_13, CUDA_12, CUDA_12_BLACKWELL)


def in_job_without_gpu() -> bool:
    return "SLURM_JOB_ID" in os.environ and not _in_job_with_gpu()


def _in_job_with_gpu() -> bool:
    listed = os.environ.get("SLURM_JOB_GPUS") or os.environ.get("SLURM_STEP_GPUS")
    return bool(listed) or os.environ.get("SLURM_GPUS_ON_NODE", "0") != "0"


def require_no_unused_card() -> None:
    """For when torch sees no CUDA device: raise if this process was meant to have one."""
    if _first_visible() in ("", "-1", "NoDevFiles") or in_job_without_gpu():
        return
    listing = _nvidia_smi("--list-gpus")
    if card := _first_card(listing):
        raise _unusable(card, "torch does not see it")
    if "version mismatch" in listing:
        raise ArtbenchError(
            "The NVIDIA driver that is running does not match its libraries, as happens after an update.",
            f"Restart the machine. {USE_CPU}",
        )
    if _in_job_with_gpu():
        raise ArtbenchError(
            "Slurm gave this job a GPU, which neither torch nor nvidia-smi sees.",
            f"In a container, pass the GPU in, as with apptainer --nv. {USE_CPU} "
            f"If the driver is older than CUDA 13, run: {_install_command(CUDA_12)}",
        )


def failed_kernel(device: torch.device, reason: str) -> ArtbenchError:
    """The message for a CUDA device that torch sees, and that gave the error `reason`."""
    try:
        major, minor = torch.cuda.get_device_capability(device)
        card = Card(torch.cuda.get_device_name(device), (10 * major + minor) / 10)
    except (RuntimeError, torch.cuda.DeferredCudaCallError):  # CUDA itself did not start
        card = _first_card(_nvidia_smi("--list-gpus")) or Card("GPU", None)
    return _unusable(card, reason)


def _first_visible() -> str:
    return os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0].strip()


def _first_card(listing: str) -> Card | None:
    """The one that CUDA_VISIBLE_DEVICES names first, by its number or its UUID."""
    cards = re.findall(r"^GPU (\d+): (.+) \(UUID: (.+)\)", listing, re.MULTILINE)
    if not cards:
        return None
    wanted = _first_visible()
    index, name, _ = next((card for card in cards if card[0] == wanted or card[2].startswith(wanted)), cards[0])
    capability = re.match(r"\d+\.\d+", _nvidia_smi(f"--id={index}", "--query-gpu=compute_cap", "--format=csv,noheader"))
    return Card(name, float(capability[0]) if capability else None)


def _unusable(card: Card, reason: str) -> ArtbenchError:
    # Drivers from series 610 on say "CUDA UMD Version".
    reported = re.search(r"CUDA (?:UMD )?Version: (\d+)(\.\d+)", _nvidia_smi())
    built_for = int(torch.version.cuda.partition(".")[0]) if torch.version.cuda else None
    driver_cuda = int(reported[1]) if reported else built_for or CUDA_12.cuda
    cause = f"torch {torch.__version__} cannot use this machine's {card.name}"
    if built_for is None:
        why = "it was built without CUDA"
    elif reported and driver_cuda < built_for:
        why = f"it needs a driver for CUDA {built_for}, and this one is for CUDA {reported[1]}{reported[2]}"
    elif _lacks_kernels(card):
        why = f"it has no kernels for compute capability {card.capability}"
    else:
        return ArtbenchError(
            f"{cause}: {reason}.",
            f"Check CUDA_VISIBLE_DEVICES, and see with nvidia-smi whether the card is free and sound. {USE_CPU}",
        )
    return ArtbenchError(f"{cause}: {why}.", f"{USE_CPU} {_way_to_use(card, driver_cuda)}")


def _lacks_kernels(card: Card) -> bool:
    """A kernel runs on cards of its own major version, from its own minor version on."""
    built = [int(number) / 10 for number in re.findall(r"sm_(\d+)", " ".join(torch.cuda.get_arch_list()))]
    if not built or card.capability is None:
        return False
    return not any(int(card.capability) <= each <= card.capability for each in built)


def _way_to_use(card: Card, driver_cuda: int) -> str:
    if card.capability is None:
        builds = [CUDA_12]
    else:
        builds = [build for build in BUILDS if build.capabilities[0] <= card.capability <= build.capabilities[1]]
    if not builds:
        return "No build of torch that artbench knows supports this card: see https://pytorch.org/get-started/locally/"
    if fitting := next((build for build in builds if build.cuda <= driver_cuda), None):
        return f"To use it, run: {_install_command(fitting)}"
    oldest = builds[-1]
    return f"To use it, update the NVIDIA driver to {oldest.driver} or later, and run: {_install_command(oldest)}"


def _install_command(build: Build) -> str:
    releases = [version(package).partition("+")[0] for package in ("torch", "torchvision")]
    if not re.fullmatch(r"[\d.]+", releases[0]) or torch.torch_version.TorchVersion(releases[0]) > build.torch:
        releases = [build.torch, build.torchvision]
    # Without the tag in the version, pip would take the installed build for the one asked for.
    packages = f"torch=={releases[0]}+{build.tag} torchvision=={releases[1]}+{build.tag}"
    return f"pip install {packages} --index-url https://download.pytorch.org/whl/{build.tag}"


def _nvidia_smi(*arguments: str) -> str:
    """What it prints, which is nothing on a machine without it."""
    try:
        command = ["nvidia-smi", *arguments]
        return subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=SECONDS_TO_ANSWER
        ).stdout
    except OSError:
        return ""
    except subprocess.TimeoutExpired as error:
        raise ArtbenchError(
            f"nvidia-smi gave no answer in {SECONDS_TO_ANSWER} s.", f"Have the NVIDIA driver checked. {USE_CPU}"
        ) from error
