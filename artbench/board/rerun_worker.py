"""Running results again and comparing their predictions, in a process that can be stopped at the time limit."""

import math
import sys
from pathlib import Path

from artbench.base.errors import explain
from artbench.base.process import calm_garbage_collector
from artbench.base.progress import say
from artbench.base.text import percent
from artbench.board.rerun import Rerun, not_rerun, obstacle
from artbench.board.statements import tolerance
from artbench.results.predictions import Predictions
from artbench.results.schema import RunSettings
from artbench.results.store import SavedResult, load_result
from artbench.runner.cross_validation import CrossValidation, predictions_of
from artbench.runner.job import prepare_job
from artbench.runner.options import RunOptions
from artbench.runner.plan import make_plan
from artbench.runner.result import run_settings
from artbench.scoring.metrics import score
from artbench.training.devices import choose_device

# Rounding changes few answers for each mistake that a model makes. Made-up predictions change about one, or more.
CHANGES_PER_MISTAKE = 0.5
SPARE_CHANGES = 5
# In multiples of the tolerance for accuracy. One image of a rare class moves the means over classes further.
SCORE_TOLERANCES = {"accuracy": 1, "top3": 1, "top5": 1, "balanced_accuracy": 1.5, "macro_f1": 1.5}
# With few validation images, rounding also moves the epoch at which training stops.
PART_OF_THE_DATA = 1.5


def rerun(result: SavedResult, data: str | None) -> Rerun:
    """Every fold, since they share the features, which are nearly all of the cost."""
    if reason := obstacle(result):
        return not_rerun(reason)
    # Not at the recorded commit: anyone can add one to a Hub repository, as a pull request.
    named = result.model_dump(include={"task", "model", "regime", "optimizer", "fraction"})
    plan = make_plan(
        RunOptions.of(**named, tune_lr=result.recipe.tunes_lr, protocol=result.protocol_version, data=data)
    )
    job = prepare_job(plan)
    if job.data.images_digest != result.data.images_digest:
        return not_rerun(f"the images here (digest {job.data.images_digest}) are not the result's")
    here, claimed = _description(run_settings(plan, job.identity)), _description(result)
    wrong = [f"{name} is {claimed[name]}, not {here[name]}" for name in here if claimed[name] != here[name]]
    if wrong := wrong or result.recipe.departures_from(plan.recipe):
        return Rerun(outcome="disagrees", detail="; ".join(wrong))
    folds = CrossValidation(job, choose_device(None))
    # With the value that each fold chose. Rounding can tip a close choice, which would change many answers.
    tested = [folds.test_fold(fold.fold, plan.regime.with_candidate(plan.recipe, fold.chosen)) for fold in result.folds]
    return compare_predictions(result, predictions_of(job.data.table, [each.outcome for each in tested]))


def _description(run: RunSettings) -> dict[str, object]:
    details = run.model_details
    network = details.model_dump(include={"family", "parameters", "width", "mean", "std", "sizes"})
    weights = {f"the weights' {name}": getattr(details.weights, name, None) for name in ("digest", "trained_on")}
    return {"the model's name": run.model, "the optimizer": run.optimizer} | network | weights


def compare_predictions(result: SavedResult, here: Predictions) -> Rerun:
    changed = len(here.answers() - result.predictions().answers())
    allowed = SPARE_CHANGES + int(CHANGES_PER_MISTAKE * (here.predicted != here.labels).sum())
    # Each changed answer is as likely to gain as to lose.
    limit = tolerance(result, len(result.folds)) + 2 * math.sqrt(changed) / len(here.ids)
    limit *= 1 if result.fraction == 1 else PART_OF_THE_DATA
    scores = score(here, result.protocol_version)
    pairs = {name: (getattr(result.metrics, name).mean, getattr(scores, name).mean) for name in SCORE_TOLERANCES}
    apart = [name for name, (a, b) in pairs.items() if round(abs(a - b), 9) > limit * SCORE_TOLERANCES[name]]
    figures = [
        f"{name} is {percent(claimed)} in the result and {percent(found)} here"
        for name, (claimed, found) in pairs.items()
        if name == "accuracy" or name in apart
    ]
    answers = f"{changed:,} of {len(here.ids):,} answers differ, and {allowed:,} may"
    return Rerun(outcome="disagrees" if apart or changed > allowed else "agrees", detail="; ".join([*figures, answers]))


def main(answers: str, data: str, *folders: str) -> None:
    calm_garbage_collector()
    for number, folder in enumerate(folders, 1):
        say(f"Rerunning {number} of {len(folders)}.")
        try:
            answer = rerun(load_result(folder), data or None)
        except Exception as error:  # such as a failed download, which must not cost the other results their turn
            answer = not_rerun(explain(error).cause.removesuffix("."))
        with Path(answers).open("a", encoding="utf-8") as file:
            print(answer.model_dump_json(), file=file)


if __name__ == "__main__":
    main(*sys.argv[1:])
