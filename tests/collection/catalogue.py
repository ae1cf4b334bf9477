"""A small collection: a folder of photographs, and the rows of its catalogue."""

import csv
import io
from pathlib import Path

import numpy as np
from PIL import Image

import artbench
from artbench.tasks.loading import load_task
from artbench.tasks.lookup import open_task

UNREACHABLE = str(Path(__file__).with_name("unreachable_model.py"))
HEADER = ["File", "Maker", "Object"]
MAKERS = ["Passmore, Deborah Griscom", "Dürer", "None"]
NAMES = ["1976.1", "1976.10", "café", *(f"obj {number}" for number in range(15))]
ROWS = [[f"{name}.jpg", MAKERS[number % 3], name] for number, name in enumerate(NAMES)]


def photograph(path):
    """Its content follows from its name, so no two are alike."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.random.default_rng(list(str(path).encode())).integers(0, 256, (12, 12, 3), np.uint8)
    Image.fromarray(pixels).save(path)
    return path


def write_photographs():
    for file, *_ in ROWS:
        photograph(Path("photos") / file)


def extra(label, count, prefix="extra"):
    return [[photograph(f"photos/{prefix}{number}.jpg").name, label, ""] for number in range(count)]


def as_csv(rows=ROWS, header=HEADER, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([header, *rows])
    return text.getvalue()


def as_xlsx(**worksheets):
    import xlsxwriter

    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "mmm-yy"}) as book:
        for name, rows in worksheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return file.getvalue()


def imported(content, out="task.toml", **options):
    """Import a sheet given as rows, text or bytes."""
    content = as_csv(content) if isinstance(content, list) else content
    Path("export").write_bytes(content.encode() if isinstance(content, str) else content)
    columns = {"file_column": "File", "label_column": "Maker", "group_column": "Object"}
    return artbench.import_collection("photos", "export", out=out, **columns | options)


def table_of(task="task.toml"):
    return load_task(open_task(task), [224]).table


def labels_of(task="task.toml"):
    return {sample.id: sample.label for sample in table_of(task).samples}


def reasons(result):
    return {omission.name: omission.reason for omission in result.omissions}
