"""`artbench task export`: any task as a Hub data set, with the same ids, labels, groups and image bytes."""

import json
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import tomli_w

from artbench.base.digests import content_digest
from artbench.base.errors import ArtbenchError
from artbench.base.files import PathLike, require_replaceable, writing
from artbench.base.progress import progress
from artbench.protocol.recipes import PRETRAINED_SIZE
from artbench.tasks.definition import TASK_FILE, DatasetSource, Pins, Selection, TaskDefinition
from artbench.tasks.loading import TaskData, load_task
from artbench.tasks.lookup import TaskLike, open_task
from artbench.tasks.push import CARD, SHARDS, push_export, repo_to_push_to

# What the Hub's viewer and streaming readers are made for.
SHARD_BYTES = 500_000_000
ROW_GROUP_BYTES = 50_000_000
ROW_GROUP_ROWS = 100


@dataclass(frozen=True, kw_only=True)
class ExportedTask:
    name: str
    path: Path
    samples: int
    bytes: int
    table_digest: str
    images_digest: str
    left_out: dict[str, str]
    pushed_to: str | None
    """What to give `--task`."""


def export_task(
    task: TaskLike, out: PathLike, *, data: PathLike | None = None, push: str | None = None, public: bool = False
) -> ExportedTask:
    """Write a task to the new or empty folder `out`, and upload it to the repo `push`. A new repo is private."""
    out = Path(out).expanduser()
    if public and push is None:
        raise ArtbenchError("--public is for an upload.", "Add --push org/repo, or leave it out.")
    repo = None if push is None else repo_to_push_to(push)
    require_replaceable([out], is_earlier_output=_is_empty_or_an_export)
    loaded = load_task(open_task(task, data), [PRETRAINED_SIZE])
    with writing(out):
        out.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=out) as scratch:
            files = _write(loaded, Path(scratch))
            _move_in(Path(scratch), out, files)
    return ExportedTask(
        name=loaded.task.definition.name,
        path=out,
        samples=len(loaded.table),
        bytes=sum((out / name).stat().st_size for name in files),
        table_digest=loaded.table.digest,
        images_digest=loaded.images_digest,
        left_out=loaded.left_out,
        pushed_to=repo and push_export(out, files, repo, public),
    )


def _is_empty_or_an_export(path: Path) -> bool:
    return path.is_dir() and ((path / TASK_FILE).exists() or not any(path.glob("[!.]*")))


def _move_in(draft: Path, out: Path, files: list[str]) -> None:
    """The same export may be there, say from an upload that failed. Its card may have been edited, and stays."""

    def is_the_same(name: str) -> bool:
        return (out / name).is_file() and (name == CARD or content_digest(out / name) == content_digest(draft / name))

    if (out / TASK_FILE).exists():
        require_replaceable([out], is_earlier_output=lambda _: all(map(is_the_same, files)))
    else:
        for name in (SHARDS, CARD, TASK_FILE):
            (draft / name).rename(out / name)


def _write(loaded: TaskData, folder: Path) -> list[str]:
    shards, table = _write_shards(loaded, folder), loaded.table
    source = DatasetSource(
        image_column="image",
        label_column="label",
        id_column="id",
        group_column="group",
        sha256={name: content_digest(folder / name) for name in shards},
    )
    pins = Pins(classes=table.class_counts, table=table.digest, test_rows=table.test_rows_digest)
    definition = loaded.task.definition.model_copy(update={"source": source, "selection": Selection(), "pins": pins})
    content = definition.model_dump(mode="json", exclude_none=True, exclude={"selection": True, "source": {"files"}})
    (folder / TASK_FILE).write_bytes(tomli_w.dumps(content).encode())
    (folder / CARD).write_bytes(_card(definition, table.class_counts).encode())
    return [*shards, CARD, TASK_FILE]


def _write_shards(loaded: TaskData, folder: Path) -> list[str]:
    from datasets import ClassLabel, Features, Image, Value

    columns = {"image": Image(), "label": ClassLabel(names=loaded.table.classes)}
    schema = Features(columns | {"id": Value("string"), "group": Value("string")}).arrow_schema
    (folder / SHARDS).mkdir()
    names: list[str] = []
    groups = _row_groups(loaded, schema)
    group = next(groups, None)
    while group is not None:
        names.append(f"{SHARDS}/train-{len(names):05}.parquet")
        # Images are compressed already, and no two are worth a dictionary or statistics.
        options = {"compression": "none", "use_dictionary": False, "write_statistics": False}
        with pq.ParquetWriter(folder / names[-1], schema, **options) as writer:
            size = 0
            while group is not None and size < SHARD_BYTES:
                writer.write_table(group)
                size, group = size + group.nbytes, next(groups, None)
    return names


def _row_groups(loaded: TaskData, schema: pa.Schema) -> Iterator[pa.Table]:
    table, rows, size = loaded.table, [], 0
    places = {sample_id: row for row, sample_id in enumerate(table.ids)}
    with progress("Writing images", len(table)) as bar:
        for sample_id, content in loaded.images.read(table.ids):
            image, row = content if isinstance(content, bytes) else content.read_bytes(), places[sample_id]
            if content_digest(image) != loaded.digests[row]:
                raise ArtbenchError(f"The image of {sample_id} changed during the export.", "Repeat the command.")
            label, group = int(table.labels[row]), table.samples[row].group
            rows.append({"image": {"bytes": image, "path": None}, "label": label, "id": sample_id, "group": group})
            size += len(image)
            bar.advance()
            if len(rows) == ROW_GROUP_ROWS or size >= ROW_GROUP_BYTES:
                yield pa.Table.from_pylist(rows, schema)
                rows, size = [], 0
    if rows:
        yield pa.Table.from_pylist(rows, schema)


def _card(definition: TaskDefinition, classes: dict[str, int]) -> str:
    def plain(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&#~$])", r"\\\1", " ".join(text.split()))

    header = {
        "pretty_name": definition.name,
        "task_categories": ["image-classification"],
        "tags": ["art", "artbench"],
        "configs": [{"config_name": "default", "data_files": [{"split": "train", "path": f"{SHARDS}/train-*"}]}],
    }
    sections = {
        "Terms": plain(definition.licence),
        "Citation": plain(definition.citation),
        "Caveats": "\n".join(f"- {plain(caveat)}" for caveat in definition.caveats),
        "Classes": "| Class | Name | Images |\n|---|---|---|\n"
        + "\n".join(
            f"| {plain(label)} | {plain(definition.display_names.get(label, label))} | {images} |"
            for label, images in classes.items()
        ),
    }
    paragraphs = [
        # JSON values are valid YAML, and need no quoting rules of their own.
        "\n".join(["---", *(f"{key}: {json.dumps(value)}" for key, value in header.items()), "---"]),
        f"# {plain(definition.name)}",
        plain(definition.description),
        f"{sum(classes.values()):,} images in {len(classes)} classes. Give this repo to artbench as `--task "
        f"hf:org/repo`. All rows are in one split: artbench cuts five {definition.split} folds from `id`, and keeps "
        f"each `group` on one side of every fold. `{TASK_FILE}` pins the rows.",
        *(f"## {title}\n\n{text}" for title, text in sections.items() if text),
    ]
    return "\n\n".join(filter(None, paragraphs)) + "\n"
