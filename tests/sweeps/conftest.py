import signal

import pytest

from sweeps.watching import Background


@pytest.fixture
def start_sweep(tmp_path):
    started = []

    def start(*arguments):
        # A test run in a shell's background ignores Ctrl-C, and would pass that on.
        before = signal.signal(signal.SIGINT, signal.default_int_handler)
        started.append(Background(tmp_path / f"sweep-{len(started)}.log", *arguments))
        signal.signal(signal.SIGINT, before)
        return started[-1]

    yield start
    for sweep in started:
        with sweep.process:
            sweep.process.kill()
