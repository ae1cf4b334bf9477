"""What runs on a cluster's node. It reads the shared cache, writes finished folds, and signs nothing."""

import os
import signal
from dataclasses import asdict
from pathlib import Path

from submitit.helpers import DelayedSubmission

from artbench.base.memos import write_memo
from artbench.sweeps import steps
from artbench.sweeps.jobs import Failure, PreparedJob


class TrainFolds:
    def checkpoint(self, *arguments: object) -> DelayedSubmission:
        """submitit requeues this shortly before the time limit. The fold carries on from its own checkpoint."""
        return DelayedSubmission(self, *arguments)

    def __call__(self, prepared: PreparedJob, folds: list[int], device: str | None, failure_file: Path) -> None:
        # submitit ignores this signal, so a cancelled job would keep its node and its fold's lock until it is killed.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.environ["HF_HUB_OFFLINE"] = "1"
        failure_file.unlink(missing_ok=True)
        try:
            for fold in folds:
                steps.train(prepared, fold, device, wait=True)
        except Exception as error:
            failure = Failure.of(error)
            write_memo(failure_file, asdict(failure))
            raise SystemExit(failure.log or failure.cause) from None
