"""Sweep files, flags and the ready-made sweeps, as far as the list of jobs."""

import json
from pathlib import Path

import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st

import artbench
from artbench import ArtbenchError
from artbench.results.published import published_figures
from artbench.sweeps.grid import SweepFile, list_jobs, ready_made
from support import TINY, cli

PLAIN = 'tasks = ["demo"]\nmodels = ["resnet18", "resnet50"]\nregimes = ["ots"]\n'


def jobs_in(content, name="sweep.toml", **flags):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return list_jobs(name, flags)


def test_the_papers_sweeps_are_official_and_cover_each_published_figure_once():
    planned = {name: artbench.sweep(name, dry_run=True).jobs for name in ready_made().keys() - {"laptop"}}
    counts = {name: len(jobs) for name, jobs in planned.items()}
    assert counts == {"rijks-small-collections": 80, "rijks-transfer": 48, "wikiart-optimizers": 7}
    jobs = [job for jobs in planned.values() for job in jobs]
    assert {job.published for job in jobs} == set(published_figures()) and len(jobs) == len(published_figures())
    flags = {word for job in jobs for word in job.command.split() if word.startswith("--")}
    assert flags == {"--task", "--model", "--regime", "--optimizer", "--fraction"}


def test_probe_stands_once_in_a_grid_of_optimizers():
    jobs = jobs_in(PLAIN, models="resnet18", regimes=["probe", "ots"], optimizers=["sgd", "adam", "sgd"], tune_lr=True)
    settings = [(job.regime, job.optimizer, job.tune_lr) for job in jobs]
    assert settings == [("probe", None, False), ("ots", "sgd", True), ("ots", "adam", True)]


def test_a_grid_overrides_its_file_and_a_flag_overrides_both():
    content = PLAIN + "seed = 1\nmax_epochs = 2\n[[grid]]\n[[grid]]\nmodels = 'vgg19'\nseed = 2\nmax_epochs = 3\n"
    jobs = jobs_in(content, max_epochs=9, seed=None)
    assert [(job.model, job.seed, job.max_epochs) for job in jobs] == [
        ("resnet18", 1, 9),
        ("resnet50", 1, 9),
        ("vgg19", 2, 9),
    ]


def test_paths_in_a_file_start_from_its_folder():
    Path("study/prints").mkdir(parents=True)
    content = """
        tasks = ["demo", "prints", "own.toml", "hf:org/repo", "/far/away"]
        models = ["./net.py:small", "plugin/model"]
        regimes = "ots"
        data = "copy"
    """
    jobs = jobs_in(content, "study/sweep.toml")
    assert {job.task for job in jobs} == {"demo", "study/prints", "study/own.toml", "hf:org/repo", "/far/away"}
    assert {job.model for job in jobs} == {"study/net.py:small", "plugin/model"}
    assert {job.data for job in jobs} == {"study/copy"}
    assert {job.model for job in list_jobs("study/sweep.toml", {"models": Path("net.py")})} == {"net.py"}


def test_a_file_saved_on_windows_reads_the_same():
    assert jobs_in(PLAIN.replace("\n", "\r\n").encode("utf-8-sig")) == jobs_in(PLAIN)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no tasks and no models and no regimes"),
        (PLAIN + "optimisers = ['sgd']", "optimisers"),
        (PLAIN + "fractions = []", "fractions"),
        (PLAIN + "fractions = [nan]", "fractions"),
        (PLAIN + "format_version = 2", "format_version"),
        (PLAIN + "[[grid]]\nseed = 'one'", "grid.0.seed"),
        (PLAIN + "fractions = [0.1", "not valid TOML"),
        (PLAIN.encode("utf-16"), "not UTF-8"),
        (PLAIN + f"fractions = {[1] * 5001}", "10,002 jobs"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_a_bad_file_gets_a_message(content, message):
    with pytest.raises(ArtbenchError, match=message):
        jobs_in(content)


VALUES = st.recursive(
    st.text(max_size=5) | st.integers(-1, 5) | st.floats() | st.booleans(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(list(SweepFile.model_fields)), inner),
    max_leaves=4,
)


@given(st.dictionaries(st.sampled_from(list(SweepFile.model_fields)), VALUES, max_size=2))
def test_any_file_gives_jobs_or_a_message(tmp_path_factory, changes):
    file = tmp_path_factory.mktemp("sweep") / "sweep.toml"
    try:
        assert jobs_in(tomli_w.dumps({"tasks": "demo", "models": "a", "regimes": "ots"} | changes), file)
    except ArtbenchError as error:
        assert error.cause and error.remedy


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"study": "rijks-transfr"}, "Did you mean 'rijks-transfer'"),
        ({"models": [TINY, "resnet5O"]}, "no model named 'resnet5O'"),
        ({"fractions": [1, 10]}, "--fraction cannot be 10"),
        ({"gpus": "0,x"}, "--gpus cannot be"),
        ({"gpus": 0, "slurm": "partition=a"}, "Leave out --gpus"),
        ({"gpus": ["cpu", 99]}, "no device 'cuda:99'"),
    ],
)
def test_a_mistake_in_any_job_stops_the_sweep_before_any_work(options, message, home):
    with pytest.raises(ArtbenchError, match=message):
        artbench.sweep(**{"tasks": "demo", "models": TINY, "regimes": "ots"} | options)
    assert not home.exists() and not Path("results").exists()


def test_lists_on_the_command_line_take_spaces_commas_or_repeats(home):
    Path("prints, early").mkdir()
    lists = ["--tasks", "demo", "prints, early", "--models=resnet18,resnet50", "--regimes", "ots,", "ft"]
    done = cli("sweep", *lists, "--regimes", "probe", "--seed", -1, "--fractions", 1, 0.1, "--dry-run", "--json")
    jobs = json.loads(done.stdout)["jobs"]
    assert len(jobs) == 2 * 2 * 3 * 2 and {job["state"] for job in jobs} == {"planned"}
    last = "artbench run --task './prints, early' --model resnet50 --regime probe --fraction 0.1 --seed -1"
    assert jobs[-1]["command"] == last
    assert not home.exists() and not Path("results").exists()
