"""A plugin file of optimizers that keep a journal in the working folder, and wait, diverge or crash on cue."""

import json
import os
import signal
import time
from functools import partial
from pathlib import Path

from artbench import OptimizerSpec, hookimpl

GATE_STEP = 3


def note(event):
    with Path("journal").open("a") as journal:
        journal.write(f"{event} {os.getpid()}\n")


class Descent:
    """Enough of an optimizer for `ots`. One of torch's would cost each process seconds of imports."""

    def __init__(self, parameters, lr, on_step):
        self.parameters, self.lr, self.on_step, self.steps = list(parameters), lr, on_step, 0
        from artbench.training.identity import SAMPLE_LR

        if lr == SAMPLE_LR:  # the runner is only telling this optimizer from others
            self.on_step = ON_STEP["steady"]
        else:
            note("built")

    def zero_grad(self):
        for parameter in self.parameters:
            parameter.grad = None

    def step(self):
        self.steps += 1
        self.on_step(self)
        for parameter in self.parameters:
            parameter.data -= self.lr / self.steps**0.5 * parameter.grad

    def state_dict(self):
        return {"steps": self.steps}

    def load_state_dict(self, state):
        note("resumed")
        self.steps = state["steps"]


def wait_at_gate(optimizer):
    from artbench.training import checkpoints

    checkpoints.Checkpoint.due = True
    if optimizer.steps == GATE_STEP:
        note("waiting")
        while not Path("gate-open").exists():
            time.sleep(0.05)


def diverge_above(limit, optimizer):
    if optimizer.lr > limit:
        optimizer.parameters[0].data.fill_(float("nan"))


def slurm_variables():
    return {name: value for name, value in os.environ.items() if name.startswith(("SLURM", "SRUN", "CUDA", "OMP"))}


def complain(optimizer):
    print("about to [bold]fail")
    raise ZeroDivisionError("on cue")


ON_STEP = {
    "steady": lambda optimizer: None,
    "telling": lambda optimizer: Path("environment.json").write_text(json.dumps(slurm_variables())),
    "gated": wait_at_gate,
    "nan": partial(diverge_above, 0),
    "nan-when-fast": partial(diverge_above, 0.2),
    "raises": complain,
    "segfault": lambda optimizer: os.kill(os.getpid(), signal.SIGSEGV),
}


@hookimpl
def artbench_optimizers():
    rates = {"ots": 0.1, "scratch": 0.1}
    return [
        OptimizerSpec(name=name, summary=name, lr=rates, build=partial(Descent, on_step=on_step))
        for name, on_step in ON_STEP.items()
    ]
