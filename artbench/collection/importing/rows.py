"""From a catalogue's rows to one label for each image, with a reason for every row and file that is left out."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from artbench.base.errors import some_of
from artbench.collection.importing.omissions import Account, Omission, Reason
from artbench.collection.importing.photographs import Photograph
from artbench.collection.importing.provenance import KnownLabels
from artbench.collection.importing.terms import TermOptions, terms_of
from artbench.sheets.catalogue import CatalogueRow
from artbench.sheets.spelling import spelling_key, tidy, usual_spellings
from artbench.sheets.web_addresses import is_url
from artbench.tasks.sources.sheet import LabelRow


def photographs_of(catalogue: Sequence[CatalogueRow], split_column: str, account: Account) -> list[Photograph]:
    photographs, loose, urls = [], [], []
    for each in catalogue:
        number, split = each.row.number, tidy(each.row.cells[split_column])
        for name, match in each.named:
            if len(match.files) == 1:
                photographs.append(
                    Photograph(match.files[0], each.label, each.id, split, each.label_source, number, name)
                )
            else:
                reason: Reason = "several_files" if match.files else "file_not_found" if name else "no_file_name"
                account.omit(reason, number, name, some_of(match.files) or match.hint)
            if is_url(name):
                urls.append(len(match.files) == 1)
            elif match.loose and len(match.files) == 1:
                loose.append(f"{name} to {match.files[0]}")
    if loose:
        account.notes.append(
            "Some names were matched to a file that differs in its extension, its folders or its zeros. Check that "
            f"these are right: {some_of(loose, 3)}."
        )
    if urls:
        account.notes.append(
            f"The catalogue gives web addresses. Nothing is downloaded: {sum(urls):,} of {len(urls):,} were matched "
            "to files in the folder by their names."
        )
    return photographs


def labelled_files(
    photographs: Sequence[Photograph], options: TermOptions, known: KnownLabels, account: Account
) -> list[LabelRow]:
    """One for each photograph that has a term, be it a sample, a model's suggestion or a term that is left out."""
    terms, skipped = terms_of([each.cell for each in photographs], options), set(map(spelling_key, options.skip_terms))
    entries, aside, evidence = [], [], []
    for each in photographs:
        if not terms[each.cell]:
            account.omit("no_label", each.row, each.name)
            continue
        term, *more = terms[each.cell]
        term = each.cell if more else term
        source, sheet = known.source_of(each, term)
        entry = LabelRow(each.file, term, each.group, each.split, source, "", each.row)
        if source == "model":
            account.omit("model_label", each.row, each.file, f"as in {sheet}" if sheet else "")
            aside.append(entry._replace(label=tidy(term)))
            evidence += [sheet] if sheet else []
        elif more or spelling_key(term) in skipped:
            account.omit("several_values" if more else "skipped_term", each.row, each.name, tidy(term))
            aside.append(entry._replace(label="", left_out_term=tidy(term)))
        else:
            entries.append(entry)
    if evidence:
        account.notes.append(
            f"{len(evidence):,} images have the very label that a model suggested in {some_of(sorted(set(evidence)))}, "
            "so they count as that model's. If people have checked them, give their decisions as --reviewed. If the "
            "suggestions were never loaded into the catalogue, add --no-find-suggestions."
        )
    if unused := skipped - {spelling_key(term) for each in terms.values() for term in each}:
        account.notes.append(f"No row has these terms from --skip-term: {some_of(sorted(unused))}.")
    labels = usual_spellings(entry.label for entry in entries)
    groups = usual_spellings(entry.group for entry in entries + aside)
    _note_merged(labels, account)
    kept = _one_for_each_file((e._replace(label=labels[e.label], group=groups[e.group]) for e in entries), account)
    used = {entry.file for entry in entries}
    others = {e.file: e._replace(group=groups[e.group]) for e in sorted(aside, key=_content) if e.file not in used}
    return sorted([*kept, *others.values()], key=_content)


def _content(entry: LabelRow) -> tuple[str, ...]:
    """For an order that does not depend on that of the rows."""
    return entry[:-1]


def _note_merged(labels: Mapping[str, str], account: Account) -> None:
    if merged := sorted({f"{tidy(way)!r} as {label!r}" for way, label in labels.items() if tidy(way) != label}):
        account.notes.append(f"Labels that differ only in how they are typed count as one: {some_of(merged, 3)}.")


def _one_for_each_file(entries: Iterable[LabelRow], account: Account) -> list[LabelRow]:
    by_file: defaultdict[str, list[LabelRow]] = defaultdict(list)
    for entry in entries:
        by_file[entry.file].append(entry)
    kept, omissions = [], account.omissions
    for file, same in sorted(by_file.items()):
        labels = sorted({entry.label for entry in same})
        groups = sorted({entry.group for entry in same if spelling_key(entry.group)})
        splits = sorted({spelling_key(entry.split) for entry in same})
        if labels[1:] or groups[1:] or splits[1:]:
            detail = f"labelled {some_of(labels)}" if labels[1:] else f"in {some_of(groups if groups[1:] else splits)}"
            omissions += [Omission("conflicting_rows", entry.row, file, detail) for entry in same]
        else:
            kept.append(same[0]._replace(group="".join(groups)))
            omissions += [Omission("repeated_row", entry.row, file, f"row {same[0].row} is used") for entry in same[1:]]
    return kept
