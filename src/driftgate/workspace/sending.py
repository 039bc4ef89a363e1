"""The ways in which DecimalAI's client sends traces. Unlike an import, they tell a repeat from a clash of ids."""

from typing import Any

import msgspec

from driftgate.agents.traces import read_trace
from driftgate.errors import DriftgateError
from driftgate.store.database import Conflict
from driftgate.store.traces import CLASH
from driftgate.workspace.base import Workspace, operation
from driftgate.workspace.ingest import Ingested, IngestTraces, Refusal, store_traces


class SendTrace(msgspec.Struct):
    trace: dict[str, Any]


class TraceSent(msgspec.Struct):
    id: str
    trace_id: str
    agent_name: str
    spans: int
    llm_calls: int
    status: str = "ok"


@operation("POST", "/traces", "ingest", body="trace")
def send_trace(workspace: Workspace, request: SendTrace) -> TraceSent:
    """Safe to repeat. Other content under a stored id is refused."""
    done = store_traces(workspace, IngestTraces([request.trace]), refuse_clashes=True)
    if done.errors:
        why = done.errors[0].error
        raise Conflict(why) if why == CLASH else DriftgateError(why)
    trace = read_trace(request.trace)
    trace_id = done.trace_ids[0]
    return TraceSent(trace_id, trace_id, trace.agent_name, len(trace.spans or ()), len(trace.llm_calls or ()))


class BatchSent(msgspec.Struct):
    count: int
    trace_ids: list[str]
    errors: list[Refusal]


@operation("POST", "/traces/batch", "ingest", body="traces")
def send_traces(workspace: Workspace, request: IngestTraces) -> BatchSent:
    """Bad traces are listed, and the rest are kept."""
    done = store_traces(workspace, request, refuse_clashes=True)
    return BatchSent(len(done.trace_ids), done.trace_ids, done.errors)


@operation("POST", "/traces/import-bulk", "ingest")
def import_traces(workspace: Workspace, request: IngestTraces) -> Ingested:
    """Stored ids are skipped. It is an error if no trace is good."""
    done = store_traces(workspace, request)
    if done.errors and not done.trace_ids:
        raise DriftgateError(f"no trace could be imported; the first: {done.errors[0].error}")
    return done
