"""`artbench sweep`."""

import os
import shlex
from collections import Counter
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option, Typer

import artbench
from artbench.base.errors import CheckFailed
from artbench.base.text import percent, points
from artbench.cli import options
from artbench.cli.output import forward, print_line, print_table
from artbench.cli.parsing import Command
from artbench.protocol.recipes import DEFAULT_OPTIMIZER, OFFICIAL_SEED

if TYPE_CHECKING:
    from artbench.results.schema import Score
    from artbench.sweeps.jobs import Experiment, JobReport, MeanAndSd, OverSeeds, SweepReport
    from artbench.sweeps.suite import SuiteScore

app = Typer()

LISTS = ("--tasks", "--models", "--regimes", "--optimizers", "--fractions", "--seeds", "--fold", "--gpus")
SHOWN_LOG_LINES = 30
STUDY_HELP = "A .toml sweep file, or laptop, rijks-transfer, rijks-small-collections or wikiart-optimizers."
Names = Annotated[list[str] | None, Option(help="One or more, named as for `run`.")]


class ListsCommand(Command):
    """Reads `--models a b` and `--models a,b` as `--models a --models b`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spelt_out: list[str] = []
        flag, has_value = "", False
        for word in args:
            if word.startswith("-"):
                flag, equals, value = word.partition("=")
                has_value = False
                spelt_out.append(flag if flag in LISTS else word)
                if flag not in LISTS or not equals:
                    continue
                word = value
            if flag not in LISTS and not (flag == "--slurm" and "=" in word):
                spelt_out.append(word)
                continue
            for value in [word] if flag == "--slurm" or os.path.lexists(word) else word.split(","):
                if value.strip() or not word:
                    spelt_out += [flag, value.strip()] if has_value else [value.strip()]
                    has_value = True
        return super().parse_args(ctx, spelt_out)


@app.command(cls=ListsCommand)
def sweep(
    study: Annotated[str | None, Argument(help=STUDY_HELP)] = None,
    tasks: Names = None,
    models: Names = None,
    regimes: Names = None,
    optimizers: Names = None,
    fractions: Annotated[list[float] | None, Option(help="Shares of the training and validation images.")] = None,
    seeds: Annotated[list[int] | None, Option(help="Repeat each job with these, for a mean and SD.")] = None,
    shots: options.Shots = None,
    data: options.Data = None,
    split: options.Split = None,
    group_by: options.GroupBy = None,
    out: options.ResultsFolder = Path("results"),
    device: options.Device = None,
    gpus: Annotated[list[str] | None, Option(help="A GPU number, or cpu, for each slot, such as 0,1.")] = None,
    slurm: Annotated[list[str] | None, Option(help="sbatch's options, such as partition=gpu,time=8:00:00.")] = None,
    seed: Annotated[int | None, Option(help="Seeds training. By default 0.")] = None,
    fold: options.Folds = None,
    max_epochs: options.MaxEpochs = None,
    lr: Annotated[float | None, Option(help="Instead of each optimizer's default rate.")] = None,
    batch_size: Annotated[int | None, Option(help="Instead of each recipe's.")] = None,
    set: options.Settings = None,
    tune_lr: options.TuneLr = False,
    compile: options.Compile = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Check and list the jobs.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Run every combination of tasks, models, regimes, optimizers, fractions and seeds. Repeat it to carry on."""
    parameters = locals() | {"tune_lr": tune_lr or None, "compile": compile or None}  # None leaves it to the file
    answer = forward(artbench.sweep, parameters, show_jobs if dry_run else partial(show_comparison, out=out))
    if answer.failures:
        raise Exit(CheckFailed.exit_code)


def show_jobs(sweep: "SweepReport") -> None:
    _print_cells([_setting(job) | {"Seed": str(job.seed)} | _published(job) for job in sweep.jobs])
    print_line(f"Jobs: {len(sweep.jobs):,}. Nothing was downloaded or run.")


def show_comparison(sweep: "SweepReport", out: Path) -> None:
    for task in dict.fromkeys(job.task for job in sweep.jobs):
        jobs = [job for job in sweep.jobs if job.task == task]
        official = {job.official for job in jobs if job.path}
        print_line(f"{task} (not official)" if official == {False} else task, "bold")
        if experiments := [each for each in sweep.over_seeds if each.task == task]:
            _print_cells([_over_seeds(each) for each in sorted(experiments, key=_best_first)])
        else:
            _print_cells([_one_job(job, len(official) > 1) for job in sorted(jobs, key=_best_first)])
        print_line()
    for job in sweep.failures:
        print_line(f"{job.state.capitalize()}: {job.title}", "bold red")
        for line in (job.log or "").splitlines()[-SHOWN_LOG_LINES:]:
            print_line(f"  {line}", "dim")
        print_line(job.error or "")
        print_line()
    if any(row.accuracy and row.accuracy.sd is not None for row in sweep.over_seeds or sweep.jobs):
        print_line(f"± is the SD over {'seeds' if sweep.over_seeds else 'folds'}.")
    if any(job.published for job in sweep.jobs):
        print_line("The papers' protocols differ from ours: see docs/protocol.md.")
    counts = Counter("done already" if job.done_before and job.path else job.state for job in sweep.jobs)
    print_line(f"Jobs: {', '.join(f'{count:,} {state}' for state, count in sorted(counts.items()))}. Results: {out}")
    if sweep.suite:
        _show_suite(sweep.suite, out)


def _show_suite(scores: "list[SuiteScore]", out: Path) -> None:
    print_line()
    print_line("The laptop suite", "bold")
    _print_cells([_suite_cells(score) for score in scores])
    if not any(score.rivals for score in scores):
        print_line("No rivals were found. They come from the board in a checkout of artbench.")
    print_line(f"To submit: {shlex.join(['artbench', 'submit', str(out)])}")


def _suite_cells(score: "SuiteScore") -> dict[str, str | None]:
    ahead = score.rivals[score.place - 2] if score.place and score.place > 1 else None
    return {
        "Model": score.model,
        "Regime": score.regime,
        "Optimizer": score.optimizer,
        "Mean": percent(score.accuracy),
        "On the board": f"{score.place} of {len(score.rivals) + 1}" if score.place else None,
        "Next above": f"{ahead.model}, {percent(ahead.accuracy)}" if ahead else None,
    }


def _best_first(row: "JobReport | OverSeeds") -> tuple[float, float]:
    return -row.fraction, -(row.accuracy.mean if row.accuracy else -1)


def _one_job(job: "JobReport", with_standing: bool) -> dict[str, str | None]:
    standing = ("yes" if job.official else "no") if with_standing else None
    return _setting(job) | {"Seed": str(job.seed)} | _scores(job, job.state) | {"Official": standing}


def _over_seeds(experiment: "OverSeeds") -> dict[str, str | None]:
    done, lacking = len(experiment.seeds), len(experiment.seeds_without_result)
    seeds = f"{done} of {done + lacking}" if lacking else str(done)
    return _setting(experiment) | {"Seeds": seeds} | _scores(experiment, "no result")


def _scores(row: "JobReport | OverSeeds", otherwise: str) -> dict[str, str | None]:
    scores = {"Accuracy": _score(row.accuracy) or otherwise, "Balanced": _score(row.balanced_accuracy)}
    return {"Task": None} | scores | _published(row)


def _setting(job: "Experiment") -> dict[str, str | None]:
    return {
        "Task": job.task,
        "Model": job.model,
        "Regime": job.regime,
        "Optimizer": f"{job.optimizer}, tuned" if job.tune_lr else job.optimizer,
        "Fraction": f"{job.fraction:g}",
        "Settings": job.changes or None,
    }


def _published(job: "Experiment") -> dict[str, str | None]:
    paper = job.published
    return {
        "Published": _figure(paper.accuracy, paper.accuracy_sd) if paper else None,
        "Published balanced": _figure(paper.balanced_accuracy, paper.balanced_accuracy_sd) if paper else None,
    }


def _score(score: "Score | MeanAndSd | None") -> str | None:
    return _figure(score.mean, score.sd) if score else None


def _figure(mean: float | None, sd: float | None) -> str | None:
    return None if mean is None else percent(mean) + ("" if sd is None else f" ± {points(sd)}")


def _print_cells(rows: list[dict[str, str | None]]) -> None:
    """Without the columns that say nothing, so that the rest fit a terminal."""
    usual = {"Fraction": "1", "Seed": str(OFFICIAL_SEED), "Optimizer": DEFAULT_OPTIMIZER}
    columns = [column for column in rows[0] if any(row[column] not in (None, usual.get(column)) for row in rows)]
    print_table(columns, [[row[column] for column in columns] for row in rows])
