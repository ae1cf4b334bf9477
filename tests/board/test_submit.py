import json
import shlex
import shutil
import subprocess

import pytest
from typer.testing import CliRunner

import artbench
from artbench.base.digests import content_digest
from artbench.board.statements import Statement, claimed_accuracy, statement_of, write_statement
from artbench.cli.board import app
from artbench.results.signing import public_key_line
from artbench.results.store import load_result
from board.forgery import forge, guesses, key_of, line_of, make_result, predictions_of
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
def test_a_pull_request_cannot_list_its_own_key(checkout, tmp_path):
    proposed = shutil.copytree(checkout, tmp_path / "proposed")
    forge(make_result(proposed / "leaderboard" / "results" / "new one", by="cy"), {"official": False}, by="cy")
    (proposed / "leaderboard" / "allowed_signers").write_text(line_of("cy"))
    commit_all(proposed)
    review = cli("review", checkout, proposed, exit_code=1).stdout
    assert all(words in review for words in ["outside leaderboard/results", "` new one `: failed", "not listed"])


@needs("git")
def test_a_pull_request_reruns_new_rows_alone_and_may_replace_what_it_retracts(checkout, board, tmp_path):
    for name in "replaced", "reproduced":
        make_result(board / "results" / name, f"acme/{name}")
    commit_all(checkout)
    results = shutil.copytree(checkout, tmp_path / "proposed") / "leaderboard" / "results"
    first = load_result(results / "reproduced")
    second = load_result(make_result(tmp_path / "r", first.model, first.predictions(), by="bo"))
    write_statement(first, statement_of(first, second), key_of("bo"))
    make_result(results / "successor", "acme/replaced")
    commit_all(tmp_path / "proposed")
    review = artbench.review_pull_request(checkout, tmp_path / "proposed")
    assert not review.ok and "has a row already" in review.results[0].problems[0]

    shutil.rmtree(results / "replaced")
    git("commit", "--all", "--amend", "--no-edit", cwd=results)
    review = artbench.review_pull_request(checkout, tmp_path / "proposed")
    assert [(each.path.name, each.ok, bool(each.rerun), each.reproduced_by) for each in review.results] == [
        ("successor", True, True, []),
        ("reproduced", True, False, ["bo"]),
    ]
    assert (review.retracted, review.altered, review.outside) == ({"leaderboard/results/replaced": "ada"}, [], [])


def files_of(board):
    return {file: file.read_bytes() for file in board.rglob("*") if file.is_file()}


def test_a_folder_with_a_faulty_result_is_not_submitted_in_part(board, tmp_path):
    *_, last = [make_result(tmp_path / "mine" / f"r{number}", f"acme/net{number}") for number in range(10)]
    before = files_of(board)
    forge(last, {"seed": 1})
    with pytest.raises(artbench.CheckFailed, match=r"refuse 1 of 10.\s+\S+r9: .*the seed is 1"):
        artbench.submit(tmp_path / "mine", board=board)
    forge(last, {"seed": 0})
    obstacle = board / "results" / f"six-styles_acme-net9_ots_{load_result(last).digest[:12]}"
    obstacle.touch()
    with pytest.raises(artbench.ArtbenchError, match="net9"):
        artbench.submit(tmp_path / "mine", board=board)
    obstacle.unlink()
    assert files_of(board) == before

    submission = artbench.submit(tmp_path / "mine", board=board)
    assert [each.action for each in submission.results] == ["added"] * 10
    assert {board / path for path in shlex.split(submission.steps[2])[2:]} == set(submission.path.iterdir())
    assert artbench.verify(submission.path, signers=board / "allowed_signers").ok


@pytest.mark.parametrize(
    "disguise",
    [
        {},
        {"created": "2000-01-01T00:00:00+00:00"},
        {"model": "timm:resnet18.a1_in1k"},
        {"model_details.provider.source_digest": "0" * 64, "model_details.parameters": 11_176_513},
        {"recipe.framing": "crop"},
    ],
)
def test_a_configuration_gets_no_second_row(result, board, judge, tmp_path, disguise):
    held = artbench.submit(result, board=board).path
    [problem] = judge(forge(make_result(tmp_path / "second", by="bo"), disguise, by="bo")).problems
    assert f"has a row already, {held}" in problem


def test_a_pending_row_does_not_keep_an_honest_one_out(result, board, judge, tmp_path):
    forge(make_result(board / "results" / "early", by="bo"), {"created": "2000-01-01T00:00:00+00:00"}, by="bo")
    assert artbench.submit(result, board=board).results[0].action == "added"
    assert artbench.verify(board / "results", signers=board / "allowed_signers").ok


def test_a_second_signers_run_becomes_a_reproduction(result, board, judge, tmp_path, monkeypatch):
    held = artbench.submit(result, board=board).path
    again = {by: make_result(tmp_path / by, predictions=predictions_of(result), by=by) for by in ("ada", "bo")}
    assert artbench.submit(again["ada"], board=board).added == []
    with pytest.raises(artbench.CheckFailed, match="only its own key"):
        artbench.submit(again["bo"], board=board)
    key_of("bo").write_private_key(tmp_path / "bo.key")
    monkeypatch.setenv("ARTBENCH_SIGNING_KEY", "bo.key")
    with pytest.raises(artbench.CheckFailed, match="does not agree"):
        artbench.submit(make_result(tmp_path / "better", predictions=guesses(0, 0.7), by="bo"), board=board)
    for action in "reproduced", "already there":
        [submitted] = artbench.submit(again["bo"], board=board).results
        assert (submitted.action, submitted.path) == (action, held)
    assert (list((board / "results").iterdir()), judge(held).reproduced_by) == ([held], ["bo"])


def test_trial_runs_and_a_run_that_disagrees_do_not_hold_up_the_rest(result, board, tmp_path):
    make_result(board / "results" / "theirs", "resnet50", guesses(1, 0.8), by="bo")
    apart = make_result(result.with_name("apart"), "resnet50")
    trial = make_result(result.with_name("trial"), "acme/wrapper", predictions_of(result))
    forge(trial, {"official": False, "seed": 1, "unofficial_reasons": ["the seed is 1, not 0"]})
    submission = artbench.submit(result.parent, board=board)
    assert [(each.source, each.action) for each in submission.results] == [(result, "added")]
    assert "seed is 1" in submission.left_out[str(trial)] and "does not agree" in submission.left_out[str(apart)]
    assert len(list((board / "results").iterdir())) == 2
    assert CliRunner().invoke(app, ["submit", str(result.parent), "--board", str(board)]).stdout.count("Left out") == 2


def test_a_reproducer_is_not_told_to_list_a_strangers_key(result, board, tmp_path, monkeypatch):
    held = artbench.submit(result, board=board).path
    monkeypatch.setenv("ARTBENCH_SIGNING_KEY", "own.key")
    for by in "cy", "di":
        key_of(by).write_private_key(tmp_path / "own.key")
        again = make_result(tmp_path / by, predictions=predictions_of(held), by=by)
        [line] = artbench.submit(again, board=board).reproducer_lines
        assert line.endswith(public_key_line(key_of(by)))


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
