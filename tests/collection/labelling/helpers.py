import csv
import json
import re
from pathlib import Path

import artbench
from support import TINY


def read_csv(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def predicted_rows(file, images, **options):
    predicted = artbench.predict(file, images, "labels.csv", **{"model": TINY, "overwrite": True} | options)
    return read_csv(predicted.sheet)


def accuracy(rows):
    return sum(row["label"] == row["file"].partition("/")[0] for row in rows) / len(rows)


def page_objects(path):
    """What a review page holds, without a browser."""
    return json.loads(re.search(r'id="data">(.*?)</script>', Path(path).read_text())[1])["objects"]
