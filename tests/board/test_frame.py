import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import artbench
from artbench.scoring.shown import UNSOUND
from support import REPOSITORY, documented, edit_result

STORED = REPOSITORY / "tests" / "results" / "stored"


def test_results_of_both_protocols_share_one_table(run_tiny):
    new = run_tiny(regime="probe", seed=3, shots=5, set={"framing": "pad"})
    shutil.copytree(STORED / "result-1", "results/old/one")
    results = documented("results.md", "Results as a DataFrame")["results"].set_index("protocol_version")
    row, accuracy = results.loc[2], new.metrics.accuracy
    assert (row.regime, row.seed, row.image_size, row.folds) == ("probe", 3, 32, (0, 1, 2, 3, 4))
    assert (row.shots, row.framing) == (5, "pad")
    assert (row.accuracy, row.accuracy_sd) == (accuracy.mean, accuracy.sd)
    assert (row.accuracy_low, row.accuracy_high) == accuracy.interval
    assert (row.training_seconds, row.test_images, Path(row.path)) == (new.timings.training_seconds, 60, new.path)
    assert (
        len(results) == 2 and results.loc[1].accuracy == artbench.load_result("results/old/one").metrics.accuracy.mean
    )


def test_an_unsound_interval_of_protocol_1_is_left_out():
    assert artbench.load_result(STORED / "result-1").metrics.accuracy.interval
    results = artbench.load_results(STORED / "result-1")
    assert results.accuracy_low.dtype == float and results.accuracy_low.isna().all()
    assert results.accuracy_no_interval.tolist() == [UNSOUND]


def test_official_is_the_rules_verdict_and_not_the_results_claim(result, run_tiny):
    edit_result(run_tiny(out="mine/second").path, lambda stored: stored.update(official=True), sign_again=True)
    assert artbench.load_results("mine").official.tolist() == [True, False]


def test_a_changed_result_and_an_empty_folder_are_refused(result):
    edit_result(result, lambda stored: stored.update(seed=1), sign_again=False)
    with pytest.raises(artbench.CheckFailed, match="first"):
        artbench.load_results("mine")
    Path("empty").mkdir()
    with pytest.raises(artbench.ArtbenchError, match="no results under empty"):
        artbench.load_results("empty")


def test_it_imports_no_torch():
    code = "import artbench, sys; artbench.load_results(sys.argv[1]); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code, STORED], check=True)


def test_kept_files_are_not_submitted(result, board):
    (result / "kept" / "fold-0").mkdir(parents=True)
    (result / "kept" / "fold-0" / "weights.safetensors").touch()
    submitted = artbench.submit(result, board=board).path
    assert {file.name for file in submitted.rglob("*")} == {"result.json", "result.json.sig", "predictions.csv.gz"}
