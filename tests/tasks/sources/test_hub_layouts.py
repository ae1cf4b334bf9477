"""A repo has the splits, classes and counts that `load_dataset` gives it, on the Hub and as a folder."""

import io
import json
import subprocess
import sys
import zipfile
from collections import Counter

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from artbench import ArtbenchError, show_task
from artbench.base.digests import content_digest
from fetch.client import digests_by_id, samples_of
from tasks.sources.standins import picture, shard

PICTURES = [picture(row) for row in range(20)]
NAMES = ["ink", "oil"]
NUMBERS = [0, 1, 1, 0, 1, 0]
FEATURES = [
    {"name": "image", "dtype": "image"},
    {"name": "label", "dtype": {"class_label": {"names": {"0": "ink", "1": "oil"}}}},
]
OLDER = {"image": {"_type": "Image"}, "label": {"_type": "ClassLabel", "names": NAMES, "names_file": None}}


def card(**header):
    return {"README.md": f"---\n{json.dumps(header)}\n---\n# A data set\n".encode()}


def config(name="default", **keys):
    return {"config_name": name, **keys}


def listed(**paths):
    return [{"split": split, "path": path} for split, path in paths.items()]


def folders(start, classes=NAMES, name="{}.jpg"):
    return {
        f"{start}{label}/{name.format(row)}": PICTURES[row]
        for more, label in enumerate(classes)
        for row in range(2 + more)
    }


def described(start, suffix, labels=("ink", "oil", "oil"), below="", key="file_name", **others):
    columns = {key: [f"{below}{row}.jpg" for row in range(len(labels))], "label": list(labels), **others}
    rows, table = list(zip(*columns.values(), strict=True)), io.BytesIO()
    if suffix == "parquet":
        pq.write_table(pa.table(columns), table)
    elif suffix == "csv":
        table.write("\n".join(",".join(map(str, row)) for row in [columns, *rows]).encode())
    else:
        table.write("\n".join(json.dumps(dict(zip(columns, row, strict=True))) for row in rows).encode())
    images = {start + name: image for name, image in zip(columns[key], PICTURES, strict=False)}
    return images | {f"{start}metadata.{suffix}": table.getvalue()}


def rows(labels=NUMBERS, names=NAMES, **others):
    return shard(PICTURES[: len(labels)], names and {"label": names}, label=labels, **others)


def named_metadata():
    features = datasets.Features(file_name=datasets.Value("string"), label=datasets.ClassLabel(names=NAMES))
    table = pa.table({"file_name": ["0.jpg", "1.jpg"], "label": [1, 0]}, features.arrow_schema)
    pq.write_table(table, content := io.BytesIO())
    return content.getvalue()


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, file in files.items():
            archive.writestr(name, file)
    return content.getvalue()


TWO_CONFIGS = folders("styles/train/", ["pop", "cubism"]) | folders("genres/train/") | folders("genres/test/")
CONFIGS = [config("styles", data_dir="styles"), config("genres", data_dir="genres")]
LAYOUTS = {
    "class folders": folders(""),
    "split folders": folders("data/train/") | folders("data/eval/") | folders("data/dev/") | folders("spare/"),
    "keywords in names": folders("", name="train_{}.jpg") | folders("", name="a-test-{}.jpg"),
    "hidden folders": folders("") | folders("oil/", [".ipynb_checkpoints"]) | folders("__MACOSX/"),
    "default config": TWO_CONFIGS | card(configs=[CONFIGS[0], CONFIGS[1] | {"default": True}]),
    "named config": TWO_CONFIGS | card(configs=CONFIGS),
    "standalone yaml": TWO_CONFIGS | {".huggingface.yaml": json.dumps({"configs": CONFIGS[1:]}).encode()},
    "data_files": {"a/1.parquet": rows(), "a/2.parquet": rows([1]), "b.parquet": rows([0, 1]), "c.parquet": rows()}
    | card(configs=[config(data_files=listed(train="./a/*", holdout=["b.parquet"]))]),
    "data_files in data_dir": folders("x/one/")
    | folders("x/two/")
    | card(configs=[config("all"), config(data_dir="x", data_files=listed(train="one/**", test="two/*/0.jpg"))]),
    "sharded splits": {f"data/{split}-00000-of-00001.parquet": rows() for split in ("train", "valid", "extra")},
    "shards in two folders": {"2020/train.parquet": rows(), "2021/train.parquet": rows([0])},
    "a stray shard": folders("") | {"features.parquet": rows()},
    "names in the card": {"train.parquet": rows(names=None)} | card(dataset_info={"features": FEATURES}),
    "the card's names win": {"train.parquet": rows(names=["a", "b"])} | card(dataset_info={"features": FEATURES}),
    "names in dataset_infos.json": {
        "train.parquet": rows(names=None),
        "dataset_infos.json": json.dumps({"art--set": {"features": OLDER}}).encode(),
    },
    "dataset_info and metadata": described("train/", "csv", NUMBERS) | card(dataset_info={"features": FEATURES}),
    "names in a config": described("train/", "jsonl", NUMBERS) | card(configs=[config(features=FEATURES)]),
    "names in metadata.parquet": described("", "parquet") | {"metadata.parquet": named_metadata()},
    "withheld in shards": {"train.parquet": rows([*NUMBERS, None]), "test.parquet": rows([-1, -1])},
    "withheld in metadata": described("train/", "jsonl", [*NUMBERS, None]) | described("test/", "jsonl", [-1, -1]),
    "gaps in a csv": described("", "csv", ["ink", "oil", "", "N/A"]),
    "a named image column": described("", "csv", key="scan_file_name"),
    "metadata in zips": {f"{split}.zip": zipped(described("", "csv")) for split in ("train", "test")},
    **{
        f"{level} metadata.{suffix}": files
        for suffix in ("csv", "jsonl", "parquet")
        for level, files in {
            "top": described("", suffix, below="images/"),
            "deep": described("train/a/", suffix) | described("train/b/", suffix) | described("test/", suffix),
        }.items()
    },
}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def counts(samples):
    return Counter((sample.split, sample.label) for sample in samples)


@pytest.fixture
def read(server, with_hub, tmp_path):
    """A repo's samples, which must be the same from the Hub and from a downloaded copy."""

    def read(files, config=None):
        files = files | {".gitattributes": b"*.parquet filter=lfs diff=lfs merge=lfs -text\n"}
        server.commit("art/set", files)
        task = write(tmp_path / "set", files)
        if config:
            (task := task / "task.toml").write_text(f'[source]\nkind = "dataset"\nconfig = "{config}"')
        samples = with_hub(samples_of, f"hf:art/set/{config}" if config else "hf:art/set")
        assert samples_of(task) == samples
        assert len({sample.id for sample in samples}) == len(samples)
        return samples

    return read


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_repo_means_what_it_means_to_datasets(read, layout, tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    name, expected = "genres" if layout == "named config" else None, Counter()
    folder = write(tmp_path / "theirs", LAYOUTS[layout])
    for split, dataset in datasets.load_dataset(str(folder), name, cache_dir=tmp_path / "datasets").items():
        as_text = getattr(dataset.features["label"], "int2str", str)
        expected.update((split, as_text(label)) for label in dataset["label"] if label not in (None, -1))
    assert len(expected) > 1
    assert counts(read(LAYOUTS[layout], name)) == expected


INK_AND_OIL = {("train", "ink"): 2, ("train", "oil"): 3}
UNLIKE_DATASETS = {
    "a test shard without labels": (
        {"data/train-0.parquet": rows([0, 0, 1, 1, 1]), "data/test-0.parquet": shard(PICTURES[:3])},
        INK_AND_OIL,
    ),
    "test images without labels": (folders("train/") | folders("", ["test"]), INK_AND_OIL),
    "class folders in zips": ({"train.zip": zipped(folders("")), "test.zip": zipped({"0.jpg": b""})}, INK_AND_OIL),
    "metadata is dropped": (
        described("", "csv", "ab", below="ink/") | folders("") | card(configs=[config(drop_metadata=True)]),
        INK_AND_OIL,
    ),
    "a script": (folders("") | {"train.py": b"raise SystemExit"}, INK_AND_OIL),
    "a class called train": (folders("", ["ship", "train"]), {("train", "ship"): 2, ("train", "train"): 3}),
    "that class in splits": (
        folders("train/", ["ship", "train"]) | folders("test/", ["train", "ship"]),
        {("train", "ship"): 2, ("train", "train"): 3, ("test", "train"): 2, ("test", "ship"): 3},
    ),
    "a painting called train": (
        folders("") | {"oil/the-train-1877.jpg": PICTURES[9]},
        INK_AND_OIL | {("train", "oil"): 4},
    ),
    "illustrations": ({"all.parquet": rows([0, 0, 1, 1, 1])} | folders("", ["docs"]), INK_AND_OIL),
    "one metadata file for all splits": (
        {"train/0.jpg": PICTURES[0], "test/1.jpg": PICTURES[1]}
        | {"metadata.csv": b"file_name,label\ntrain/0.jpg,ink\n  \ntest/1.jpg,oil"},
        {("train", "ink"): 1, ("test", "oil"): 1},
    ),
    "a split column": (
        described("", "csv", split=["fit", "fit", "test"]),
        {("fit", "ink"): 1, ("fit", "oil"): 1, ("test", "oil"): 1},
    ),
    "numbers with gaps": (described("", "csv", [0.0, 1.0, "", -1.0]), {("train", "0"): 1, ("train", "1"): 1}),
    "text like numbers": (described("", "csv", ["007", "7"]), {("train", "007"): 1, ("train", "7"): 1}),
}


@pytest.mark.parametrize("layout", UNLIKE_DATASETS)
def test_layouts_that_datasets_refuses_or_misreads(read, layout):
    files, expected = UNLIKE_DATASETS[layout]
    assert counts(read(files)) == expected


@pytest.mark.parametrize("layout", ["deep metadata.parquet", "top metadata.jsonl", "metadata in zips", "data_files"])
def test_a_folder_is_known_for_a_repo_by_its_files_alone(read, layout, tmp_path):
    assert samples_of(write(tmp_path / "bare", LAYOUTS[layout])) == read(LAYOUTS[layout])


def test_other_files_do_not_make_class_folders_a_repo(tmp_path):
    others = {"features.parquet": rows(), "old.zip": b"", "metadata.csv": b"file,title", "README.md": b"# Scans"}
    samples = samples_of(write(tmp_path / "scans", folders("ink/") | folders("oil/", ["a", "b"]) | others))
    assert Counter(sample.label for sample in samples) == {"ink": 5, "oil": 5}


def test_unlabelled_rows_keep_their_numbers(read):
    samples = read({"data/test-0.parquet": shard(PICTURES[:3]), "data/train-0.parquet": rows([0, -1, 1])})
    assert [sample.id for sample in samples] == ["3", "5"]


def test_a_config_is_asked_for_and_recorded(server, with_hub):
    genres = {f"genres/{NAMES[row % 2]}/{row}.jpg": image for row, image in enumerate(PICTURES)}
    commit = server.commit("art/set", genres | folders("styles/") | card(configs=CONFIGS))
    for address, problem in {"hf:art/set": "several configs", "hf:art/set/gneres": "no config 'gneres'"}.items():
        with pytest.raises(ArtbenchError, match=f"{problem}.*hf:art/set/styles@{commit}, hf:art/set/genres@"):
            with_hub(show_task, address)
    overview = with_hub(show_task, "hf:art/set/genres:label")
    assert overview.reference == f"hf:art/set/genres@{commit}:label"
    assert with_hub(show_task, overview.reference).classes == {"ink": 10, "oil": 10}


@pytest.mark.parametrize(
    "keys", ['repo = "art/set/b"', 'repo = "art/set"\nconfig = "b"', 'repo = "art/set"\nfiles = "b/*"']
)
def test_a_task_file_gets_the_splits_and_names_of_its_config(server, with_hub, tmp_path, keys):
    configs = [config("a", data_dir="a"), config("b", data_files=listed(train="b/1*", test="b/2*"))]
    files = {name: rows([0], None) for name in ("a/1.parquet", "b/1.parquet", "b/2.parquet")}
    server.commit("art/set", files | card(configs=configs, dataset_info=[config("b", features=FEATURES)]))
    (tmp_path / "mine.toml").write_text(f'[source]\nkind = "dataset"\n{keys}')
    assert with_hub(samples_of, tmp_path / "mine.toml") == [("0", "ink", "0", "train"), ("1", "ink", "1", "test")]


@pytest.mark.parametrize("readme", [{}, {"README.md": b"---\nconfigs: [\n---\n"}])
def test_pinned_shards_have_their_splits(tmp_path, readme):
    files = {f"data/{split}-00000.parquet": rows([0]) for split in ("test", "train", "validation")}
    pins = "".join(f'"{name}" = "{content_digest(content)}"\n' for name, content in files.items())
    files["artbench.toml"] = f'[source]\nkind = "dataset"\n[source.sha256]\n{pins}'.encode()
    folder = write(tmp_path / "out", files | readme | {"data/train-00001.parquet": rows()})
    assert [sample.split for sample in samples_of(folder)] == ["test", "train", "validation"]


def test_images_in_a_zip_are_listed_without_its_download(server, with_hub):
    images = {f"{NAMES[row % 2]}/{row}.jpg": image + bytes(100_000) for row, image in enumerate(PICTURES)}
    server.commit("art/set", {"all.zip": (content := zipped(images))})
    assert with_hub(show_task, "hf:art/set").classes == {"ink": 10, "oil": 10}
    assert server.sent < len(content) / 10
    expected = {f"all.zip/{name}": content_digest(image) for name, image in images.items()}
    assert with_hub(digests_by_id, "hf:art/set") == expected


def test_bad_repos_are_refused(server, with_hub, tmp_path):
    secret = write(tmp_path, {"secret.parquet": rows()}) / "secret.parquet"
    server.files["/secret.parquet"] = rows()
    paths = [str(secret), "../secret.parquet", f"{server.url}/secret.parquet", "hf://datasets/art/other/*", "a::b"]
    from_file = [{"name": "label", "dtype": {"class_label": {"names_file": str(secret)}}}]
    for files, message in [
        *((card(configs=[config(data_files=path)]), "outside its repo") for path in paths),
        (card(configs=[config(data_dir="..")]), "outside its repo"),
        (card(dataset_info={"features": from_file}), "class names from a file"),
        (card(configs=[config(data_files="gone.parquet")]), "lacks gone.parquet, which its card lists"),
        (card(configs="all"), "card of hf:art/set@.* cannot be read"),
        ({"0.jpg": b"", "metadata.csv": f"file_name,label\n{secret},a".encode()}, "images that are not there"),
        ({"0.jpg": b"", "metadata.csv": b"file_name;label\n0.jpg;a, b"}, "no column file_name.*commas"),
        (described("", "csv", title=["Jug", "Jug, blue", "Jug,"]), "may have shifted: 3, 4"),
        ({"a.parquet": shard([], image=[{"bytes": None, "path": "0.jpg"}], label=[0])}, "files but holds no images"),
        ({"train-0.parquet": rows(), "train-1.parquet": shard(PICTURES)}, "train-1.parquet lacks the columns label"),
        ({"train.parquet": rows(), "test.parquet": rows(names=NAMES[::-1])}, "numbers its classes unlike"),
    ]:
        server.commit("art/set", files)
        with pytest.raises(ArtbenchError, match=message):
            with_hub(samples_of, "hf:art/set")
    assert server.requests_for("secret") == server.requests_for("art/other") == []


def test_a_repeat_needs_neither_the_hub_nor_datasets(server, with_hub, hub_environment):
    server.commit("art/set", LAYOUTS["default config"])
    samples = with_hub(samples_of, "hf:art/set")
    code = (
        "import sys; from artbench.tasks import lookup, sources; "
        "print(len(sources.list_samples(lookup.open_task('hf:art/set')).samples), 'datasets' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", code], env=hub_environment | {"HF_HUB_OFFLINE": "1"})
    assert output.split() == [b"%d" % len(samples), b"False"]


def test_a_dataset_dict_has_its_splits():
    def split(start, **columns):
        return datasets.Dataset.from_dict({"image": PICTURES[start : start + 10], **columns})

    splits = datasets.DatasetDict(train=split(0, style=NAMES * 5), test=split(0), dev=split(10, style=NAMES * 5))
    assert counts(samples_of(splits)) == {(name, label): 5 for name in ("train", "dev") for label in NAMES}
    ids = [*range(20, 30), *range(10)]
    assert digests_by_id(splits) == {str(row): content_digest(image) for row, image in zip(ids, PICTURES, strict=True)}
    with_column = split(0, style=NAMES * 5, split=["train"] * 8 + ["test"] * 2)
    assert Counter(sample.split for sample in samples_of(with_column)) == {"train": 8, "test": 2}
