"""Listing, showing, exporting and pruning traces."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

import msgspec
from sqlalchemy import Connection, func, or_, select

from driftgate.agents.calls import tool_calls
from driftgate.agents.scores import DROP_BELOW, Score, built_in_scores, decide
from driftgate.agents.traces import PREVIEW_LENGTH, days_ago, read_trace, timestamp
from driftgate.files.json_text import parse
from driftgate.store.bodies import Unpacker
from driftgate.store.catalog import find_manifest
from driftgate.store.database import find_row, in_batches, streamed
from driftgate.store.pruning import delete_traces
from driftgate.store.scores import scores_of
from driftgate.store.tables import annotations, bodies, repairs, revisions, shapes, traces
from driftgate.store.traces import documents_by_id
from driftgate.workspace.base import Days, Limit, Offset, Workspace, operation
from driftgate.workspace.policies import policy_of
from driftgate.workspace.survey import Condition, Member, against_active

_WITH_BODIES = select(traces, bodies.c.body).join(bodies, bodies.c.seq == traces.c.seq)


class TraceFilter(msgspec.Struct, kw_only=True):
    agent_name: str | None = None
    status: str | None = None
    source_type: str | None = None
    session_id: str | None = None
    quality: Literal["pass", "fail", "review", "unscored"] | None = None
    since_days: Days | None = None

    def conditions(self) -> list[Condition]:
        wanted = [
            traces.c[name] == value for name in ("agent_name", "status", "session_id") if (value := getattr(self, name))
        ]
        if self.source_type:
            wanted.append(traces.c.shape_id.in_(select(shapes.c.id).where(shapes.c.source_type == self.source_type)))
        if self.quality:
            wanted.append(traces.c.quality == (None if self.quality == "unscored" else self.quality))
        if self.since_days is not None:
            wanted.append(traces.c.started_at >= days_ago(self.since_days))
        return wanted


class ListTraces(TraceFilter, kw_only=True):
    """`eval_verdict` is a decision, or a quality verdict."""

    eval_verdict: Literal["keep", "repair", "replay", "drop", "pass", "fail", "review"] | None = None
    limit: Limit = 20
    offset: Offset = 0


class TraceSummary(msgspec.Struct, kw_only=True):
    """`eval_verdict` is the decision against the active manifest: keep, repair, replay or drop."""

    id: str
    agent_name: str
    status: str | None
    source_type: str | None
    manifest_id: str | None
    parent_trace_id: str | None
    session_id: str | None
    started_at: str
    ended_at: str
    created_at: str
    user_input_preview: str
    final_output_preview: str
    quality: str | None
    eval_verdict: str
    eval_score: float | None


class TraceList(msgspec.Struct):
    traces: list[TraceSummary]
    total: int
    limit: int
    offset: int


def graded_now(connection: Connection, agent_name: str, seqs: list[int]) -> Iterable[Member]:
    """Against the agent's active manifest, if it has one."""
    theirs = shapes.c.id.in_(select(traces.c.shape_id).where(traces.c.seq.in_(seqs)))
    survey = against_active(connection, agent_name, policy_of(connection, agent_name), theirs)
    return survey.members_at(seqs) if survey else ()


def decisions(connection: Connection, rows: list[Any]) -> dict[int, str]:
    verdicts: dict[int, str] = {}
    for agent_name in {row.agent_name for row in rows}:
        seqs = [row.seq for row in rows if row.agent_name == agent_name]
        verdicts |= {member.row.seq: member.graded.verdict for member in graded_now(connection, agent_name, seqs)}
    return {row.seq: decide(verdicts.get(row.seq, "keep"), row.quality_avg) for row in rows}


def _may_not_be_kept(connection: Connection, wanted: list[Condition]) -> Condition:
    doubtful = [traces.c.quality_avg < DROP_BELOW]
    for name in connection.scalars(select(traces.c.agent_name).where(*wanted).distinct()).all():
        if survey := against_active(connection, name, policy_of(connection, name), shapes.c.agent_name == name):
            doubtful.append(survey.may_be(lambda graded: graded.verdict != "keep"))
    return or_(*doubtful)


def not_kept(connection: Connection, wanted: list[Condition]) -> dict[int, str]:
    """The decisions other than to keep, newest arrival first."""
    query = select(traces.c.seq, traces.c.agent_name, traces.c.quality_avg).order_by(traces.c.seq.desc())
    rows = streamed(connection, query.where(*wanted, _may_not_be_kept(connection, wanted)))
    found = (each for batch in in_batches(rows) for each in decisions(connection, batch).items())
    return {seq: verdict for seq, verdict in found if verdict != "keep"}


def _page(connection: Connection, request: ListTraces) -> tuple[Sequence[int], int]:
    wanted = request.conditions()
    if request.eval_verdict in ("repair", "replay", "drop"):
        seqs = [seq for seq, verdict in not_kept(connection, wanted).items() if verdict == request.eval_verdict]
        return seqs[request.offset :][: request.limit], len(seqs)
    if request.eval_verdict not in (None, "keep"):
        wanted.append(traces.c.quality == request.eval_verdict)
    newest = select(traces.c.seq).where(*wanted).order_by(traces.c.seq.desc())
    total = connection.execute(select(func.count()).select_from(traces).where(*wanted)).scalar_one()
    if request.eval_verdict == "keep" and (others := not_kept(connection, wanted)):
        enough = connection.scalars(newest.limit(request.offset + request.limit + len(others)))
        return [seq for seq in enough if seq not in others][request.offset :][: request.limit], total - len(others)
    return connection.scalars(newest.limit(request.limit).offset(request.offset)).all(), total


@operation("GET", "/traces")
def list_traces(workspace: Workspace, request: ListTraces) -> TraceList:
    """Newest arrival first."""
    with workspace.database.read() as connection:
        page, total = _page(connection, request)
        rows = list(connection.execute(_WITH_BODIES.where(traces.c.seq.in_(page)).order_by(traces.c.seq.desc())))
        unpacker = Unpacker(connection)
        verdicts = decisions(connection, rows)
        summaries = [_summary(row, unpacker.document(row.body), verdicts[row.seq]) for row in rows]
    return TraceList(summaries, total, request.limit, request.offset)


def _summary(row: Any, document: dict[str, Any], decision: str) -> TraceSummary:
    trace = read_trace(document)
    return TraceSummary(
        id=row.id,
        agent_name=row.agent_name,
        status=trace.status,
        source_type=trace.source_type,
        manifest_id=trace.manifest_id,
        parent_trace_id=trace.parent_trace_id,
        session_id=row.session_id,
        started_at=timestamp(row.started_at),
        ended_at=timestamp(row.ended_at),
        created_at=timestamp(row.created_at),
        user_input_preview=trace.input[:PREVIEW_LENGTH],
        final_output_preview=trace.answer[:PREVIEW_LENGTH],
        quality=row.quality,
        eval_verdict=decision,
        eval_score=row.quality_avg,
    )


def _as_stored(row: Any, document: dict[str, Any], scores: list[Score]) -> dict[str, Any]:
    """The trace as it came, with the times that it was given and the scores that it has now."""
    if not document.get("started_at"):
        document["started_at"] = timestamp(row.started_at)
    return document | {"eval_scores": msgspec.to_builtins(scores)} if scores else document


def built_ins(connection: Connection, row: Any) -> list[Score]:
    trace = read_trace(documents_by_id(connection, [row.id])[row.id])
    seconds = (row.ended_at - row.started_at) / 1e6
    worked = [call.worked for call in tool_calls(trace)]
    return built_in_scores(trace.status == "success", bool(trace.answer.strip()), worked, seconds, row.tokens)


class ShowTrace(msgspec.Struct):
    """`repaired` shows the latest revision in place of the original."""

    trace_id: str
    repaired: bool = False


@operation("GET", "/traces/{trace_id}")
def show_trace(workspace: Workspace, request: ShowTrace) -> dict[str, Any]:
    with workspace.database.read() as connection:
        row = find_row(connection, traces, request.trace_id, "trace")
        of_trace = (
            revisions.select().join(repairs, repairs.c.id == revisions.c.repair_id).where(revisions.c.seq == row.seq)
        )
        revised = connection.execute(of_trace.order_by(repairs.c.created_at)).all()
        original = connection.execute(select(bodies.c.body).where(bodies.c.seq == row.seq)).scalar_one()
        document = Unpacker(connection).document(revised[-1].body if request.repaired and revised else original)
        scores = scores_of(connection, [row.seq]).get(row.seq, [])
        decision = decisions(connection, [row])[row.seq]
        built_in = built_ins(connection, row)
        trace = read_trace(document)
        noted = select(annotations.c.document).where(annotations.c.seq == row.seq).order_by(annotations.c.position)
        notes = list(map(parse, connection.scalars(noted)))
    return _as_stored(row, document, scores) | {
        "status": trace.status,
        "source_type": trace.source_type,
        "created_at": timestamp(row.created_at),
        "quality": row.quality,
        "eval_verdict": decision,
        "eval_score": row.quality_avg,
        "built_in_scores": msgspec.to_builtins(built_in),
        "annotations": notes,
        "repairs": [{"batch_id": each.repair_id, "manifest_id": each.target_id} for each in revised],
    }


class ExportTraces(TraceFilter, kw_only=True):
    """With `repaired_to`, traces that were repaired to that manifest come in their repaired form."""

    repaired_to: str | None = None


@operation("GET", "/traces/export")
def export_traces(workspace: Workspace, request: ExportTraces) -> Iterator[dict[str, Any]]:
    """In order of arrival, in the form that import takes."""
    with workspace.database.read() as connection:
        target_id = find_manifest(connection, request.repaired_to).id if request.repaired_to else ""
        revised = (revisions.c.seq == traces.c.seq) & (revisions.c.target_id == target_id)
        query = _WITH_BODIES.add_columns(revisions.c.body.label("revised")).outerjoin(revisions, revised)
        unpacker = Unpacker(connection)
        for rows in in_batches(streamed(connection, query.where(*request.conditions()).order_by(traces.c.seq)), 500):
            scores = scores_of(connection, [row.seq for row in rows])
            for row in rows:
                yield _as_stored(row, unpacker.document(row.revised or row.body), scores.get(row.seq, []))


class TraceStats(msgspec.Struct):
    total: int
    by_status: dict[str, int]
    by_agent: dict[str, int]
    by_quality: dict[str, int]
    total_tokens: int
    total_cost_usd: float
    avg_latency_ms: float | None
    first_started_at: str | None
    last_started_at: str | None


@operation("GET", "/traces/stats")
def trace_stats(workspace: Workspace, request: TraceFilter) -> TraceStats:
    column = traces.c
    keys = column.status, column.agent_name, column.quality
    query = select(
        *keys,
        func.count().label("number"),
        func.sum(column.tokens).label("tokens"),
        func.sum(column.cost_usd).label("cost"),
        func.sum((column.ended_at - column.started_at) / 1000.0).label("millis"),
        func.min(column.started_at).label("first"),
        func.max(column.started_at).label("last"),
    )
    with workspace.database.read() as connection:
        rows = connection.execute(query.where(*request.conditions()).group_by(*keys)).all()

    def counted(position: int) -> dict[str, int]:
        counts: Counter[str] = Counter()
        for row in rows:
            counts[str(row[position] or "unscored")] += row.number
        return dict(sorted(counts.items()))

    total = sum(row.number for row in rows)
    return TraceStats(
        total,
        counted(0),
        counted(1),
        counted(2),
        int(sum(row.tokens for row in rows)),
        round(sum(row.cost for row in rows), 6),
        round(float(sum(row.millis for row in rows)) / total, 1) if rows else None,
        timestamp(min(row.first for row in rows)) if rows else None,
        timestamp(max(row.last for row in rows)) if rows else None,
    )


class PruneTraces(TraceFilter, kw_only=True):
    older_than_days: Days
    dry_run: bool = False

    def __post_init__(self) -> None:
        # An unset shell variable must not widen the choice to everything.
        for name in TraceFilter.__struct_fields__:
            if getattr(self, name) == "":
                raise ValueError(f"`{name}` is empty; give it a value, or leave it out to prune regardless of it")


class Pruned(msgspec.Struct):
    deleted_count: int
    dry_run: bool


@operation("POST", "/traces/prune", "admin")
def prune_traces(workspace: Workspace, request: PruneTraces) -> Pruned:
    """Their scores and repairs go with them. Datasets that were built from them stay as they are."""
    old = select(traces.c.seq).where(traces.c.started_at < days_ago(request.older_than_days), *request.conditions())
    with workspace.database.read() as connection:
        seqs = connection.scalars(old).all()
    if seqs and not request.dry_run:
        delete_traces(workspace.database, seqs)
    return Pruned(len(seqs), request.dry_run)
