"""Where a sweep's mean would stand on the board. The made-up task stands in for the suite."""

import re

import pytest

import artbench
from artbench.base.text import percent
from artbench.results.store import load_result
from artbench.sweeps import suite
from board.forgery import TASK, forge, guesses, make_result


@pytest.fixture
def score(board, tmp_path, monkeypatch):
    monkeypatch.setattr(suite, "suite_tasks", lambda: [TASK])
    monkeypatch.chdir(board.parent)
    return lambda model: suite.suite_scores([load_result(make_result(tmp_path / "ours", model, guesses(0, 0.6)))])[0]


def test_the_rivals_are_the_boards_other_official_entries(score, board):
    rows = {"acme/net": 0.8, "acme/other": 0.7, "resnet50": 0.4, "resnet18": 0.9, "swin_t": 0.95}
    *_, pending = folders = [
        make_result(board / "results" / str(seed), model, guesses(seed, accuracy))
        for seed, (model, accuracy) in enumerate(rows.items(), 1)
    ]
    forge(folders[1], {"model": "acme/net"})
    forge(pending, {"created": ""})
    ours = score("timm:resnet18.a1_in1k")
    assert (ours.place, [rival.model for rival in ours.rivals]) == (3, ["acme/net", "acme/net", "resnet50"])


def test_of_repeated_runs_the_rival_is_the_one_on_the_home_page(score, board, tmp_path):
    for seed, accuracy in enumerate([0.5, 0.7], 1):
        make_result(board / "results" / str(seed), "resnet50", guesses(seed, accuracy))
    ours = score("resnet18")
    home = artbench.build_leaderboard(out=tmp_path / "site").index.read_text("utf-8")
    shown = re.findall(r'index.html">([\d.]+%)</a>', home)
    assert (ours.place, [percent(rival.accuracy) for rival in ours.rivals]) == (1, shown)


def test_a_faulty_board_does_not_cost_the_sweep_its_mean(score, board):
    (board / "allowed_signers").write_text("<<<<<<< HEAD\n")
    ours = score("resnet18")
    assert (ours.accuracy, ours.place) == (pytest.approx(0.6, abs=0.05), None)
