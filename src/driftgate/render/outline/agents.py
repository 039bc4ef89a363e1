"""Outlines of the checks of an agent's manifest."""

import shlex
from typing import TYPE_CHECKING

from driftgate.agents.reports import FailOn, RegressionReport
from driftgate.render.agent_checks import COMPAT_VERDICTS, compat_commands, finding_text, place
from driftgate.render.ansi import literal
from driftgate.render.outline.model import Item, Mark, Remedy, Section, Table, blamed
from driftgate.render.parts import plural
from driftgate.render.tables import short

if TYPE_CHECKING:
    from driftgate.workspace.compatibility import CompatReport


def regression_section(report: RegressionReport, fail_on: FailOn = "high") -> Section:
    status = report.gate_status(fail_on)
    grade = report.verdict.replace("_", " ")
    summary = report.verdict_message
    items = [Item("gate", "risk", status, [summary])]
    for impact in report.impacts:
        mark: Mark = blamed("fail", status) if impact.severity in ("high", fail_on) else "warn"
        facts = [("traces", f"{impact.affected_trace_count:,}")]
        if impact.sample_trace_ids:
            facts.append(("such as", ", ".join(map(short, impact.sample_trace_ids))))
        name = f"{impact.surface_change_type} {place(impact.surface_name, impact.path)}"
        items.append(Item("change", name, mark, [impact.explanation], facts))
    for trace in report.examples:
        why = [finding_text(finding) for finding in trace.findings if finding.impact == trace.impact]
        mark = blamed("fail", status) if trace.impact in ("high", fail_on) else "warn"
        items.append(Item("trace", trace.trace_id, mark, why, [("verdict", trace.verdict)]))
    rows = [[place(c.name, c.path), c.severity, c.detail["summary"]] for c in report.diff_summary.changes]
    notes = (
        [f"compared with {report.baseline_manifest_label}: {report.baseline_reason}"] if report.baseline_reason else []
    )
    figures = Table(["Change", "Severity", "What"], rows)
    remedy = _remedy(report.candidate_manifest_id) if status == "fail" else None
    return Section(report.agent_name, status, summary, items, None, figures, notes, remedy, grade)


def _remedy(candidate: str | None) -> Remedy:
    change = f"promote {shlex.quote(literal(candidate))}" if candidate else "register --promote MANIFEST_FILE"
    lead = "If this change is intended, make its manifest the active one, in the store that this check used."
    return Remedy(lead, [f"driftgate manifests {change}"])


def compat_section(report: "CompatReport") -> Section:
    """It informs and never gates, so its worst mark is a warning."""
    if report.message:
        return Section(report.agent_name, "skip", report.message, [Item("verdict", "", "skip", [report.message])])
    counts = ", ".join(f"{getattr(report, verdict):,} {verdict}" for verdict in COMPAT_VERDICTS)
    summary = f"{report.old_version} to {report.new_version}, {plural(report.total_traces, 'trace')}: {counts}"
    status: Mark = "warn" if report.replay or report.drop else "pass"
    items = [Item("verdict", "", status, [summary])]
    for name, found in report.component_impact.items():
        costs = ", ".join(f"{count:,} {verdict}" for verdict, count in found.items() if count)
        items.append(Item("component", name, "warn" if found["replay"] or found["drop"] else "pass", [costs]))
    rows = [[verdict, f"{getattr(report, verdict):,}", meaning] for verdict, meaning in COMPAT_VERDICTS.items()]
    remedy = Remedy("To make these traces usable again:", commands) if (commands := compat_commands(report)) else None
    return Section(report.agent_name, status, summary, items, None, Table(["Verdict", "Traces", ""], rows), [], remedy)
