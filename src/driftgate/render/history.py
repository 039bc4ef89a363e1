"""Stored runs and baselines for the terminal."""

from collections.abc import Iterator, Sequence

from driftgate.project.history import CaseRun
from driftgate.project.index import Entry
from driftgate.render import parts
from driftgate.render.ansi import literal
from driftgate.render.parts import figure, plural
from driftgate.render.tables import minute
from driftgate.runs.baseline import Baseline


def entry_lines(entries: Sequence[Entry], total: int) -> Iterator[str]:
    rows = [
        [
            e.run_id,
            minute(e.started_at),
            e.status.upper(),
            e.contract,
            e.command + ("*" if e.partial else ""),
            f"{e.n_cases:,}",
            figure(e.pass_rate),
            figure(e.score),
            e.branch or "",
        ]
        for e in entries
    ]
    yield from parts.table(
        ["run", "started (UTC)", "status", "contract", "by", "cases", "passing", "score", "branch"], rows
    )
    partial = "; * covered only some cases, or others" if any(entry.partial for entry in entries) else ""
    yield (
        f"{len(entries)} of {plural(total, 'run')}{partial}"
        if total
        else "No runs are stored. `driftgate run` makes one."
    )


def case_lines(runs: Sequence[CaseRun]) -> Iterator[str]:
    rows = [
        [
            r.run_id,
            minute(r.started_at),
            r.contract,
            "flaky" if r.flaky else r.verdict or "-",
            figure(r.score),
            literal(r.output, 40),
        ]
        for r in runs
    ]
    yield from parts.table(["run", "started (UTC)", "contract", "verdict", "score", "output"], rows)
    yield f"passed at the first try in {sum(run.verdict == 'passed' for run in runs)} of {plural(len(runs), 'run')}"


def baseline_summary(baseline: Baseline) -> str:
    failing = [case.case_id for case in baseline.cases if case.passed is False]
    named = f", {len(failing):,} failing: {literal(', '.join(failing), 200)}" if failing else ""
    return f"{plural(len(baseline.cases), 'case')} from {literal(baseline.run_id)}{named}"


def reason_lines(baseline: Baseline) -> Iterator[str]:
    yield from (literal(f"  accepted {case.case_id}: {case.accepted}") for case in baseline.cases if case.accepted)
    yield from (literal(f"  removed {case_id}: {why}") for case_id, why in baseline.removed.items())
