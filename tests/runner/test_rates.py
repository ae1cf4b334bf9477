"""--tune-lr, and runs that diverge."""

import shutil
from pathlib import Path

import pytest

from artbench import Diverged
from artbench.results.store import find_results
from sweeps.watching import journal, rigged


def test_each_fold_keeps_the_rate_with_its_own_lowest_validation_loss(run_tiny):
    tuned = run_tiny(optimizer=rigged("steady"), tune_lr=True, fold=[0, 3])
    assert tuned.recipe.tunes_lr and "--tune-lr" in tuned.command
    for fold in tuned.folds:
        assert [trial.value for trial in fold.trials] == [0.01, 0.03, 0.1, 0.3, 1]
        alone = [run_tiny(optimizer=rigged("steady"), lr=trial.value, fold=fold.fold) for trial in fold.trials]
        assert fold.trials == [result.folds[0].trials[0] for result in alone]
        best = min(alone, key=lambda result: min(result.folds[0].curves.validation_loss))
        assert (fold.chosen, fold.curves) == (best.recipe.lr, best.folds[0].curves)
        predictions = tuned.predictions()
        assert predictions.confidence[predictions.folds == fold.fold].tolist() == best.predictions().confidence.tolist()


def test_a_rate_that_diverges_is_recorded_and_passed_over(run_tiny):
    [fold] = run_tiny(optimizer=rigged("nan-when-fast"), tune_lr=True, fold=0).folds
    assert [trial.value for trial in fold.trials if trial.validation_loss is None] == [0.3, 1]
    assert fold.chosen <= 0.1


@pytest.mark.parametrize(("tune_lr", "cause"), [(False, "diverged in epoch 1"), (True, "diverged at every rate")])
def test_a_run_that_diverges_is_never_scored_and_not_trained_again(run_tiny, tune_lr, cause):
    trainings = []
    for _ in range(2):
        with pytest.raises(Diverged, match=cause) as caught:
            run_tiny(optimizer=rigged("nan"), tune_lr=tune_lr)
        trainings.append(len(journal("built")))
    assert trainings == [5 if tune_lr else 1] * 2
    assert find_results(Path("results")) == []

    shutil.rmtree(caught.value.remedy.rpartition("delete ")[2].removesuffix("."))
    with pytest.raises(Diverged):
        run_tiny(optimizer=rigged("nan"), tune_lr=tune_lr)
    assert len(journal("built")) == 2 * trainings[0]
