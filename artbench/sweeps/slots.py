"""Running a sweep's folds on this machine, one at a time in each slot."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass

from artbench.base.parallel import in_parallel, usable_cores
from artbench.base.progress import say
from artbench.sweeps import steps
from artbench.sweeps.jobs import Failure, SweepJob
from artbench.sweeps.tracking import refresh, working_on
from artbench.sweeps.workers import Worker


@dataclass(eq=False)
class Slot:
    name: str
    device: str | None
    worker: Worker
    job: SweepJob | None = None
    """The job of its latest fold."""


@dataclass(eq=False)
class QueuedFold:
    job: SweepJob
    fold: int
    was_busy: bool = False
    """Another process had the fold when it was first tried."""


def open_slots(devices: Sequence[str | None]) -> list[Slot]:
    # Each would otherwise start a thread for every core.
    threads = {"OMP_NUM_THREADS": str(max(1, usable_cores() // len(devices)))} if devices[1:] else {}
    return [
        Slot(f"{number}: {device}" if devices[1:] else device or "here", device, Worker(threads))
        for number, device in enumerate(devices, 1)
    ]


def check_devices(slots: Sequence[Slot]) -> None:
    """Each slot tries its own, since a process keeps memory on every GPU that it has used."""

    def check(slot: Slot) -> None:
        if slots[1:]:
            slot.worker.on_line = lambda line: say(f"Slot {slot.name}: {line}")
        slot.worker.call(steps.check_device, slot.device)

    list(in_parallel(check, slots))


class Scheduler:
    def __init__(self, jobs: Sequence[SweepJob], slots: Sequence[Slot]) -> None:
        self._slots = slots
        self._queue = [QueuedFold(job, fold) for job in jobs for fold in job.folds_left]
        self._busy_elsewhere: set[SweepJob] = set()
        self._lock = threading.Lock()

    def run(self) -> None:
        with ThreadPoolExecutor(len(self._slots)) as threads:
            try:
                for done in as_completed([threads.submit(self._fill, slot) for slot in self._slots]):
                    done.result()
            finally:
                for slot in self._slots:
                    slot.worker.interrupt()

    def _fill(self, slot: Slot) -> None:
        while queued := self.next_fold(slot):
            if self._train(slot, queued):
                refresh(slot.worker, queued.job, slot.name)
        slot.worker.stop()  # frees its GPU while the others go on

    def next_fold(self, slot: Slot) -> QueuedFold | None:
        with self._lock:
            self._queue = [queued for queued in self._queue if queued.job.open]
            taken = {_inputs(other.job) for other in self._slots if other.job and other is not slot}

            def priority(queued: QueuedFold) -> tuple[bool, ...]:
                """A slot keeps to its job, then starts one that nobody is on, then helps, and only then waits."""
                job = queued.job
                return queued.was_busy, job in self._busy_elsewhere, job is not slot.job, _inputs(job) in taken

            queued = min(self._queue, key=priority, default=None)
            slot.job = queued.job if queued else None
            if queued:
                self._queue.remove(queued)
            return queued

    def _train(self, slot: Slot, queued: QueuedFold) -> bool:
        """Returns whether that was the job's last fold."""
        job, where = queued.job, ", in another process" if queued.was_busy else ""
        with working_on(slot.worker, job, slot.name, f"Fold {queued.fold}{where}"):
            try:
                trained = slot.worker.call(steps.train, job.prepared, queued.fold, slot.device, wait=queued.was_busy)
            except Failure as failure:
                if failure.kind != "diverged":
                    slot.worker.stop()  # after a CUDA error, everything else in that process fails too
                raise
            with self._lock:
                if trained:
                    job.folds_left.remove(queued.fold)
                    return not job.folds_left
                self._busy_elsewhere.add(job)
                self._queue.append(QueuedFold(job, queued.fold, was_busy=True))
        return False


def _inputs(job: SweepJob) -> object:
    """Frozen jobs on one task and model share features, and would wait for whichever slot computes them."""
    return (job.options.task, job.options.model) if job.prepared.frozen else job
