"""A regression check, from each change down to the calls that it breaks."""

from collections import defaultdict
from typing import NamedTuple

from driftgate.agents.grading import Finding
from driftgate.agents.reports import ChangeImpact, GradedTrace, RegressionReport
from driftgate.agents.tool_moves import Change

MAX_PER_CHANGE = 20


class Effect(NamedTuple):
    """With no `change`, the traces were recorded under an older manifest than the baseline."""

    name: str
    path: str | None
    change: Change | None
    impact: ChangeImpact | None
    findings: list[tuple[GradedTrace, Finding]]


def effects(report: RegressionReport, limit: int | None) -> list[Effect]:
    """The changes that affect traces, worst first, and then the others."""
    changes = {(change.type, change.name, change.path): change for change in report.diff_summary.changes}
    impacts = {(each.surface_change_type, each.surface_name, each.path): each for each in report.impacts}
    found = defaultdict(list)
    for trace in {trace.trace_id: trace for trace in (*report.traces, *report.examples)}.values():
        for finding in trace.findings:
            if finding.impact in ("medium", "high"):
                found[finding.change, finding.component, finding.change_path].append((trace, finding))
    most = limit and MAX_PER_CHANGE
    return [
        Effect(key[1], key[2], changes.get(key), impacts.get(key), found[key][:most])
        for key in dict.fromkeys([*impacts, *changes])
    ]
