"""What a manifest's changes do to an agent's traces of any age, in one report."""

from collections import Counter

import msgspec

from driftgate.agents.grading import IMPACTS, VERDICTS, Graded
from driftgate.store.catalog import Catalog
from driftgate.workspace.base import Workspace, operation
from driftgate.workspace.compatibility import latest_two, training_survey
from driftgate.workspace.survey import AFFECTED


class AskImpact(msgspec.Struct):
    """By default, the agent's latest manifest against the one before it."""

    agent_name: str
    manifest_id: str | None = None
    baseline_manifest_id: str | None = None


class SurfaceChange(msgspec.Struct):
    type: str
    surface_name: str
    path: str | None
    severity: str
    affected_count: int


class ImpactReport(msgspec.Struct, kw_only=True):
    status: str = "ok"
    agent_name: str
    candidate_manifest_id: str | None = None
    baseline_version_label: str | None = None
    candidate_version_label: str | None = None
    surface_changes: list[SurfaceChange] = []
    affected_trace_count: int = 0
    compat_summary: dict[str, int] = {}
    severity: str | None = None
    severity_reason: str | None = None
    human_summary: str


@operation("GET", "/agents/{agent_name}/impact-report")
def report_impact(workspace: Workspace, request: AskImpact) -> ImpactReport:
    verdicts = Counter[str]()
    impacts = Counter[str]()
    by_change = Counter[tuple[str, str, str | None]]()

    def add(graded: Graded, quality: str | None, count: int) -> None:
        verdicts[graded.verdict] += count
        impacts[graded.impact] += count
        for key in {(f.change, f.component, f.change_path) for f in graded.findings if f.impact in AFFECTED}:
            by_change[key] += count

    with workspace.database.read() as connection:
        catalog = Catalog(connection, request.agent_name)
        old, new = latest_two(catalog) or (None, None)
        if request.manifest_id:
            new = catalog.find(request.manifest_id)
            row = catalog.rows[new.id]
            old = catalog.get(row.parent_manifest_id) if row.parent_manifest_id else catalog.merged(before=row.seq)
        old = catalog.find(request.baseline_manifest_id) if request.baseline_manifest_id else old
        if old is None or new is None:
            summary = "There is no earlier manifest to compare with."
            return ImpactReport(status="no_transition", agent_name=request.agent_name, human_summary=summary)
        survey = training_survey(connection, catalog, old, new)
        survey.count(add, by_impact=True)
        changes = survey.grader().transition.changes
    affected = sum(impacts[impact] for impact in AFFECTED)
    worst = next((i for i in IMPACTS[::-1] if impacts[i]), None)
    return ImpactReport(
        agent_name=request.agent_name,
        candidate_manifest_id=new.id,
        baseline_version_label=old.label,
        candidate_version_label=new.label,
        surface_changes=[
            SurfaceChange(each.type, each.name, each.path, each.severity, by_change[each.type, each.name, each.path])
            for each in changes
        ],
        affected_trace_count=affected,
        compat_summary={verdict: verdicts[verdict] for verdict in VERDICTS},
        severity=worst or (changes[0].severity if changes else "none"),
        severity_reason="the worst impact on a trace" if worst else "the worst change, as there is no trace",
        human_summary=f"From {old.label} to {new.label}, {affected:,} of {verdicts.total():,} traces are affected.",
    )
