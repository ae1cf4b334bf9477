"""A regime is one file, and a new protocol leaves the results of earlier ones as they are."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import artbench
import artbench_tasks
from artbench.protocol.recipes import PROTOCOL_VERSION
from support import TINY, cli


@pytest.fixture
def source(tmp_path, monkeypatch, pictures):
    """A copy of artbench's source, which the command line then runs. The pictures are a built-in task there."""
    for package in artbench, artbench_tasks:
        shutil.copytree(Path(package.__file__).parent, tmp_path / "source" / package.__name__)
    task = artbench.prepare_task(pictures)
    (tmp_path / "source/artbench_tasks/colours.toml").write_text(
        f'''source = {{kind = "folder", path = "pictures"}}
        pins.classes = {{red = 20, green = 20, blue = 20}}
        pins.table = "{task.table_digest}"
        pins.test_rows = "{task.test_rows_digest}"'''
    )
    Path("accepted.toml").write_text(f'tasks.colours.images = ["{task.images_digest}"]')
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "source"), prepend=os.pathsep)
    return tmp_path / "source" / "artbench"


def verdicts(exit_code=0):
    done = cli("verify", "results", "--accepted", "accepted.toml", "--json", exit_code=exit_code)
    return json.loads(done.stdout)["results"]


def site_page():
    cli("leaderboard", "build", "results", "--accepted", "accepted.toml")
    return Path("site/tasks/colours.html").read_text("utf-8")


def test_one_new_file_is_a_regime_that_runs_sweeps_verifies_and_shows(source):
    shutil.copy(Path(__file__).with_name("nearest_mean.py"), source / "regimes")
    assert "nearest-mean" in cli("run", "--help").stdout
    result = json.loads(cli("run", "--task", "colours", "--model", TINY, "--regime", "nearest-mean", "--json").stdout)
    assert result["official"] and result["recipe"]["shrinkages"] == [0, 0.5]
    assert result["metrics"]["accuracy"]["mean"] > 0.8
    swept = cli("sweep", "--tasks", "colours", "--models", TINY, "--regimes", "nearest-mean", "--fractions", 1, 0.56)
    assert "1 done, 1 done already" in swept.stdout
    assert [verdict["standing"] for verdict in verdicts()] == ["official"] * 2
    assert "<h2>Nearest mean <code>nearest-mean</code>" in site_page()
    assert "whose mean is nearest" in Path("site/method.html").read_text("utf-8")

    forgery = f"""
        import sys, pathlib; sys.path.append({str(Path(TINY).parent)!r}); from support import edit_result
        folder = next(pathlib.Path("results").glob("colours*"))
        edit_result(folder, lambda result: result["folds"][2]["trials"].pop(), sign_again=True)
    """
    subprocess.run([sys.executable, "-c", re.sub(r"\n +", "\n", forgery)], check=True)
    assert "fold 2 did not try the recipe's values of shrinkage" in str(verdicts(exit_code=1))


def test_results_of_two_protocols_both_verify_and_stand_apart_on_one_site(source):
    run = ["run", "--task", "colours", "--model", TINY, "--regime", "probe"]
    cli(*run)
    later, recipes, probe = PROTOCOL_VERSION + 1, source / "protocol/recipes.py", source / "regimes/probe.py"
    recipes.write_text(recipes.read_text().replace(f"VERSION = {PROTOCOL_VERSION}", f"VERSION = {later}"))
    probe.write_text(f"{probe.read_text()}REGIME.recipes[{later}] = replace(RECIPE, probe_strengths=(0.5, 5.0))")
    cli(*run)
    assert [verdict["standing"] for verdict in verdicts()] == ["official"] * 2
    titles = re.findall(r"<h2>(Linear probe.*?) <code>", site_page())
    assert titles == ["Linear probe", f"Linear probe, protocol {PROTOCOL_VERSION}"]
    rows = json.loads(Path("site/downloads/leaderboard.json").read_text())["results"]
    assert [(row["protocol_version"], row["rank"]) for row in rows] == [(later, 1), (PROTOCOL_VERSION, 1)]
    problems = [problem for verdict in artbench.verify("results").results for problem in verdict.problems]
    assert any(f"knows no probe in protocol {later}" in problem for problem in problems)
