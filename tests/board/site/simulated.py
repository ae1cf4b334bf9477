"""Signed results with made-up predictions, for boards that would take days to run. They are never published."""

import hashlib
from contextlib import contextmanager
from unittest.mock import patch

import asyncssh
import numpy as np

from artbench.base.digests import content_digest, digest_of
from artbench.protocol.folds import FOLDS
from artbench.protocol.recipes import PROTOCOL_VERSION
from artbench.regimes import REGIMES
from artbench.results.predictions import Predictions, pack_predictions
from artbench.results.schema import RecipeRecord, Result
from artbench.results.signing import public_key_line
from artbench.scoring.metrics import score
from artbench.tasks.definition import TaskDefinition, builtin_tasks
from artbench.tasks.samples import Sample
from artbench.tasks.table import Table
from support import save_result

PAINTERS = ["Avercamp", "Claesz", "Hals", "Leyster", "Ruisdael", "Ruysch", "Steen", "Vermeer"]
RATES = {"ots": 1e-3, "ft": 1e-4, "scratch": 1e-3}
IMAGES = digest_of("the accepted images")
KEY = asyncssh.generate_private_key("ssh-ed25519")


class SimulatedTask:
    def __init__(self, name, classes=PAINTERS, per_class=50, ids="{n}-{i}"):
        self.name = name
        labels = {ids.format(n=n, i=i, label=label): label for n, label in enumerate(classes) for i in range(per_class)}
        samples = [Sample(sample_id, label, sample_id) for sample_id, label in labels.items()]
        self.table = Table(samples, "70/10/20")
        tests = [self.table.fold(fold).test for fold in FOLDS]
        self.rows = np.concatenate(tests)
        self.folds = np.repeat(FOLDS, [len(rows) for rows in tests])
        self.difficulty = np.random.default_rng(0).random(len(self.rows))

    @contextmanager
    def built_in(self, **fields):
        """Within the block, results on this task can be official."""
        table = self.table
        definition = TaskDefinition(
            name=self.name,
            source={"kind": "folder", "path": "."},
            pins={"classes": table.class_counts, "table": table.digest, "test_rows": table.test_rows_digest},
            **{"description": "Who painted it, simulated.", "caveats": ["No image was looked at."]} | fields,
        )
        with patch.dict(builtin_tasks(), {self.name: definition}):
            yield self

    def predictions(self, accuracy, chance):
        """Right on exactly that share of the images, and more often on the easy ones."""
        table, count = self.table, len(self.rows)
        labels = table.labels[self.rows]
        right = np.argsort(np.argsort(self.difficulty + chance.random(count))) < round(accuracy * count)
        logits = chance.random((count, len(table.classes)))
        logits[np.arange(count), (labels + 3) % len(table.classes)] += 0.2
        logits[np.arange(count), labels] = np.where(right, 2, np.sort(logits)[:, -2:].min(axis=1) * logits[:, 0] - 0.01)
        return Predictions(
            classes=table.classes,
            ids=[table.ids[row] for row in self.rows],
            groups=table.groups[self.rows],
            folds=self.folds,
            labels=labels,
            ranked=np.argsort(-logits)[:, :5],
            confidence=chance.uniform(0.3, 1, count),
        )

    def write(self, out, model, accuracy, *, regime="ots", optimizer="adam", fraction=1.0, tune_lr=False, **facts):
        """`facts`: family, trained_on, parameters, code, source, sizes, seed, images, hardware, protocol and so on."""
        name = digest_of([self.name, model, accuracy, regime, optimizer, fraction, tune_lr, repr(facts)])
        chance = np.random.default_rng(int(name, 16))
        predictions, table = self.predictions(accuracy, chance), self.table
        packed, key = pack_predictions(predictions), facts.get("key", KEY)
        protocol = facts.get("protocol", PROTOCOL_VERSION)
        usual = REGIMES[regime].recipe(protocol, facts.get("sizes"), RATES.get(regime), tune_lr)
        recipe = RecipeRecord.of(REGIMES[regime].with_settings_of(builtin_tasks().get(self.name), usual))
        hardware, parameters = facts.get("hardware", "A simulated CPU"), facts.get("parameters", 25_000_000)
        provider = {"plugin": "sim", "package": None, "version": None, "source_digest": digest_of(facts.get("code"))}
        weights = {"source": facts.get("source", model), "revision": None, "licence": "MIT", "declared": True}
        weights |= {"trained_on": facts.get("trained_on", "ImageNet-1k"), "digest": digest_of(model)}
        speed = 2e9 / parameters * (1 + hashlib.sha256(model.encode()).digest()[0] / 256)
        fields = {
            "protocol_version": protocol,
            "official": False,
            "unofficial_reasons": [],
            "task": self.name,
            "model": model,
            "regime": regime,
            "optimizer": optimizer if recipe.lr else None,
            "fraction": fraction,
            "seed": facts.get("seed", 0),
            "command": f"artbench run --task simulated --model simulated --regime {regime}",
            "created": facts.get("created", "2027-01-02T00:00:00+00:00"),
            "metrics": score(predictions, protocol),
            "recipe": recipe,
            "data": {
                "reference": self.name,
                "synthetic": False,
                "split": table.split,
                "samples": len(table),
                "classes": table.class_counts,
                "table_digest": table.digest,
                "test_rows_digest": table.test_rows_digest,
                "images_digest": facts.get("images", IMAGES),
                "left_out": {},
                "truncated": [],
            },
            "model_details": {
                "summary": f"A stand-in for {model}",
                "family": facts.get("family", "cnn"),
                "parameters": parameters,
                "width": 512,
                "mean": (0.5, 0.5, 0.5),
                "std": (0.5, 0.5, 0.5),
                "sizes": facts.get("sizes"),
                "weights": weights if recipe.pretrained else None,
                "provider": provider,
            },
            "optimizer_details": recipe.lr and {"summary": optimizer, "declared_lr": recipe.lr, "provider": provider},
            "predictions_digest": content_digest(packed),
            "timings": {
                "training_seconds": 5,
                "seconds_per_epoch": 1400 / speed,
                "images_per_second": speed if recipe.frozen else None,
                "images_per_second_hardware": hardware if recipe.frozen else None,
            },
            "peak_memory_bytes": 10**9,
            "precision": "fp32",
            "hardware": hardware,
            "versions": {"artbench": "0.1.0"},
            "signer": {"public_key": public_key_line(key)},
            "folds": [self._fold(fold, fraction, recipe, accuracy, chance) | {"hardware": hardware} for fold in FOLDS],
        }
        return save_result(out / name[:12], Result.model_validate(fields), packed, key)

    def _fold(self, fold, fraction, recipe, accuracy, chance):
        train, validation, test = map(len, self.table.fold(fold, fraction))
        epochs = int(chance.integers(60, 190)) if recipe.patience else recipe.max_epochs
        learned = (1 - np.exp(-np.arange(1, epochs + 1) / 20)) * accuracy * chance.uniform(0.94, 1)
        tried = recipe.probe_strengths or [recipe.lr * factor for factor in recipe.lr_factors if recipe.lr]
        accuracy = round(accuracy * validation) / validation  # the verifier wants a whole number of images
        return {
            "fold": fold,
            "train_images": train,
            "validation_images": validation,
            "test_images": test,
            "chosen": tried[0] if tried else 0,
            "trials": [{"value": value, "validation_loss": 1, "validation_accuracy": accuracy} for value in tried],
            "epochs": epochs,
            "best_epoch": epochs - (recipe.patience or 0),
            "hit_epoch_cap": False,
            "curves": {
                "train_loss": (2.1 - 2 * learned).round(5).tolist(),
                "validation_loss": (2.1 - 1.6 * learned).round(5).tolist(),
                "validation_accuracy": learned.round(5).tolist(),
            },
            "seconds": chance.random(),
            "seconds_per_epoch": None,
            "peak_memory_bytes": None,
            "precision": "fp32",
        }


def write_rules(folder, tasks, **keys):
    """A board's allowed_signers and accepted.toml, as options of `build_leaderboard`."""
    folder.mkdir(parents=True, exist_ok=True)
    lines = [f"{name} {public_key_line(key)}\n" for name, key in (keys or {"maintainer": KEY}).items()]
    (folder / "allowed_signers").write_text("".join(lines))
    (folder / "accepted.toml").write_text("".join(f'[tasks.{task.name}]\nimages = ["{IMAGES}"]\n' for task in tasks))
    return {"signers": folder / "allowed_signers", "accepted": folder / "accepted.toml"}
