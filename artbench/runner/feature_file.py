"""`artbench features`: a frozen model's features of a task's images, with their folds, as a parquet file."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import parquet

from artbench.base.files import PathLike, atomic_file, require_replaceable, require_writable
from artbench.plugins.contract import Preprocessing
from artbench.runner.given_model import ModelLike, given_model
from artbench.runner.options import RunOptions
from artbench.runner.plan import make_plan
from artbench.tasks.lookup import TaskLike

if TYPE_CHECKING:
    from artbench.tasks.table import Table

COLUMNS = ["id", "label", "group", "fold", "validation_fold", "features"]
NO_FOLD = -1
METADATA_KEY = "artbench-features"
ROW_GROUP_BYTES = 8_000_000


@dataclass(frozen=True, kw_only=True)
class FeatureFile:
    path: Path
    task: str
    model: str
    split: str
    image_size: int
    precision: str
    weights_digest: str | None
    samples: int
    width: int
    left_out: dict[str, str]
    """Damaged images that have no row, with the reason."""


def features(
    task: TaskLike,
    model: ModelLike,
    out: PathLike,
    *,
    data: PathLike | None = None,
    split: str | None = None,
    group_by: str | None = None,
    weights: PathLike | None = None,
    device: str | None = None,
    preprocessing: Preprocessing | None = None,
) -> FeatureFile:
    """Write the features that `probe` learns from, one row for each image. Replaces only an earlier such file."""
    out = Path(out).expanduser()
    require_replaceable([out], is_earlier_output=_is_feature_file)
    require_writable(out.parent)
    plan = make_plan(RunOptions.of(**locals() | {"model": given_model(model, preprocessing)}, regime="probe"))

    # Only now, so that a mistake in the options is reported without the wait for torch.
    from artbench.runner.job import prepare_job
    from artbench.training.devices import choose_device
    from artbench.training.features import cached_features

    chosen_device, job = choose_device(device), prepare_job(plan)
    chosen_device = job.adapted(chosen_device)
    with chosen_device.working():
        values, _ = cached_features(job.builder, job.identity, job.data, chosen_device)
    written = FeatureFile(
        path=out,
        task=job.task_name,
        model=plan.model.name,
        split=job.data.table.split,
        image_size=plan.recipe.image_size,
        precision=chosen_device.precision,
        weights_digest=job.identity.weights_digest,
        samples=len(values),
        width=values.shape[1],
        left_out=job.data.left_out,
    )
    write_features(out, job.data.table, values, {name: fact for name, fact in vars(written).items() if name != "path"})
    return written


def write_features(out: Path, table: "Table", values: NDArray[np.float32], facts: dict[str, object]) -> None:
    tested, validated = np.full((2, len(table)), NO_FOLD)
    for fold in table.folds:
        rows = table.fold(fold)
        tested[rows.test], validated[rows.validation] = fold, fold
    # Arrow shares the array's memory, and the writer holds one row group at a time.
    vectors = pa.FixedSizeListArray.from_arrays(values.reshape(-1), values.shape[1])
    columns = [table.ids, [sample.label for sample in table.samples], table.groups, tested, validated, vectors]
    content = pa.table(columns, COLUMNS, metadata={METADATA_KEY: json.dumps(facts)})
    with atomic_file(out) as file:
        parquet.write_table(content, file, ROW_GROUP_BYTES // values[0].nbytes + 1, use_dictionary=["label"])


def _is_feature_file(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            schema = parquet.read_schema(file)
    except (OSError, pa.ArrowException):
        return False
    return schema.names == COLUMNS and METADATA_KEY.encode() in (schema.metadata or {})
