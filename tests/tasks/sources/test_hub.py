import hashlib
import json
import random
import signal
import subprocess
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from artbench import ArtbenchError, export_task, prepare_task, show_task
from artbench.base.digests import content_digest
from artbench.fetch.hub import parse_address
from fetch.client import digests_by_id, fetch
from support import artbench_command, cli
from tasks.sources.standins import picture, shard

SHARD = "data/train-00000-of-00001.parquet"
PICTURES = [picture(row) for row in range(20)]
EXPECTED = {str(row): content_digest(image) for row, image in enumerate(PICTURES)}
ALTERNATING = [0, 1] * 10


def plain_shard(images=PICTURES, **options):
    return shard(images, {"style": ["old", "new"]}, style=ALTERNATING, title=list("abcdefghijklmnopqrst"), **options)


def large_shard():
    return plain_shard([image + random.Random(image).randbytes(150_000) for image in PICTURES], row_group_size=10)


@pytest.fixture
def commit(server):
    return server.commit("art/set", {SHARD: plain_shard(), "cover.jpg": picture(99), "set.py": b"raise SystemExit"})


def test_a_plain_data_set_records_its_commit(with_hub, commit):
    overview = with_hub(show_task, "hf:art/set")
    assert (overview.classes, overview.reference) == ({"new": 10, "old": 10}, f"hf:art/set@{commit}")
    assert with_hub(digests_by_id, "hf:art/set") == EXPECTED


def test_several_label_columns_are_asked_about(server, with_hub):
    names = {"style": ["old", "new"], "genre": ["land", "sea"]}
    commit = server.commit("art/set", {SHARD: shard(PICTURES, names, style=ALTERNATING, genre=sorted(ALTERNATING))})
    with pytest.raises(ArtbenchError, match=r"Which column holds the label: style, genre\?.*:COLUMN"):
        with_hub(show_task, "hf:art/set")
    with pytest.raises(ArtbenchError, match=r"no column 'gnere'.*style, genre"):
        with_hub(show_task, "hf:art/set:gnere")
    overview = with_hub(show_task, "hf:art/set:genre")
    assert (overview.classes, overview.reference) == ({"land": 10, "sea": 10}, f"hf:art/set@{commit}:genre")


def test_rows_are_counted_through_the_splits_and_unlabelled_rows_passed_over(server, with_hub):
    infos = {"art--set": {"features": {"label": {"names": ["old", "new"], "_type": "ClassLabel"}}}}
    files = {
        "data/train-00000-of-00001.parquet": shard(PICTURES[:12], label=ALTERNATING[:12]),
        "data/valid-00000-of-00001.parquet": shard([*PICTURES[12:], picture(50)], label=[*ALTERNATING[12:], -1]),
        "dataset_infos.json": json.dumps(infos).encode(),
    }
    server.commit("art/set", files)
    assert with_hub(digests_by_id, "hf:art/set") == EXPECTED
    assert with_hub(show_task, "hf:art/set").classes == {"new": 10, "old": 10}


@pytest.mark.parametrize("layout", ["folders", "metadata.csv", "metadata.jsonl"])
def test_image_files_on_the_hub(server, with_hub, layout):
    labels = ["old", "né w"] * 10
    names = [f"{label}/{row}.jpg" if layout == "folders" else f"{row}.jpg" for row, label in enumerate(labels)]
    files = {f"train/{name}": image for name, image in zip(names, PICTURES, strict=True)}
    expected, rows = {name: content_digest(image) for name, image in files.items()}, zip(names, labels, strict=True)
    if layout == "metadata.csv":
        files[f"train/{layout}"] = "\n".join(["file_name,style", *map(",".join, rows)]).encode()
    elif layout == "metadata.jsonl":
        files[f"train/{layout}"] = "\n".join(json.dumps({"file_name": n, "style": s}) for n, s in rows).encode()
    server.commit("art/set", files | {"cover.jpg": picture(99)})
    assert with_hub(show_task, "hf:art/set").classes == {"né w": 10, "old": 10}
    assert server.requests_for(".jpg") == []
    assert with_hub(digests_by_id, "hf:art/set") == expected


def test_show_reads_the_labels_and_not_the_images(server, with_hub):
    server.commit("art/set", {SHARD: (content := large_shard())})
    overview = with_hub(show_task, "hf:art/set")
    assert (overview.samples, overview.counted_from, overview.download_bytes) == (20, "labels", len(content))
    assert server.sent < len(content) / 10
    assert with_hub(prepare_task, "hf:art/set").table_digest == overview.table_digest


def test_a_host_without_ranges_sends_the_whole_shard(server, with_hub):
    server.commit("art/set", {SHARD: large_shard()})
    server.faults["/storage/"] = ["whole"] * 9
    assert with_hub(show_task, "hf:art/set").classes == {"new": 10, "old": 10}


@pytest.mark.parametrize(("algorithm", "length"), [("sha1", 40), ("sha256", 40), ("sha256", 64), (None, 40)])
def test_a_host_without_lfs_that_makes_its_own_file_ids(server, with_hub, algorithm, length):
    commit = server.commit("art/set", {SHARD: (content := plain_shard())})
    file_id = hashlib.new(algorithm, content).hexdigest()[:length] if algorithm else "0" * length
    server.repos["art/set"].trees[commit] = [{"type": "file", "path": SHARD, "size": len(content), "oid": file_id}]
    if algorithm:
        server.faults["/storage/"] = ["flip"] * 2
        with pytest.raises(ArtbenchError, match="arrived damaged"):
            with_hub(prepare_task, "hf:art/set")
    assert with_hub(digests_by_id, "hf:art/set") == EXPECTED


def test_a_conversion_that_was_cut_short_is_used_only_on_request(server, with_hub, tmp_path):
    server.commit("art/set", {"default/partial-train/0000.parquet": plain_shard()})
    with pytest.raises(ArtbenchError, match=r'only the first rows.*files = "default/partial-train/\*"'):
        with_hub(prepare_task, "hf:art/set")
    source = '[source]\nkind = "dataset"\nrepo = "art/set"\nfiles = "default/partial-train/*"'
    (tmp_path / "mine.toml").write_text(source)
    assert with_hub(digests_by_id, tmp_path / "mine.toml") == EXPECTED


def test_a_downloaded_data_set_is_a_task(tmp_path):
    (tmp_path / "set" / "data").mkdir(parents=True)
    (tmp_path / "set" / SHARD).write_bytes(plain_shard())
    assert digests_by_id(tmp_path / "set") == EXPECTED


def test_data_may_name_an_exports_task_file_but_not_one_shard(pictures, tmp_path):
    exported = export_task(pictures, tmp_path / "out")
    task = tmp_path / "mine.toml"
    task.write_text('[source]\nkind = "dataset"')
    assert prepare_task(task, data=exported.path / "artbench.toml").images_digest == exported.images_digest
    with pytest.raises(ArtbenchError, match="is a single file"):
        prepare_task(task, data=exported.path / "data" / "train-00000.parquet")


def test_a_label_column_that_is_a_guess_is_named(tmp_path, capsys):
    (tmp_path / "all.parquet").write_bytes(shard(PICTURES, labels=[[0, 1]] * 20, museum=["a", "b"] * 10))
    (tmp_path / "mine.toml").write_text('[source]\nkind = "dataset"')
    assert show_task(tmp_path / "mine.toml").classes == {"a": 10, "b": 10}
    assert "'museum' is used" in capsys.readouterr().err


def test_a_branch_follows_the_hub_and_a_commit_does_not(server, with_hub, commit):
    first = with_hub(prepare_task, "hf:art/set")
    second = server.commit("art/set", {SHARD: plain_shard(PICTURES[::-1])})
    assert with_hub(prepare_task, "hf:art/set").reference == f"hf:art/set@{second}"
    server.log.clear()
    assert with_hub(prepare_task, f"hf:art/set@{commit}") == first
    assert server.log == []


def test_offline_only_the_revision_that_was_asked_for_is_used(server, with_hub, commit):
    first = with_hub(prepare_task, "hf:art/set")
    server.faults["/"] = ["hang up"] * 99
    assert with_hub(prepare_task, "hf:art/set") == first
    for revision in ("v2", "0" * 40):
        with pytest.raises(ArtbenchError, match="Cannot reach the Hub"):
            with_hub(prepare_task, f"hf:art/set@{revision}")


def test_offline_mode(server, with_hub, commit, hub_environment):
    offline = hub_environment | {"HF_HUB_OFFLINE": "1"}
    assert "HF_HUB_OFFLINE is set" in cli("task", "prepare", "hf:art/set", env=offline, exit_code=2).stderr
    with_hub(prepare_task, "hf:art/set")
    server.log.clear()
    assert f"last time: hf:art/set@{commit}" in cli("task", "prepare", "hf:art/set", env=offline).stderr
    assert server.log == []


@pytest.mark.parametrize(
    ("part", "fault", "message"),
    [
        ("/revision/", 429, "limiting requests"),
        ("/resolve/", 429, "limiting requests"),
        ("/resolve/", 503, "HTTP 503"),
        ("/resolve/", 403, "refuses access"),
        ("/storage/", "flip", "arrived damaged"),
        ("/storage/", "hang up", "Cannot reach the Hub"),
    ],
)
def test_each_failure_has_its_message_and_passes(server, with_hub, commit, part, fault, message):
    server.faults[part] = [fault] * 99
    with pytest.raises(ArtbenchError, match=message):
        with_hub(prepare_task, "hf:art/set")
    server.faults = {"/revision/": [503], "/resolve/": [429], "/storage/": ["cut"]}
    assert with_hub(digests_by_id, "hf:art/set") == EXPECTED


@pytest.mark.parametrize("part", ["/revision/", "/tree/", "/resolve/", "/storage/"])
@pytest.mark.parametrize("answer", [(202, b"", {}), 503])
@pytest.mark.parametrize("make_shard", [plain_shard, large_shard])
def test_a_hub_that_recovers_is_waited_for(server, with_hub, part, answer, make_shard):
    server.commit("art/set", {SHARD: make_shard()})
    server.faults[part] = [answer] * 8
    assert with_hub(prepare_task, "hf:art/set").samples == 20


def test_a_wrong_part_of_a_shard_is_not_read_as_labels(server, with_hub):
    server.commit("art/set", {SHARD: large_shard()})
    server.faults["/storage/"] = [(206, bytes(65536), {"Content-Range": "bytes 0-65535/3000000"})]
    assert with_hub(show_task, "hf:art/set").classes == {"new": 10, "old": 10}


def test_a_hub_that_never_answers_is_not_waited_for(server, with_hub, commit):
    with_hub(show_task, "hf:art/set")
    server.faults["/"] = ["hang up"] * 99
    server.log.clear()
    with pytest.raises(ArtbenchError, match=r"Cannot reach the Hub.*--data"):
        with_hub(fetch, f"art/set@{commit}", "cover.jpg")
    assert len(server.log) == 3


def test_repos_that_cannot_be_had(server, with_hub, commit):
    server.commit("art/gated", {SHARD: plain_shard()})
    server.repos["art/gated"].gated = True
    server.commit("art/short", {"data/train-00000-of-00002.parquet": plain_shard()})
    server.commit("art/sizes", {f"{size}/train/0000.parquet": plain_shard() for size in ("small", "large")})
    server.commit("art/zipped", {"images.zip": b"", "zipped.py": b""})
    server.commit("art/script", {"images.tar.gz": b"", "script.py": b""})
    server.files["/api/datasets/art/portal/revision/main"] = b"<html>Sign in to this network</html>"
    for address, message in {
        "hf:art/portal": "other than the Hub answered",
        "hf:art/gated": "is gated",
        "hf:art/none": "no data set hf:art/none, or it is private",
        "hf:art/set@v9": "no such revision",
        "hf:art/short": "lacks the shards data/train-00001-of-00002",
        "hf:art/sizes": "several configs: large, small",
        "hf:art/zipped": "images.zip is cut short, damaged or no archive",
        "hf:art/script": "no parquet or image files",
        "hf:../set": "does not name a Hub data set",
        "hf:": "does not name a Hub data set",
    }.items():
        with pytest.raises(ArtbenchError, match=message):
            with_hub(prepare_task, address)


def test_a_task_file_of_ones_own_can_name_a_repo(server, with_hub, tmp_path):
    server.commit("art/sizes", {"small/train.parquet": plain_shard(), "large/train.parquet": b""})
    (tmp_path / "mine.toml").write_text('[source]\nkind = "dataset"\nrepo = "art/sizes"\nfiles = "small/*"')
    assert with_hub(digests_by_id, tmp_path / "mine.toml") == EXPECTED


def test_a_published_definition_reads_nothing_outside_its_repo(server, with_hub, pictures, tmp_path):
    (tmp_path / "secret.parquet").write_bytes(plain_shard())
    for source, message in [
        (f'kind = "folder"\npath = "{pictures}"', "outside its repo"),
        (
            f'kind = "usda"\nurl = "{server.url}/x"\ndownload_bytes = 1\ncatalogue_sha256 = ""\ncontents_digest = ""',
            "outside",
        ),
        ('kind = "dataset"\nrepo = "art/other"', "outside its repo"),
        (f'kind = "dataset"\nfiles = "{tmp_path}/secret.parquet"', "no parquet or image files"),
        (f'kind = "dataset"\nsha256 = {{"{tmp_path}/secret.parquet" = ""}}', "lacks files"),
        ('kind = "dataset"\nscript = "set.py"', r"artbench\.toml in hf:art/set@\w+ is not a valid task file"),
    ]:
        server.commit("art/set", {"artbench.toml": f"[source]\n{source}".encode(), SHARD: plain_shard()})
        with pytest.raises(ArtbenchError, match=message):
            with_hub(prepare_task, "hf:art/set")


def test_a_path_in_a_shard_is_not_followed(server, with_hub, pictures):
    cells = [{"bytes": image, "path": None} for image in PICTURES] + [{"bytes": None, "path": f"{pictures}/red/0.jpg"}]
    server.commit("art/set", {SHARD: shard([], image=cells, label=[*ALTERNATING, 0])})
    assert list(with_hub(prepare_task, "hf:art/set").left_out) == ["20"]


def test_ctrl_c_ends_a_stalled_download_and_finished_files_are_kept(server, with_hub, hub_environment, hub_cache):
    server.commit("art/set", {f"{row % 2}/{row}.jpg": image for row, image in enumerate(PICTURES)})
    server.faults[f"/storage/{server.repos['art/set'].head}/0/0.jpg"] = ["stall"]
    command = artbench_command("task", "prepare", "hf:art/set")
    with subprocess.Popen(command, env=hub_environment, preexec_fn=allow_ctrl_c) as process:
        while process.poll() is None and len(list(hub_cache.rglob("*.jpg"))) < 19:
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=45) == 130
    server.sent = 0
    assert with_hub(prepare_task, "hf:art/set").samples == 20
    assert server.sent == len(PICTURES[0])


def allow_ctrl_c():
    """A test run in the background inherits a SIGINT that is ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_push_and_read_back(server, with_hub, pictures, tmp_path):
    exported = with_hub(export_task, pictures, tmp_path / "out", push="me/mine")
    repo = server.repos["me/mine"]
    assert (repo.private, exported.pushed_to) == (True, f"hf:me/mine@{repo.head}")
    assert with_hub(show_task, "hf:me/mine").classes == {"blue": 20, "green": 20, "red": 20}
    assert server.requests_for(".parquet") == []
    back = with_hub(prepare_task, "hf:me/mine")
    assert (back.table_digest, back.images_digest) == (exported.table_digest, exported.images_digest)
    (tmp_path / "mine.toml").write_text('[source]\nkind = "folder"\npath = "elsewhere"')
    assert with_hub(prepare_task, tmp_path / "mine.toml", data="hf:me/mine").images_digest == exported.images_digest


def test_a_push_can_be_repeated_and_overwrites_only_an_export(server, with_hub, pictures, commit, tmp_path):
    out = tmp_path / "out"
    server.faults["/repos/create"] = [403]
    with pytest.raises(ArtbenchError, match="does not let you write"):
        with_hub(export_task, pictures, out, push="me/mine")
    with pytest.raises(ArtbenchError, match="holds other files"):
        with_hub(export_task, pictures, out, push="art/set")
    assert server.repos["art/set"].head == commit
    (out / "notes.txt").write_text("not for the Hub")
    server.commit("me/mine", {"artbench.toml": b"", "data/train-00007.parquet": b""})
    with_hub(export_task, pictures, out, push="me/mine")
    repo = server.repos["me/mine"]
    assert sorted(repo.commits[repo.head]) == ["README.md", "artbench.toml", "data/train-00000.parquet"]
    with_hub(export_task, pictures, out, push="me/open", public=True)
    assert not server.repos["me/open"].private


def test_a_mirror_must_be_of_that_task(server, with_hub, pictures, commit, tmp_path):
    server.commit("me/mine", export_task(pictures, tmp_path / "out").path)
    with pytest.raises(ArtbenchError, match="no mirror of rijks-type"):
        with_hub(prepare_task, "rijks-type", data="hf:art/set")
    with pytest.raises(ArtbenchError, match="takes no :column"):
        with_hub(prepare_task, "rijks-type", data="hf:me/mine:style")
    with pytest.raises(ArtbenchError, match="wrong class counts"):
        with_hub(prepare_task, "rijks-type", data="hf:me/mine")


@given(
    st.none() | st.from_regex(r"[a-z0-9][a-z0-9/.]*", fullmatch=True),
    st.none() | st.text("a :@é", min_size=1),
    st.none() | st.text("a.- é", min_size=1),
)
def test_addresses(revision, column, config):
    parts = zip("/@:", (config, revision, column), strict=True)
    address = "hf:org/re-po" + "".join(mark + part for mark, part in parts if part)
    assert parse_address(address) == ("org/re-po", revision or "main", column, config)
