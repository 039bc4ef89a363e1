"""The regression and compatibility checks, for the terminal."""

import shlex
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from driftgate.agents.grading import Finding
from driftgate.agents.reports import ChangeImpact, FailOn, GradedTrace, RegressionReport
from driftgate.agents.tool_moves import Change
from driftgate.render.ansi import literal, paint
from driftgate.render.parts import MAX_LISTED, heading, plural, row, verdict_lines
from driftgate.render.tables import short, table

if TYPE_CHECKING:
    from driftgate.workspace.compatibility import CompatReport

_STYLES = {"high": "fail", "medium": "warn", "low": "dim", "none": "dim"}
COMPAT_VERDICTS = {
    "keep": "usable as they are",
    "repair": "usable once their calls are rewritten",
    "replay": "good input, stale output",
    "drop": "no longer usable",
}


def place(name: str, path: str | None) -> str:
    return f"{name}({path})" if path else name


def change_lines(changes: Sequence[Change], impacts: Sequence[ChangeImpact] | None = None) -> Iterator[str]:
    counts = {(i.surface_change_type, i.surface_name, i.path): i.affected_trace_count for i in impacts or ()}
    yield from heading(f"Changes ({len(changes):,})")
    width = max(len(literal(place(change.name, change.path), 50)) for change in changes)
    for change in changes:
        count = counts.get((change.type, change.name, change.path))
        kind = change.type.partition("_")[0]
        yield (
            f"  {paint(change.severity.ljust(6), _STYLES[change.severity])}  {paint(kind.ljust(6), 'dim')}  "
            f"{literal(place(change.name, change.path), 50).ljust(width)}  {literal(change.detail['summary'], 200)}"
            + (paint(f"  [{plural(count, 'trace')}]", "bold") if count else "")
        )


def finding_text(finding: Finding) -> str:
    call = "" if finding.call is None else f"call {finding.call + 1}, "
    return literal(f"{call}{place(finding.component, finding.path)}: {finding.message}", 200)


def _trace_lines(title: str, traces: Sequence[GradedTrace], total: int, verbose: bool) -> Iterator[str]:
    shown = traces if verbose else traces[:MAX_LISTED]
    more = "--traces-output FILE writes all" if verbose else "--verbose shows more"
    if shown:
        yield from heading(
            f"{title} ({total:,})" if len(shown) == total else f"{title} ({len(shown):,} of {total:,}; {more})"
        )
    for trace in shown:
        worst = [f for f in trace.findings if f.impact == trace.impact or f.verdict == trace.verdict != "keep"]
        verdict = "flag" if trace.verdict == "keep" and trace.flagged else trace.verdict
        lead = f"{short(trace.trace_id)}  {paint(trace.impact.ljust(6), _STYLES[trace.impact])}  {verdict.ljust(6)}"
        for index, finding in enumerate(worst[:3]):
            yield f"  {lead if index == 0 else ' ' * (len(short(trace.trace_id)) + 16)}  {finding_text(finding)}"


def regression_lines(report: RegressionReport, verbose: bool = False, fail_on: FailOn = "high") -> Iterator[str]:
    yield paint(f"Regression check: {literal(report.agent_name)}", "bold")
    stored = short(report.candidate_manifest_id) if report.candidate_manifest_id else "not stored"
    yield row("Candidate", f"{literal(report.candidate_manifest_label)} ({stored})")
    if report.baseline_reason:
        known = f" ({short(report.baseline_manifest_id)})" if report.baseline_manifest_id else ""
        yield row("Baseline", f"{literal(report.baseline_manifest_label)}{known}: {report.baseline_reason}")
    if changes := report.diff_summary.changes:
        affected, breakdown = report.high_risk_count + report.medium_risk_count, report.eval_breakdown
        if report.total_traces_analyzed:
            yield row(
                "Traces",
                f"{report.high_risk_count:,} high, {report.medium_risk_count:,} medium, "
                f"{report.low_risk_count - report.unaffected_count:,} low, {report.unaffected_count:,} untouched",
            )
        if affected:
            yield row(
                "Affected",
                f"{breakdown.passing_affected:,} were passing, {breakdown.failing_affected:,} failing, "
                f"{breakdown.unscored_affected:,} unscored",
            )
        yield from change_lines(changes, report.impacts)
        listed = [trace for trace in report.traces if trace.impact in ("high", "medium")]
        if not verbose and affected > MAX_LISTED:
            listed = sorted(report.examples[:MAX_LISTED], key=lambda trace: trace.impact != "high")
        yield from _trace_lines("Affected traces", listed, affected, verbose)
    status = report.gate_status(fail_on)
    yield from verdict_lines(status, f"{report.verdict.replace('_', ' ')}. {report.verdict_message}")


def compat_lines(report: "CompatReport", verbose: bool = False) -> Iterator[str]:
    if report.message:
        yield literal(report.message)
        return
    yield paint(literal(f"Compatibility: {report.agent_name}, {report.old_version} to {report.new_version}"), "bold")
    flagged = f"; {report.flagged:,} flagged for a look" if report.flagged else ""
    yield row("Traces", f"{report.total_traces:,}{flagged}")
    for verdict, meaning in COMPAT_VERDICTS.items():
        yield row(verdict.capitalize(), f"{getattr(report, verdict):,} {paint(meaning, 'dim')}")
    if report.component_impact:
        yield from heading("By component")
        rows = ((name, *counts.values()) for name, counts in report.component_impact.items())
        yield from table(("component", "repair", "replay", "drop"), rows)
    if verbose:
        listed = [trace for trace in report.traces if trace.verdict != "keep"]
        yield from _trace_lines("Traces", listed, report.total_traces - report.keep, verbose)
    if commands := compat_commands(report):
        yield from heading("Next")
        yield from (f"  {command}" for command in commands)


def compat_commands(report: "CompatReport") -> list[str]:
    old, new = (shlex.quote(short(each)) for each in (report.old_manifest_id or "observed", report.new_manifest_id))
    repair = [f"driftgate repair preview --old-manifest-id {old} --new-manifest-id {new}"] if report.repair else []
    return repair + ([f"driftgate replay create --target-manifest-id {new}"] if report.replay else [])
