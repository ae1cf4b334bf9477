"""Reading a built site without a browser."""

import csv
import json


def exported(site):
    return json.loads((site / "downloads/leaderboard.json").read_bytes())


def spreadsheet(file):
    with file.open(encoding="utf-8-sig", newline="") as text:
        return list(csv.DictReader(text))


def contents(folder):
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def result_page(site, model, **fields):
    """The path, within the site, of the first result of `model` that has these fields."""
    wanted = fields | {"model": model}
    return next(
        f"results/{row['result']}/index.html" for row in exported(site)["results"] if wanted.items() <= row.items()
    )
