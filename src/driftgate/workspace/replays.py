"""Replay batches: choosing traces to run again. The agent is never run here."""

import uuid
from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import msgspec
from sqlalchemy import Connection, select

from driftgate.agents.grading import Verdict
from driftgate.agents.rows import history
from driftgate.agents.traces import Trace, days_ago, now, read_trace, timestamp
from driftgate.errors import DriftgateError
from driftgate.files.json_text import encode
from driftgate.store.catalog import Catalog, find_manifest
from driftgate.store.database import find_row, in_batches, insert_rows, newest_page
from driftgate.store.tables import replay_tasks, replays, shapes, traces
from driftgate.store.traces import documents_by_id
from driftgate.workspace.base import Days, Limit, Offset, Workspace, operation
from driftgate.workspace.compatibility import latest_two
from driftgate.workspace.policies import policy_of
from driftgate.workspace.survey import NOT_TESTS, Member, Survey

Replayability = Literal["fully_replayable", "partially_replayable", "not_replayable"]


class ReplayFilter(msgspec.Struct, forbid_unknown_fields=True):
    """How DecimalAI's API chooses traces."""

    eval_verdict: Verdict | list[Verdict] | None = None
    since_days: Days | None = None


class CreateReplay(msgspec.Struct, kw_only=True):
    """The manifests default to the agent's latest two, and the traces to those with one of `verdicts`."""

    agent_name: str | None = None
    source_manifest_id: str | None = None
    target_manifest_id: str | None = None
    trace_ids: list[str] = []
    verdicts: list[Verdict] = msgspec.field(default_factory=lambda: ["replay"])
    since_days: Days | None = None
    limit: Annotated[int, msgspec.Meta(ge=1)] | None = None
    trace_filter: ReplayFilter | None = None

    def __post_init__(self) -> None:
        if given := self.trace_filter:
            verdicts = given.eval_verdict or self.verdicts
            self.verdicts = verdicts if isinstance(verdicts, list) else [verdicts]
            self.since_days = self.since_days if given.since_days is None else given.since_days


class TaskInput(msgspec.Struct):
    user_input: str | None
    agent_name: str
    history: list[dict[str, Any]] = []


class ReplayTask(msgspec.Struct, kw_only=True):
    id: str
    trace_id: str
    status: Literal["pending", "completed", "failed", "skipped"] = "pending"
    task_input: TaskInput
    replayability: Replayability
    original_verdict: Verdict
    replayed_trace_id: str | None = None
    eval_verdict: Literal["pass", "fail"] | None = None
    eval_score: float | None = None
    outcome: Literal["win", "loss", "tie"] | None = None
    reason: str | None = None


class ReplayBatch(msgspec.Struct, kw_only=True):
    id: str
    batch_id: str
    agent_name: str
    source_manifest_id: str | None
    target_manifest_id: str
    created_at: str
    status: Literal["pending", "running", "completed"]
    total: int
    pending: int
    completed: int
    skipped: int
    # Of the agent's errors and the failing results together.
    failed: int
    passed: int
    tasks: list[ReplayTask]


task_in = msgspec.json.Decoder(ReplayTask).decode


def replay_survey(connection: Connection, request: CreateReplay) -> Survey:
    named = request.target_manifest_id or request.source_manifest_id
    agent_name = request.agent_name or (named and find_manifest(connection, named).agent_name)
    if not agent_name:
        raise DriftgateError("say what to replay: --agent-name, or --target-manifest-id")
    catalog = Catalog(connection, agent_name)
    if not catalog.rows:
        raise DriftgateError(f"'{agent_name}' has no manifest to replay against; `manifests register` adds one")
    only = catalog.get(next(reversed(catalog.rows)))
    old, new = latest_two(catalog) or (only, only)
    old = catalog.find(request.source_manifest_id) if request.source_manifest_id else old
    new = catalog.find(request.target_manifest_id) if request.target_manifest_id else new
    return Survey(connection, catalog, old, new, policy_of(connection, agent_name))


def _earlier_turns(connection: Connection, row: Any) -> list[dict[str, Any]]:
    same_session = traces.c.session_id == row.session_id, traces.c.agent_name == row.agent_name
    query = select(traces.c.id).where(*same_session, traces.c.started_at < row.started_at)
    ids = connection.scalars(query.order_by(traces.c.started_at)).all()
    documents = documents_by_id(connection, ids)
    turns = [read_trace(documents[trace_id]) for trace_id in ids]
    return [
        {"role": role, "content": text}
        for turn in turns
        if not turn.parent_trace_id
        for role, text in (("user", turn.input), ("assistant", turn.answer))
        if text
    ]


def history_of(connection: Connection, row: Any, trace: Trace) -> list[dict[str, Any]]:
    return history(trace) or (_earlier_turns(connection, row) if row.session_id else [])


def new_task(connection: Connection, survey: Survey, member: Member) -> ReplayTask:
    trace = read_trace(survey.unpacker.document(member.row.body))
    earlier = history_of(connection, member.row, trace)
    retrieves = any(span.span_type == "retrieval" for span in trace.spans or ())
    is_partial = trace.input_is_cut or retrieves or earlier or trace.turn_index
    replayability: Replayability = "partially_replayable" if is_partial else "fully_replayable"
    is_usable = bool(trace.input) and not trace.incomplete
    return ReplayTask(
        id=str(uuid.uuid4()),
        trace_id=member.row.id,
        task_input=TaskInput(trace.input if is_usable else None, trace.agent_name, earlier),
        replayability=replayability if is_usable else "not_replayable",
        original_verdict=member.graded.verdict,
    )


def chosen_members(connection: Connection, survey: Survey, request: CreateReplay) -> Iterator[Member]:
    if request.trace_ids:
        rows = {row.seq: row for row in (find_row(connection, traces, each, "trace") for each in request.trace_ids)}
        for row in rows.values():
            if row.agent_name != survey.new.snapshot.agent_name:
                raise DriftgateError(f"trace {row.id} belongs to another agent, '{row.agent_name}'")
        return (member for seqs in in_batches(rows, 500) for member in survey.members_at(seqs, with_body=True))
    survey.only_shapes(NOT_TESTS, shapes.c.source_type != "eval_replay")
    if request.source_manifest_id:
        survey.only_shapes((shapes.c.source_id == survey.old.id) | shapes.c.source_id.is_(None))
    if request.since_days is not None:
        survey.only_traces(traces.c.started_at >= days_ago(request.since_days))
    return survey.graded_so(lambda graded: graded.verdict in request.verdicts, with_body=True)


@operation("POST", "/replay/batches")
def create_replay(workspace: Workspace, request: CreateReplay) -> ReplayBatch:
    tasks = []
    with workspace.database.read() as connection:
        survey = replay_survey(connection, request)
        for member in chosen_members(connection, survey, request):
            tasks.append(new_task(connection, survey, member))
            if len(tasks) == request.limit:
                break
    if not tasks:
        verdicts = " or ".join(request.verdicts)
        raise DriftgateError(f"no trace has the verdict {verdicts}, so there is nothing to replay; see --verdict")
    batch_id = str(uuid.uuid4())
    agent_name = survey.new.snapshot.agent_name
    with workspace.database.write() as connection:
        pair = {"source_manifest_id": survey.old.id or None, "target_manifest_id": survey.new.id}
        connection.execute(replays.insert().values(id=batch_id, agent_name=agent_name, created_at=now(), **pair))
        insert_rows(connection, replay_tasks, [(task.id, batch_id, at, encode(task)) for at, task in enumerate(tasks)])
    return workspace.call(show_replay, ReplayId(batch_id))


class ReplayId(msgspec.Struct):
    batch_id: str


@operation("GET", "/replay/batches/{batch_id}")
def show_replay(workspace: Workspace, request: ReplayId) -> ReplayBatch:
    with workspace.database.read() as connection:
        return _batch(connection, find_row(connection, replays, request.batch_id, "replay batch"))


def _batch(connection: Connection, row: Any) -> ReplayBatch:
    query = select(replay_tasks.c.document).where(replay_tasks.c.replay_id == row.id)
    tasks = [task_in(document) for document in connection.scalars(query.order_by(replay_tasks.c.position))]
    statuses, verdicts = Counter(task.status for task in tasks), Counter(task.eval_verdict for task in tasks)
    return ReplayBatch(
        id=row.id,
        batch_id=row.id,
        agent_name=row.agent_name,
        source_manifest_id=row.source_manifest_id,
        target_manifest_id=row.target_manifest_id,
        created_at=timestamp(row.created_at),
        status="completed" if not statuses["pending"] else "pending" if len(statuses) == 1 else "running",
        total=len(tasks),
        pending=statuses["pending"],
        completed=statuses["completed"],
        skipped=statuses["skipped"],
        failed=verdicts["fail"],
        passed=verdicts["pass"],
        tasks=tasks,
    )


class ListReplays(msgspec.Struct):
    agent_name: str | None = None
    limit: Limit = 20
    offset: Offset = 0


class ReplayList(msgspec.Struct):
    batches: list[ReplayBatch]
    total: int


@operation("GET", "/replay/batches")
def list_replays(workspace: Workspace, request: ListReplays) -> ReplayList:
    """Newest first, with their counts but not their tasks."""
    wanted = [replays.c.agent_name == request.agent_name] if request.agent_name else []
    with workspace.database.read() as connection:
        rows, total = newest_page(connection, replays, wanted, request.limit, request.offset)
        return ReplayList([msgspec.structs.replace(_batch(connection, row), tasks=[]) for row in rows], total)


class TaskId(msgspec.Struct):
    task_id: str


@operation("GET", "/replay/tasks/{task_id}")
def show_task(workspace: Workspace, request: TaskId) -> ReplayTask:
    with workspace.database.read() as connection:
        return task_in(find_row(connection, replay_tasks, request.task_id, "replay task").document)
