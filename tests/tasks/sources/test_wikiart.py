import unicodedata
import zipfile

import pytest

from artbench import ArtbenchError, prepare_task, show_task
from artbench.base.digests import content_digest
from artbench.tasks.definition import builtin_tasks
from artbench.tasks.loading import list_task, listed_table
from artbench.tasks.lookup import open_task
from artbench.tasks.sources.wikiart_lists import CORRUPT, Painting, list_downloads, match_files, read_paintings
from fetch.client import digests_by_id, download
from tasks.sources.standins import hub_rows, picture, shard, task_file

ARTISTS = ["joaquã\xadn-sorolla", "pierre-paul-prud'hon", "georges-lacombeâ\xa0", *"abcdefghij"]
PATHS = [f"{style}/{artist}_work.jpg" for style in ("Cubism", "Art_Nouveau_Modern") for artist in ARTISTS]
EXPECTED = {str(row): content_digest(picture(row)) for row in range(len(PATHS))}
SHARD_ROWS = [range(9), range(9, 18), range(18, 26)]
MANGLINGS = {
    "as listed": lambda path: path,
    "underscores": lambda path: "".join(c if c.isascii() and c != "'" else "_" for c in path),
    "dropped": lambda path: path.encode("ascii", "ignore").decode().replace("'", ""),
    "DOS code page": lambda path: unicodedata.normalize("NFD", path).encode().decode("cp437"),
    "escaped": lambda path: "".join(c if c.isascii() else f"#U{ord(c):04x}" for c in path).replace("'", "&#39;"),
    "repaired": lambda path: path.replace("ã\xad", "í").replace("â\xa0", "").replace("_Modern", ""),
}


def make_shard(rows, style=lambda row: int(row < 13)):
    columns = {"artist": [0] * len(rows), "genre": [4 if row == 1 else 10 for row in rows]}
    return shard(map(picture, rows), style=list(map(style, rows)), **columns)


@pytest.fixture
def shards():
    return {f"data/train-{number:05}-of-00003.parquet": make_shard(rows) for number, rows in enumerate(SHARD_ROWS)}


@pytest.fixture
def make_task(server, shards, tmp_path):
    lists = {
        "Artist/artist_train": f"(Path to image),, (Groundtruth class) \n\n{PATHS[0]},,22\n{CORRUPT[0]},,20\n",
        "Genre/genre_train.csv": f"{PATHS[1]},4\n",
        "Style/style_train.csv": "".join(f"{path},0\n" for path in [*PATHS[2:], *PATHS[:2]]),
    }
    server.files |= {f"/lists/{name}": text.encode() for name, text in lists.items()}

    def make():
        source = {
            "repo": f"art/wiki@{server.commit('art/wiki', shards)}",
            "shards": 3,
            "lists_url": f"{server.url}/lists",
            "lists": {name: content_digest(text.encode()) for name, text in lists.items()},
        }
        return task_file(tmp_path / "t.toml", "wikiart-21", source, pins={"classes": {"Cubism": 13, "Art_Nouveau": 13}})

    return make


def test_the_shards_are_downloaded_once(server, with_hub, make_task):
    task = make_task()
    assert with_hub(show_task, task).download_bytes > 33e9
    assert server.log == []
    assert with_hub(digests_by_id, task) == EXPECTED
    server.log.clear()
    assert with_hub(prepare_task, task).samples == 26
    overview = with_hub(show_task, task)
    assert (overview.download_bytes, overview.groups, server.log) == (0, 13, [])


@pytest.mark.parametrize("commit", ["the pinned one", "another"])
def test_shards_in_the_users_cache_are_not_downloaded(server, with_hub, make_task, shards, commit):
    task = make_task()
    if commit == "another":
        server.commit("art/wiki", shards | {"README.md": b"A new card"})
    for name in shards:
        with_hub(download, "art/wiki", name)
    server.log.clear()
    lists = sum(each.size for each in list_downloads(open_task(task).definition.source, None)[1])
    assert with_hub(show_task, task).download_bytes == lists
    assert with_hub(digests_by_id, task) == EXPECTED
    assert server.requests_for(".parquet") == []


def test_shards_from_a_folder_or_another_repo(server, with_hub, make_task, shards, tmp_path):
    (tmp_path / "copy" / "data").mkdir(parents=True)
    for name, content in shards.items():
        (tmp_path / "copy" / name).write_bytes(content)
    server.commit("my/fork", shards)
    task = make_task()
    for data in (tmp_path / "copy", tmp_path / "copy" / "data", tmp_path / "copy" / min(shards), "hf:my/fork"):
        assert with_hub(digests_by_id, task, data) == EXPECTED
    assert server.requests_for("art/wiki") == []


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, r"lacks 1 of WikiArt's 3 shards: train-00001-of-00003\.parquet"),
        (make_shard(range(9, 17)), "has 8 rows instead of 9"),
        (
            make_shard(range(9, 18), lambda row: int(row < 12)),
            r"Row 12 .* style Art_Nouveau.*--task hf:art/wiki@.*:style",
        ),
        (b"PAR1 and no more", "cut short, damaged or not parquet"),
    ],
    ids=["missing", "short", "relabelled", "cut"],
)
def test_a_faulty_shard_is_named(with_hub, make_task, shards, content, message):
    del shards["data/train-00001-of-00003.parquet"]
    if content:
        shards["data/train-00001-of-00003.parquet"] = content
    with pytest.raises(ArtbenchError, match=message):
        with_hub(prepare_task, make_task())


def test_a_changed_list_is_refused(server, make_task):
    server.faults["genre_train"] = ["flip"]
    with pytest.raises(ArtbenchError, match=r"genre_train\.csv arrived damaged"):
        list_task(open_task(make_task()))


@pytest.mark.parametrize("mangle", MANGLINGS.values(), ids=MANGLINGS)
def test_artgans_folder_with_mangled_names(make_task, tmp_path, mangle):
    for row, path in enumerate(PATHS):
        file = tmp_path / "copy" / "wikiart" / mangle(path)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(picture(row))
    assert digests_by_id(make_task(), tmp_path / "copy") == EXPECTED


def test_artgans_zip_and_one_that_lacks_a_painting(make_task, tmp_path):
    for name, first in [("whole.zip", 0), ("short.zip", 1)]:
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            for row in range(first, len(PATHS)):
                archive.writestr(f"wikiart/{PATHS[row]}", picture(row))
    assert digests_by_id(make_task(), tmp_path / "whole.zip") == EXPECTED
    with pytest.raises(ArtbenchError, match="lacks 1 of the task's 26 images: Cubism/joaqu"):
        digests_by_id(make_task(), tmp_path / "short.zip")


def test_a_name_that_fits_two_files_is_not_guessed():
    with pytest.raises(ArtbenchError, match="could all be the same painting"):
        match_files([Painting("Cubism/o'k_a.jpg", "", {})], [0], ["Cubism/o_k_a.jpg", "Cubism/ok_a.jpg"])


@pytest.fixture
def paintings(real_data):
    return read_paintings(builtin_tasks()["wikiart-21"].source, real_data / "wikiart-lists", "")


def test_the_real_lists_give_the_hubs_rows(paintings, real_data):
    rows = hub_rows(real_data / "wikiart-lists")
    assert [(each.path, each.style, each.genre, each.artist) for each in paintings] == [
        (row["path"], row["style"], row["genre"], row["artist_slug"]) for row in rows
    ]


@pytest.mark.slow
@pytest.mark.parametrize("mangle", MANGLINGS.values(), ids=MANGLINGS)
def test_every_real_name_is_found_however_it_is_mangled(paintings, mangle):
    names = [mangle(painting.path) for painting in paintings]
    assert list(match_files(paintings, range(len(names)), names).values()) == names


@pytest.mark.parametrize("name", ["wikiart-21", "wikiart-21-unseen-artists"])
def test_the_real_lists_give_the_pinned_rows(real_data, name):
    task = open_task(name, real_data / "wikiart-lists")
    table, pins = listed_table(task, list_task(task)), task.definition.pins
    assert (len(table), table.digest, table.test_rows_digest) == (80_833, pins.table, pins.test_rows)
    rows = hub_rows(real_data / "wikiart-lists")
    keys = [row["path"].split("/")[1] if name == "wikiart-21" else row["artist_slug"] for row in rows]
    key_and_part = {(keys[int(row)], part) for row, part in zip(table.ids, table.parts.tolist(), strict=True)}
    assert len(key_and_part) == len(dict(key_and_part)) == (80_833 - 1317 if name == "wikiart-21" else 1118)


@pytest.mark.parametrize(
    ("kind", "listed"),
    [("style", "Style/style_val.csv"), ("genre", "Genre/genre_val.csv"), ("artist", "Artist/artist_val")],
)
def test_the_published_tasks_test_on_exactly_the_published_lists(real_data, paintings, kind, listed):
    task = open_task(f"wikiart-{kind}", real_data / "wikiart-lists")
    table, pins = listed_table(task, list_task(task)), task.definition.pins
    assert (table.digest, table.test_rows_digest) == (pins.table, pins.test_rows)
    lines = [line.split(",") for line in (real_data / "wikiart-lists" / listed).read_text("utf-8").split("\n")]
    numbers = {line[0]: line[-1] for line in lines if line[0].endswith(".jpg")}
    tested = {paintings[int(table.ids[row])].path: table.labels[row] for row in table.fold(0).test}
    assert tested.keys() == numbers.keys()
    assert len({(numbers[path], tested[path]) for path in tested}) == len(table.classes)
