"""A verification in words: lines for the terminal, and a review comment in Markdown."""

from collections.abc import Iterator

from artbench.base.errors import some_of
from artbench.base.text import percent, printable
from artbench.board.pull_request import Review
from artbench.board.verification import Verdict, Verification

RERUN_WORDS = {"agrees": "A rerun agrees", "not rerun": "Not rerun"}


def verdict_line(verdict: Verdict) -> str:
    if not verdict.ok:
        return f"{verdict.path}: FAILED. {' '.join(verdict.problems)}"
    claims = [f"signed by {verdict.signer}" if verdict.signer else "the key is unlisted", "rescored"]
    if verdict.reproduced_by:
        claims.append(f"reproduced by {', '.join(verdict.reproduced_by)}")
    reasons = f": {'; '.join(verdict.reasons)}" if verdict.reasons else ""
    rerun = f" {RERUN_WORDS[verdict.rerun.outcome]}: {verdict.rerun.detail}." if verdict.rerun else ""
    return f"{verdict.path}: passed; {'; '.join(claims)}. {verdict.standing.capitalize()}{reasons}.{rerun}"


def tally(verification: Verification) -> str:
    passed = sum(verdict.ok for verdict in verification.results)
    outcomes = [verdict.rerun.outcome for verdict in verification.results if verdict.rerun]
    skipped = outcomes.count("not rerun")
    reruns = f" Rerun: {len(outcomes) - skipped:,}. Not rerun: {skipped:,}." if outcomes else ""
    return f"{passed:,} of {len(verification.results):,} passed.{reruns}"


def review_comment(verification: Verification) -> str:
    """Failures first. All that comes from a result is set as code, so it cannot link, mention or format."""
    lines = [f"## artbench verify: {'passed' if verification.ok else 'failed'}", "", tally(verification)]
    for warning in _warnings(verification):
        lines += ["", "> [!WARNING]", f"> {warning}"]
    for verdict in sorted(verification.results, key=lambda verdict: verdict.ok):
        lines += ["", f"### {_code(verdict.path.name)}: {verdict.standing if verdict.ok else 'failed'}", ""]
        lines += [f"- {point}" for point in _points(verdict)]
    return "\n".join(lines)


def _warnings(verification: Verification) -> Iterator[str]:
    if skipped := [each.path.name for each in verification.results if each.rerun and each.rerun.outcome == "not rerun"]:
        yield f"Not rerun, so nothing shows that a model made their predictions: {', '.join(map(_code, skipped))}."
    if not isinstance(verification, Review):
        return
    for folder, signer in verification.retracted.items():
        yield f"It retracts {_code(folder)}. That is for its signer to ask: {_code(signer or 'an unlisted key')}."
    if files := verification.altered:
        yield f"It changes or removes files of results that are on the board: {_code(some_of(files))}."
    if files := verification.outside:
        yield f"It changes files outside leaderboard/results, which are not checked: {_code(some_of(files))}."


def _points(verdict: Verdict) -> list[str]:
    if verdict.accuracy is None:
        return [_code(problem) for problem in verdict.problems]
    return [
        f"{_code(verdict.model)}, {verdict.regime}, on {_code(verdict.task)}",
        f"**Signed:** {f'by {_code(verdict.signer)}' if verdict.signer else 'by an unlisted key'}",
        f"**Rescored:** accuracy {percent(verdict.accuracy)}",
        *([f"**{RERUN_WORDS[verdict.rerun.outcome]}:** {_code(verdict.rerun.detail)}"] if verdict.rerun else []),
        f"**Reproduced:** {', '.join(f'by {_code(name)}' for name in verdict.reproduced_by) or 'not yet'}",
        *(f"**Not ranked:** {_code(reason)}" for reason in verdict.reasons),
    ]


def _code(text: str | None) -> str:
    return "` " + printable(" ".join((text or "").replace("`", "'").split())) + " `"
