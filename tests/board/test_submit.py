import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

import artbench
from artbench.base.digests import content_digest
from artbench.board.statements import Statement, claimed_accuracy, write_statement
from artbench.cli.board import app
from artbench.results.signing import public_key_line
from artbench.results.store import load_result
from board.forgery import forge, key_of, line_of, make_result, predictions_of
from support import REPOSITORY, cli


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def test_submit_copies_the_result_alone_and_once(result, board, monkeypatch):
    (result / "notes.txt").write_text("private")
    monkeypatch.chdir(board.parent)
    submission = artbench.submit(forge(result, {"model": "../../x"}))
    assert (submission.path.parent, submission.standing, submission.signer_line) == (
        board / "results",
        "official",
        None,
    )
    assert {file.name for file in submission.path.iterdir()} == {"predictions.csv.gz", "result.json", "result.json.sig"}
    assert artbench.verify(board / "results", signers=board / "allowed_signers").ok
    assert artbench.submit(result, board=board.parent).added == []


def test_a_newcomer_gets_the_line_that_lists_them(board, judge, tmp_path):
    submission = artbench.submit(make_result(tmp_path / "r", by="cy"), board=board)
    assert not judge(submission.path).ok
    (board / "allowed_signers").write_text(submission.signer_line)
    assert judge(submission.path).ok


def test_what_the_board_would_refuse_is_not_copied(result, board, tmp_path):
    held = artbench.submit(result, board=board).path
    (board / "revoked_keys").write_text(public_key_line(key_of("bo")))
    for folder, message in [
        (forge(make_result(tmp_path / "a"), {"official": False, "seed": 1}), "official results only"),
        (make_result(tmp_path / "b", by="bo"), "revoked"),
        (make_result(tmp_path / "c", "acme/net", predictions_of(result)), "copied"),
    ]:
        with pytest.raises(artbench.CheckFailed, match=message):
            artbench.submit(folder, board=board)
    assert list((board / "results").iterdir()) == [held]
    assert "--board" in cli("submit", forge(result, {"official": False}), "--board", tmp_path, exit_code=2).stderr


def git(*arguments, cwd):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "core.autocrlf=true"]
    subprocess.run(["git", *identity, *arguments], cwd=cwd, check=True, capture_output=True)


def commit_all(checkout):
    git("add", "--all", cwd=checkout)
    git("commit", "--message", "Change", cwd=checkout)


@pytest.fixture
def checkout(board):
    shutil.copy(REPOSITORY / ".gitattributes", board.parent)
    git("init", cwd=board.parent)
    commit_all(board.parent)
    return board.parent


@needs("git")
def test_the_printed_steps_commit_bytes_that_survive_a_windows_clone(result, checkout, tmp_path):
    for name in "name", "email":
        git("config", f"user.{name}", "test", cwd=checkout)
    steps = artbench.submit(result, board=checkout).steps
    subprocess.run(" && ".join(steps[:-2]), shell=True, check=True, capture_output=True)
    git("clone", checkout, "clone", cwd=tmp_path)
    cloned = tmp_path / "clone" / "leaderboard"
    assert b"\r\n" in (cloned / "allowed_signers").read_bytes()
    assert artbench.verify(cloned / "results", signers=cloned / "allowed_signers").ok


@needs("git")
@pytest.mark.skipif(sys.platform != "linux", reason="the workflow's script runs on Linux")
def test_a_pull_request_cannot_list_its_own_key(checkout, tmp_path):
    proposed = shutil.copytree(checkout, tmp_path / "proposed")
    forge(make_result(proposed / "leaderboard" / "results" / "new one", by="cy"), {"official": False}, by="cy")
    (proposed / "leaderboard" / "allowed_signers").write_text(line_of("cy"))
    commit_all(proposed)
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    script = REPOSITORY / ".github" / "verify-entries.sh"
    done = subprocess.run([script, checkout, proposed], capture_output=True, text=True, env=os.environ | path)
    assert done.returncode == 1, done.stderr
    assert all(words in done.stdout for words in ["outside leaderboard/results", "` new one `: failed", "not listed"])


@needs("actionlint")
def test_the_workflows_pass_actionlint():
    subprocess.run(["actionlint", *(REPOSITORY / ".github" / "workflows").glob("*.yml")], check=True)


@needs("ssh-keygen")
@pytest.mark.parametrize(("kind", "passphrase"), [(None, ""), ("ed25519", "secret"), ("ecdsa", ""), ("rsa", "")])
def test_openssh_accepts_the_line_and_the_signature(run_tiny, tmp_path, monkeypatch, kind, passphrase):
    if kind:
        options = ["-b", "2048"] * (kind == "rsa")
        subprocess.run(
            ["ssh-keygen", "-qt", kind, *options, "-N", passphrase, "-C", "me@host", "-f", "own"], check=True
        )
        monkeypatch.setenv("ARTBENCH_SIGNING_KEY", "own")
    if passphrase:
        monkeypatch.setenv("ARTBENCH_KEY_PASSPHRASE", "wrong")
        with pytest.raises(artbench.ArtbenchError, match="ARTBENCH_KEY_PASSPHRASE"):
            run_tiny(fold=0)
        monkeypatch.setenv("ARTBENCH_KEY_PASSPHRASE", passphrase)
    folder = run_tiny(fold=0).path
    (tmp_path / "signers").write_text(artbench.show_key(name="ada").line + "\n")
    content = (folder / "result.json").read_bytes()
    command = ["ssh-keygen", "-Y", "verify", "-f", "signers", "-I", "ada", "-n", "artbench-result"]
    subprocess.run([*command, "-s", folder / "result.json.sig"], input=content, check=True)
    assert artbench.verify(folder, signers="signers").results[0].signer == "ada"
    assert not kind or (tmp_path / "own.pub").read_bytes().split()[1] in content
    assert b"me@host" not in content


def test_key_show_prints_one_line_and_never_makes_a_key_that_the_user_names(tmp_path, monkeypatch):
    assert cli("key", "show").stdout == json.loads(cli("key", "show", "--json").stdout)["line"] + "\n"
    with pytest.raises(artbench.ArtbenchError, match="one word"):
        artbench.show_key(name="*")
    monkeypatch.setenv("ARTBENCH_SIGNING_KEY", "mistyped")
    with pytest.raises(artbench.ArtbenchError, match="mistyped"):
        artbench.show_key()
    assert not (tmp_path / "mistyped").exists()


def test_a_reproduction_made_on_the_board_gets_its_own_branch_and_the_line_that_makes_it_count(result, board, judge):
    held = load_result(artbench.submit(result, board=board).path)
    statement = Statement(
        result_digest=content_digest(held.path / "result.json"),
        accuracy=claimed_accuracy(held),
        signer={"public_key": public_key_line(key_of("cy"))},
        **held.model_dump(include={"hardware", "precision", "versions", "created"}),
    )
    write_statement(held, statement, key_of("cy"))
    submission = artbench.submit(held.path, board=board)
    assert "--create reproduce-" in submission.steps[1]
    [line] = submission.reproducer_lines
    assert line in CliRunner().invoke(app, ["submit", str(held.path), "--board", str(board)]).stdout
    (board / "allowed_signers").write_text(f"{line_of('ada')}\n{line}")
    assert judge(held.path).reproduced_by == line.split()[:1]
    assert artbench.submit(held.path, board=board).reproducer_lines == []
