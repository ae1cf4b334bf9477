import shutil
from dataclasses import replace

import numpy as np
import pytest

import artbench
from artbench.base.digests import digest_of
from artbench.board.rules import Board
from artbench.board.verification import check_results
from board.forgery import forge, guesses, make_result, predictions_of, taking
from support import TINY


def disguised(predictions, how):
    if how == "shuffled":
        return taking(predictions, np.random.default_rng(1).permutation(600))
    if how == "new confidences":
        return replace(predictions, confidence=guesses(1).confidence)
    if how == "improved":
        ranked = predictions.ranked.copy()
        ranked[::6] = guesses(1, accuracy=1).ranked[::6]
        return replace(predictions, ranked=ranked)
    return predictions


@pytest.mark.parametrize("how", ["exact", "shuffled", "new confidences", "improved"])
def test_a_copy_of_a_result_on_the_board_fails(board, judge, tmp_path, how):
    original = make_result(board / "results" / "original", "resnet50")
    copy = make_result(tmp_path / "copy", "acme/net", disguised(predictions_of(original), how), by="bo")
    [problem] = judge(copy).problems
    assert "copied" in problem and str(original) in problem
    assert not artbench.verify([original, copy]).ok


@pytest.mark.parametrize(("changes", "by"), [({"model": "acme/net"}, "ada"), ({"optimizer": "a/b"}, "ada"), ({}, "bo")])
def test_one_run_under_another_name_or_key_fails(board, judge, tmp_path, changes, by):
    original = make_result(board / "results" / "original")
    copy = shutil.copytree(original, tmp_path / "copy")
    assert judge(copy).ok
    assert "same timings" in judge(forge(copy, changes, by)).problems[0]


def test_a_result_that_has_failed_does_not_drag_down_its_original(result, tmp_path):
    forge(shutil.copytree(result, result.with_name("second")), {"model": "resnet50"})
    assert [verdict.ok for verdict in artbench.verify(tmp_path / "mine").results] == [True, False]


@pytest.mark.parametrize("twin", [{"optimizer": "acme/adamw"}, {"model": "timm:resnet18.a1_in1k"}, {"by": "bo"}])
def test_a_second_run_of_the_same_weights_may_give_the_same_predictions(board, tmp_path, twin):
    original = make_result(tmp_path / "original")
    second = make_result(tmp_path / "twin", predictions=predictions_of(original), **twin)
    checked = check_results([original, second], Board.of(board / "allowed_signers", None))
    assert [each.standing for each in checked] == ["official", "official"]


def test_one_network_in_two_plugin_files_passes_on_your_own_board(run_tiny, tmp_path):
    first, second = run_tiny(), run_tiny(model=shutil.copy(TINY, tmp_path / "other.py"))
    assert first.predictions_digest == second.predictions_digest
    assert artbench.verify("results").ok
    # A built-in model's digest is of its file and a wrapper's of its tensors, so only the losses show them to be one.
    forge(second.path, {"model_details.weights.digest": digest_of("the file")})
    assert artbench.verify("results").ok
    losses = {f"folds.{f.fold}.trials.0.validation_loss": 1.005 * f.trials[0].validation_loss for f in second.folds}
    forge(second.path, losses)
    assert not artbench.verify("results").ok


@pytest.mark.parametrize("listed", [False, True])
def test_some_folds_of_a_run_are_no_copy_of_all_five(run_tiny, tmp_path, listed):
    run_tiny(fold=[0, 1, 2, 3]), run_tiny(out="results/again")
    (tmp_path / "signers").write_text(artbench.show_key().line)
    assert [each.problems for each in artbench.verify("results", signers="signers" if listed else None).results] == [
        [],
        [],
    ]


def test_runs_that_learned_nothing_are_no_copies(run_tiny):
    idle = {"optimizer": "sgd", "lr": 1e-12, "max_epochs": 1}
    assert run_tiny(**idle).predictions_digest == run_tiny(fraction=0.32, **idle).predictions_digest
    assert artbench.verify("results").ok


@pytest.mark.parametrize("kind", ["perfect", "collapsed"])
def test_models_that_cannot_help_agreeing_are_no_copies(board, judge, tmp_path, kind):
    predictions = replace(guesses(0, accuracy=1), confidence=np.ones(600))
    if kind == "collapsed":
        predictions = replace(predictions, ranked=np.tile(np.arange(5), (600, 1)), confidence=np.full(600, 1 / 6))
    make_result(board / "results" / "one", "resnet50", predictions)
    assert judge(make_result(tmp_path / "other", "acme/net", predictions)).ok


def test_many_honest_results_are_no_copies_of_each_other(board, tmp_path):
    folders = [make_result(tmp_path / f"r{number}", f"acme/net{number}") for number in range(30)]
    assert {each.standing for each in check_results(folders, Board.of(board / "allowed_signers", None))} == {"official"}
