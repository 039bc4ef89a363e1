"""What the scores of stored traces add up to, and what to do with each trace."""

from collections import Counter
from typing import Annotated

import msgspec
from sqlalchemy import Connection, func, select

from driftgate.agents.scores import DROP_BELOW, Score
from driftgate.errors import DriftgateError
from driftgate.store.catalog import find_manifest
from driftgate.store.database import find_row
from driftgate.store.scores import scores_of
from driftgate.store.tables import shapes, traces
from driftgate.workspace.base import Workspace, operation
from driftgate.workspace.survey import Condition
from driftgate.workspace.traces import TraceFilter, built_ins, decisions, graded_now, not_kept


class TraceId(msgspec.Struct):
    trace_id: str


class TraceScores(msgspec.Struct):
    trace_id: str
    quality_scores: list[Score]
    compatibility_scores: list[Score]


@operation("GET", "/traces/{trace_id}/eval-scores")
def show_scores(workspace: Workspace, request: TraceId) -> TraceScores:
    with workspace.database.read() as connection:
        row = find_row(connection, traces, request.trace_id, "trace")
        scores = scores_of(connection, [row.seq]).get(row.seq, []) + built_ins(connection, row)
    apart = [score for score in scores if score.category == "compatibility"]
    return TraceScores(row.id, [score for score in scores if score.category != "compatibility"], apart)


class SourceGroup(msgspec.Struct):
    source: str
    source_label: str
    source_avg: float | None
    scores: list[Score]


class ScoreBreakdown(msgspec.Struct):
    trace_id: str
    eval_verdict: str
    quality: str | None
    quality_avg: float | None
    compat_avg: float | None
    decision_reasons: list[str]
    source_groups: list[SourceGroup]


def _average(scores: list[Score]) -> float | None:
    values = [score.score for score in scores if score.score is not None]
    return sum(values) / len(values) if values else None


def _reasons(connection: Connection, agent_name: str, seq: int, quality_avg: float | None) -> list[str]:
    members = graded_now(connection, agent_name, [seq])
    findings = [each for member in members for each in member.graded.findings]
    reasons = [f"{each.component}: {each.message}" for each in findings if each.verdict != "keep"]
    if quality_avg is not None and quality_avg < DROP_BELOW:
        reasons.append(f"its quality average, {quality_avg:.2f}, is below {DROP_BELOW}")
    return reasons


@operation("GET", "/traces/{trace_id}/eval-breakdown")
def break_scores_down(workspace: Workspace, request: TraceId) -> ScoreBreakdown:
    with workspace.database.read() as connection:
        row = find_row(connection, traces, request.trace_id, "trace")
        scores = scores_of(connection, [row.seq]).get(row.seq, []) + built_ins(connection, row)
        verdict = decisions(connection, [row])[row.seq]
        reasons = _reasons(connection, row.agent_name, row.seq, row.quality_avg)
    by_source: dict[str, list[Score]] = {}
    for score in scores:
        by_source.setdefault(score.source, []).append(score)
    groups = [SourceGroup(source, source, _average(its), its) for source, its in by_source.items()]
    compat_avg = _average([score for score in scores if score.category == "compatibility"])
    return ScoreBreakdown(row.id, verdict, row.quality, row.quality_avg, compat_avg, reasons, groups)


class TraceDecision(msgspec.Struct):
    trace_id: str
    verdict: str


@operation("POST", "/traces/{trace_id}/decision")
def decide_trace(workspace: Workspace, request: TraceId) -> TraceDecision:
    """Keep, repair, replay or drop, under the agent's active manifest. Nothing is stored."""
    with workspace.database.read() as connection:
        row = find_row(connection, traces, request.trace_id, "trace")
        return TraceDecision(row.id, decisions(connection, [row])[row.seq])


class DecideTraces(msgspec.Struct):
    """The traces with these ids, or those that ran under this manifest."""

    trace_ids: Annotated[list[str], msgspec.Meta(max_length=5000)] | None = None
    manifest_id: str | None = None


class TraceDecisions(msgspec.Struct):
    decisions: list[TraceDecision]
    total: int
    verdict_counts: dict[str, int]


@operation("POST", "/traces/batch-decision")
def decide_traces(workspace: Workspace, request: DecideTraces) -> TraceDecisions:
    wanted: list[Condition] = []
    with workspace.database.read() as connection:
        if request.trace_ids is not None:
            wanted.append(traces.c.seq.in_([find_row(connection, traces, i, "trace").seq for i in request.trace_ids]))
        if request.manifest_id:
            ran_under = shapes.c.source_id == find_manifest(connection, request.manifest_id).id
            wanted.append(traces.c.shape_id.in_(select(shapes.c.id).where(ran_under)))
        if not wanted:
            raise DriftgateError("give `trace_ids` or `manifest_id`")
        others = not_kept(connection, wanted)
        newest = select(traces.c.seq, traces.c.id).order_by(traces.c.seq.desc())
        found = [TraceDecision(key, others.get(seq, "keep")) for seq, key in connection.execute(newest.where(*wanted))]
    return TraceDecisions(found, len(found), dict(Counter(each.verdict for each in found)))


class ScoreStats(msgspec.Struct):
    """Of the traces that have a quality verdict. One that a judge could not score is evaluated, and no pass."""

    total_evaluated: int
    pass_rate: float | None
    verdict_breakdown: dict[str, int]
    avg_quality: float | None


@operation("GET", "/traces/eval/stats")
def score_stats(workspace: Workspace, request: TraceFilter) -> ScoreStats:
    wanted = traces.c.quality.is_not(None), *request.conditions()
    with workspace.database.read() as connection:
        rows = connection.execute(select(traces.c.quality, func.count()).where(*wanted).group_by(traces.c.quality))
        counts = Counter({quality: count for quality, count in rows})  # noqa: C416
        average = connection.scalar(select(func.avg(traces.c.quality_avg)).where(*wanted))
    return ScoreStats(counts.total(), counts["pass"] / counts.total() if counts else None, dict(counts), average)
