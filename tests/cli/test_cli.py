import inspect
import json
import os
import pkgutil
import signal
import subprocess
from pathlib import Path

import pytest

import artbench
from artbench import ArtbenchError
from support import TINY, artbench_command, cli, write_class_folders


@pytest.mark.parametrize(
    "arguments", ["--help", "run --help", "list tasks", "list models", "list optimizers", "list plugins"]
)
def test_help_and_list_import_nothing_heavy(arguments):
    imports = cli(*arguments.split(), env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    packages = {line.rpartition("|")[2].strip().partition(".")[0] for line in imports.splitlines()}
    assert "typer" in packages
    assert not packages & {"torch", "timm", "numpy", "pandas", "sklearn", "huggingface_hub"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "usda-artists"}, "Did you mean 'usda-artist'"),
        ({"model": "resnet81"}, "Did you mean 'resnet18'"),
        ({"optimizer": "adma"}, "Did you mean 'adam'"),
        ({"regime": "scrach"}, "Did you mean 'scratch'"),
        ({"fraction": 10}, "--fraction"),
        ({"fraction": float("nan")}, "--fraction"),
        ({"fold": 5}, "--fold"),
        ({"lr": 0}, "--lr"),
        ({"max_epochs": 0}, "--max-epochs"),
        ({"max_epochs": 2.5}, "whole number"),
        ({"batch_size": 1}, "--batch-size"),
        ({"lr": 0.1, "tune_lr": True}, "not both"),
        ({"regime": "probe", "optimizer": "adam"}, "no optimizer"),
        ({"regime": "scratch", "weights": TINY}, "random weights"),
        ({"weights": "missing.pt"}, "no file"),
        ({"data": "missing"}, "--data"),
        ({"device": "cuda:99"}, "no device"),
        ({"out": Path(TINY) / "results"}, "Cannot write"),
    ],
)
def test_mistakes_are_caught_before_any_download_or_training(home, options, message):
    with pytest.raises(ArtbenchError, match=message):
        artbench.run(**{"task": "usda-artist", "model": "resnet18", "regime": "ots"} | options)
    assert not list(home.parent.iterdir())


def test_a_mistake_exits_2_with_one_message():
    done = cli("run", "--task", "dem", "--model", "resnet18", "--regime", "ots", "--json", exit_code=2)
    assert done.stdout == ""
    assert "Did you mean 'demo'?" in done.stderr


def test_the_closing_table_shows_scores_and_names_as_they_are():
    task = write_class_folders(Path("[bold]:smile:"))
    shown = cli("run", "--task", task, "--model", TINY, "--regime", "ots", "--max-epochs", 2).stdout
    [folder] = Path("results").glob("[!.]*")
    accuracy = artbench.load_result(folder).metrics.accuracy
    for text in (
        "[bold]:smile:",
        f"{accuracy.mean:.1%} ± ",
        f"to {accuracy.interval[1]:.1%}",
        "33.3%",
        "cap of 2",
        str(folder),
    ):
        assert text in shown


def test_json_stands_alone_on_stdout_though_a_plugin_prints(pictures):
    Path("noisy.py").write_text(Path(TINY).read_text() + "\nprint('hello')")
    done = cli("run", "--task", pictures, "--model", "noisy.py", "--regime", "ots", "--max-epochs", 1, "--json")
    assert json.loads(done.stdout)["regime"] == "ots"
    assert "hello" in done.stderr


def test_ctrl_c_exits_130(pictures):
    Path("waiting.py").write_text(
        Path(TINY)
        .read_text()
        .replace("    import torch\n", "    import time, torch; print('building', flush=True); time.sleep(60)\n")
    )
    command = artbench_command("run", "--task", pictures, "--model", "waiting.py", "--regime", "ots")
    # A shell starts its background jobs deaf to SIGINT, and children inherit that.
    run = subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    assert run.stderr.readline().startswith("Device: ")
    assert run.stderr.readline() == "building\n"
    run.send_signal(signal.SIGINT)
    assert "Traceback" not in run.communicate()[1]
    assert run.returncode == 130


def test_no_submodule_shares_a_name_with_a_public_function():
    functions = {name for name in artbench.__all__ if inspect.isfunction(getattr(artbench, name))}
    assert "run" in functions
    assert not functions & {module.name for module in pkgutil.iter_modules(artbench.__path__)}


@pytest.mark.parametrize(
    "arguments",
    [
        "run --task demo --model resnet18 --regime ots --seed 0 --seed=1",
        "import images sheet.csv --label-column a --label-column b",
        "task show demo --data a --data b",
    ],
)
def test_an_option_with_one_value_is_refused_twice(arguments):
    assert "takes one value, and is given 2 times" in cli(*arguments.split(), exit_code=2).stderr


@pytest.mark.parametrize("separator", ["\n", "\r", "\u2028", "\x1b[1G"])
def test_a_file_name_forges_no_line(pictures, separator):
    (pictures / "red" / f"a{separator}Accuracy 100%.jpg").write_text("no picture")
    (pictures / f"b{separator}Accuracy 100%.jpg").write_text("no picture")
    done = cli("task", "prepare", pictures)
    lines = [line for line in (done.stdout + done.stderr).splitlines() if "Accuracy" in line]
    assert lines and not any(line.startswith("Accuracy") or "\x1b" in line for line in lines)
