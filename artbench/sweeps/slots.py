"""Running a sweep's folds on this machine, one at a time in each slot."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass

from artbench.base.parallel import usable_cores
from artbench.sweeps import steps
from artbench.sweeps.jobs import Entry, Failure
from artbench.sweeps.tracking import attending, take_stock
from artbench.sweeps.workers import Worker


@dataclass(eq=False)
class Slot:
    name: str
    device: str | None
    worker: Worker
    entry: Entry | None = None
    """The job of its latest fold."""


@dataclass(eq=False)
class Turn:
    entry: Entry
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


class Scheduler:
    def __init__(self, entries: Sequence[Entry], slots: Sequence[Slot]) -> None:
        self._slots = slots
        self._turns = [Turn(entry, fold) for entry in entries for fold in entry.folds_left]
        self._contested: set[Entry] = set()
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
        while turn := self.next_turn(slot):
            if self._train(slot, turn):
                take_stock(slot.worker, turn.entry, slot.name)
        slot.worker.stop()  # frees its GPU while the others go on

    def next_turn(self, slot: Slot) -> Turn | None:
        with self._lock:
            self._turns = [turn for turn in self._turns if turn.entry.open]
            taken = {_inputs(other.entry) for other in self._slots if other.entry and other is not slot}

            def reluctance(turn: Turn) -> tuple[bool, ...]:
                """A slot keeps to its job, then starts one that nobody is on, then helps, and only then waits."""
                entry = turn.entry
                return turn.was_busy, entry in self._contested, entry is not slot.entry, _inputs(entry) in taken

            turn = min(self._turns, key=reluctance, default=None)
            slot.entry = turn.entry if turn else None
            if turn:
                self._turns.remove(turn)
            return turn

    def _train(self, slot: Slot, turn: Turn) -> bool:
        """Returns whether that was the job's last fold."""
        entry = turn.entry
        with attending(slot.worker, entry, slot.name, f"Fold {turn.fold}" + ", in another process" * turn.was_busy):
            try:
                trained = slot.worker.call(steps.train, entry.ticket, turn.fold, slot.device, wait=turn.was_busy)
            except Failure as failure:
                if failure.kind != "diverged":
                    slot.worker.stop()  # after a CUDA error, everything else in that process fails too
                raise
            with self._lock:
                if trained:
                    entry.folds_left.remove(turn.fold)
                    return not entry.folds_left
                self._contested.add(entry)
                self._turns.append(Turn(entry, turn.fold, was_busy=True))
        return False


def _inputs(entry: Entry) -> object:
    """Frozen jobs on one task and model share features, and would wait for whichever slot computes them."""
    return (entry.options.task, entry.options.model) if entry.ticket.recipe.frozen else entry
