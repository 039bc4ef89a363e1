"""Spans from OTLP's protobuf encoding."""

import base64
from collections.abc import Iterable, Iterator
from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from driftgate.agents.otlp import hex_id, marking, sender_of, with_events
from driftgate.agents.span_attributes import RawSpan
from driftgate.agents.traces import BadTrace

_ERROR = 2


def protobuf_spans(data: bytes) -> Iterator[RawSpan | BadTrace]:
    """A span that cannot be read comes as its fault."""
    try:
        request = ExportTraceServiceRequest.FromString(data)
    except DecodeError as error:
        raise BadTrace(f"not OTLP: {error}") from error
    for group in request.resource_spans:
        resource = _values(group.resource.attributes)
        service, read = sender_of(resource), marking(_span, resource)
        for scoped in group.scope_spans:
            scope = scoped.scope.name or None
            for span in scoped.spans:
                try:
                    yield read(span, str(service) if service else None, scope)
                except BadTrace as error:
                    yield BadTrace(f"not an OTLP span: {error}")


def _span(span: Any, service: str | None, scope: str | None) -> RawSpan:
    attributes = _values(span.attributes)
    parent = span.parent_span_id
    status = span.status
    return RawSpan(
        trace_id=hex_id(span.trace_id.hex(), 32, "trace_id"),
        id=hex_id(span.span_id.hex(), 16, "span_id"),
        parent_id=hex_id(parent.hex(), 16, "parent_span_id") if any(parent) else None,
        name=span.name,
        started_at=span.start_time_unix_nano // 1000,
        ended_at=span.end_time_unix_nano // 1000,
        error=status.message if status.code == _ERROR else None,
        attributes=with_events(attributes, [_values(e.attributes) for e in span.events]) if span.events else attributes,
        service=service,
        scope=scope,
        lost_attributes=span.dropped_attributes_count > 0,
    )


def _values(pairs: Iterable[Any]) -> dict[str, Any]:
    return {pair.key: (value := pair.value).string_value or _value(value) for pair in pairs}


def _value(value: Any) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_value(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return _values(value.kvlist_value.values)
    if kind == "bytes_value":
        return base64.b64encode(value.bytes_value).decode()
    return getattr(value, kind) if kind else None
