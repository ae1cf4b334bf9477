"""Files in the layouts of the real sources, with stand-in images."""

import csv
import gzip
import io
import json
import tarfile
from functools import cache
from itertools import groupby
from xml.sax.saxutils import escape

import pyarrow as pa
import pyarrow.parquet as pq
import tomli_w
from PIL import Image

from artbench.tasks.definition import builtin_tasks

RIJKS_OBJECTS = 112_039


@cache
def picture(number):
    """A tiny JPEG that differs for every number. Equal ones are decoded only once, which keeps rehearsals cheap."""
    file = io.BytesIO()
    Image.new("RGB", (8, 8), (number % 256, number // 256 % 256, 128)).save(file, "JPEG", comment=str(number))
    return file.getvalue()


def task_file(path, builtin, source, **changes):
    """A built-in task with other addresses. A change to None removes that section."""
    content = builtin_tasks()[builtin].model_dump(mode="json", exclude_none=True)
    content |= {"source": content["source"] | source} | changes
    path.write_text(tomli_w.dumps({key: value for key, value in content.items() if value is not None}), "utf-8")
    return path


def shard(images, class_names=None, row_group_size=None, **columns):
    """Parquet as `datasets` writes it. Early versions left the class names out."""
    table = pa.table({"image": [{"bytes": image, "path": None} for image in images], **columns})
    if class_names:
        features = {name: {"names": names, "_type": "ClassLabel"} for name, names in class_names.items()}
        table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    file = io.BytesIO()
    pq.write_table(table, file, row_group_size=row_group_size)
    return file.getvalue()


def tar(files, compression=""):
    """Of (name, bytes) pairs."""
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode=f"w:{compression}", format=tarfile.GNU_FORMAT) as archive:
        for name, content in files:
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return file.getvalue()


def record(*creators, declared=False):
    namespaces = ' xmlns:oai_dc="urn:oai" xmlns:dc="http://purl.org/dc/elements/1.1/"' if declared else ""
    fields = "".join(f"<dc:creator>{escape(creator)}</dc:creator>\n" for creator in creators)
    return f"<record><metadata><oai_dc:dc{namespaces}>\n{fields}</oai_dc:dc></metadata></record>".encode()


def rijks_stem(row):
    """As in the real names, the prefix runs ahead of the row, and object numbers have dots."""
    return f"{row + 1 + row // 300:07}_RP-P-OB-{(7 * row) % 90}.{row}"


def rijks_archive(objects, suffix, content, compression=""):
    # Last row first, since an archive's own order must not matter.
    rows = reversed(range(objects))
    return tar(((f"{suffix}2/{rijks_stem(row)}.{suffix}", content(row)) for row in rows), compression)


def rijks_records():
    """One for each object, with the paper's creators at their published counts."""
    counts = builtin_tasks()["rijks-artist"].pins.classes
    wanted = [record(name if name.startswith(("vermeld", "atelier")) else f" {name}") for name in counts]
    records = [each for each, count in zip(wanted, counts.values(), strict=True) for _ in range(count)]
    # This maker ties with the thirtieth class, and comes before it in the alphabet.
    records += [record(" aaa: Tie")] * min(counts.values())
    others = [record(" prentmaker: anoniem"), record(" : "), record(), record(*list(counts)[:2])]
    records += [others[row % 4] for row in range(RIJKS_OBJECTS - len(records))]
    return [records[row * 17 % RIJKS_OBJECTS] for row in range(RIJKS_OBJECTS)]


def hub_rows(lists):
    with gzip.open(lists / "hub_rows.csv.gz", "rt", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def wikiart_shards(lists, image):
    """All 72, with the real labels and `image(row)` for each picture."""
    names = json.loads((lists / "hub_class_names.json").read_bytes())
    for number, rows in groupby(hub_rows(lists), lambda row: int(row["shard"])):
        rows = list(rows)
        columns = {
            column: [names[column].index(row[key]) for row in rows]
            for column, key in {"artist": "hf_artist", "genre": "genre", "style": "style"}.items()
        }
        images = [image(int(row["hf_row"])) for row in rows]
        yield f"data/train-{number:05}-of-00072.parquet", shard(images, names if number % 2 else None, **columns)


def serve_wikiart(server, lists, shards, path, builtin="wikiart-21"):
    """Returns a task file for it."""
    server.files |= {f"/lists/{name}": lists / name for name in builtin_tasks()[builtin].source.lists}
    commit = server.commit("huggan/wikiart", shards)
    return task_file(path, builtin, {"repo": f"huggan/wikiart@{commit}", "lists_url": f"{server.url}/lists"})


def serve_rijks(server, ground_truth, image):
    """The whole article, with the real ground truth and `image(row)` for each picture. Returns its address."""
    return server.figshare_article(
        {
            "rijksgt.mat": ground_truth,
            "rijksimg.tar": rijks_archive(RIJKS_OBJECTS, "jpg", image),
            "rijksxml.tar": rijks_archive(RIJKS_OBJECTS, "xml", rijks_records().__getitem__),
        }
    )
