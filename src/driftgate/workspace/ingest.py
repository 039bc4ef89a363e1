"""Taking in traces and spans. When an operation returns, what it accepted is on disk."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import msgspec

from driftgate.agents.span_attributes import RawSpan
from driftgate.agents.traces import BadTrace
from driftgate.files.json_text import BadJson, parse
from driftgate.store.database import in_batches
from driftgate.store.tables import storable
from driftgate.store.traces import CLASH, Batch
from driftgate.workspace.assembly import Assembly
from driftgate.workspace.base import Workspace, operation

_PER_TRANSACTION = 4000


class IngestTraces(msgspec.Struct):
    """A trace is an object, or its JSON as `msgspec.Raw`. `agent_name` is for traces that name no agent."""

    traces: list[Any]
    agent_name: str | None = None


class IngestSpans(msgspec.Struct):
    """Spans may come in any order, over any number of requests, and more than once. They hold only JSON's types."""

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
        batch = Batch(refuse_clashes=refuse_clashes, trust_sources=workspace.role != "ingest")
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
        try:
            with workspace.database.write() as connection:
                clashes.update(batch.clashes(connection) if refuse_clashes else ())
                return batch.store(connection)
        finally:
            batch.has_rows.set()

    new, storing = 0, None
    with ThreadPoolExecutor(1) as writer:
        for batch in map(read, in_batches(enumerate(request.traces), _PER_TRANSACTION)):
            new += storing.result() if storing else 0
            if storing := writer.submit(store, batch) if accepted else None:
                # Reading on at once would only take the interpreter from the writer, and delay the database's part.
                batch.has_rows.wait()
        new += storing.result() if storing else 0
    errors += [Refusal(index, CLASH) for index, trace_id in accepted.items() if trace_id in clashes]
    ids = [trace_id for trace_id in accepted.values() if trace_id not in clashes]
    return Ingested(new, len(ids) - new, len(errors), ids, errors)


@operation("POST", "/spans", "ingest")
def ingest_spans(workspace: Workspace, request: IngestSpans) -> Ingested:
    """Spans are only held while none of their trace has to do with a model, as with a health check's."""
    with workspace.database.read() as connection:
        assembly = Assembly(connection, request.spans, request.agent_name)
    with workspace.database.write() as connection:
        if not assembly.is_current(connection):
            assembly = Assembly(connection, request.spans, request.agent_name)
        new = assembly.store(connection)
    faults, accepted = dict(assembly.faults), assembly.accepted
    places = enumerate(storable(span.trace_id) for span in request.spans) if faults else ()
    errors = [Refusal(index, faults.pop(trace_id)) for index, trace_id in places if trace_id in faults]
    return Ingested(new, len(accepted) - new, len(errors), accepted, errors)
