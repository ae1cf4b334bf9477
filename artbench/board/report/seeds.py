"""Joining the runs that differ only in their seed into one row."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from artbench.board.configurations import configuration_of
from artbench.board.site.rows import ResultRow, label_of, with_distinct_labels
from artbench.board.site.tables import grouped
from artbench.protocol.recipes import OFFICIAL_SEED
from artbench.results.schema import Result

# A report ranks nothing, so official and other rows share its tables.
STANDING = "unofficial"


def over_seeds(entries: Iterable[ResultRow]) -> list[ResultRow]:
    once = {configuration_of(row.result): row for row in entries}  # the site has one for each standing
    by_seed = sorted(once.values(), key=lambda row: row.result.seed)
    alike = grouped(by_seed, lambda row: configuration_of(_unseeded(row.result)))
    return with_distinct_labels([_mean(runs) for runs in alike.values()])


def _unseeded(result: Result) -> Result:
    return result.model_copy(update={"seed": OFFICIAL_SEED})


def _mean(runs: Sequence[ResultRow]) -> ResultRow:
    first, spreads = runs[0], [run.spread for run in runs if run.spread]
    folds = np.mean([run.metrics.accuracy.folds for run in runs], axis=0)
    return replace(
        first,
        seeds=tuple(runs),
        standing=STANDING,
        setup=first.setup._replace(seed=OFFICIAL_SEED),
        label=label_of(_unseeded(first.result)),
        accuracy=float(np.mean([run.accuracy for run in runs])),
        spread=tuple(np.mean(spreads, axis=0).tolist()) if len(spreads) == len(runs) else None,
        standard_error=float(folds.std(ddof=1) / len(folds) ** 0.5) if folds[1:].size else 0,
    )
