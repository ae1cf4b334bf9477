"""`artbench recommend`: which model suits a collection, as far as a time budget on this machine can tell."""

import math
import time
from typing import TYPE_CHECKING

from artbench.base.errors import ArtbenchError
from artbench.base.files import Locations, PathLike, listed
from artbench.collection.defaults import DEFAULT_FRAMING, DEFAULT_REGIME
from artbench.listing import list_models
from artbench.runner.options import RunOptions
from artbench.runner.plan import make_plan
from artbench.tasks.lookup import TaskLike

if TYPE_CHECKING:
    from artbench.collection.recommend.answer import Recommendation

# A quick model first, so that there is an answer early; then small ones of several kinds; then the large ones.
FIRST_CHOICES = ("resnet18", "dinov2_s", "convnext_t", "swin_t", "resnet50", "mobilenetv3_l", "clip_b_16", "dinov2_b")


def recommend(
    task: TaskLike,
    *,
    minutes: float = 10.0,
    models: Locations | None = None,
    data: PathLike | None = None,
    group_by: str | None = None,
    device: str | None = None,
) -> "Recommendation":
    """Try `models`, or else every pretrained one that is installed, as `fit` would train them, while the time lasts."""
    started = time.monotonic()
    if not 0 < minutes < math.inf:
        raise ArtbenchError(f"--minutes cannot be {minutes}.", "Give a number above 0, such as 10.")
    names = listed(models) or [*FIRST_CHOICES, *(model.name for model in list_models() if model.weights)]
    options = {"task": task, "data": data, "group_by": group_by, "pool_splits": True}
    defaults = {"regime": DEFAULT_REGIME, "settings": {"framing": DEFAULT_FRAMING}}
    plans = [make_plan(RunOptions.of(model=name, **options, **defaults)) for name in dict.fromkeys(names)]

    # Only now, so that a mistake in the options is reported without the wait for torch.
    from artbench.collection.recommend.search import ModelSearch
    from artbench.training.devices import choose_device

    search = ModelSearch(plans[0].task, choose_device(device), len(plans), 60 * minutes, started)
    for plan in plans:
        search.try_model(plan)
    return search.recommendation()
