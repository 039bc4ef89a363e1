"""Turning traces into a contract's cases."""

from typing import Annotated, Any, Literal

import msgspec
from sqlalchemy import Connection, select

from driftgate.agents.calls import tool_calls
from driftgate.agents.masking import Masker
from driftgate.agents.traces import days_ago, read_trace
from driftgate.errors import DriftgateError
from driftgate.store.database import in_batches, insert_rows, present
from driftgate.store.tables import shapes, storable, test_cases, traces
from driftgate.store.traces import documents_by_id
from driftgate.workspace.base import Days, Workspace, operation
from driftgate.workspace.regression import RegressionCheck, check_survey
from driftgate.workspace.replays import history_of
from driftgate.workspace.survey import AFFECTED


class CasesFromTraces(msgspec.Struct, kw_only=True):
    """`affected` needs the candidate, as a regression check does, and means an impact of medium or high."""

    agent_name: str
    which: Literal["all", "failing", "affected"] = "all"
    candidate_manifest_id: str | None = None
    candidate: dict[str, Any] | None = None
    since_days: Days = 1_000_000
    limit: Annotated[int, msgspec.Meta(ge=1, le=100_000)] = 200
    keep_personal_data: bool = False


class TraceCases(msgspec.Struct):
    """`cases` are rows of a cases file, newest first. Once they are saved, pass `trace_ids` to `mark_test_cases`."""

    cases: list[dict[str, Any]] = []
    trace_ids: list[str] = []
    left_out: dict[str, int] = {}
    masked: dict[str, int] = {}


def _seqs(connection: Connection, request: CasesFromTraces) -> list[int]:
    if request.which == "affected":
        check = RegressionCheck(
            agent_name=request.agent_name,
            candidate_manifest_id=request.candidate_manifest_id,
            candidate=request.candidate,
            trace_window_days=request.since_days,
        )
        if (survey := check_survey(connection, check)[1]) is None:
            raise DriftgateError(f"'{request.agent_name}' has no earlier manifest, so no trace is affected")
        return [member.row.seq for member in survey.graded_so(lambda graded: graded.impact in AFFECTED)][::-1]
    real = shapes.c.agent_name == request.agent_name, shapes.c.source_type.not_in(("evaluation", "test", "eval_replay"))
    query = select(traces.c.seq).where(traces.c.shape_id.in_(select(shapes.c.id).where(*real)))
    query = query.where(traces.c.started_at >= days_ago(request.since_days))
    query = query.where(traces.c.quality == "fail") if request.which == "failing" else query
    return list(connection.scalars(query.order_by(traces.c.started_at.desc(), traces.c.id)))


@operation("POST", "/agents/{agent_name}/cases")
def cases_from_traces(workspace: Workspace, request: CasesFromTraces) -> TraceCases:
    """A later turn's input is its chat messages. A failing trace's answer is not made the `expected` one."""
    found, masker, seen = TraceCases(), Masker(), set()
    with workspace.database.read() as connection:
        for seqs in in_batches(_seqs(connection, request), 200):
            rows = {row.seq: row for row in connection.execute(traces.select().where(traces.c.seq.in_(seqs)))}
            documents = documents_by_id(connection, [row.id for row in rows.values()])
            for row in map(rows.__getitem__, seqs):
                trace = read_trace(documents[row.id])
                earlier = history_of(connection, row, trace)
                given = [*earlier, {"role": "user", "content": trace.input}] if earlier else trace.input
                is_usable = trace.input.strip() and not trace.input_is_cut and not trace.incomplete
                if is_usable:
                    # A duplicate would give the test away as surely as the trace that it repeats.
                    found.trace_ids.append(row.id)
                if not is_usable or str(given) in seen:
                    reason = "duplicate" if is_usable else "no_whole_input"
                    found.left_out[reason] = found.left_out.get(reason, 0) + 1
                    continue
                seen.add(str(given))
                is_trusted = row.quality != "fail" and not trace.answer_is_cut
                said = {"input": given} | ({"expected": trace.answer} if is_trusted else {})
                if not request.keep_personal_data:
                    said = masker.row(said, clues=[call.args for call in tool_calls(trace)])
                found.cases.append(
                    {"id": f"trace-{row.id}", **said, "tags": ["trace"], "metadata": {"trace_id": row.id}}
                )
                if len(found.cases) == request.limit:
                    break
            if len(found.cases) == request.limit:
                break
    found.masked = dict(masker.counts)
    return found


class MarkTestCases(msgspec.Struct):
    trace_ids: list[str]


class Marked(msgspec.Struct):
    marked_count: int


@operation("POST", "/traces/test-cases")
def mark_test_cases(workspace: Workspace, request: MarkTestCases) -> Marked:
    """From now on these traces, and replays of them, stay out of datasets."""
    ids = {storable(trace_id) for trace_id in request.trace_ids}
    with workspace.database.write() as connection:
        new = ids - present(connection, test_cases.c.trace_id, ids)
        insert_rows(connection, test_cases, [(trace_id,) for trace_id in new])
    return Marked(len(new))
