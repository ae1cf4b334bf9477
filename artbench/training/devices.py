"""The device that a run uses, and the precision that goes with it."""

import ctypes
import platform
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import torch

from artbench.base.errors import ArtbenchError, is_out_of_memory
from artbench.base.progress import say
from artbench.base.text import counted
from artbench.training import nvidia

HALF_TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}
TRAINING_BYTES = 16 * 2**30


@dataclass(frozen=True)
class Device:
    target: torch.device
    precision: str = "fp32"
    compiles: bool = False

    @property
    def is_cpu(self) -> bool:
        return self.target.type == "cpu"

    @property
    def is_cuda(self) -> bool:
        return self.target.type == "cuda"

    @property
    def hardware(self) -> str:
        if self.is_cuda:
            return torch.cuda.get_device_name(self.target)
        return f"{cpu_name()}, {counted(torch.get_num_threads(), 'thread')}" if self.is_cpu else "Apple GPU"

    def autocast(self) -> AbstractContextManager[Any]:
        return (
            nullcontext() if self.precision == "fp32" else torch.autocast(self.target.type, HALF_TYPES[self.precision])
        )

    def put(self, tensor: torch.Tensor) -> torch.Tensor:
        """Copy from the host, without waiting for the work that a CUDA device has queued."""
        return tensor.pin_memory().to(self.target, non_blocking=True) if self.is_cuda else tensor.to(self.target)

    def spare_bytes(self) -> int:
        """How much of a CUDA device's memory a task's pixels may take, and leave enough for training."""
        free = torch.cuda.mem_get_info(self.target)[0] if self.is_cuda else 0
        return max(free // 8, (free - TRAINING_BYTES) // 2)

    def random_state(self) -> list[torch.Tensor]:
        own = [] if self.is_cpu else [torch.get_device_module(self.target).get_rng_state(self.target)]
        return [torch.get_rng_state(), *own]

    def restore_random_state(self, state: list[torch.Tensor]) -> None:
        torch.set_rng_state(state[0])
        if not self.is_cpu:
            torch.get_device_module(self.target).set_rng_state(state[1], self.target)

    @contextmanager
    def seeded(self, seed: int) -> Iterator[None]:
        """Seed torch for the block, and hand the caller's random state back afterwards."""
        before = self.random_state()
        torch.default_generator.manual_seed(seed)
        if not self.is_cpu:
            with self.working():
                torch.get_device_module(self.target).manual_seed(seed)
        try:
            yield
        finally:
            self.restore_random_state(before)

    @contextmanager
    def working(self) -> Iterator[None]:
        """Make this the current device, and give a remedy if its memory runs out."""
        _keep_freed_memory()
        try:
            with _tuned_cuda(self.target) if self.is_cuda else nullcontext():
                yield
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            raise ArtbenchError(
                f"{self.hardware} ran out of memory.",
                "Stop other programs that use it, choose another --device or a smaller model, or lower --batch-size, "
                "which makes the run unofficial. Finished work is kept.",
            ) from error

    def reset_peak_memory(self) -> None:
        """Between two jobs in one process, so that each reports its own peak."""
        if self.is_cuda and torch.cuda.is_initialized():
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats(self.target)
        if libc := _glibc():
            libc.malloc_trim(0)
            with suppress(OSError):
                Path("/proc/self/clear_refs").write_text("5")

    def peak_memory(self) -> int | None:
        """Bytes, for this process so far: tensors on a CUDA device, else resident memory."""
        if self.is_cuda:
            return torch.cuda.max_memory_allocated(self.target)
        if sys.platform == "win32":
            return None
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


CPU = Device(torch.device("cpu"))


def choose_device(name: str | None = None) -> Device:
    """Try the device and say which it is. A command calls this once, before it downloads anything."""
    target = CPU.target if name == "cpu" else _working_target(str(name or "auto"))
    device = Device(target, _quickest_precision(target))
    say(f"Device: {device.target} ({device.hardware})")
    return device


def _quickest_precision(target: torch.device) -> str:
    if target.type == "cuda":
        return "bf16" if torch.cuda.get_device_capability(target) >= (8, 0) else "fp16"
    return "bf16" if target.type == "cpu" and has_native_bf16() else "fp32"


def _working_target(name: str) -> torch.device:
    with warnings.catch_warnings():
        # torch's own advice on an old driver or card would stand beside ours, and differ from it.
        warnings.filterwarnings("ignore", module="torch.cuda")
        target = _present_target(name)
        try:
            _run_kernel(target)
        except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
            reason = str(error).strip().partition("\n")[0].rstrip(".")
            if name == "auto" and nvidia.in_job_without_gpu():
                return CPU.target
            if target.type == "cuda" and not torch.version.hip:
                raise nvidia.failed_kernel(target, reason) from error
            raise ArtbenchError(f"torch cannot use the device {target}: {reason}.", nvidia.USE_CPU) from error
    return target


def _present_target(name: str) -> torch.device:
    present = [f"cuda:{index}" for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0)]
    if not present and name.startswith(("auto", "cuda")):
        nvidia.require_no_unused_card()
    present += ["mps", "cpu"] if torch.backends.mps.is_available() else ["cpu"]
    wanted = {"auto": present[0], "cuda": "cuda:0"}.get(name, name)
    if wanted not in present:
        raise ArtbenchError(f"This machine has no device {name!r}.", f"Choose from: {', '.join(present)}.")
    return torch.device(wanted)


def _run_kernel(target: torch.device) -> None:
    """torch lists a card that it has no kernels for. Reading the answer waits for the kernel's error."""
    torch.ones(8, device=target).sum().item()


@contextmanager
def _tuned_cuda(target: torch.device) -> Iterator[None]:
    """Shapes never change, so cuDNN's search for the quickest kernels pays."""
    before, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, True
    try:
        with torch.cuda.device(target):
            yield
    finally:
        torch.backends.cudnn.benchmark = before


def has_native_bf16() -> bool:
    """Of an x86 CPU. Elsewhere bf16 is emulated, and slower than fp32."""
    return bool(
        torch.cpu._is_avx512_bf16_supported()
        and torch.backends.mkldnn.is_available()
        and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )


@cache
def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    named = info.exists() and re.search(r"^model name\s*: (.+)$", info.read_text(), re.MULTILINE)
    return named[1] if named else platform.processor() or platform.machine()


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


@cache
def _keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel at once, so each step would fault its activations in afresh."""
    if libc := _glibc():
        trim_threshold, mmap_max = -1, -4
        libc.mallopt(trim_threshold, 2**31 - 1)
        libc.mallopt(mmap_max, 0)
