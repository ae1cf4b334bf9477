"""The commands that check and publish results."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

import artbench
from artbench.base.errors import ArtbenchError
from artbench.base.text import percent, points
from artbench.cli import options
from artbench.cli.options import AsJson
from artbench.cli.output import forward, print_line, print_table, report
from artbench.cli.parsing import Command

if TYPE_CHECKING:
    from artbench.board.comparison import ClassDifference, Comparison
    from artbench.board.report.command import Report
    from artbench.board.reproduction import Reproduction
    from artbench.board.site.building import BuiltSite
    from artbench.board.submission import Submission
    from artbench.board.verification import Verification

app = Typer()
site_app = Typer(no_args_is_help=True)
app.add_typer(site_app, name="leaderboard", help="Build the leaderboard's site.")
key_app = Typer(no_args_is_help=True)
app.add_typer(key_app, name="key", help="The key that signs your results.")

ResultArgument = Annotated[Path, Argument(help="A result's folder.")]
ResultsArgument = Annotated[list[Path], Argument(help="Results, or folders that hold results.")]
Minutes = Annotated[float, Option(help="The time limit for all the reruns together.")]
CLASSES_SHOWN = 10


@app.command(cls=Command)
def verify(
    paths: ResultsArgument,
    signers: Annotated[Path | None, Option(help="A board's allowed_signers. An unlisted key then fails.")] = None,
    accepted: Annotated[Path | None, Option(help="A board's accepted.toml, if not the one beside --signers.")] = None,
    official_only: Annotated[bool, Option("--official-only", help="Fail a result that is not official.")] = False,
    markdown: Annotated[bool, Option("--markdown", help="Print a review comment.")] = False,
    rerun: Annotated[bool, Option("--rerun", help="Run frozen results on small tasks again, and compare.")] = False,
    data: options.Data = None,
    minutes: Minutes = 60,
    as_json: AsJson = False,
) -> None:
    """Check signatures, test rows and recipes, and recompute every metric from the predictions."""
    if markdown and as_json:
        raise ArtbenchError("--markdown and --json both print on stdout.", "Give one of them.")

    call = partial(artbench.verify, paths, signers=signers, accepted=accepted, official_only=official_only)
    show = _show_review if markdown else _show_verification
    if not report(lambda: call(rerun=rerun, data=data, minutes=minutes), show, as_json).ok:
        raise Exit(1)


@app.command(cls=Command)
def review(
    base: Annotated[Path, Argument(help="A checkout of the board, which gives the keys and the accepted digests.")],
    proposed: Annotated[Path, Argument(help="A checkout whose last commit is the pull request.")],
    data: options.Data = None,
    minutes: Minutes = 60,
    as_json: AsJson = False,
) -> None:
    """Verify and rerun the results of a pull request, and print the review in Markdown."""
    if not forward(artbench.review_pull_request, locals(), _show_review).ok:
        raise Exit(1)


@app.command(cls=Command)
def compare(a: ResultArgument, b: ResultArgument, as_json: AsJson = False) -> None:
    """The paired difference between two results on the same test images."""
    report(lambda: artbench.compare(a, b), _show_comparison, as_json)


@app.command(cls=Command)
def reproduce(
    result: ResultArgument,
    fold: options.Folds = None,
    task: Annotated[str | None, Option(help="Your copy of the task, if it is not built in.")] = None,
    model: Annotated[str | None, Option(help="Your copy of the model, if it is a file.")] = None,
    optimizer: Annotated[str | None, Option(help="Your copy of the optimizer, if it is a file.")] = None,
    weights: Annotated[Path | None, Option(help="Your copy of the checkpoint, if the run had its own.")] = None,
    data: options.Data = None,
    device: options.Device = None,
    as_json: AsJson = False,
) -> None:
    """Run a result again and, if it agrees, add a signed statement to it."""
    reproduction = forward(artbench.reproduce, locals(), _show_reproduction)
    if not reproduction.agrees:
        raise Exit(1)


@app.command(cls=Command)
def submit(
    paths: ResultsArgument,
    board: Annotated[Path | None, Option(help="Your checkout of the board. By default the one you are in.")] = None,
    as_json: AsJson = False,
) -> None:
    """Check results as the maintainer will, and copy the official ones into a checkout of the board."""
    report(lambda: artbench.submit(paths, board=board), _show_submission, as_json)


@key_app.command("show", cls=Command)
def show_key(
    name: Annotated[str | None, Option(help="What the board should call you, in one word.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print your line for a board's allowed_signers. ARTBENCH_SIGNING_KEY names an SSH key of your own."""
    report(lambda: artbench.show_key(name=name), lambda key: print(key.line), as_json)


@site_app.command(cls=Command)
def build(
    results_dir: Annotated[
        Path | None, Argument(help="A folder of your own results. By default, the repository's board.")
    ] = None,
    out: Annotated[Path, Option(help="The site's folder: a new or empty one, or an earlier build.")] = Path("site"),
    signers: Annotated[Path | None, Option(help="An allowed_signers file. A key that it does not list fails.")] = None,
    accepted: Annotated[Path | None, Option(help="The accepted.toml that says which image files are ranked.")] = None,
    repository: Annotated[str | None, Option(metavar="URL", help="The repository that the pages link to.")] = None,
    pictures: Annotated[bool, Option("--pictures", help="Show thumbnails, where a task's terms allow it.")] = False,
    data: Annotated[str | None, Option(help="For --pictures: a folder with your copy of the tasks' data.")] = None,
    as_json: AsJson = False,
) -> None:
    """Verify and rescore every result, then write a static site."""
    forward(artbench.build_leaderboard, locals(), _show_site)


@app.command("report", cls=Command)
def write_report(
    results_dir: Annotated[Path, Argument(help="A folder of results.")],
    out: Annotated[Path, Option(help="The folder for the tables and figures.")] = Path("report"),
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier report, edited or not.")] = False,
    as_json: AsJson = False,
) -> None:
    """Write a paper's tables (Markdown, CSV and LaTeX) and figures (SVG), with means over seeds and ties."""
    forward(artbench.report, locals(), _show_report)


def _show_site(site: "BuiltSite") -> None:
    print_line(
        f"Results verified: {site.official:,} official, {site.pending:,} pending, {site.unofficial:,} unofficial."
    )
    if site.unlisted:
        print_line(f"Signed by an unlisted key: {site.unlisted:,}.")
    print_line(f"Open {site.index}")


def _show_report(written: "Report") -> None:
    print_line(f"Results: {written.results:,}. Tables: {len(written.tables):,}. Figures: {len(written.figures):,}.")
    print_line(f"Open {written.index}")


def _show_verification(verification: "Verification") -> None:
    from artbench.board.review import tally, verdict_line

    for verdict in verification.results:
        print_line(verdict_line(verdict))
    print_line(tally(verification), "bold")


def _show_review(verification: "Verification") -> None:
    from artbench.board.review import review_comment

    print(review_comment(verification))


def _points(gap: "Comparison | ClassDifference") -> tuple[str, str]:
    ends = " to ".join(points(end, signed=True) for end in gap.interval) if gap.interval else f"none: {gap.no_interval}"
    return points(gap.difference, signed=True), ends


def _show_comparison(comparison: "Comparison") -> None:
    print_line(f"{comparison.task}: the same {comparison.test_images:,} test images", "bold")
    rows = [[name, *values] for name, values in comparison.settings.items() if name != "model"]
    sides = comparison.a, comparison.b
    print_table(
        ["", "A", "B"],
        [["model", *(side.model for side in sides)], *rows, ["accuracy", *(percent(side.accuracy) for side in sides)]],
    )
    difference, interval = _points(comparison)
    print_line(f"A minus B: {difference} points (95% interval {interval}).")
    if comparison.better:
        print_line(f"{comparison.better.upper()} is better.", "bold")
    else:
        print_line(f"A tie: better needs a gap that is beyond chance, and of {comparison.margin:.0%} or more.", "bold")
    differing = [each for each in comparison.classes if each.differs]
    print_line()
    print_line("Classes where they differ:" if differing else "No class differs beyond chance. The largest gaps:")
    print_table(
        ["Class", "Recall of A", "Recall of B", "Points", "95% interval, for this class alone"],
        [
            [each.name, percent(each.recall_a), percent(each.recall_b), *_points(each)]
            for each in differing or comparison.classes[:CLASSES_SHOWN]
        ],
    )


def _show_reproduction(reproduction: "Reproduction") -> None:
    print_line(
        f"Accuracy on fold {', '.join(map(str, reproduction.folds))}: {percent(reproduction.claimed)} in the result, "
        f"{percent(reproduction.reproduced)} here (tolerance {percent(reproduction.tolerance)}). "
        f"{percent(reproduction.same_answers)} of the answers are the same."
    )
    if not reproduction.agrees:
        print_line(f"It does not agree, so nothing was signed. The second run: {reproduction.second_run}", "bold")
        return
    print_line(f"It agrees. Statement: {reproduction.statement}", "bold")
    if reproduction.independent:
        print_line("`artbench submit` takes the statement to the board.")
    else:
        print_line("The result has your own key, so a board will not count this as a reproduction.")


def _show_submission(submission: "Submission") -> None:
    words = {"added": "Copied to", "reproduced": "Reproduces", "already there": "The board has it already, as"}
    for each in submission.results:
        print_line(f"{words[each.action]} {each.path}")
        if each.reasons:
            print_line(f"  It stays pending, and unranked, while {'; '.join(each.reasons)}.")
    for folder, reason in submission.left_out.items():
        print_line(f"Left out {folder}: {reason}")
    print_line("Checks passed.", "bold")
    print_line("To open the pull request from your fork:")
    for step in submission.steps:
        print_line(f"  {step}")
    if submission.signer_line:
        print_line("The key is unlisted, so the pull request fails its check until the maintainer lists it.")
    if submission.reproducer_lines:
        print_line("A reproduction's key is unlisted, so it does not count until the maintainer lists it.")
    for line in [*(submission.signer_line or "").splitlines(), *submission.reproducer_lines]:
        print_line("Put this line in the description, with the name that you want as its first word:")
        print_line(f"  {line}")
