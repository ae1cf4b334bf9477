import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pyarrow import parquet
from safetensors.torch import save_file
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import artbench
from artbench.training import features
from support import TINY, cli, documented, write_class_folders
from tiny_model import build

# Close enough for mistakes, so that the rows that a classifier learns from show in its answers.
ALIKE = {"a": (120, 110, 110), "b": (110, 120, 110), "c": (110, 110, 120)}


def export(task, **options):
    return artbench.features(task, TINY, "features.parquet", device="cpu", **options)


@pytest.mark.parametrize("split", ["given", "70/10/20", "80/10/10", "60/20/20"])
def test_refitting_each_fold_gives_the_answers_of_probe(split, run_tiny):
    task = Path("alike")
    write_class_folders(task / "train", 30, ALIKE)
    write_class_folders(task / "test", 8, ALIKE, size=(44, 40))
    export(task, split=split)
    rows, result = pd.read_parquet("features.parquet"), run_tiny(task=task, regime="probe", split=split)
    assert list(rows) == ["id", "label", "group", "fold", "validation_fold", "features"]
    assert set(rows.fold) - {-1} == {fold.fold for fold in result.folds}
    answers = pd.read_csv(result.path / "predictions.csv.gz")

    def fitted(part, strength):
        pipeline = make_pipeline(StandardScaler(), LogisticRegression(C=strength, max_iter=1000))
        return pipeline.fit(np.stack(part.features), part.label)

    for fold in result.folds:
        test, validation = rows[rows.fold == fold.fold], rows[rows.validation_fold == fold.fold]
        train, expected = rows.drop(test.index).drop(validation.index), answers[answers.fold == fold.fold]
        assert (len(train), len(validation)) == (fold.train_images, fold.validation_images)
        assert test[["id", "label", "group"]].values.tolist() == expected[["id", "label", "group"]].values.tolist()
        first = fitted(train, fold.trials[0].value)
        chances = first.predict_proba(np.stack(validation.features))
        loss = -np.log(chances[first.classes_ == validation.label.to_numpy()[:, None]]).mean()
        assert loss == pytest.approx(fold.trials[0].validation_loss, abs=1e-4)  # the solver's own tolerance
        final = fitted(pd.concat([train, validation]), fold.chosen)
        assert final.predict(np.stack(test.features)).tolist() == expected.predicted.tolist()
        assert final.predict_proba(np.stack(test.features)).max(1) == pytest.approx(expected.confidence, abs=2e-3)


def test_it_shares_the_cache_of_a_run(run_tiny, pictures, monkeypatch):
    fold = run_tiny().folds[0]
    monkeypatch.delattr(features, "Extractor")
    export(pictures)
    example = documented("results.md", "Features")
    assert example["features"].shape == (fold.train_images, 16) and example["features"].dtype == np.float32


def test_other_weights_replace_an_earlier_file(pictures):
    first, before = export(pictures), pd.read_parquet("features.parquet")
    save_file(build(artbench.BuildRequest(pretrained=False, image_size=32)).encoder.state_dict(), "own.safetensors")
    second = export(pictures, weights="own.safetensors")
    facts = json.loads(parquet.read_schema("features.parquet").metadata[b"artbench-features"])
    assert facts["weights_digest"] == second.weights_digest != first.weights_digest
    assert not np.allclose(before.features[0], pd.read_parquet("features.parquet").features[0])


@pytest.mark.parametrize("kind", ["text", "parquet", "added to", "folder"])
def test_nothing_else_is_replaced(kind, pictures):
    out = Path("features.parquet")
    if kind == "text":
        out.write_text("notes")
    elif kind == "parquet":
        pd.DataFrame({"id": [1]}).to_parquet(out)
    elif kind == "added to":
        table = parquet.read_table(export(pictures).path)
        parquet.write_table(table.append_column("note", table["id"]), out)
    else:
        out.mkdir()
    before = out.stat()
    with pytest.raises(artbench.ArtbenchError, match="holds something else"):
        export(pictures)
    assert (out.stat().st_ino, out.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


def test_the_command_prints_json(pictures):
    (pictures / "red" / "broken.jpg").write_bytes(b"no picture")
    said = json.loads(cli("features", "--task", pictures, "--model", TINY, "--out", "new/f.parquet", "--json").stdout)
    assert (said["samples"], said["width"], list(said["left_out"])) == (60, 16, ["red/broken.jpg"])
    assert len(pd.read_parquet(said["path"])) == 60
