"""Data that comes with a test split is scored on it."""

import csv
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import artbench
from artbench import ArtbenchError
from artbench.tasks.definition import Selection
from artbench.tasks.given_splits import side_of
from artbench.tasks.loading import chosen_samples, list_task, load_task
from artbench.tasks.lookup import open_task
from artbench.tasks.samples import Sample
from artbench.tasks.table import Table
from support import TINY, cli

SIZES = {"train": range(15), "test": range(15, 20)}


def arrange(pictures, root, splits=SIZES, layout="{split}/{label}"):
    for split, numbers in splits.items():
        for label in pictures.iterdir():
            folder = Path(root, layout.format(split=split, label=label.name))
            folder.mkdir(parents=True)
            for number in numbers:
                shutil.copy(label / f"{number}.jpg", folder)
    return Path(root)


def sides(task):
    """The numbers in the names of the training, validation and test images."""
    table = load_task(open_task(task), [32]).table
    assert (table.split, table.classes) == ("given", ["blue", "green", "red"])
    return [{int(Path(table.ids[row]).stem) for row in rows} for rows in table.fold(0)]


@given(
    st.lists(
        st.tuples(st.sampled_from("abc"), st.integers(0, 60), st.sampled_from(["train", "train", "test"])), min_size=30
    ),
    st.sampled_from([1, 0.32]),
)
def test_validation_comes_from_whole_training_groups_and_the_test_split_stays(rows, fraction):
    samples = [Sample(str(number), label, str(group), side) for number, (label, group, side) in enumerate(rows)]
    table = Table(samples, "given")
    train, validation, test = ([table.samples[row] for row in rows] for rows in table.fold(0, fraction))
    assert set(test) == {sample for sample in samples if sample.split == "test"}
    assert {sample.split for sample in train + validation} <= {"train"}
    assert not {sample.group for sample in train} & {sample.group for sample in validation}
    assert {sample.label for sample in train} == {sample.label for sample in samples if sample.split == "train"}
    assert Table(samples[::-1], "given").digest == table.digest


@pytest.mark.parametrize(
    ("side", "names"),
    [
        ("train", ["train", "Training", "TRAIN", "seg_train", "train2017", "TrainSet", "training_set", "train-data"]),
        ("validation", ["val", "valid", "Validation", "dev", "eval", "val_2"]),
        ("test", ["test", "Testing", "seg_test", "test_set", "holdout"]),
        (None, ["trains", "portrait", "valley", "protest", "medieval", "train_test"]),
    ],
)
def test_spellings(side, names):
    assert [side_of(name) for name in names] == [side] * len(names)


@pytest.mark.parametrize(
    ("train", "test", "layout"),
    [
        ("train", "test", "{split}/{label}"),
        ("Training", "valid", "{split}/{label}"),
        ("train", "eval", "{split}/{label}"),
        ("seg_train", "seg_test", "{split}/{split}/{label}"),
        ("train", "test", "{label}/{split}"),
    ],
)
def test_the_one_held_out_split_is_tested_on(pictures, train, test, layout):
    trained, validated, tested = sides(arrange(pictures, "split", {train: range(15), test: range(15, 20)}, layout))
    assert (trained | validated, tested) == (set(range(15)), set(range(15, 20)))
    assert 0 < len(validated) <= 5


def test_a_given_validation_split_validates(pictures):
    splits = {"train": range(12), "val": range(12, 15), "test": range(15, 20)}
    assert sides(arrange(pictures, "split", splits)) == list(map(set, splits.values()))


@pytest.mark.parametrize("folder", ["test", "test/unknown"])
def test_a_test_split_without_labels_gives_way_to_val(pictures, folder):
    root = arrange(pictures, "split", {"train": range(15), "val": range(15, 19)})
    (root / folder).mkdir(parents=True)
    shutil.copy(pictures / "red" / "19.jpg", root / folder)
    assert sides(root)[2] == set(range(15, 19))


@pytest.mark.parametrize("classes", [["train", "ship", "car"], ["train", "test", "ship"]])
def test_a_class_called_train_stays_a_class(pictures, classes):
    for folder, name in zip(sorted(pictures.iterdir()), classes, strict=True):
        folder.rename(pictures / name)
    task = artbench.show_task(pictures)
    assert (set(task.classes), task.split) == (set(classes), "70/10/20")


def test_a_class_that_is_only_in_the_test_split_is_refused(pictures):
    root = arrange(pictures, "split")
    (root / "test" / "red").rename(root / "test" / "Red")
    with pytest.raises(ArtbenchError, match=r"no sound image in the training split: 'Red'.*--split 70/10/20"):
        list_task(open_task(root))


def sheet_task(root, change=lambda split: split):
    with Path("labels.csv").open("w", newline="") as file:
        paths = [path.relative_to(root) for path in sorted(root.rglob("*.jpg"))]
        csv.writer(file).writerows([("file", "label", "split"), *((p, p.parts[1], change(p.parts[0])) for p in paths)])
    Path("sheet.toml").write_text(f'[source]\nkind = "sheet"\nimages = "{root}"\nsheet = "labels.csv"\n')
    return "sheet.toml"


def test_a_row_without_a_split_is_refused(pictures):
    root, splits = arrange(pictures, "split"), iter(["", *["test"] * 14, *["train"] * 45])
    with pytest.raises(ArtbenchError, match="in none of the data's splits: test/blue/15"):
        list_task(open_task(sheet_task(root, lambda _: next(splits))))


def test_every_kind_of_source_is_scored_on_exactly_its_test_images(pictures, server, with_hub):
    import datasets

    root = arrange(pictures, "split").absolute()
    server.commit("art/set", {path.relative_to(root).as_posix(): path.read_bytes() for path in root.rglob("*.jpg")})
    options = {"model": TINY, "regime": "probe", "device": "cpu", "out": Path("results").absolute()}
    artbench.export_task(root, "exported")
    results = [artbench.run(task, **options) for task in (root, sheet_task(root, str.upper), "exported")]
    results.append(with_hub(artbench.run, "hf:art/set", **options))
    expected = {path.relative_to(root).as_posix() for path in root.glob("test/*/*.jpg")}
    for result in results:
        assert set(result.predictions().ids) == expected
        assert (result.data.split, len(result.folds), result.data.pooled_splits) == ("given", 1, ())
        assert result.metrics == results[0].metrics
    assert artbench.verify("results").ok

    def split(name):
        files = sorted(root.glob(f"{name}/*/*.jpg"))
        columns = {"image": list(map(str, files)), "label": [file.parent.name for file in files]}
        return datasets.Dataset.from_dict(columns).cast_column("image", datasets.Image())

    [fold] = artbench.run(datasets.DatasetDict(train=split("train"), test=split("test")), **options).folds
    assert (fold.train_images + fold.validation_images, fold.test_images) == (45, 15)


def test_pooling_cuts_five_folds_and_says_so(pictures):
    root = arrange(pictures, "split")
    said = cli("run", "--task", root, "--model", TINY, "--regime", "probe", "--split", "70/10/20").stdout
    [result] = map(artbench.load_result, Path("results").glob("split_*"))
    assert "splits (test, train) were pooled" in said
    assert (len(result.predictions().ids), len(result.folds)) == (60, 5)
    assert (result.data.pooled_splits, "--split 70/10/20" in result.command) == (("test", "train"), True)


def test_a_copy_on_both_sides_is_counted_and_stays_where_it_is(pictures, run_tiny):
    root = arrange(pictures, "split")
    shutil.copy(root / "train/red/0.jpg", root / "test/red/copy.jpg")
    result = run_tiny(task=root, regime="probe")
    assert (result.data.seen_test_images, result.folds[0].test_images) == (1, 16)


def test_one_fold_goes_through_every_command(pictures, run_tiny):
    root = arrange(pictures, "split")
    with pytest.raises(ArtbenchError, match="A given split has one fold"):
        run_tiny(task=root, fold=3)
    first, second = run_tiny(task=root), run_tiny(task=root, regime="probe")
    assert artbench.reproduce(first.path, task=root, model=TINY).reproduced
    assert artbench.compare(first.path, second.path).test_images == 15
    [job] = artbench.sweep(tasks=root, models=TINY, regimes="probe", out="swept").jobs
    assert job.accuracy == second.metrics.accuracy
    # A museum's model learns from all of its images.
    assert sum(artbench.fit(root, TINY, "model.safetensors").description.classes.values()) == 60
    assert artbench.audit(root, model=TINY).label_check.accuracy > 0.9


def test_a_sheet_like_that_of_mame_is_imported_with_its_splits(pictures):
    subsets = ["train"] * 12 + ["val"] * 3 + ["test"] * 5
    rows = [
        f"{file.relative_to(pictures)},{file.parent.name},{subsets[int(file.stem)]}" for file in pictures.glob("*/*")
    ]
    Path("sheet.csv").write_text("\n".join(["Image file,Medium,Subset", *rows]))
    columns = ["--file-column", "Image file", "--label-column", "Medium", "--split-column", "Subset"]
    cli("import", pictures, "sheet.csv", *columns, "--out", "mame.toml")
    assert sides("mame.toml") == [set(range(12)), set(range(12, 15)), set(range(15, 20))]


def listing_of(folders, **changes):
    """Of six empty files in each folder: listing opens none."""
    for folder in folders:
        Path("root", folder).mkdir(parents=True, exist_ok=True)
        for number in range(6):
            Path("root", folder, f"{number}.jpg").touch()
    task = open_task("root")
    return chosen_samples(replace(task, definition=task.definition.model_copy(update=changes)))


def crossed(outer, inner):
    return [f"{first}/{second}" for first in outer for second in inner]


@pytest.mark.parametrize(
    ("folders", "classes", "split"),
    [
        (["Steam train", "Toy train"], 2, "70/10/20"),
        (["Steam train/box1", "Toy train/box2"], 2, "70/10/20"),
        (crossed(["Steam train", "Val St Lambert", "Lalique", "Daum", "Gallé"], ["2019", "2020"]), 5, "70/10/20"),
        (["train/ink", "train/oil", "train/wash", "train/pen", "test", "samples"], 4, "70/10/20"),
        (crossed(["train_1", "train_2"], ["ink", "oil", "wash"]), 3, "70/10/20"),
        (crossed(["train", "test", "extra"], ["ink", "oil"]), 2, "given"),
        (crossed(["ink", "oil"], ["train", "test", "extra"]), 2, "given"),
    ],
)
def test_classes_are_told_from_splits(folders, classes, split):
    listing = listing_of(folders)
    assert (len({sample.label for sample in listing.samples}), listing.split) == (classes, split)


def test_images_beside_the_splits_of_a_class_are_not_lost():
    folders = [*crossed(["ink", "oil"], ["train", "test"]), "ink"]
    with pytest.raises(ArtbenchError, match=r"in none of the data's splits: ink/0\.jpg"):
        listing_of(folders)
    assert len(listing_of(folders, split="70/10/20").samples) == 30


def test_a_cap_leaves_the_test_split_whole():
    folders = [*crossed(["train", "test"], ["ink", "oil", "wash"]), "train/ink/more", "train/oil/more"]
    samples = listing_of(folders, selection=Selection(commonest_classes=2, max_per_class=4)).samples
    expected = {(label, side): count for label in ("ink", "oil") for side, count in [("train", 4), ("test", 6)]}
    assert Counter((sample.label, sample.split) for sample in samples) == expected


def test_a_sheet_that_marks_only_its_test_rows_is_said_to_be_pooled(pictures):
    task = sheet_task(arrange(pictures, "split"), lambda split: split.replace("train", ""))
    assert list_task(open_task(task)).pooled_splits == ("test",)


def test_split_folders_that_datasets_does_not_know_are_pointed_out(pictures):
    root = arrange(pictures, "split", {"Train": range(15), "Test": range(15, 20)})
    (root / "artbench.toml").write_text('[source]\nkind = "dataset"\n')
    assert "The folders Test, Train are one split" in cli("task", "show", root).stderr


def test_a_small_class_of_a_given_split_is_imported_and_is_not_too_rare(pictures):
    files = [file for file in pictures.glob("*/*") if file.parent.name != "red" or int(file.stem) < 3]
    rows = [f"{f.relative_to(pictures)},{f.parent.name},{'train' if int(f.stem) % 4 else 'test'}" for f in files]
    Path("sheet.csv").write_text("\n".join(["file,label,split", *rows]))
    imported = artbench.import_collection(pictures, "sheet.csv", file_column="file", label_column="label", out="t.toml")
    assert imported.classes["red"] == 3
    assert artbench.show_task("t.toml").folds[0].test == 11
    assert not any(each.too_rare for each in artbench.audit("t.toml", labels=False).classes)
    (pictures / "red" / "0.jpg").write_bytes(b"damaged")
    assert [each.label for each in artbench.audit("t.toml", labels=False).classes if each.too_rare] == ["red"]
