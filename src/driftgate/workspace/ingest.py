"""Taking in traces and spans. When an operation returns, what it accepted is on disk."""

from typing import Any

import msgspec
from sqlalchemy import Connection

from driftgate.agents.manifests import is_agent_name
from driftgate.agents.span_attributes import RawSpan
from driftgate.agents.spans import observed_manifest, seen_in, spans_in, trace_from
from driftgate.agents.traces import BadTrace
from driftgate.files.json_text import encode, plain
from driftgate.store.tables import storable
from driftgate.store.traces import Batch, documents_by_id
from driftgate.workspace.base import Workspace, operation
from driftgate.workspace.manifests import register_in


class IngestTraces(msgspec.Struct):
    """`agent_name` is for traces that name no agent."""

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


@operation("POST", "/traces/import-bulk", "ingest")
def ingest_traces(workspace: Workspace, request: IngestTraces) -> Ingested:
    batch, accepted, errors, new = Batch(), [], [], 0
    for index, document in enumerate(request.traces):
        if request.agent_name and type(document) is dict and not document.get("agent_name"):
            document = document | {"agent_name": request.agent_name}
        try:
            accepted.append(batch.add(document))
        except BadTrace as error:
            errors.append(Refusal(index, str(error)))
    if accepted:
        with workspace.database.write() as connection:
            new = batch.store(connection)
    return Ingested(new, len(accepted) - new, len(errors), accepted, errors)


@operation("POST", "/spans", "ingest")
def ingest_spans(workspace: Workspace, request: IngestSpans) -> Ingested:
    """A trace in which no span has to do with a model, such as a health check's, is not kept."""
    groups: dict[str, list[tuple[int, RawSpan]]] = {}
    for index, span in enumerate(request.spans):
        groups.setdefault(storable(span.trace_id), []).append((index, span))
    batch, accepted, errors = Batch(), [], []
    with workspace.database.write() as connection:
        stored, observer = documents_by_id(connection, groups), _Observer(connection)
        for trace_id, group in groups.items():
            earlier = spans_in(stored[trace_id]) if trace_id in stored else []
            known = {span.id for span in earlier}
            spans = [*earlier, *(span for _, span in group if span.id not in known)]
            if trace_id in stored and (not earlier or len(spans) == len(earlier)):
                accepted.append(trace_id)
            elif any(span.kind for span in spans):
                try:
                    document = plain(trace_from(spans, request.agent_name))
                    accepted.append(batch.add(observer.cited(document, spans) | _link_of(stored.get(trace_id, {}))))
                except BadTrace as error:
                    errors.append(Refusal(group[0][0], str(error)))
        new = batch.store(connection, replace=True)
    return Ingested(new, len(accepted) - new, len(errors), accepted, errors)


def _link_of(stored: dict[str, Any]) -> dict[str, Any]:
    """A late span must not turn a replay back into production."""
    return {key: stored[key] for key in ("replay_of", "source_type", "manifest_id")} if "replay_of" in stored else {}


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
