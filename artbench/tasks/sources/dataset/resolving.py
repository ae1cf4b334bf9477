"""From a repository's card and file names to the layout of one config."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress

from datasets.data_files import SPLIT_KEYWORDS

from artbench.base.errors import ArtbenchError, some_of
from artbench.base.folders import is_visible
from artbench.images.finding import has_image_suffix
from artbench.tasks.definition import DatasetSource
from artbench.tasks.given_splits import has_test_split
from artbench.tasks.repositories import METADATA_NAMES
from artbench.tasks.samples import Task
from artbench.tasks.sources.dataset.card import Card, read_card
from artbench.tasks.sources.dataset.layout import Layout, has_address, keyword_place, repository_of
from artbench.tasks.sources.dataset.patterns import files_by_split

# The Hub's own conversion to parquet has no card. Of a large split it holds only the first rows, as "partial-".
CONVERTED = re.compile(r"([^/]+)/(partial-)?(\w+)(?:-part\d+)?/\d{4}\.parquet")
KEYWORDS: dict[str, list[str]] = {str(split): words for split, words in SPLIT_KEYWORDS.items()}


def resolve_layout(task: Task, names: Sequence[str], chosen: Sequence[str] | None, texts: Mapping[str, str]) -> Layout:
    source, title, notes = task.source(DatasetSource), repository_of(task).title, []
    try:
        card = read_card(texts, title)
    except ArtbenchError as error:
        if chosen is None:
            raise
        card, notes = Card(), [f"{error.cause} It is passed over."]
    card = card if card.configs else _with_converted_configs(card, names)
    is_by_hand = chosen is not None and not source.config
    name = _config_that_holds(chosen or [], card, names) if is_by_hand else _config_name(task, card)
    config = card.configs.get(name or "", {})
    if config.get("filters"):
        raise ArtbenchError(f"The card of {title} filters its rows.", "Give what `load_dataset` returns as the task.")
    metadata = [] if config.get("drop_metadata") else config.get("metadata_filenames") or METADATA_NAMES
    data = {name for name in (names if chosen is None else chosen) if _is_data(name, metadata)}
    # Only a card can name other files, and a script called train.py must not pass for a split.
    found = files_by_split(names if config.get("data_files") else sorted(data), config, title)
    splits = _one_split_each({split: data.intersection(files) for split, files in found.items()}, notes)
    left_out = sorted(name for name in data - splits.keys() if is_visible(name)) if is_by_hand or not config else []
    if not config and _are_class_folders(list(splits), left_out):
        splits, notes = dict.fromkeys([*splits, *left_out], "train"), []
    elif is_by_hand:
        splits |= dict.fromkeys(left_out, "train")
    elif left_out := [name for name in left_out if posixpath.basename(name) not in metadata]:
        notes.append(f"Passed over files that are in no split: {some_of(left_out)}.")
    files, is_parquet = _shards_or_images(task, sorted(splits), metadata)
    top_folders = sorted({name.partition("/")[0] for name in files if name.count("/") > 1})
    if len(set(splits.values())) == 1 and has_test_split(top_folders):
        notes.append(
            f"The folders {some_of(top_folders)} are one split, as they are to `datasets`. To be scored on a test "
            'split, download them and give that folder, in a task file with kind = "folder".'
        )
    if is_parquet and chosen is None:
        _require_all_rows(title, files)
        places = {(splits[name], posixpath.dirname(name)) for name in files}
        if not config and len(places) > len(dict(places)):
            folders = some_of(sorted({f"{folder}/" for _, folder in places}))
            notes.append(f"The shards in {folders} are read as one data set. `files` in a task file chooses some.")
    return Layout(
        splits={name: splits[name] for name in files},
        is_parquet=is_parquet,
        class_names=card.class_names(name, is_parquet),
        metadata_names=metadata,
        keywords={split: _keywords(split) for split in set(splits.values())},
        notes=notes,
    )


def _with_converted_configs(card: Card, names: Sequence[str]) -> Card:
    shards = [CONVERTED.fullmatch(name) for name in names if name.endswith(".parquet")]
    files: defaultdict[str, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for shard in filter(None, shards):
        files[shard[1]][shard[3]].append(shard[0])
    if not all(shards) or not all(KEYWORDS.keys() & splits for splits in files.values()):
        return card
    default = next((name for name in files if name == "default" or len(files) == 1), None)
    return Card({name: {"data_files": splits} for name, splits in files.items()}, default, card.features)


def _config_name(task: Task, card: Card) -> str | None:
    asked, title = task.source(DatasetSource).config, repository_of(task).title
    known = list(card.configs) or ["default"]
    if (name := asked or card.default) in known or not (name or card.configs):
        return name
    if has_address(task):
        repo, _, commit = title.partition("@")
        column = task.source(DatasetSource).label_column
        ending = f"@{commit}:{column}" if column else f"@{commit}"
        remedy = f"Give one of {some_of([f'{repo}/{name}{ending}' for name in known], 20)}."
    else:
        lines = some_of([f'config = "{name}"' for name in known], 20)
        remedy = f"Put one of these under [source] in a task file, as docs/tasks.md shows: {lines}."
    problem = f"no config {asked!r}" if asked else f"several configs: {some_of(known, 20)}"
    raise ArtbenchError(f"{title} has {problem}.", remedy)


def _config_that_holds(chosen: Sequence[str], card: Card, names: Sequence[str]) -> str | None:
    """Files that a task file names have the splits and class names of the config that they belong to."""
    wanted = {name for name in chosen if _is_data(name, [])}
    for name in sorted(card.configs, key=lambda name: name != card.default):
        with suppress(ArtbenchError):
            if not wanted.difference(*files_by_split(names, card.configs[name], "").values()):
                return name
    return None


def _is_shard(name: str) -> bool:
    return name.endswith(".parquet") and posixpath.basename(name) not in METADATA_NAMES


def _is_data(name: str, metadata: Sequence[str]) -> bool:
    is_zip = name.lower().endswith(".zip")
    return _is_shard(name) or has_image_suffix(name) or is_zip or posixpath.basename(name) in metadata


def _keywords(split: str) -> list[str]:
    return KEYWORDS.get(split, [split.lower()])


def _one_split_each(found: Mapping[str, set[str]], notes: list[str]) -> dict[str, str]:
    """`datasets` puts test/train/1.jpg in two splits. Here the keyword that comes first in the path decides."""
    splits: dict[str, str] = {}
    repeated = set()

    def rank(name: str, split: str) -> tuple[bool, int]:
        place = keyword_place(name, _keywords(split))
        return place is None, place or 0

    for split, names in found.items():
        for name in names:
            if splits.setdefault(name, split) != split:
                splits[name] = min(splits[name], split, key=lambda each: rank(name, each))
                repeated.add(name)
    if repeated:
        examples = some_of([f"{name} ({splits[name]})" for name in sorted(repeated)], 3)
        notes.append(f"Files that match several splits are used in one: {examples}.")
    return splits


def _are_class_folders(kept: Sequence[str], left_out: Sequence[str]) -> bool:
    """For a class or a painting called "train", `datasets` would drop all the other images."""
    names, folders = [*kept, *left_out], {posixpath.dirname(name) for name in kept}
    return (
        any("/" in name for name in left_out)
        and all(map(has_image_suffix, names))
        and len({posixpath.dirname(posixpath.dirname(name)) for name in names}) == 1
        and (len(left_out) >= len(kept) or len(folders) == 1)
    )


def _shards_or_images(task: Task, names: Sequence[str], metadata: Sequence[str]) -> tuple[list[str], bool]:
    """The commoner kind, as in `datasets`. But images that can have no labels are only the card's illustrations."""
    shards = [name for name in names if _is_shard(name) and posixpath.basename(name) not in metadata]
    others = sorted(set(names) - set(shards))
    images = [name for name in others if posixpath.basename(name) not in metadata]
    if not shards and not images:
        raise ArtbenchError(
            f"{repository_of(task).title} has no parquet or image files that match "
            f"{task.source(DatasetSource).files!r}, or that its card lists.",
            "For other formats or a loading script, try the Hub's own conversion: hf:org/repo@refs/convert/parquet.",
        )
    have_labels = images != others or len({posixpath.dirname(name) for name in images}) > 1
    return (others, False) if not shards or (have_labels and len(images) > len(shards)) else (shards, True)


def _require_all_rows(title: str, shards: Sequence[str]) -> None:
    if partial := [name for name in shards if (match := CONVERTED.fullmatch(name)) and match[2]]:
        raise ArtbenchError(
            f"{title} holds only the first rows of the data set: the Hub cut its conversion short.",
            f'Use a complete copy, or ask for those rows with files = "{posixpath.dirname(partial[0])}/*" in a task '
            "file, as docs/tasks.md shows.",
        )
