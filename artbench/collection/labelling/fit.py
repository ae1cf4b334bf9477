"""`artbench fit`."""

from dataclasses import dataclass
from pathlib import Path

from artbench.base.errors import ArtbenchError
from artbench.base.files import PathLike, require_replaceable, require_writable
from artbench.collection.calibration import DEFAULT_TARGET, ReviewRule
from artbench.collection.defaults import DEFAULT_FRAMING, DEFAULT_REGIME, with_usable_regime
from artbench.collection.labelling.model_file import Description, is_model_file
from artbench.collection.labelling.promise import catalogue_rule
from artbench.protocol.recipes import OFFICIAL_SEED
from artbench.protocol.settings import GivenSettings, as_texts
from artbench.runner.options import RunOptions
from artbench.runner.plan import make_plan
from artbench.tasks.lookup import TaskLike

REPORTED_TARGETS = (0.8, 0.9, DEFAULT_TARGET, 0.99)


@dataclass(frozen=True, kw_only=True)
class Fitted:
    path: Path
    bytes: int
    description: Description
    examples: int
    """How many catalogued images the file holds a thumbnail of."""
    review: list[ReviewRule]


def fit(
    task: TaskLike,
    model: PathLike,
    out: PathLike,
    *,
    regime: str | None = None,
    optimizer: PathLike | None = None,
    shots: int | None = None,
    data: PathLike | None = None,
    group_by: str | None = None,
    device: str | None = None,
    seed: int = OFFICIAL_SEED,
    max_epochs: int | None = None,
    lr: float | None = None,
    batch_size: int | None = None,
    set: GivenSettings | None = None,
    weights: PathLike | None = None,
    examples: bool = True,
    overwrite: bool = False,
) -> Fitted:
    """Learn a task's labels, and write one model file for `predict` and `explain`.

    The regime is `multilayer` unless one is named, or `probe` for a model with no readable layers.
    """
    out = Path(out).expanduser()
    require_replaceable([out], is_earlier_output=is_model_file, overwrite=overwrite)
    settings = {"framing": DEFAULT_FRAMING} | as_texts(set or {})
    plan = make_plan(RunOptions.of(**locals() | {"regime": regime or DEFAULT_REGIME}, pool_splits=True))
    if not plan.regime.has_weights:
        raise ArtbenchError(
            f"{regime} learns no weights for a model file to hold.", "Use --regime probe or multilayer."
        )
    if plan.tunes_lr:
        raise ArtbenchError("fit trains at one rate.", "Leave out lr_factors, and give that rate as --lr.")

    # Only now, so that a mistake in the options is reported without the wait for torch.
    from artbench.collection.labelling.model_training import train_model_file
    from artbench.runner.job import prepare_job
    from artbench.training.devices import choose_device

    chosen_device = choose_device(device)
    require_writable(out.parent)
    job = prepare_job(plan)
    file = train_model_file(job if regime else with_usable_regime(job), out, chosen_device, examples)
    return Fitted(
        path=out,
        bytes=out.stat().st_size,
        description=file.description,
        examples=len(file.arrays.get("examples.directions", ())),
        review=[catalogue_rule(file, target) for target in REPORTED_TARGETS],
    )
