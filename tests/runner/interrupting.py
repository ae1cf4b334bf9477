"""Runs that are cut short. They are forked from a server that has imported torch, so each starts at once."""

import multiprocessing
import os
import resource
import signal
import sys

import artbench

PRELOADED = ["torch._dynamo", "filelock", "artbench_zoo", "artbench.images.decoding"]
PRELOADED += [f"artbench.runner.{module}" for module in ("run", "dry_run", "execution")]
# What is on disk changes only at these, so a kill at any moment leaves what a kill at one of them would.
FILE_EVENTS = {"open", "os.rename", "os.remove", "os.mkdir", "os.rmdir", "fcntl.flock"}


def run_in_child(options, *, kill_at=None, file_size_limit=None):
    """Returns the exit code, and all that the run said."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    reader, writer = context.Pipe(duplex=False)
    child = context.Process(
        target=_run, args=(options, os.environ["ARTBENCH_HOME"], writer, kill_at, file_size_limit), daemon=True
    )
    child.start()
    writer.close()
    with reader, open(reader.fileno(), closefd=False) as stream:
        said = stream.read()
    child.join()
    return child.exitcode, said


def _run(options, home, pipe, kill_at, file_size_limit):
    from artbench.training.checkpoints import Checkpoint

    os.dup2(pipe.fileno(), 2)
    os.environ["ARTBENCH_HOME"] = home
    Checkpoint.due = True
    if file_size_limit:
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_size_limit, file_size_limit))
    if kill_at:
        _kill_at(*kill_at)
    try:
        artbench.run(**options)
    except artbench.ArtbenchError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_code)


def _kill_at(count, path_part):
    """SIGKILL just before the count-th event on a path that has this part, leaving out what only reads."""

    def watch(event, arguments):
        nonlocal count
        reads = event == "open" and not arguments[2] & os.O_CREAT
        if event in FILE_EVENTS and not reads and path_part in str(arguments[:2]):
            count -= 1
            if count == 0:
                os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(watch)


def cut_short(file):
    os.truncate(file, file.stat().st_size // 2)
