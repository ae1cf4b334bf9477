"""A verification in words: lines for the terminal, and a review comment in Markdown."""

from artbench.base.text import percent, printable
from artbench.board.verification import Verdict, Verification


def verdict_line(verdict: Verdict) -> str:
    if not verdict.ok:
        return f"{verdict.path}: FAILED. {' '.join(verdict.problems)}"
    claims = [f"signed by {verdict.signer}" if verdict.signer else "the key is unlisted", "rescored"]
    if verdict.reproduced_by:
        claims.append(f"reproduced by {', '.join(verdict.reproduced_by)}")
    reasons = f": {'; '.join(verdict.reasons)}" if verdict.reasons else ""
    return f"{verdict.path}: passed; {'; '.join(claims)}. {verdict.standing.capitalize()}{reasons}."


def tally(verification: Verification) -> str:
    passed = sum(verdict.ok for verdict in verification.results)
    return f"{passed:,} of {len(verification.results):,} passed."


def review_comment(verification: Verification) -> str:
    """Failures first. All that comes from a result is set as code, so it cannot link, mention or format."""
    lines = [f"## artbench verify: {'passed' if verification.ok else 'failed'}", "", tally(verification)]
    for verdict in sorted(verification.results, key=lambda verdict: verdict.ok):
        lines += ["", f"### {_code(verdict.path.name)}: {verdict.standing if verdict.ok else 'failed'}", ""]
        lines += [f"- {point}" for point in _points(verdict)]
    return "\n".join(lines)


def _points(verdict: Verdict) -> list[str]:
    if verdict.accuracy is None:
        return [_code(problem) for problem in verdict.problems]
    return [
        f"{_code(verdict.model)}, {verdict.regime}, on {_code(verdict.task)}",
        f"**Signed:** {f'by {_code(verdict.signer)}' if verdict.signer else 'by an unlisted key'}",
        f"**Rescored:** accuracy {percent(verdict.accuracy)}",
        f"**Reproduced:** {', '.join(f'by {_code(name)}' for name in verdict.reproduced_by) or 'not yet'}",
        *(f"**Not ranked:** {_code(reason)}" for reason in verdict.reasons),
    ]


def _code(text: str | None) -> str:
    return "` " + " ".join(printable(text or "").replace("`", "'").split()) + " `"
