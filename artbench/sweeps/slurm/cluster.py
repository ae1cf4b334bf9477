"""Running a sweep's folds as Slurm job arrays. Files say what is done, and `squeue` only what is still to come.

An array's list of folds is written before it is submitted, into a folder that has the array's job name. So whenever
a sweep is killed, the next one can tell which folds are in the queue.
"""

import importlib.util
import os
import re
import shutil
import time
import uuid
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from artbench.base.digests import digest_of
from artbench.base.errors import ArtbenchError
from artbench.base.files import writing
from artbench.base.home import cache_folder
from artbench.base.locks import locked
from artbench.base.memos import read_memo, write_memo
from artbench.base.parallel import chunks
from artbench.base.progress import say
from artbench.sweeps.jobs import Failure, SweepJob
from artbench.sweeps.slurm.environment import THREADS_FOLLOW_CORES
from artbench.sweeps.slurm.resources import with_resources
from artbench.sweeps.slurm.sbatch import read_settings, slurm_command, submitting
from artbench.sweeps.tracking import refresh
from artbench.sweeps.workers import Worker

MAX_SUBMISSIONS = 3
MAX_REQUEUES = 100
MAX_ARRAY_SIZE = 1000
ARRAY_PARALLELISM = 256
# The shortest and the longest time between two looks, in seconds. A controller serves all of a cluster's users.
FILE_PAUSES, QUEUE_PAUSES = (1.0, 30.0), (15.0, 120.0)
ARRAYS = Path(".unfinished", "slurm")
MANIFEST = "folds-v2.json"


class Element(NamedTuple):
    """One job of an array."""

    array: Path
    position: int

    @property
    def failure_file(self) -> Path:
        return self.array / f"{self.position}-failure.json"


Unit = tuple[SweepJob, int]


class Cluster:
    def __init__(self, slurm: str | Sequence[str] | Mapping[str, object], device: str | None, out: Path) -> None:
        self._settings, self._device = read_settings(slurm), device
        self._folder = out.absolute() / ARRAYS
        self._lock_file = cache_folder() / "locks" / f"slurm-{digest_of(str(out.resolve()))}"
        if re.search(r"[%\\'\n]", str(self._folder)):
            raise ArtbenchError(f"Slurm cannot keep logs under {out.absolute()}.", "Choose an --out without % \\ or '.")
        parallelism = str(self._settings.pop("array-parallelism", ARRAY_PARALLELISM))
        if not re.fullmatch("[1-9][0-9]*", parallelism):
            raise ArtbenchError(f"array-parallelism cannot be {parallelism}.", "Give the most jobs to run at once.")
        self._parallelism = int(parallelism)
        self._watched: dict[Unit, Element] = {}
        self._losses: Counter[Unit] = Counter()
        self._queue: dict[Element, str] = {}
        self._slurm_ids: dict[Element, str] = {}

    def check(self) -> None:
        if not importlib.util.find_spec("submitit"):
            raise ArtbenchError("--slurm needs the package submitit.", "Install it: pip install submitit")
        self._settings = with_resources(self._settings, gpu=self._device != "cpu")

    def run(self, jobs: Sequence[SweepJob], worker: Worker) -> None:
        started = queue_due = time.monotonic()

        def pause(shortest: float, longest: float) -> float:
            return min(longest, max(shortest, (time.monotonic() - started) / 30))

        try:
            while True:
                self._collect_finished(worker)
                if time.monotonic() >= queue_due:
                    self._follow_queue(jobs, worker)
                    queue_due = time.monotonic() + pause(*QUEUE_PAUSES)
                self._show(jobs)
                if not self._watched and not any(map(self._unqueued, jobs)):
                    return
                time.sleep(pause(*FILE_PAUSES))
        except KeyboardInterrupt:
            if arrays := sorted({self._slurm_ids[element].partition("_")[0] for element in self._watched.values()}):
                say(f"The jobs go on. Repeat the command to gather them, or stop them: scancel {' '.join(arrays)}")
            raise

    def _collect_finished(self, worker: Worker) -> None:
        """Without asking Slurm. The last file that submitit writes for a job is its result."""
        arrays = {element.array for element in self._watched.values()}
        results = {path.name.removesuffix("_0_result.pkl") for array in arrays for path in array.glob("*_result.pkl")}
        ended = [unit for unit, element in self._watched.items() if self._slurm_ids[element] in results]
        self._refresh(ended, worker)
        for job, fold in ended:
            if not job.open or fold not in job.folds_left:
                del self._watched[job, fold]

    def _refresh(self, units: Iterable[Unit], worker: Worker) -> None:
        for job in dict.fromkeys(job for job, _ in units if job.open):
            refresh(worker, job, "here")

    def _follow_queue(self, jobs: Sequence[SweepJob], worker: Worker) -> None:
        """Submit the folds that are neither finished nor in the queue."""
        # Under a lock, so that two sweeps do not both find a fold missing from the queue.
        with locked(self._lock_file):
            try:
                self._read_queue()
            except ArtbenchError as error:
                if not self._slurm_ids:
                    raise
                say(f"{error.cause} The sweep goes on waiting.")
                return
            self._collect(worker)
            self._adopt(jobs)
            unwatched = [job for job in jobs if self._unqueued(job)]
            for job in unwatched:
                refresh(worker, job, "here")
            # A frozen job's folds take seconds once its features are loaded, so they share one element.
            batches = [
                (job, folds)
                for job in unwatched
                for folds in chunks(self._unqueued(job), len(job.folds) if job.prepared.frozen else 1)
            ]
            for array in chunks(batches, MAX_ARRAY_SIZE):
                self._submit(array)

    def _read_queue(self) -> None:
        options = "--all", "--noheader", "--array", "--format=%j|%K|%i|%T|%R"
        listing = slurm_command("squeue", f"--user={os.getuid()}", *options)
        self._queue = {}
        for name, position, slurm_id, state, where in re.findall(
            r"^(artbench-\w+)\|(.*?)\|(.*?)\|(.*?)\|(.*)$", listing, re.MULTILINE
        ):
            element = Element(self._folder / name, int(position) if position.isdigit() else 0)
            self._queue[element] = f"{state.lower()} {where}"
            self._slurm_ids[element] = slurm_id

    def _adopt(self, jobs: Sequence[SweepJob]) -> None:
        """Watch the folds that an earlier or a parallel sweep has in the queue."""
        known = set(self._watched.values())
        by_name = {job.prepared.name: job for job in jobs if job.open}
        for array in {element.array for element in self._queue}:
            for position, (name, folds) in enumerate(read_memo(array / MANIFEST) or []):
                if (element := Element(array, position)) in self._queue and (job := by_name.get(name)):
                    for fold in set(folds) & set(job.folds_left):
                        self._watched.setdefault((job, fold), element)
        if adopted := set(self._watched.values()) - known:
            say(f"In Slurm's queue already: {len(adopted):,}.")

    def _unqueued(self, job: SweepJob) -> list[int]:
        return [fold for fold in job.folds_left if job.open and (job, fold) not in self._watched]

    def _collect(self, worker: Worker) -> None:
        """See what became of the folds that have left the queue."""
        ended = {unit: element for unit, element in self._watched.items() if element not in self._queue}
        self._refresh(ended, worker)
        for (job, fold), element in ended.items():
            del self._watched[job, fold]
            if job.open and fold in job.folds_left:
                self._losses[job, fold] += 1
                if failure := self._failure(element, self._losses[job, fold]):
                    job.fail(failure)
                else:
                    say(f"{job.report.title}: job {self._slurm_ids[element]} ended before fold {fold} did.")

    def _failure(self, element: Element, losses: int) -> Failure | None:
        """None for a job that was cancelled or lost its node, while it has tries left."""
        log_file = element.array / f"{self._slurm_ids[element]}_0_log.out"
        log = log_file.read_text("utf-8", "replace") if log_file.exists() else ""
        if reported := read_memo(element.failure_file):
            return replace(Failure(**reported), log=log)
        if losses < MAX_SUBMISSIONS:
            return None
        remedy = "If memory ran out, ask for more, as with --slurm mem=64G."
        unseen = f"It left no log: the nodes must be able to write to {self._folder}."
        return Failure("crashed", f"Its Slurm job ended unfinished {losses} times.", remedy if log else unseen, log)

    def _submit(self, batches: list[tuple[SweepJob, list[int]]]) -> None:
        import submitit
        from submitit.core.utils import FailedJobError, FailedSubmissionError

        from artbench.sweeps.slurm.node import TrainFolds

        array = self._folder / f"artbench-{uuid.uuid4().hex[:12]}"
        write_memo(array / MANIFEST, [[job.prepared.name, folds] for job, folds in batches])
        executor = submitit.SlurmExecutor(array, max_num_timeout=MAX_REQUEUES)
        # Some versions of srun do not inherit the job's cores.
        cores = [f"--{name}={value}" for name, value in self._settings.items() if name == "cpus-per-task"]
        executor.update_parameters(
            job_name=array.name,
            array_parallelism=self._parallelism,
            stderr_to_stdout=True,
            wckey=None,
            setup=[THREADS_FOLLOW_CORES],
            srun_args=["--export=ALL", *cores],
            additional_parameters={"requeue": True, "ntasks": 1} | self._settings,
        )
        elements = [Element(array, position) for position in range(len(batches))]
        try:
            with writing(array), submitting(self._settings), executor.batch():
                submitted = [
                    executor.submit(TrainFolds(), job.prepared, folds, self._device, element.failure_file)
                    for (job, folds), element in zip(batches, elements, strict=True)
                ]
        except (FailedJobError, FailedSubmissionError) as error:
            raise ArtbenchError(
                f"Slurm refused {len(batches):,} jobs: {' '.join(str(error).split()).rstrip('.')}.",
                "Check --slurm against the cluster's limits, or split the sweep.",
            ) from error
        for (job, folds), element, slurm_job in zip(batches, elements, submitted, strict=True):
            self._slurm_ids[element] = slurm_job.job_id
            self._watched |= {(job, fold): element for fold in folds}
        say(f"Submitted {len(batches):,} to Slurm as {submitted[0].job_id.partition('_')[0]}. The logs are in {array}.")

    def _show(self, jobs: Sequence[SweepJob]) -> None:
        activities: dict[SweepJob, dict[str, str]] = {job: {} for job in jobs}
        for (job, _), element in self._watched.items():
            activities[job][f"job {self._slurm_ids[element]}"] = self._queue.get(element, "submitted")
        for job, activity in activities.items():
            job.activity = activity


def clear_logs(out: Path) -> None:
    """Remove the folders of the arrays in which every job has its result."""
    for manifest in (out / ARRAYS).glob(f"*/{MANIFEST}"):
        if all((out / name).exists() for name, _ in read_memo(manifest) or []):
            shutil.rmtree(manifest.parent, ignore_errors=True)
