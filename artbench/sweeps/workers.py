"""A process that takes calls one at a time. It imports torch once, and its crash takes nothing else down.

multiprocessing would import the user's script again, and its children outlive a parent that is killed.
"""

import faulthandler
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, ParamSpec, TypeVar, cast

from artbench.base.process import calm_garbage_collector
from artbench.base.progress import divert_progress, say
from artbench.sweeps.jobs import LOG_LINES, Failure

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")

# Marks in the worker's stderr, among whatever its libraries print.
PROGRESS, ANSWERED = "\0progress ", "\0answered\n"
# Ctrl-C is for the parent, which stops its workers itself.
START = f"import signal; signal.signal(signal.SIGINT, signal.SIG_IGN); from {__name__} import serve; serve()"


class Worker:
    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        self._environment = {
            **(environment or {}),
            **os.environ,
            "PYTHONPATH": os.pathsep.join(path or os.curdir for path in sys.path),
            "PYTHONIOENCODING": "utf-8",
            "TTY_COMPATIBLE": "0",
        }
        self._process: subprocess.Popen[bytes] | None = None
        self._starting = threading.Lock()
        self._closed = False
        self.on_progress: Callable[[str], None] = say
        self.on_line: Callable[[str], None] = say

    def call(
        self, function: Callable[Arguments, Answer], *arguments: Arguments.args, **keywords: Arguments.kwargs
    ) -> Answer:
        """Raises Failure if the function does, or if the process dies. The next call then starts another."""
        process = self._started()
        assert process.stdin and process.stdout and process.stderr
        with suppress(OSError):  # it has died, as the end of its output shows
            pickle.dump((function, arguments, keywords), process.stdin)
            process.stdin.flush()
        log: deque[str] = deque(maxlen=LOG_LINES)
        for raw in process.stderr:
            line = raw.decode(errors="replace").replace("\r\n", "\n")
            printed, _, progress = line.removesuffix(ANSWERED).rstrip().partition(PROGRESS)
            if printed:
                log.append(printed + "\n")
                self.on_line(printed)
            if progress:
                self.on_progress(progress)
            if line.endswith(ANSWERED):
                break
        try:
            answer = pickle.load(process.stdout)
        except (EOFError, pickle.UnpicklingError):
            if self._closed:
                raise Closed from None
            answer = _death(process.wait())
            self.stop()
        if isinstance(answer, Failure):
            answer.log = "".join(log) + answer.log
            raise answer
        return cast(Answer, answer)

    def _started(self) -> subprocess.Popen[bytes]:
        with self._starting:
            if self._closed:
                raise Closed
            self._process = self._process or subprocess.Popen(
                [sys.executable, "-P", "-u", "-c", START],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=self._environment,
            )
            return self._process

    def stop(self) -> None:
        """Every write is atomic, so a worker needs no warning. The next call starts another."""
        process, self._process = self._process, None
        if process:
            process.kill()
            with suppress(OSError), process:  # closes the pipes and waits
                pass

    def interrupt(self) -> None:
        """From any thread: the call under way, and any later one, raises Closed."""
        with self._starting:
            self._closed = True
            if process := self._process:
                process.kill()


class Closed(Exception):
    """The sweep is ending."""


def _death(code: int) -> Failure:
    how = f"was killed ({signal.strsignal(-code)})" if code < 0 else f"exited with the code {code}"
    remedy = (
        "The system may have run out of memory. Finished work is kept: free some and repeat the command."
        if code == -9
        else "If the model or optimizer is a plugin, `artbench plugin check` may show why."
    )
    return Failure("crashed", f"Its process {how}.", remedy)


def serve() -> None:
    # The pipes move to descriptors of their own, out of the reach of a plugin that prints or reads.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    calm_garbage_collector()
    faulthandler.enable(all_threads=False)
    divert_progress(lambda line: _mark(f"{PROGRESS}{line}\n"))
    calls: SimpleQueue[Any] = SimpleQueue()

    def listen() -> None:
        try:
            while True:
                calls.put(pickle.load(requests))
        finally:  # the parent has gone, even in the middle of a call
            os._exit(1)

    threading.Thread(target=listen, daemon=True).start()
    while True:
        function, arguments, keywords = calls.get()
        try:
            answer = function(*arguments, **keywords)
        except (Exception, SystemExit) as error:
            answer = Failure.of(error)
        _mark(ANSWERED)
        pickle.dump(answer, answers)
        answers.flush()


def _mark(text: str) -> None:
    os.write(2, text.encode(errors="replace"))
