"""The sets of images that show one picture, and whether they leak across folds."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from artbench.protocol.folds import held_out_parts
from artbench.tasks.samples import Sample
from artbench.tasks.table import Table


@dataclass(frozen=True, kw_only=True)
class Duplicates:
    """Images that show one picture."""

    ids: list[str]
    labels: list[str]
    exact: bool
    """All are the same byte for byte."""
    labels_differ: bool
    leaked: list[str]
    """Those that some fold tests on after learning from another of them."""


def find_duplicates(
    samples: Sequence[Sample], pictures: Mapping[str, str], digests: Mapping[str, str], table: Table | None
) -> list[Duplicates]:
    copies: defaultdict[str, list[Sample]] = defaultdict(list)
    for sample in samples:
        copies[pictures[sample.id]].append(sample)
    parts = dict(zip(table.ids, table.parts.tolist(), strict=True)) if table else {}
    tested_together = [set(held_out_parts(table.split, fold)[0]) for fold in table.folds] if table else []

    def leaked(ids: Sequence[str]) -> list[str]:
        spread = {parts.get(sample_id) for sample_id in ids}
        exposed = {part for tested in tested_together if spread - tested for part in tested}
        return [sample_id for sample_id in ids if parts.get(sample_id) in exposed]

    found = [
        Duplicates(
            ids=[sample.id for sample in same],
            labels=[sample.label for sample in same],
            exact=len({digests[sample.id] for sample in same}) == 1,
            labels_differ=len({sample.label for sample in same}) > 1,
            leaked=leaked([sample.id for sample in same]),
        )
        for same in copies.values()
        if len(same) > 1
    ]
    return sorted(found, key=lambda each: (not each.labels_differ, not each.leaked, each.ids))
