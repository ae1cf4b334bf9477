"""Starting sweeps in the background, and seeing what they did."""

import json
import subprocess
import time
from pathlib import Path

from support import artbench_command

PATIENCE_SECONDS = 300


def rigged(name):
    return f"{Path(__file__).with_name('rigged.py')}:{name}"


def journal(event):
    """The process id of each time that a rigged optimizer noted the event."""
    lines = Path("journal").read_text().splitlines() if Path("journal").exists() else []
    return [int(line.split()[1]) for line in lines if line.startswith(event)]


def until(condition, explain=lambda: ""):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (answer := condition()):
        assert time.monotonic() < deadline, explain()
        time.sleep(0.1)
    return answer


def leftovers(out="results"):
    """The files under `out` that are no part of a result."""
    hidden = [path for path in Path(out).rglob("*") if any(part.startswith(".") for part in path.parts)]
    return [path for path in hidden if path.is_file()]


def predictions(folder):
    return (Path(folder) / "predictions.csv.gz").read_bytes()


class Background:
    def __init__(self, log, *arguments):
        self._log = log
        with log.open("w") as stderr:
            command = artbench_command("sweep", *arguments, "--json")
            self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, start_new_session=True)

    def said(self):
        return self._log.read_text()

    def until(self, condition):
        until(lambda: condition() or self.process.poll() is not None, self.said)
        assert condition(), self.said()

    def end(self, exit_code=0):
        stdout, _ = self.process.communicate(timeout=PATIENCE_SECONDS)
        assert self.process.returncode == exit_code, self.said() + stdout.decode()
        assert "Traceback" not in self.said()
        return json.loads(stdout)["jobs"] if stdout else None
