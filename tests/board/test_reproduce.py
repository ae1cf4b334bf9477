import json
import os
import shutil
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pytest

import artbench
from artbench.base.digests import content_digest
from artbench.board.rules import Board
from artbench.board.statements import Statement, write_statement
from artbench.board.verification import check_results
from artbench.results.signing import public_key_line, sign
from board.forgery import forge, key_of, make_result, with_predictions
from support import TINY, cli


@pytest.fixture
def again(pictures):
    return lambda folder, **options: artbench.reproduce(
        folder, **{"task": pictures, "model": TINY, "device": "cpu"} | options
    )


@pytest.mark.parametrize(
    "options",
    [
        {"regime": "ft", "seed": 3, "lr": 0.01, "max_epochs": 2},
        {"regime": "probe"},
        {"tune_lr": True},
        {"regime": "lora", "max_epochs": 2, "set": ["rank=2", "min_epoch_steps=0", "plateau=none", "framing=pad"]},
        {"set": {"lr_factors": [1, 2]}},
    ],
)
def test_a_listed_key_reproduces_one_fold_without_the_recorded_command(run_tiny, again, board, tmp_path, options):
    folder = forge(run_tiny(fraction=0.56, fold=[1, 2], **options).path, {"command": "touch sprung"})
    reproduction = again(folder, fold=2)
    assert (reproduction.agrees, reproduction.independent, reproduction.same_answers) == (True, True, 1)
    assert not (tmp_path / "sprung").exists()

    signers = board / "allowed_signers"
    assert check_results([folder], Board.of(signers, None))[0].reproduced_by == []
    signers.write_text(signers.read_text() + artbench.show_key(name="cy").line)
    [checked] = check_results([folder], Board.of(signers, None))
    assert (checked.problems, checked.reproduced_by, checked.reproduced_folds) == ([], ["cy"], {"cy": [2]})
    assert set(checked.files) == {file for file in folder.rglob("*") if file.is_file()}


def test_made_up_predictions_verify_but_do_not_reproduce(run_tiny, pictures):
    result = run_tiny(max_epochs=1, lr=1e-6)
    honest = result.predictions()
    perfect = replace(honest, ranked=(honest.labels[:, None] + [0, 1, 2]) % 3)
    with_predictions(result.path, perfect)
    assert artbench.verify(result.path).ok
    done = cli("reproduce", result.path, "--task", pictures, "--model", TINY, "--device", "cpu", "--json", exit_code=1)
    report = json.loads(done.stdout)
    assert (report["claimed"], report["reproduced"]) == (1, pytest.approx(result.metrics.accuracy.mean))
    assert artbench.compare(result.path, report["second_run"]).better == "a"
    assert not (result.path / "reproductions").exists()


@pytest.mark.parametrize("kind", ["model", "optimizer"])
@pytest.mark.parametrize(
    "name", ["./trap.py:x", "trap.py", "a/../trap.py", "timm:trap.py:x", "timm:hf-hub:a/b", "timm:a/b", "timm:x.pth"]
)
def test_a_name_in_a_result_opens_no_file_and_fetches_nothing(result, tmp_path, kind, name):
    (tmp_path / "trap.py").write_text("open('sprung', 'w')")
    with pytest.raises(artbench.ArtbenchError, match=f"give it as --{kind}"):
        artbench.reproduce(forge(result, {kind: name}))
    assert not (tmp_path / "sprung").exists()


def test_other_inputs_are_refused_before_training(run_tiny, again, pictures, tmp_path):
    folder = run_tiny(fold=0).path
    reseeded = shutil.copy(TINY, tmp_path / "reseeded.py")
    reseeded.write_text(reseeded.read_text().replace("manual_seed(7)", "manual_seed(8)"))
    edited = shutil.copytree(pictures, tmp_path / "edited" / "pictures")
    (edited / "red" / "0.jpg").write_bytes((edited / "red" / "0.jpg").read_bytes() + b"\0")
    for options, message in [
        ({"task": None}, "as --task"),
        ({"fold": 3}, r"only the folds \[0\]"),
        ({"model": reseeded}, "The weights here"),
        ({"task": edited}, "The image files here"),
    ]:
        with pytest.raises(artbench.ArtbenchError, match=message):
            again(folder, **options)
    with pytest.raises(artbench.CheckFailed, match=r"lr is 0\.5, not 0\.001"):
        again(forge(folder, {"recipe.lr": 0.5, "optimizer_details.declared_lr": 0.5}))
    with pytest.raises(artbench.ArtbenchError, match="no setting of ots named 'mixup'"):
        again(forge(folder, {"recipe.mixup": 0.2}))


def test_your_own_result_is_not_reproduced_by_you(run_tiny, again):
    reproduction = again(run_tiny(fold=0).path)
    assert (reproduction.agrees, reproduction.independent) == (True, False)


def vouch(folder, by, gap=0.0):
    result = artbench.load_result(folder)
    statement = Statement(
        result_digest=content_digest(folder / "result.json"),
        accuracy={fold: accuracy + gap for fold, accuracy in enumerate(result.metrics.accuracy.folds)},
        hardware="none",
        precision="fp32",
        versions={},
        created="2027",
        signer={"public_key": public_key_line(key_of(by))},
    )
    return write_statement(result, statement, key_of(by))


def test_only_another_listed_signer_counts(result, board, judge):
    signers = board / "allowed_signers"
    signers.write_text(f"{signers.read_text()}ada {public_key_line(key_of('ada at home'))}\n")
    for person in "ada", "ada at home", "unlisted", "bo":
        vouch(result, person, gap=0.01)
    assert judge(result).reproduced_by == ["bo"]
    (board / "revoked_keys").write_text(public_key_line(key_of("bo")))
    assert (judge(result).ok, judge(result).reproduced_by) == (True, [])


def test_a_false_statement_fails_the_result(result, judge, tmp_path):
    file = vouch(result, "bo")
    other = make_result(tmp_path / "other")
    shutil.copytree(file.parent, other / "reproductions")
    assert "about another result" in judge(other).problems[0]
    file.with_suffix(".json.sig").write_bytes(sign(file.read_bytes(), key_of("bo")))
    assert "signature does not match" in judge(result).problems[0]
    file.unlink()
    vouch(result, "bo", gap=0.011)
    assert "does not agree" in judge(result).problems[0]


def test_submit_carries_a_new_statement_to_a_result_on_the_board(result, board):
    first = artbench.submit(result, board=board)
    file = vouch(result, "bo")
    second = artbench.submit(result, board=board)
    assert (second.path, [added.name for added in second.added]) == (first.path, [file.name, f"{file.name}.sig"])
    assert artbench.verify(first.path, signers=board / "allowed_signers").results[0].reproduced_by == ["bo"]


def test_an_optimizer_that_now_declares_another_rate_does_not_reproduce(run_tiny, again, tmp_path):
    plugin = shutil.copy(Path(TINY).parent / "runner" / "awkward_plugins.py", tmp_path)
    optimizer = f"{plugin}:decay"
    with mock.patch.dict(os.environ, DECAY="0"):
        folder = run_tiny(optimizer=optimizer, fold=0).path
        Path(plugin).write_text(Path(plugin).read_text().replace('"ots": 0.01', '"ots": 0.02'))
        with pytest.raises(artbench.CheckFailed, match=r"lr is 0\.01, not 0\.02"):
            again(folder, optimizer=optimizer)
