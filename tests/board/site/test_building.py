"""What the build refuses, and what it does to the folder that it writes into."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

import artbench
from artbench import ArtbenchError, CheckFailed
from artbench.board.site.folder import FILE_LIST
from artbench.tasks.definition import builtin_tasks
from board.site.reading import contents, exported
from board.site.simulated import SimulatedTask, write_rules
from support import cli, edit_result

RESULTS, SITE = Path("results"), Path("site")


def test_a_real_run_builds_from_the_command_line(run_tiny):
    run = run_tiny()
    built = json.loads(cli("leaderboard", "build", RESULTS, "--out", SITE, "--json").stdout)
    assert built == {"index": str(SITE / "index.html"), "official": 0, "pending": 0, "unofficial": 1, "unlisted": 1}
    [row] = exported(SITE)["results"]
    assert (row["accuracy"], row["rank"], row["signer"]) == (run.metrics.accuracy.mean, None, None)
    assert artbench.verify(SITE / "results" / row["result"]).ok


def test_a_run_of_one_fold_stands_apart_and_one_epoch_is_drawn(run_tiny):
    run_tiny(fold=[2], max_epochs=1)
    run_tiny()
    artbench.build_leaderboard(RESULTS, SITE)
    [page] = (file.read_text("utf-8") for file in SITE.glob("tasks/pictures-*.html"))
    assert re.findall(r"<h2>(Off the shelf.*?) <code>", page) == ["Off the shelf", "Off the shelf, fold 2"]
    assert page.count('class="marker alone"') == 2


def test_every_bad_result_is_named_and_the_old_site_stays(task):
    good, inflated, cut = (task.write(RESULTS, f"sim/{n}", 0.6) for n in range(3))
    artbench.build_leaderboard(RESULTS, SITE)
    before = contents(SITE)
    edit_result(inflated.path, lambda result: result["metrics"]["accuracy"].update(mean=0.9), sign_again=False)
    (cut.path / "predictions.csv.gz").unlink()
    message = cli("leaderboard", "build", RESULTS, "--out", SITE, exit_code=1).stderr
    assert [result.path.name in message for result in (good, inflated, cut)] == [False, True, True]
    assert contents(SITE) == before


def test_with_no_folder_it_builds_the_checkouts_board_and_refuses_unlisted_keys(task):
    write_rules(Path("leaderboard"), [task])
    assert artbench.build_leaderboard().official == 0
    task.write(Path("leaderboard/results"), "sim/a", 0.6)
    built = artbench.build_leaderboard()
    assert (built.official, built.unlisted) == (1, 0)
    Path("leaderboard/allowed_signers").write_text("")
    with pytest.raises(CheckFailed, match="not listed"):
        artbench.build_leaderboard()


@pytest.mark.parametrize(
    ("source", "out", "cause"),
    [
        ("nowhere", "site", "no result"),
        ("empty", "site", "no results"),
        ("results", ".", "within"),
        ("results", "file", "is a file"),
    ],
)
def test_mistaken_paths_get_a_message_and_change_nothing(task, source, out, cause):
    task.write(RESULTS, "sim/a", 0.6)
    Path("empty").mkdir()
    Path("file").write_text("mine")
    before = contents(Path())
    with pytest.raises(ArtbenchError, match=cause):
        artbench.build_leaderboard(source, out)
    assert contents(Path()) == before


@pytest.mark.parametrize(
    "options",
    [
        {"repository": "https://ada:secret@code.example/lab/artbench"},
        {"repository": "javascript:alert(1)"},
        {"repository": "https://code.example/lab/$(id)"},
        {"repository": "git@code.example:lab/artbench.git"},
        {"repository": ""},
        {"data": "."},
    ],
    ids=str,
)
def test_an_option_that_cannot_work_gets_a_message_that_repeats_no_secret(options):
    with pytest.raises(ArtbenchError, match=f"--{next(iter(options))}") as raised:
        artbench.build_leaderboard(RESULTS, SITE, **options)
    assert "secret" not in str(raised.value)


def test_with_no_repository_the_site_invents_no_address_and_says_so(task):
    task.write(RESULTS, "sim/a", 0.6, source="https://elsewhere.example/weights")
    artbench.build_leaderboard(RESULTS, SITE)
    pages = "".join(file.read_text("utf-8") for file in SITE.rglob("*.html"))
    assert set(re.findall(r'href="https?://([^/]+)', pages)) == {"arxiv.org", "doi.org"}
    assert "built without that address" in pages and "git clone" not in pages


def test_only_the_open_collections_show_pictures_and_a_huge_one_is_not_downloaded(capsys):
    shown = {name for name, task in builtin_tasks().items() if task.show_images}
    assert shown == {name for name in builtin_tasks() if name.startswith(("usda-", "rijks-"))}
    for name in ("rijks-type", "wikiart-small-style"):
        SimulatedTask(name, per_class=10).write(RESULTS, "sim/a", 0.6)
    artbench.build_leaderboard(RESULTS, SITE, pictures=True)
    assert "No pictures of rijks-type, which would download 14.5 GB" in capsys.readouterr().err
    assert not list(SITE.rglob("*.jpg"))


def test_the_same_results_give_the_same_bytes_wherever_they_lie():
    task = SimulatedTask("mine")
    results = [task.write(RESULTS, f"sim/{n}", 0.6, family=f"family {n}", trained_on=f"data {n}") for n in range(4)]
    for number, result in enumerate([*reversed(results), results[1]]):
        shutil.copytree(result.path, f"moved/{number}")
    for seed, source in enumerate([RESULTS, Path("moved").absolute()]):
        cli("leaderboard", "build", source, "--out", seed, env=os.environ | {"PYTHONHASHSEED": str(seed)})
    assert contents(Path("0")) == contents(Path("1"))


def test_a_rebuild_drops_stale_pages_and_keeps_the_users_files(task):
    task.write(RESULTS, "sim/kept", 0.6)
    withdrawn = SimulatedTask("mine").write(RESULTS, "sim/withdrawn", 0.7)
    mine = {"CNAME": b"board.example", "results/notes.txt": b"mine"}
    (SITE / "results").mkdir(parents=True)
    for name, content in mine.items():
        (SITE / name).write_bytes(content)
    # The site lies under the folder that is searched, so its copies must not bring the result back.
    artbench.build_leaderboard(".", SITE)
    shutil.rmtree(withdrawn.path)
    artbench.build_leaderboard(".", SITE)
    artbench.build_leaderboard(RESULTS, "fresh")
    assert contents(SITE) == contents(Path("fresh")) | mine
    assert not list(SITE.rglob("*withdrawn*"))


def test_a_build_that_filled_the_disk_is_finished_by_the_next(task, monkeypatch):
    task.write(RESULTS, "sim/a", 0.6)
    artbench.build_leaderboard(RESULTS, SITE)
    task.write(RESULTS, "sim/b", 0.7)
    write = Path.write_bytes

    def run_out_of_space(file, content):
        write(file, content[:10] if file.name == "index.html" else content)
        if file.name == "index.html":
            raise OSError(28, "No space left on device")

    with monkeypatch.context() as full_disk, pytest.raises(ArtbenchError, match="No space"):
        full_disk.setattr(Path, "write_bytes", run_out_of_space)
        artbench.build_leaderboard(RESULTS, SITE)
    artbench.build_leaderboard(RESULTS, SITE)
    artbench.build_leaderboard(RESULTS, "fresh")
    assert contents(SITE) == contents(Path("fresh"))


def test_a_folder_that_is_not_a_site_is_never_replaced(task):
    task.write(RESULTS, "sim/a", 0.6)
    SITE.mkdir()
    (SITE / "index.html").write_text("my own page")
    with pytest.raises(ArtbenchError, match=r"index\.html"):
        artbench.build_leaderboard(RESULTS, SITE)
    assert contents(SITE) == {"index.html": b"my own page"}


def test_nothing_outside_the_folder_is_touched(task):
    task.write(RESULTS, "sim/a", 0.6)
    SITE.mkdir()
    Path("outside").mkdir()
    Path("outside/thesis.txt").write_text("mine")
    (SITE / "static").symlink_to(Path("outside").absolute())
    with pytest.raises(ArtbenchError, match="static exists already"):
        artbench.build_leaderboard(RESULTS, SITE)
    (SITE / "static").rename(SITE / "link")
    (SITE / FILE_LIST).write_text(json.dumps({"files": ["../outside/thesis.txt", "link/thesis.txt"]}))
    artbench.build_leaderboard(RESULTS, SITE)
    assert contents(Path("outside")) == {"thesis.txt": b"mine"}
