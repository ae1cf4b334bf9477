import gzip
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import artbench
from artbench.base.digests import content_digest, digest_of
from artbench.board.review import review_comment
from artbench.board.rules import Board, repository_board_folder
from artbench.board.verification import check_results
from artbench.results.official import unofficial_reasons
from artbench.results.signing import public_key_line
from artbench.tasks.definition import builtin_tasks
from artbench.tasks.loading import load_task
from artbench.tasks.lookup import open_task
from artbench_zoo import artbench_models
from board.forgery import IMAGES, TABLE, TASK, forge, guesses, key_of, line_of, make_result, pinned, taking
from support import REPOSITORY, cli, write_class_folders


def test_a_sound_result_is_official_whatever_it_says(result, judge):
    verdict = judge(forge(result, {"official": False, "unofficial_reasons": ["modesty"]}))
    assert (verdict.ok, verdict.standing, verdict.reasons, verdict.signer) == (True, "official", [], "ada")


@pytest.mark.parametrize("options", [{"regime": "ft", "fraction": 0.56}, {"regime": "probe"}, {"tune_lr": True}])
def test_real_runs_of_the_official_recipes_are_official(run_tiny, monkeypatch, options):
    # With nothing to learn, patience soon ends each fold.
    pictures = write_class_folders(Path("alike"), colours=dict.fromkeys("abc", (120, 120, 120)))
    monkeypatch.setitem(builtin_tasks(), "colours", pinned("colours", load_task(open_task(pictures), [32]).table))
    [checked] = check_results([run_tiny(task=pictures, max_epochs=None, **options).path], None)
    assert (checked.problems, checked.reasons, checked.standing) == ([], [], "official")


def test_every_built_in_model_passes_under_both_of_its_names(tmp_path, judge):
    specs = [spec for spec in artbench_models(None) if spec.weights]
    timm_names = [f"timm:{spec.build.architecture}" for spec in specs if spec.weights.source.startswith("hf:timm/")]
    timm_names.append("timm:vit_base_patch16_clip_224.openai")  # clip_b_16's repository, but another network
    for number, name in enumerate([spec.name for spec in specs] + timm_names):
        reasons = judge(make_result(tmp_path / f"r{number}", name), official_only=True).reasons
        unpinned = any(word in name for word in ("swin_b", "beit", "vgg19"))
        assert ["neither pinned" in reason for reason in reasons] == [True] * unpinned, name


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("clip_b_16", "hf:timm/vit_base_patch16_clip_224.openai"),
        ("siglip2_b_16", "hf:timm/vit_base_patch16_siglip_224.v2_webli"),
    ],
)
def test_the_files_that_protocol_1_declared_are_official_in_it_alone(tmp_path, name, source):
    result = artbench.load_result(make_result(tmp_path / "r", name))
    weights = result.model_details.weights.model_copy(update={"source": source, "digest": "1" * 64})
    details = result.model_details.model_copy(update={"weights": weights})
    for protocol, departs in (1, False), (2, True):
        reasons = unofficial_reasons(result.model_copy(update={"model_details": details, "protocol_version": protocol}))
        assert any("in its weights" in reason for reason in reasons) == departs


def test_an_unlisted_key_fails_only_on_a_board(tmp_path, judge):
    stranger = make_result(tmp_path / "r", by="cy")
    [own] = artbench.verify(stranger).results
    assert own.ok and own.signer is None
    assert "not listed" in judge(stranger).problems[0]


@pytest.mark.parametrize("options", ['namespaces="git"', 'valid-before="20200101"'])
def test_a_restricted_key_is_not_listed(result, board, judge, options):
    (board / "allowed_signers").write_text(f"ada {options} {public_key_line(key_of('ada'))}\n")
    assert "not listed" in judge(result).problems[0]


def test_a_revoked_key_fails_though_it_is_listed(result, board, judge):
    (board / "revoked_keys").write_text(f"{public_key_line(key_of('ada'))} lost with a laptop\n")
    assert judge(result).problems == ["Its key is revoked."]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("allowed_signers", b"ada ssh-ed25519 AAAA\n", "Line 1"),
        ("allowed_signers", f"@revoked {public_key_line(key_of('ada'))}".encode(), "revoked_keys"),
        ("allowed_signers", line_of("ada").encode("utf-16"), "UTF-8"),
        ("revoked_keys", b"\nada\n", "Line 2"),
        ("accepted.toml", b"[tasks", "not valid TOML"),
        ("accepted.toml", b'[tasks.x]\nimages = ["abc"]', "tasks.x.images"),
    ],
    ids=lambda value: str(value)[:16],  # the keys differ between workers
)
def test_a_faulty_list_is_an_error_and_never_passed_over(result, board, judge, name, content, message):
    (board / name).write_bytes(content)
    with pytest.raises(artbench.ArtbenchError, match=message):
        judge(result)


def test_lists_saved_on_windows_read_the_same(result, board, judge):
    for file in board / "allowed_signers", board / "accepted.toml":
        file.write_text(file.read_text(), "utf-8-sig", newline="\r\n")
    assert (judge(result).signer, judge(result).standing) == ("ada", "official")


def spoiled_rows(how):
    sound = guesses(0)
    if how == "missing":
        return taking(sound, np.flatnonzero((sound.predicted == sound.labels) | (np.arange(600) > 5)))
    if how == "extra":
        return replace(taking(sound, [*range(600), 0]), ids=[*sound.ids, "another"])
    return replace(sound, labels=np.r_[sound.labels[[1, 0]], sound.labels[2:]])


@pytest.mark.parametrize("how", ["missing", "extra", "relabelled"])
@pytest.mark.parametrize("cover_up", [False, True])
def test_changed_test_rows_fail_though_rescored_and_signed(tmp_path, judge, how, cover_up):
    predictions = spoiled_rows(how)
    folder = make_result(tmp_path / "r", predictions=predictions)
    if cover_up:
        counts = {f"folds.{fold}.test_images": int(count) for fold, count in enumerate(np.bincount(predictions.folds))}
        forge(folder, counts | {"official": False, "data.test_rows_digest": predictions.test_rows_digest()})
    assert "missing, extra or relabelled" in " ".join(judge(folder).problems)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"metrics.accuracy.mean": 0.99}, "do not follow from the predictions: accuracy"),
        ({"metrics.top3.interval": [0.0, 1.0]}, "do not follow from the predictions: top3"),
        ({"recipe.batch_size": 8}, "batch_size is 8"),
        ({"seed": 3}, "seed is 3"),
        ({"recipe.lr": 0.5, "optimizer_details.declared_lr": 0.5}, "declared rate of adam"),
        ({"recipe.image_size": 448, "model_details.sizes": [448]}, "image sizes"),
        ({"model_details.mean": [0.5, 0.5, 0.5]}, "normalisation"),
        ({"model_details.weights.digest": digest_of("tuned on the test set")}, "in its weights"),
        ({"model": "timm:resnet50.tv_in1k"}, "built-in resnet50 in its weights"),
        ({"optimizer": None}, "name and details"),
        ({"fraction": 0.1}, "not the fraction 0.1"),
        ({"folds.2.trials.0.value": 0.5}, "fold 2 did not try"),
        ({"folds.3.best_epoch": 12}, "fold 3 did not stop"),
        ({"folds.1.fold": 0}, "folds that it records"),
        ({"folds": []}, "folds that it records"),
        ({"data.samples": 10**400}, "out of range"),
        ({"model": "x" * 5000}, "characters"),
        ({"data.classes": {str(number): 1 for number in range(20_001)}}, "20,000 classes"),
        ({"folds": [{}] * 30_000}, "25,000 objects"),
        ({"data.truncated": [0] * 50_000}, "50,000 faults"),
        ({"data.truncated": [0] * 1_000_001}, "1,000,000 values"),
        ({"schema_version": 2}, "not a valid result"),
    ],
)
def test_a_forgery_by_a_listed_key_fails(result, judge, changes, message):
    verdict = judge(forge(result, changes))
    assert message in " ".join(verdict.problems)
    assert (verdict.ok, verdict.standing, verdict.accuracy) == (False, "unofficial", None)


def test_an_honest_unofficial_result_passes_unless_only_official_ones_may(result, judge):
    forge(result, {"official": False, "seed": 1})
    assert (judge(result).ok, judge(result).reasons) == (True, ["the seed is 1, not 0"])
    assert not judge(result, official_only=True).ok


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"data.images_digest": digest_of("resized")}, "resized or stand-in"),
        ({"model": "ResNet18"}, "no built-in model"),
        ({"command": "artbench run --task x; touch y"}, "command"),
    ],
)
def test_what_the_verifier_cannot_vouch_for_is_pending(result, judge, changes, reason):
    verdict = judge(forge(result, changes), official_only=True)
    assert (verdict.ok, verdict.standing) == (True, "pending")
    assert reason in verdict.reasons[0]


def test_a_task_without_pinned_rows_waits_for_the_maintainer(result, board, judge, monkeypatch):
    task = builtin_tasks()[TASK]
    unpinned = task.pins.model_copy(update={"table": None, "test_rows": None})
    monkeypatch.setitem(builtin_tasks(), TASK, task.model_copy(update={"pins": unpinned}))
    assert judge(result).standing == "pending"
    for digest, standing, ok in (TABLE.test_rows_digest, "official", True), (digest_of(0), "unofficial", False):
        (board / "accepted.toml").write_text(f'[tasks.{TASK}]\nimages = ["{IMAGES}"]\ntest_rows = "{digest}"')
        assert (judge(result).standing, judge(result).ok) == (standing, ok)


def test_without_a_checkout_the_installed_list_of_accepted_images_decides(result, board, tmp_path, monkeypatch):
    assert artbench.verify(result).results[0].standing == "pending"
    monkeypatch.setattr(artbench, "__file__", str(tmp_path / "site-packages" / "artbench" / "__init__.py"))
    assert "usda-artist" in Board.of(None, None).accepted.tasks
    assert artbench.verify(result).results[0].standing == "pending"
    (board / "accepted.toml").unlink()
    assert artbench.verify(result, signers=board / "allowed_signers").results[0].standing == "pending"
    with pytest.raises(artbench.ArtbenchError, match="checkout"):
        repository_board_folder()


def test_the_repository_lists_are_sound():
    board = Board.of(REPOSITORY / "leaderboard" / "allowed_signers", None)
    assert "usda-artist" in board.accepted.tasks
    assert board.accepted.tasks.keys() <= builtin_tasks().keys()
    assert board.accepted.models.keys() <= {spec.name for spec in artbench_models(None)}


@pytest.mark.parametrize("name", ["result.json", "result.json.sig", "predictions.csv.gz"])
@pytest.mark.parametrize("harm", ["cut", "empty", "gone", "huge", "link"])
def test_a_damaged_file_is_a_named_failure(result, judge, tmp_path, name, harm):
    file = result / name
    if harm in ("gone", "link"):
        file.rename(tmp_path / "elsewhere")
        if harm == "link":
            file.symlink_to(tmp_path / "elsewhere")
    else:
        with file.open("r+b") as opened:
            opened.truncate({"cut": file.stat().st_size // 2, "empty": 0, "huge": 100_000_000}[harm])
    [problem] = judge(result).problems
    assert {"huge": "over the limit", "link": "links"}.get(harm, str(result)) in problem


def test_a_compressed_bomb_is_refused(result, judge, monkeypatch):
    monkeypatch.setattr("artbench.results.predictions.MAX_UNPACKED_BYTES", 1_000_000)
    bomb = gzip.compress(b"0" * 2_000_000) * 5_000
    (result / "predictions.csv.gz").write_bytes(bomb)
    assert "over the limit" in judge(forge(result, {"predictions_digest": content_digest(bomb)})).problems[0]


def leaves(value, path=()):
    if isinstance(value, dict | list):
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value[:2]):
            yield from leaves(inner, (*path, str(name)))
    if path and path[0] not in ("metrics", "signer"):
        yield ".".join(path)


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(choices=st.data())
def test_no_value_in_any_field_gives_a_traceback(result, board, choices):
    paths = list(leaves(json.loads((result / "result.json").read_bytes())))
    value = choices.draw(st.sampled_from([None, 0, -1, 10**38, 10**400, 1e308, 0.0, "", "\0", "demo", [], {}, True]))
    copy = shutil.copytree(result, result.with_name("copy"), dirs_exist_ok=True)
    forge(copy, {choices.draw(st.sampled_from(paths)): value})
    [_, checked] = check_results([result, copy], Board.of(board / "allowed_signers", None))
    assert checked.problems or checked.result.metrics.accuracy.mean > 0.5


def test_a_review_keeps_a_name_as_text(result, board):
    name = "x/` @everyone\n# [link](https://example.org) <img>"
    verification = artbench.verify(forge(result, {"model": name}), signers=board / "allowed_signers")
    assert "- ` x/' @everyone # [link](https://example.org) <img> `, ots" in review_comment(verification)


def test_the_command_loads_no_torch_and_no_plugin(run_tiny, board, tmp_path):
    folder = run_tiny().path
    forge(folder, {"model": "./trap.py:tiny", "optimizer": "timm:lion"})
    (tmp_path / "trap.py").write_text("open('sprung', 'w')")
    script = "import artbench, sys; assert artbench.verify(sys.argv[1]).ok; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script, folder], check=True, capture_output=True, text=True).stdout
    assert not {"torch", "timm", "pyvips", "huggingface_hub"} & set(loaded.split())
    assert not (tmp_path / "sprung").exists()

    assert "the key is unlisted" in cli("verify", folder).stdout
    review = cli("verify", folder, "--signers", board / "allowed_signers", "--official-only", "--markdown", exit_code=1)
    assert review.stdout.startswith("## artbench verify: failed")
    assert "no results under" in cli("verify", folder, board, exit_code=2).stderr
