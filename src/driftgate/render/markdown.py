"""A report as Markdown, short enough for a pull-request comment."""

import re
from collections.abc import Iterator
from typing import Any

from driftgate.render.ansi import literal, unpainted
from driftgate.render.documents import terminal_lines
from driftgate.render.parts import figure, listed
from driftgate.render.regression import regression_lines
from driftgate.render.run import failures, reasons, tally
from driftgate.runs.project_record import ProjectRun
from driftgate.runs.record import RunRecord, Verdicted

# GitHub refuses a comment of more than 65,536 characters.
MAX_CHARACTERS = 60_000
_MARKS = {"pass": "✅ PASS", "warn": "⚠️ WARN", "fail": "❌ FAIL", "error": "⛔ ERROR"}
_WIDTH = 200


def code(value: Any, width: int = _WIDTH) -> str:
    """Someone's text, in which no markup, link or mention takes effect."""
    return (
        "<code>"
        + re.sub(r"[^\w \-.,;?'\"/=+%]|_", lambda match: f"&#{ord(match[0])};", literal(value, width))
        + "</code>"
    )


def markdown(document: Verdicted, verbose: bool = False) -> str:
    if isinstance(document, ProjectRun | RunRecord):
        lines = list(_project(document, verbose) if isinstance(document, ProjectRun) else _run(document, verbose))
    else:
        # Indented, so that nothing in the text can close the block.
        lines = [
            f"## {_MARKS[document.status]}",
            "",
            *(f"    {unpainted(line)}" for line in terminal_lines(document, verbose)),
        ]
    text = "\n".join(lines) + "\n"
    if len(text) > MAX_CHARACTERS and not verbose:
        text = (
            text[: text.rindex("\n", 0, MAX_CHARACTERS)] + "\n\nThe rest is cut off; the JSON report has all of it.\n"
        )
    return text


def _project(project: ProjectRun, verbose: bool) -> Iterator[str]:
    if len(project.runs) != 1 or project.errors:
        yield from (f"# {_MARKS[project.status]}", "")
    for error in project.errors:
        yield from (f"## {_MARKS['error']} {code(error.contract)}", "", code(error.error, 10 * _WIDTH), "")
    for run in sorted(project.runs, key=lambda run: run.passed):
        yield from _run(run, verbose)


def _table(titles: list[str], rows: list[list[str]]) -> Iterator[str]:
    if rows:
        yield from (f"| {' | '.join(cells)} |" for cells in (titles, ["---"] * len(titles), *rows))
        yield ""


def _run(record: RunRecord, verbose: bool) -> Iterator[str]:
    yield from (f"## {_MARKS[record.status]} {code(record.contract.name)}: {tally(record)}", "")
    estimates = [
        [code(name), figure(e.value), f"{figure(e.low)} to {figure(e.high)}", f"{e.n:,}"]
        for name, e in record.intervals.items()
    ]
    yield from _table(["Metric", "Value", "95% interval", "Cases"], estimates)
    _, checks = listed("", sorted(record.checks, key=lambda check: check.status == "pass"), verbose)
    yield from _table(
        ["", "Gate", "Result"], [[_MARKS[check.status], code(check.gate), code(check.message)] for check in checks]
    )
    if record.regression:
        yield from (
            f"- {code(unpainted(line).strip(), 2 * _WIDTH)}"
            for line in list(regression_lines(record.regression, verbose))[1:]
        )
        yield ""
    failed = failures(record)
    _, shown = listed("", failed, verbose)
    rows = [[*map(code, (c.case_id, c.input, c.expected, c.output)), "<br>".join(map(code, reasons(c)))] for c in shown]
    yield from _table(["Case", "Input", "Expected", "Actual", "Why"], rows)
    if len(shown) < len(failed):
        yield from (f"And {len(failed) - len(shown):,} more.", "")
    yield from (f"- {code(notice, 2 * _WIDTH)}" for notice in record.notices)
    yield ""
