"""Taking in the result of a replay, and judging it against its original."""

import asyncio
from typing import Any, Literal

import msgspec
from sqlalchemy import Connection, bindparam

from driftgate.agents.call_check import CallCheck
from driftgate.agents.calls import tool_calls
from driftgate.agents.grading import output_faults
from driftgate.agents.manifests import Manifest
from driftgate.agents.messages import distinct_mentions, reply_in
from driftgate.agents.schemas import validator_for
from driftgate.agents.scores import Unit
from driftgate.agents.traces import BadTrace, Trace, is_cut, read_trace
from driftgate.files.json_text import encode
from driftgate.store.catalog import Catalog
from driftgate.store.database import Conflict, find_row, present
from driftgate.store.tables import replay_tasks, replays, shapes, traces
from driftgate.store.traces import Batch, documents_by_id
from driftgate.workspace.base import Workspace, operation
from driftgate.workspace.evaluating import RunEvaluators, chosen_evaluators, score_traces
from driftgate.workspace.replays import ReplayTask, task_in
from driftgate.workspace.spending import budget_for

# Two scores this close are a tie.
_MARGIN = 0.1
_SLACK = 1e-9
_TRACE = traces.select().where(traces.c.id == bindparam("id"))
_SOURCE_ID = _TRACE.with_only_columns(shapes.c.source_id).join_from(traces, shapes, traces.c.shape_id == shapes.c.id)
_SAVE_TASK = replay_tasks.update().where(replay_tasks.c.id == bindparam("task_id"))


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
    task.eval_verdict = "pass" if passed else "fail"
    task.eval_score = score
    task.reason = None if passed else fault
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
        source = _source_of(connection, catalog, batch, task)
        target = catalog.get(batch.target_manifest_id)
        fault = _fault(trace, source, target) if trace else "no trace came back"
        fault = request.error or ("the agent raised an error" if request.status == "failed" else fault)
        if fault or not chosen_evaluators(connection, batch.agent_name, RunEvaluators()):
            return finished(connection)
        replayed = row_of(connection, task.replayed_trace_id)
    # With no judge to ask this raises, and the task stays pending.
    asyncio.run(score_traces(workspace, [replayed.seq], RunEvaluators(), budget_for(workspace)))
    with workspace.database.write() as connection:
        return finished(connection)
