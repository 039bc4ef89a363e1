"""The regression check: which recent production traces a candidate manifest would break."""

import uuid
from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec
from sqlalchemy import Connection

from driftgate.agents.changes import Transition, count_changes
from driftgate.agents.grading import IMPACTS, Finding, Graded, Impact
from driftgate.agents.manifest_forms import read_manifest
from driftgate.agents.manifests import UNKNOWN_MODEL, Manifest
from driftgate.agents.policy import Preset
from driftgate.agents.reports import ChangeImpact, EvalBreakdown, GradedTrace, RegressionReport
from driftgate.agents.shapes import Shape
from driftgate.agents.tool_moves import Change
from driftgate.agents.traces import days_ago, now, timestamp
from driftgate.errors import DriftgateError
from driftgate.files.json_text import encode
from driftgate.store.catalog import Catalog
from driftgate.store.database import find_row, newest_page
from driftgate.store.tables import checks, shapes, traces
from driftgate.workspace.base import Days, Limit, Offset, Workspace, operation
from driftgate.workspace.downstream import downstream_of
from driftgate.workspace.manifests import register_in
from driftgate.workspace.policies import policy_of
from driftgate.workspace.survey import AFFECTED, MAX_EXAMPLES, Survey


class RegressionCheck(msgspec.Struct, kw_only=True):
    """The candidate is a stored manifest, or `candidate`: one in any form, registered unless this is a dry run."""

    agent_name: str
    candidate_manifest_id: str | None = None
    candidate: dict[str, Any] | None = None
    baseline_manifest_id: str | None = None
    trace_window_days: Days = 30
    policy: Preset | None = None
    dry_run: bool = False
    source: str = "cli"
    pr_context: dict[str, Any] | None = None


def _differ(stored: Manifest, given: Manifest) -> bool:
    is_changed = any(change.severity != "low" for change in Transition(stored, given).changes)
    return is_changed or (stored.prompts, stored.output_schema) != (given.prompts, given.output_schema)


def _candidate(catalog: Catalog, request: RegressionCheck) -> Manifest:
    if request.candidate is None:
        if not request.candidate_manifest_id:
            raise DriftgateError("name the manifest to check: `candidate_manifest_id` or `candidate`")
        return catalog.find(request.candidate_manifest_id)
    snapshot = read_manifest(request.candidate)
    if snapshot.agent_name != request.agent_name:
        raise DriftgateError(f"the candidate describes the agent '{snapshot.agent_name}', not '{request.agent_name}'")
    stored = catalog.with_hash(snapshot.manifest_hash)
    if stored and (stored.status != "observed" or not snapshot.is_declared):
        if "components" in request.candidate and _differ(catalog.get(stored.id), catalog.view(snapshot)):
            raise DriftgateError(
                f"the candidate has the hash of {catalog.get(stored.id).label} but other content; a snapshot's hashes "
                "do not follow an edit, so write the change in the plain form: `tools`, `prompts`, `models`"
            )
        return catalog.get(stored.id)
    label = snapshot.version_label or ("candidate" if snapshot.is_declared else None)
    return catalog.view(msgspec.structs.replace(snapshot, id="unsaved", version_label=label))


def _baseline(catalog: Catalog, candidate: Manifest, named: str | None) -> tuple[Manifest | None, str]:
    if named:
        return catalog.find(named), "you named it"
    active, own = catalog.active, catalog.rows.get(candidate.id)
    # Having been registered first does not make a manifest its own baseline, until it is known to be deployed.
    if active is None or (active.id == candidate.id and active.live_at is None):
        why = "no other is active" if active else "none is active"
        if active is None and (earlier := catalog.unchecked_before(own)):
            return catalog.get(earlier[-1].id), f"{why}, and it is the newest that was never itself checked"
        if (observed := catalog.merged()) or active is None:
            return observed, f"{why}, so this is all that the agent was seen to use"
    return catalog.get(active.id), "it is the active manifest"


def check_survey(connection: Connection, request: RegressionCheck) -> tuple[Manifest, Survey | None, str]:
    """The candidate, the survey unless there is no baseline, and why the baseline is the one it is."""
    catalog = Catalog(connection, request.agent_name)
    candidate = _candidate(catalog, request)
    baseline, reason = _baseline(catalog, candidate, request.baseline_manifest_id)
    if baseline is None:
        return candidate, None, reason
    policy = policy_of(connection, request.agent_name, request.policy)
    survey = Survey(connection, catalog, baseline, candidate, policy, as_recorded=True).not_from_new()
    survey.only_shapes(shapes.c.source_type == "production")
    return candidate, survey.only_traces(traces.c.started_at >= days_ago(request.trace_window_days)), reason


class _Tally:
    def __init__(self) -> None:
        self.by_impact: Counter[Impact] = Counter()
        self.breakdown = EvalBreakdown()
        self.by_change: dict[tuple[str, str, str | None], ChangeImpact] = {}
        self.unknown_tools: set[str] = set()

    def add(self, graded: Graded, quality: str | None, count: int) -> None:
        self.by_impact[graded.impact] += count
        if graded.verdict != "keep":
            self.unknown_tools.update(each.component for each in graded.findings if each.change == "tool_unknown")
        if graded.impact not in AFFECTED:
            return
        self.breakdown.add(quality, count)
        for key, finding in _affecting(graded.findings).items():
            if (impact := self.by_change.get(key)) is None:
                impact = self.by_change[key] = ChangeImpact(
                    ":".join(filter(None, key)), *key, finding.impact, finding.message
                )
            elif finding.impact == "high" and impact.severity != "high":
                impact.severity, impact.explanation = finding.impact, finding.message
            impact.affected_trace_count += count
            impact.eval_breakdown.add(quality, count)

    def breaks(self, change: Change) -> bool:
        impact = self.by_change.get((change.type, change.name, change.path))
        return impact is not None and impact.severity == "high"

    def impacts(self, listed: list[GradedTrace]) -> list[ChangeImpact]:
        for trace in listed:
            for key in _affecting(trace.findings):
                if len(samples := self.by_change[key].sample_trace_ids) < MAX_EXAMPLES:
                    samples.append(trace.trace_id)
        return sorted(self.by_change.values(), key=lambda i: (i.severity != "high", -i.affected_trace_count, i.id))


def _affecting(findings: list[Finding]) -> dict[tuple[str, str, str | None], Finding]:
    found = {}
    for finding in findings:
        key = finding.change, finding.component, finding.change_path
        if finding.impact == "high" or (finding.impact == "medium" and key not in found):
            found[key] = finding
    return found


def _report(connection: Connection, request: RegressionCheck) -> RegressionReport:
    candidate, survey, reason = check_survey(connection, request)
    report = RegressionReport(
        agent_name=request.agent_name,
        trace_window_days=request.trace_window_days,
        policy=policy_of(connection, request.agent_name, request.policy).preset,
        candidate_manifest_id=None if candidate.id == "unsaved" else candidate.id,
        candidate_manifest_label=candidate.label,
        candidate_manifest_hash=candidate.snapshot.manifest_hash,
        source=request.source,
        pr_context=request.pr_context,
        created_at=timestamp(now()),
        diff_summary=count_changes([], first_run=True),
    )
    if survey and not _is_first(connection, request.agent_name, candidate):
        report.baseline_manifest_id = survey.old.id or None
        report.baseline_manifest_label = survey.old.label
        report.baseline_manifest_hash, report.baseline_reason = survey.old.snapshot.manifest_hash, reason
        _measure(report, survey)
        report.downstream_impact = downstream_of(connection, request.agent_name, survey)
        report.not_compared = survey.grader().transition.not_compared()
        report.verdict_message = " ".join([report.verdict_message, *_blind_spots(report, survey)])
    report.human_summary = report.verdict_message
    return report


def _blind_spots(report: RegressionReport, survey: Survey) -> Iterator[str]:
    def names_another_model(shape: Shape) -> bool:
        return not all(map(survey.old.has_model, shape.models - {UNKNOWN_MODEL}))

    if report.not_compared:
        yield f"Not compared, as no trace shows them: {', '.join(report.not_compared)}."
        yield "Register the deployed manifest to compare those too."
    if not survey.new.is_declared and survey.old.is_declared:
        yield "The candidate is not closed or labelled, so what it lacks is not counted as removed."
    elif survey.old.is_declared and bool(survey.old.model_ids) != bool(survey.new.model_ids):
        yield "Only one of the manifests names a model, so models were not compared."
    kinds = {each.type.partition("_")[0] for each in report.diff_summary.changes if each.severity != "low"}
    if "tool" in kinds and report.total_traces_analyzed and not survey.has_a_trace(lambda shape: bool(shape.tools)):
        yield "No trace shows a tool call; if the agent makes any, they are not being recorded."
    added = {each.name for each in report.diff_summary.changes if each.type == "tool_added"}
    of_old = (None, survey.old.id)
    if added and survey.has_a_trace(lambda shape: shape.source_id in of_old and bool(added & shape.tools)):
        yield "Production already calls a tool that the baseline lacks, and those calls were not checked."
        yield "Register the deployed manifest with --promote."
    listed = {(each.type, each.name, each.path) for each in report.diff_summary.changes}
    if listed and any(key not in listed for each in report.examples for key in _affecting(each.findings)):
        yield "Some ran under an earlier manifest, and are affected by a change that the baseline has too."
        yield "A shorter --trace-window-days leaves them out."
    if "model" in kinds and len(survey.old.parts("model")) > 1 and survey.has_a_trace(names_another_model):
        yield "Some traces name a model that the baseline does not; name its models as the traces do."


def _is_first(connection: Connection, agent_name: str, candidate: Manifest) -> bool:
    if list(Catalog(connection, agent_name).rows) != [candidate.id]:
        return False
    return connection.execute(shapes.select().where(shapes.c.agent_name == agent_name).limit(1)).first() is None


def _measure(report: RegressionReport, survey: Survey) -> None:
    changes = survey.grader().changes_with_policy()
    tally = _Tally()
    report.traces, report.examples = survey.count(tally.add, by_impact=True)
    unplaced = [move.unplaced for move in survey.grader().transition.tools.values() if move.unplaced]
    changes[:0] = [each for each in unplaced if tally.breaks(each)]
    counts, breakdown = tally.by_impact, tally.breakdown
    report.diff_summary = count_changes(changes)
    report.impacts = tally.impacts(report.examples)
    report.structural_severity = changes[0].severity if changes else None
    report.total_traces_analyzed = total = counts.total()
    report.high_risk_count, report.medium_risk_count = counts["high"], counts["medium"]
    report.low_risk_count, report.unaffected_count = counts["low"] + counts["none"], counts["none"]
    report.eval_breakdown = breakdown
    affected = counts["high"] + counts["medium"]
    report.eval_verdict = (
        "regression_likely" if breakdown.passing_affected else "expected_impact" if affected else "clean"
    )
    window = f"in the last {report.trace_window_days:g} {'day' if report.trace_window_days == 1 else 'days'}"
    among = f"of {total:,} production {'trace' if total == 1 else 'traces'} {window}"
    is_in_doubt = report.structural_severity == "high" and not counts["high"]
    if not changes:
        report.verdict, report.verdict_message = "no_change", "The candidate does not differ from the baseline."
    elif not total or (is_in_doubt and not survey.has_a_trace(lambda shape: not shape.incomplete)):
        report.verdict = "unverified"
        report.verdict_message = (
            f"The worst change is of {report.structural_severity} severity, and there is no {'whole ' if total else ''}"
            f"production trace {window} to measure it against."
        )
    elif (worst := max(counts, key=IMPACTS.index)) == "high":
        report.verdict, report.verdict_message = "high_risk", f"{counts[worst]:,} {among} would break."
    elif worst == "medium":
        report.verdict, report.verdict_message = "medium_risk", f"{counts[worst]:,} {among} may behave differently."
    elif worst == "low":
        report.verdict, report.verdict_message = "low_risk", f"{counts[worst]:,} {among} touched, none broken."
    else:
        report.verdict, report.verdict_message = "no_change", f"The changes touch none {among}."
    if tally.unknown_tools:
        report.verdict_message += (
            f" Production calls tools that neither manifest has: {', '.join(sorted(tally.unknown_tools)[:10])}. "
            "If they exist, the baseline is out of date; register the deployed manifest with --promote."
        )


@operation("POST", "/regression-check")
def regression_check(workspace: Workspace, request: RegressionCheck) -> RegressionReport:
    with workspace.database.read() as connection:
        report = _report(connection, request)
    if request.dry_run:
        return report
    with workspace.database.write() as connection:
        if request.candidate is not None:
            row = register_in(connection, request.candidate)[1]
            report.candidate_manifest_id = row.id
            report.candidate_manifest_label = row.version_label or "observed"
        catalog = Catalog(connection, request.agent_name)
        row = catalog.rows[str(report.candidate_manifest_id)]
        catalog.update(row.id, was_checked=True)
        if report.verdict == "first_run" and row.status == "candidate" and catalog.active is None:
            catalog.activate(row.id, None)
        report.id = str(uuid.uuid4())
        stored = {"id": report.id, "agent_name": report.agent_name, "created_at": now(), "document": encode(report)}
        connection.execute(checks.insert().values(stored))
    return report


@operation("POST", "/regression-check/traces")
def regression_traces(workspace: Workspace, request: RegressionCheck) -> Iterator[GradedTrace]:
    """Every trace of the check, oldest first. Nothing is stored."""
    with workspace.database.read() as connection:
        if survey := check_survey(connection, request)[1]:
            yield from (member.listed() for member in survey.members())


class ListChecks(msgspec.Struct):
    agent_name: str | None = None
    limit: Limit = 20
    offset: Offset = 0


class CheckList(msgspec.Struct):
    regression_checks: list[RegressionReport]
    total: int


@operation("GET", "/regression-check")
def list_checks(workspace: Workspace, request: ListChecks) -> CheckList:
    """Newest first, without their traces."""
    wanted = [checks.c.agent_name == request.agent_name] if request.agent_name else []
    with workspace.database.read() as connection:
        rows, total = newest_page(connection, checks, wanted, request.limit, request.offset)
    reports = (msgspec.json.decode(row.document, type=RegressionReport) for row in rows)
    return CheckList([msgspec.structs.replace(report, traces=[], examples=[]) for report in reports], total)


class CheckId(msgspec.Struct):
    check_id: str


@operation("GET", "/regression-check/{check_id}")
def show_check(workspace: Workspace, request: CheckId) -> RegressionReport:
    with workspace.database.read() as connection:
        return msgspec.json.decode(
            find_row(connection, checks, request.check_id, "check").document, type=RegressionReport
        )
