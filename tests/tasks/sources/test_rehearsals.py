"""The real sources at their full size with stand-in images, and real images on their way through the Hub."""

import json

import pytest

from artbench import export_task, prepare_task, verify
from artbench.base.digests import content_digest
from artbench.tasks.definition import builtin_tasks
from fetch.client import digests_by_id
from support import TINY, cli
from tasks.sources.standins import picture, serve_rijks, serve_wikiart, task_file, wikiart_shards

pytestmark = pytest.mark.slow

# A prime, so that an image that went to the wrong row would show.
DISTINCT = 101


def stand_in(row):
    return picture(row % DISTINCT)


def require_each_row_its_image(digests, count):
    assert len(digests) == count
    assert all(digest == content_digest(stand_in(int(row))) for row, digest in digests.items())


def test_wikiart_from_72_shards(server, with_hub, real_data, tmp_path):
    lists = real_data / "wikiart-lists"
    task = serve_wikiart(server, lists, dict(wikiart_shards(lists, stand_in)), tmp_path / "task.toml")
    require_each_row_its_image(with_hub(digests_by_id, task), 80_833)
    server.log.clear()
    assert with_hub(prepare_task, task).table_digest == builtin_tasks()["wikiart-21"].pins.table
    assert server.log == []


def test_the_rijksmuseum_from_112039_entries_and_from_a_mirror(server, with_hub, real_data, tmp_path):
    source = {"article_url": serve_rijks(server, real_data / "rijks" / "rijksgt.mat", stand_in)}
    sizes = {"rijks-material": 7788, "rijks-type": 9607, "rijks-artist": 6530, "rijks-artist-merged": 6530}
    tasks = {name: task_file(tmp_path / f"{name}.toml", name, source) for name in sizes}
    for name, task in tasks.items():
        require_each_row_its_image(digests_by_id(task), sizes[name])
    assert len(server.requests_for("/files/")) == 3

    for name, derived, size in [("rijks-type", "rijks-type-15", 7926), ("rijks-artist", "rijks-artist-merged", 6530)]:
        server.commit("me/mirror", export_task(tasks[name], tmp_path / name).path)
        require_each_row_its_image(with_hub(digests_by_id, name, "hf:me/mirror"), sizes[name])
        require_each_row_its_image(with_hub(digests_by_id, derived, "hf:me/mirror"), size)


def test_a_result_from_stand_in_images_stays_pending(server, real_data, run_tiny, tmp_path):
    source = {"article_url": serve_rijks(server, real_data / "rijks" / "rijksgt.mat", stand_in)}
    task = task_file(tmp_path / "task.toml", "rijks-material", source)
    result = run_tiny(task=task, regime="probe", out=tmp_path / "results")
    assert (result.task, result.official) == ("rijks-material", True)
    (verdict,) = verify(tmp_path / "results").results
    assert verdict.standing == "pending"
    assert any("image" in reason for reason in verdict.reasons)


@pytest.mark.parametrize("official", [False, True], ids=["wikiart-sample", "usda-artist"])
def test_real_images_score_the_same_from_the_hub(server, hub_environment, real_data, tmp_path, official):
    own = (
        ["usda-artist", "--data", real_data / "usda-watercolors"] if official else [real_data / "wikiart-sample/images"]
    )
    cli("task", "export", *own, "--out", tmp_path / "export", "--push", "me/art", env=hub_environment)

    def run(task, home):
        options = ["--model", TINY, "--regime", "probe", "--device", "cpu", "--out", home / "results", "--json"]
        done = cli("run", "--task", *task, *options, env=hub_environment | {"ARTBENCH_HOME": str(home)})
        return json.loads(done.stdout)

    local, remote = run(own, tmp_path / "here"), run(["hf:me/art"], tmp_path / "elsewhere")
    assert remote["data"].pop("reference") == f"hf:me/art@{server.repos['me/art'].head}"
    del local["data"]["reference"]
    assert (remote["task"], remote["data"], remote["metrics"]) == (local["task"], local["data"], local["metrics"])
    assert remote["official"] is official
