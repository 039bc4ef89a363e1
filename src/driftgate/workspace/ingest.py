"""Taking in traces and spans. When an operation returns, what it accepted is on disk."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import msgspec
from sqlalchemy import Connection

from driftgate.agents.manifests import is_agent_name
from driftgate.agents.span_attributes import RawSpan
from driftgate.agents.spans import observed_manifest, seen_in, spans_in, trace_from
from driftgate.agents.traces import BadTrace
from driftgate.files.json_text import BadJson, encode, parse, plain
from driftgate.store.database import in_batches, present
from driftgate.store.held_spans import hold, take_held
from driftgate.store.tables import storable, traces
from driftgate.store.traces import CLASH, Batch, documents_by_id, link_of
from driftgate.workspace.base import Workspace, operation
from driftgate.workspace.manifests import register_in

_PER_TRANSACTION = 4000


class IngestTraces(msgspec.Struct):
    """A trace is an object, or its JSON as `msgspec.Raw`. `agent_name` is for traces that name no agent."""

    traces: list[Any]
    agent_name: str | None = None


class IngestSpans(msgspec.Struct):
    """Spans may come in any order, over any number of requests, and more than once."""

    spans: list[RawSpan]
    agent_name: str | None = None


class Refusal(msgspec.Struct):
    index: int
    error: str


class Ingested(msgspec.Struct):
    """`trace_ids` are of all that were accepted: the new ones, and the skipped ones that were stored already."""

    imported_count: int
    skipped_count: int
    error_count: int
    trace_ids: list[str]
    errors: list[Refusal]


def read_row(data: bytes) -> Any:
    try:
        if not data.isascii():
            data.decode()
        return parse(data)
    except UnicodeDecodeError:
        raise BadTrace("the row is not UTF-8; save the file as UTF-8") from None
    except BadJson as error:
        raise BadTrace(f"not valid JSON: {error}") from error


@operation("POST", "/traces/ingest", "ingest")
def ingest_traces(workspace: Workspace, request: IngestTraces) -> Ingested:
    """Stored ids are skipped. Bad traces are listed, and the rest are kept."""
    return store_traces(workspace, request)


def store_traces(workspace: Workspace, request: IngestTraces, *, refuse_clashes: bool = False) -> Ingested:
    """A large request is stored in several transactions, each while the next one's traces are being read."""
    accepted: dict[int, str] = {}
    clashes: set[str] = set()
    errors: list[Refusal] = []

    def read(rows: list[tuple[int, Any]]) -> Batch:
        batch = Batch(refuse_clashes=refuse_clashes)
        for index, document in rows:
            try:
                data = bytes(document) if type(document) is msgspec.Raw else None
                document = read_row(data) if data else document
                if request.agent_name and type(document) is dict and not document.get("agent_name"):
                    document, data = document | {"agent_name": request.agent_name}, None
                accepted[index] = batch.add(document, data)
            except BadTrace as error:
                errors.append(Refusal(index, str(error)))
        return batch

    def store(batch: Batch) -> int:
        with workspace.database.write() as connection:
            clashes.update(batch.clashes(connection) if refuse_clashes else ())
            return batch.store(connection)

    new, storing = 0, None
    with ThreadPoolExecutor(1) as writer:
        for batch in map(read, in_batches(enumerate(request.traces), _PER_TRANSACTION)):
            new += storing.result() if storing else 0
            storing = writer.submit(store, batch) if accepted else None
        new += storing.result() if storing else 0
    errors += [Refusal(index, CLASH) for index, trace_id in accepted.items() if trace_id in clashes]
    ids = [trace_id for trace_id in accepted.values() if trace_id not in clashes]
    return Ingested(new, len(ids) - new, len(errors), ids, errors)


@operation("POST", "/spans", "ingest")
def ingest_spans(workspace: Workspace, request: IngestSpans) -> Ingested:
    """Spans are only held while none of their trace has to do with a model, as with a health check's."""
    groups: dict[str, list[RawSpan]] = {}
    first_index: dict[str, int] = {}
    for index, span in enumerate(request.spans):
        groups.setdefault(trace_id := storable(span.trace_id), []).append(span)
        first_index.setdefault(trace_id, index)
    batch, accepted, errors, waiting = Batch(), [], [], {}
    with workspace.database.write() as connection:
        stored = documents_by_id(connection, present(connection, traces.c.id, groups))
        held, observer = take_held(connection, groups), _Observer(connection)
        for trace_id, group in groups.items():
            earlier = spans_in(stored[trace_id]) if trace_id in stored else held.get(trace_id, [])
            known = {span.id for span in earlier}
            spans = [*earlier, *(span for span in group if span.id not in known)]
            if trace_id in stored and (not earlier or len(spans) == len(earlier)):
                accepted.append(trace_id)
            elif any(span.is_of_an_agent for span in spans):
                try:
                    document = plain(trace_from(spans, request.agent_name))
                    # A late span must not turn a replay back into production.
                    accepted.append(batch.add(observer.cited(document, spans) | link_of(stored.get(trace_id, {}))))
                except BadTrace as error:
                    errors.append(Refusal(first_index[trace_id], str(error)))
            else:
                waiting[trace_id] = spans
        hold(connection, waiting)
        new = batch.store(connection, replace=True)
    return Ingested(new, len(accepted) - new, len(errors), accepted, errors)


class _Observer:
    """Keeps the tools and models that spans show, as observed manifests."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._ids: dict[bytes, str] = {}

    def cited(self, trace: dict[str, Any], spans: list[RawSpan]) -> dict[str, Any]:
        name = trace["agent_name"]
        if trace.get("manifest_id") or trace.get("source_type", "production") != "production":
            return trace
        tools, models = seen_in(spans)
        if not (tools or models) or not is_agent_name(name):
            return trace
        if (key := encode([name, tools, models])) not in self._ids:
            self._ids[key] = register_in(self._connection, plain(observed_manifest(name, tools, models)))[1].id
        return trace | {"manifest_id": self._ids[key]}
