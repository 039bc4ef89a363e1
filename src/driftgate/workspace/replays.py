"""Replay batches: choosing traces to run again, and judging what comes back. The agent is never run here."""

import asyncio
import uuid
from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import msgspec
from sqlalchemy import Connection, bindparam, select

from driftgate.agents.call_check import CallCheck
from driftgate.agents.calls import tool_calls
from driftgate.agents.grading import Verdict, output_faults
from driftgate.agents.manifests import Manifest
from driftgate.agents.messages import distinct_mentions, reply_in
from driftgate.agents.rows import history
from driftgate.agents.schemas import validator_for
from driftgate.agents.scores import Unit
from driftgate.agents.traces import BadTrace, Trace, days_ago, is_cut, now, read_trace, timestamp
from driftgate.errors import DriftgateError
from driftgate.files.json_text import encode
from driftgate.store.catalog import Catalog, find_manifest
from driftgate.store.database import Conflict, find_row, in_batches, insert_rows, newest_page, present
from driftgate.store.tables import replay_tasks, replays, shapes, traces
from driftgate.store.traces import Batch, documents_by_id
from driftgate.workspace.base import Days, Limit, Offset, Workspace, operation
from driftgate.workspace.compatibility import latest_two
from driftgate.workspace.evaluating import RunEvaluators, chosen_evaluators, score_traces
from driftgate.workspace.manifests import policy_of
from driftgate.workspace.spending import budget_for
from driftgate.workspace.survey import NOT_TESTS, Member, Survey

# Two scores this close are a tie.
_MARGIN = 0.1
_SLACK = 1e-9
_TRACE = traces.select().where(traces.c.id == bindparam("id"))
_SOURCE_ID = _TRACE.with_only_columns(shapes.c.source_id).join_from(traces, shapes, traces.c.shape_id == shapes.c.id)
_SAVE_TASK = replay_tasks.update().where(replay_tasks.c.id == bindparam("task_id"))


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
    replayability: Literal["fully_replayable", "partially_replayable", "not_replayable"]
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
    is_usable = bool(trace.input) and not trace.incomplete
    return ReplayTask(
        id=str(uuid.uuid4()),
        trace_id=member.row.id,
        task_input=TaskInput(trace.input if is_usable else None, trace.agent_name, earlier),
        replayability="not_replayable"
        if not is_usable
        else "partially_replayable"
        if is_partial
        else "fully_replayable",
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
    batch_id, agent_name = str(uuid.uuid4()), survey.new.snapshot.agent_name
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


class SubmitReplay(msgspec.Struct, kw_only=True):
    """The result is a stored trace's id, or the trace itself. A task that is done already stays as it is."""

    task_id: str
    status: Literal["completed", "failed", "skipped"]
    replayed_trace_id: str | None = None
    trace: dict[str, Any] | None = None
    error: str | None = None
    eval_score: Unit | None = None
    eval_verdict: Literal["pass", "fail", "keep"] | None = None


def _link(
    connection: Connection, catalog: Catalog, target_id: str, task: ReplayTask, request: SubmitReplay
) -> dict[str, Any] | None:
    """Store the replayed trace as a replay of the target, so that it no longer counts as production."""
    document = request.trace
    if document is None and request.replayed_trace_id:
        row = find_row(connection, traces, request.replayed_trace_id, "trace")
        document = documents_by_id(connection, [row.id])[row.id]
    if document is None:
        return None
    document = document | {"source_type": "eval_replay", "manifest_id": target_id, "replay_of": task.trace_id}
    batch = Batch()
    try:
        task.replayed_trace_id = batch.add(document)
    except BadTrace as error:
        request.error = f"the replayed trace cannot be stored: {error}"
        return None
    stored = request.trace is not None and present(connection, traces.c.id, [task.replayed_trace_id])
    taken = stored and documents_by_id(connection, stored)
    if task.replayed_trace_id == task.trace_id or (
        taken and taken[task.replayed_trace_id].get("replay_of") != task.trace_id
    ):
        raise Conflict("the replayed trace needs an id of its own")
    if document["agent_name"] != catalog.agent_name:
        raise Conflict(f"the replayed trace belongs to another agent, '{document['agent_name']}'")
    catalog.undo_activation_by(task.replayed_trace_id)
    batch.store(connection, replace=True)
    return document


def _garbled_tools(document: dict[str, Any], trace: Trace) -> set[str]:
    """Those whose arguments stand there whole, so that a call with none to read is the agent's fault."""
    written = [
        (mention.name, mention.holder.get(mention.key))
        for call in trace.llm_calls or ()
        for mention in distinct_mentions(reply_in(call.output))
    ]
    for call in trace.llm_calls or ():
        for record in call.tool_calls or ():
            # Under `raw`, an SDK hands on what it could not read.
            written.append((record.tool_name, record.args.get("raw") if type(record.args) is dict else record.args))
    for span in document.get("spans") or ():
        # Instrumentations write the argument of a tool that has only one as plain text.
        is_plain = "attributes" in span and not str(span.get("input_preview")).lstrip().startswith("{")
        if span["span_type"] == "tool" and not is_plain:
            written.append((span["name"], span.get("input_preview")))
    may_be_cut = trace.user_input is None
    return {name for name, given in written if given and given != "null" and not (may_be_cut and is_cut(given))}


def _source_of(connection: Connection, catalog: Catalog, batch: Any, task: ReplayTask) -> Manifest | None:
    """The manifest that the original ran under."""
    source_id = connection.scalar(_SOURCE_ID, {"id": task.trace_id}) or batch.source_manifest_id
    return catalog.get(source_id) if source_id else catalog.merged()


def _fault(document: dict[str, Any], source: Manifest | None, target: Manifest) -> str | None:
    trace = read_trace(document)
    if trace.status == "error" or not trace.answer.strip():
        return "the run ended in an error" if trace.status == "error" else "the answer is empty"
    if calls := tool_calls(trace):
        check = CallCheck(source or target, target)
        for call in calls:
            arguments = call.arguments(target.tools.get(call.name))
            if fault := check.fault(call.name, arguments):
                return fault
            if arguments is None and call.name in _garbled_tools(document, trace):
                return f"{call.name}: the arguments are not a JSON object"
    if trace.incomplete:
        return "part of the run was not recorded, so its calls cannot be checked"
    validator = None if trace.answer_is_cut else validator_for(target.output_schema)
    broken = output_faults(validator, trace.answer) if validator else []
    return f"the answer breaks the output contract: {broken[0]}" if broken else None


def _judge(task: ReplayTask, request: SubmitReplay, fault: str | None, original: Any, replayed: Any) -> None:
    was = original.quality_avg if original else None
    score = 0.0 if fault else 1.0 if replayed.quality_avg is None else replayed.quality_avg
    score = score if request.eval_score is None else request.eval_score
    if not fault and replayed.quality in ("fail", "review"):
        fault = "an evaluator failed it" if replayed.quality == "fail" else "an evaluator could not judge it"
    if not fault and was is not None and score < was - _MARGIN - _SLACK:
        fault = f"it scores {score:.2f}, and the original scored {was:.2f}"
    if not fault and request.eval_score is not None and score < 0.5:
        fault = f"it was given a score of {score:.2f}"
    passed = request.eval_verdict != "fail" if request.eval_verdict else fault is None
    task.eval_verdict, task.eval_score, task.reason = "pass" if passed else "fail", score, None if passed else fault
    is_better = task.original_verdict in ("replay", "drop") or (was is not None and score >= was + _MARGIN - _SLACK)
    was_judged = replayed is None or replayed.quality != "review"
    is_loss = not passed and was_judged and original and original.quality == "pass"
    task.outcome = "win" if passed and is_better else "loss" if is_loss else "tie"


@operation("POST", "/replay/tasks/{task_id}/submit")
def submit_replay(workspace: Workspace, request: SubmitReplay) -> ReplayTask:
    def row_of(connection: Connection, trace_id: str | None) -> Any:
        return connection.execute(_TRACE, {"id": trace_id}).first()

    def finished(connection: Connection) -> ReplayTask:
        task.status = request.status
        if task.status != "skipped":
            _judge(task, request, fault, row_of(connection, task.trace_id), row_of(connection, task.replayed_trace_id))
        connection.execute(_SAVE_TASK, {"task_id": task.id, "document": encode(task)})
        return task

    with workspace.database.write() as connection:
        row = find_row(connection, replay_tasks, request.task_id, "replay task")
        if (task := task_in(row.document)).status != "pending":
            return task
        batch = find_row(connection, replays, row.replay_id, "replay batch")
        catalog = Catalog(connection, batch.agent_name)
        trace = _link(connection, catalog, batch.target_manifest_id, task, request)
        source, target = _source_of(connection, catalog, batch, task), catalog.get(batch.target_manifest_id)
        fault = _fault(trace, source, target) if trace else "no trace came back"
        fault = request.error or ("the agent raised an error" if request.status == "failed" else fault)
        if fault or not chosen_evaluators(connection, batch.agent_name, RunEvaluators()):
            return finished(connection)
        replayed = row_of(connection, task.replayed_trace_id)
    # With no judge to ask this raises, and the task stays pending.
    asyncio.run(score_traces(workspace, [replayed.seq], RunEvaluators(), budget_for(workspace)))
    with workspace.database.write() as connection:
        return finished(connection)
