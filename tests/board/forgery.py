"""Results made without training, on a made-up built-in task, and the means to tamper with them."""

import json
from dataclasses import replace
from functools import cache

import asyncssh
import numpy as np

from artbench.base.digests import content_digest, digest_of
from artbench.board.keys import signer_line
from artbench.plugins.registry import find_model
from artbench.protocol.folds import FOLDS
from artbench.protocol.recipes import PROTOCOL_VERSION
from artbench.regimes import REGIMES
from artbench.results.predictions import Predictions, pack_predictions
from artbench.results.schema import RecipeRecord, Result
from artbench.results.signing import public_key_line, sign
from artbench.results.store import load_result
from artbench.scoring.metrics import score
from artbench.tasks.definition import DemoSource, Pins, TaskDefinition
from artbench.tasks.samples import Sample
from artbench.tasks.table import Table
from support import save_result

TASK = "six-styles"
IMAGES = digest_of("the real images")
TABLE = Table([Sample(id=str(n), label="abcdef"[n % 6], group=str(n)) for n in range(600)], "70/10/20")
PROVIDER = {"plugin": "p", "package": "p", "version": "1", "source_digest": digest_of("code")}


def pinned(name, table):
    pins = Pins(classes=table.class_counts, table=table.digest, test_rows=table.test_rows_digest)
    return TaskDefinition(name=name, source=DemoSource(seed=0, per_class=1), pins=pins)


@cache
def key_of(person):
    return asyncssh.generate_private_key("ssh-ed25519")


def line_of(person):
    return signer_line(public_key_line(key_of(person)), person)


def guesses(seed, accuracy=0.6):
    chance = np.random.default_rng(seed)
    tests = [TABLE.fold(fold).test for fold in FOLDS]
    rows = np.concatenate(tests)
    logits = chance.random((len(rows), 6))
    logits[np.arange(len(rows)), TABLE.labels[rows]] = np.where(chance.random(len(rows)) < accuracy, 2, -1)
    return Predictions(
        classes=TABLE.classes,
        ids=[TABLE.ids[row] for row in rows],
        groups=TABLE.groups[rows],
        folds=np.repeat(FOLDS, [len(test) for test in tests]),
        labels=TABLE.labels[rows],
        ranked=np.argsort(-logits)[:, :5],
        confidence=chance.random(len(rows)),
    )


def taking(predictions, rows):
    arrays = {name: getattr(predictions, name)[rows] for name in ("groups", "folds", "labels", "ranked", "confidence")}
    return replace(predictions, ids=[predictions.ids[row] for row in rows], **arrays)


def model_details(name):
    """A built-in model's are true. A plugin's are made up."""
    spec = find_model("resnet18" if "/" in name else name).spec
    weights = {"source": spec.weights.source, "digest": (spec.weights.sha256 or "").ljust(64, "0")}
    if "/" in name:
        weights = {"source": name, "digest": digest_of(name)}
    weights |= {"revision": None, "licence": None, "trained_on": spec.weights.trained_on, "declared": True}
    size = {"parameters": spec.parameters, "width": spec.width}
    if "/" in name or not spec.parameters:
        size = {"parameters": 1000 + int(weights["digest"][:6], 16), "width": 8}
    return (
        {"summary": spec.summary, "family": spec.family, "weights": weights, "provider": PROVIDER}
        | size
        | vars(spec.preprocessing)
    )


def fold_record(fold, seconds, accuracy, fraction=1.0):
    rows = TABLE.fold(fold, fraction)
    accuracy = round(accuracy * len(rows.validation)) / len(rows.validation)
    return {
        "fold": fold,
        **{f"{side}_images": len(getattr(rows, side)) for side in rows._fields},
        "chosen": 1e-3,
        "trials": [{"value": 1e-3, "validation_loss": 1.0, "validation_accuracy": accuracy}],
        "epochs": 12,
        "best_epoch": 2,
        "hit_epoch_cap": False,
        "curves": {"train_loss": [1.0] * 12, "validation_loss": [1.0] * 12, "validation_accuracy": [accuracy] * 12},
        "seconds": seconds,
        "seconds_per_epoch": seconds / 12,
        "peak_memory_bytes": None,
        "precision": "fp32",
        "hardware": "none",
    }


def make_result(folder, model="resnet18", predictions=None, by="ada", optimizer="adam"):
    """An official result, unless `predictions` spoil it."""
    seed = int(digest_of(folder.name)[:6], 16)
    predictions = predictions or guesses(seed)
    packed, details = pack_predictions(predictions), model_details(model)
    accuracy = float(np.mean(predictions.predicted == predictions.labels))
    fields = {
        "protocol_version": PROTOCOL_VERSION,
        "official": True,
        "unofficial_reasons": [],
        "task": TASK,
        "model": model,
        "regime": "ots",
        "optimizer": optimizer,
        "fraction": 1.0,
        "seed": 0,
        "command": f"artbench run --task {TASK}",
        "created": "2027-01-01T00:00:00+00:00",
        "metrics": score(predictions, PROTOCOL_VERSION),
        "recipe": RecipeRecord.of(REGIMES["ots"].recipe(sizes=details["sizes"], lr=1e-3)),
        "data": {
            "reference": TASK,
            "synthetic": False,
            "split": TABLE.split,
            "samples": len(TABLE),
            "classes": TABLE.class_counts,
            "table_digest": TABLE.digest,
            "test_rows_digest": TABLE.test_rows_digest,
            "images_digest": IMAGES,
            "left_out": {},
            "truncated": [],
        },
        "model_details": details,
        "optimizer_details": {"summary": "", "declared_lr": 1e-3, "provider": PROVIDER},
        "predictions_digest": content_digest(packed),
        "timings": dict.fromkeys(["seconds_per_epoch", "images_per_second", "images_per_second_hardware"])
        | {"training_seconds": 1.0},
        "peak_memory_bytes": None,
        "precision": "fp32",
        "hardware": "none",
        "versions": {},
        "signer": {"public_key": public_key_line(key_of(by))},
        "folds": [fold_record(fold, seed / 1000, accuracy) for fold in FOLDS],
    }
    return save_result(folder, Result.model_validate(fields), packed, key_of(by)).path


def forge(folder, changes, by="ada"):
    """Set fields, named by dotted paths, and sign again."""
    result = json.loads((folder / "result.json").read_bytes())
    for path, value in ({"signer.public_key": public_key_line(key_of(by))} | changes).items():
        *parents, last = [int(part) if part.isdigit() else part for part in path.split(".")]
        holder = result
        for parent in parents:
            holder = holder[parent]
        holder[last] = value
    content = json.dumps(result).encode()
    (folder / "result.json").write_bytes(content)
    (folder / "result.json.sig").write_bytes(sign(content, key_of(by)))
    return folder


def predictions_of(folder):
    return load_result(folder).predictions()


def with_predictions(folder, predictions, by="ada"):
    """Swap the predictions, and rescore and sign again."""
    packed = pack_predictions(predictions)
    (folder / "predictions.csv.gz").write_bytes(packed)
    metrics = score(predictions, json.loads((folder / "result.json").read_bytes())["protocol_version"]).model_dump()
    return forge(folder, {"predictions_digest": content_digest(packed), "metrics": metrics}, by)
