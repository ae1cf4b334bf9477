"""The objects that `predict` labels, each with its photographs, and a reviewer's decisions about them."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from artbench.base.digests import content_digest
from artbench.base.errors import ArtbenchError, some_of
from artbench.base.parallel import in_parallel
from artbench.base.progress import say
from artbench.collection.labelling.model_file import fingerprint
from artbench.sheets.catalogue import read_catalogue
from artbench.sheets.decisions import read_decisions
from artbench.sheets.spelling import spelling_key

Objects = Mapping[str, Sequence[str]]
"""The names of each object's photographs, by its number or else by its one file."""


def unlabelled_objects(
    sheet: Path,
    files: Collection[str],
    *,
    file_column: str | None,
    id_column: str | None,
    label_column: str | None,
    source_column: str | None,
    worksheet: str | None,
    encoding: str | None,
) -> tuple[Objects, list[str]]:
    """Those that no person has labelled, in the catalogue's order. The second list has those with no photograph."""
    if not label_column:
        raise ArtbenchError(
            "The model file does not say which of the catalogue's columns holds the labels.",
            "Name it with --label-column. The rows in which it is empty are labelled.",
        )
    rows = read_catalogue(
        sheet,
        files,
        file_column=file_column,
        id_column=id_column,
        label_column=label_column,
        source_column=source_column,
        worksheet=worksheet,
        encoding=encoding,
    )
    photographs: dict[str, dict[str, None]] = {}
    names: dict[str, str] = {}
    labelled = set()
    for row in rows:
        name = row.id or next(iter(row.files), row.named[0][0]) or f"row {row.row.number}"
        name = names.setdefault(spelling_key(row.id) or name, name)
        photographs.setdefault(name, {}).update(dict.fromkeys(row.files))
        if row.label and row.label_source != "model":
            labelled.add(name)
    wanted = {name: list(found) for name, found in photographs.items() if name not in labelled}
    if not wanted:
        raise ArtbenchError(
            f"Every object in {sheet} has a label in the column {label_column!r}.",
            "Export the records that have none too, or name another column with --label-column.",
        )
    missing = [name for name, found in wanted.items() if not found]
    if len(missing) == len(wanted):
        raise ArtbenchError(
            f"No photograph was found of the objects in {sheet} that have no label: {some_of(missing)}.",
            "Check the folder of images, and --file-column or --id-column.",
        )
    return {name: found for name, found in wanted.items() if found}, missing


def learnt_places(objects: Objects, files: Mapping[str, Path], learnt: Collection[int]) -> list[int]:
    """Of the objects with a photograph that the model learnt from, as it has after `import --reviewed` and `fit`."""

    def is_learnt(name: str) -> bool:
        try:
            return fingerprint(content_digest(files[name])) in learnt
        except OSError:  # which its row reports
            return False

    found = in_parallel(lambda names: any(map(is_learnt, names)), objects.values()) if learnt else ()
    return [place for place, is_found in enumerate(found) if is_found]


def decided_labels(sheets: Sequence[Path], objects: Objects) -> dict[int, str]:
    """By each object's place. A later sheet overrules an earlier one."""
    return {place: label for sheet in sheets for place, label in _decided_in(sheet, objects).items()}


def _decided_in(sheet: Path, objects: Objects) -> dict[int, str]:
    """Decisions go by their files, since a spreadsheet may have changed an object's number."""
    labels = {decision.file: decision.label for decision in read_decisions(sheet)}
    decided, used = {}, set()
    for place, (name, files) in enumerate(objects.items()):
        used.update(found := [file for file in files if file in labels])
        given = [labels[file] for file in found]
        if len(set(map(spelling_key, given))) > 1:
            raise ArtbenchError(
                f"{sheet} gives the photographs of {name} different labels: {some_of(sorted(set(given)))}.",
                "Give them all the same label.",
            )
        if given:
            decided[place] = given[0]
    strangers = [file for file in labels if file not in used]
    if not decided:
        raise ArtbenchError(
            f"None of the files in {sheet} is among the images to label: {some_of(strangers)}.",
            "Give the images, and any catalogue, as in the command that wrote the review page.",
        )
    if strangers:
        say(f"Passed over the decisions about files that are not among the images to label: {some_of(strangers)}.")
    return decided
