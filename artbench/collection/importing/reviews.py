"""Merging reviewers' decisions with the catalogue."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from artbench.collection.importing.photographs import Photograph, folders_holding
from artbench.images.finding import has_image_suffix
from artbench.sheets.decisions import Decision
from artbench.sheets.matching import match_names
from artbench.sheets.spelling import spelling_key, tidy


def from_top_folder(decisions: Sequence[Decision], files: Collection[str], labelled: Collection[str]) -> list[Decision]:
    """A camera's names recur, so they are taken from the folder with the most of them, then the most unlabelled."""
    folders = folders_holding({decision.file for decision in decisions}, files)
    held = Counter(folder for each in folders.values() for folder in each)
    unlabelled = Counter(folder for name, each in folders.items() for folder in each if folder + name not in labelled)
    ranks = {folder: (held[folder], unlabelled[folder], -folder.count("/")) for folder in held}
    highest = max(ranks.values(), default=None)
    best = [folder for folder, rank in ranks.items() if rank == highest]
    if len(best) != 1:
        return list(decisions)
    return [each._replace(file=best[0] + each.file) if best[0] in folders[each.file] else each for each in decisions]


def placed(decisions: Sequence[Decision], files: Collection[str]) -> list[Decision]:
    """Each under its photograph's path in the folder, if that is found. Of two on one photograph, the later."""
    matches = match_names([decision.file for decision in decisions], files)
    renamed = [
        decision._replace(file=match.files[0]) if len(match.files) == 1 else decision
        for decision, match in zip(decisions, matches, strict=True)
    ]
    return list({decision.file: decision for decision in renamed}.values())


def with_decisions(
    photographs: Sequence[Photograph], decisions: Iterable[Decision]
) -> tuple[list[Photograph], list[str]]:
    """A decision replaces the catalogue's label, and holds for the object's photographs that have no person's label."""
    on_file = {decision.file: decision for decision in decisions}
    on_object = {each.group: on_file[each.file] for each in photographs if each.group and each.file in on_file}
    decided, overruled = [], []
    for each in photographs:
        decision = on_file.get(each.file) or on_object.get(each.group)
        if decision is None:
            decided.append(each)
            continue
        agreeing = "", spelling_key(decision.label), spelling_key(decision.suggested)
        differs = each.label_source != "model" and spelling_key(each.cell) not in agreeing
        if differs and each.file not in on_file:
            decided.append(each)
            continue
        decided.append(each._replace(cell=decision.label, label_source="reviewer"))
        if differs:
            overruled.append(f"{each.file} ({decision.label!r}, not {tidy(each.cell)!r})")
    catalogued = {each.file for each in photographs}
    decided += [
        Photograph(
            file, decision.label, "" if has_image_suffix(decision.id) else decision.id, "", "reviewer", None, file
        )
        for file, decision in on_file.items()
        if file not in catalogued
    ]
    return decided, overruled
