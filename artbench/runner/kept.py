"""What `--keep` stores of a fold. Nothing signs it, and no command reads it."""

from pathlib import Path

import numpy as np

from artbench.base.files import atomic_file
from artbench.runner.cross_validation import TestedFold
from artbench.tasks.table import Table
from artbench.training.weights_file import write_weights


def write_kept(folder: Path, tested: TestedFold, table: Table) -> None:
    write_weights(folder / "weights.safetensors", tested.fit.network)
    ids = [table.ids[row] for row in tested.rows.tolist()]
    with atomic_file(folder / "logits.npz") as file:
        np.savez(file, logits=tested.logits, ids=ids, labels=table.labels[tested.rows], classes=table.classes)
