"""Spans from OTLP's JSON encoding."""

from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from driftgate.agents.span_attributes import RawSpan
from driftgate.agents.traces import BadTrace
from driftgate.contracts.under_test import SOURCE_TYPE


class _Pair(msgspec.Struct):
    key: str
    value: dict[str, Any] | None = None


class _Attributed(msgspec.Struct, rename="camel"):
    attributes: list[_Pair] | None = None

    def values(self) -> dict[str, Any]:
        return {pair.key: _value(pair.value) for pair in self.attributes or ()}


class _Status(msgspec.Struct):
    code: int | str = 0
    message: str = ""


class _Span(_Attributed):
    trace_id: str = ""
    span_id: str = ""
    parent_span_id: str | None = None
    name: str = ""
    start_time_unix_nano: int = 0
    end_time_unix_nano: int = 0
    status: _Status | None = None
    events: list[_Attributed] | None = None
    dropped_attributes_count: int = 0


class _Scoped(msgspec.Struct):
    scope: dict[str, Any] | None = None
    spans: list[Any] = []


class _ResourceSpans(msgspec.Struct, rename="camel"):
    resource: _Attributed | None = None
    scope_spans: list[_Scoped] = []


def _value(written: dict[str, Any] | None) -> Any:
    kind, value = next(iter((written or {}).items()), ("", None))
    if kind == "intValue":
        return msgspec.convert(value, int, strict=False)
    if kind == "arrayValue":
        return [_value(item) for item in msgspec.convert(value, dict[str, list[dict[str, Any]]]).get("values", [])]
    if kind == "kvlistValue":
        return _Attributed(msgspec.convert(value, dict[str, list[_Pair]]).get("values")).values()
    return value


def hex_id(text: str, digits: int, field: str) -> str:
    if len(text) != digits or text.strip("0123456789abcdefABCDEF") or not text.strip("0"):
        raise BadTrace(f"{field}: '{text[:50]}' is not {digits} hex digits")
    return text.lower()


def with_events(attributes: dict[str, Any], events: list[dict[str, Any]]) -> dict[str, Any]:
    """Messages may be attributes of an event in place of the span's."""
    return {key: value for event in events for key, value in event.items() if key.startswith("gen_ai.")} | attributes


def sender_of(resource: dict[str, Any]) -> Any:
    """Whose the spans are, unless one of them names an agent."""
    return resource.get("gen_ai.agent.name") or resource.get("service.name")


def marking(read: Callable[..., RawSpan], resource: dict[str, Any]) -> Callable[..., RawSpan]:
    """`read`, giving its spans their resource's source type if that has one."""

    def marked(*written: Any) -> RawSpan:
        span = read(*written)
        span.attributes.setdefault(SOURCE_TYPE, resource[SOURCE_TYPE])
        return span

    return marked if SOURCE_TYPE in resource else read


def otlp_spans(resource_spans: Any) -> Iterator[RawSpan | BadTrace]:
    """Of one item of `resourceSpans`. A span that cannot be read comes as its fault."""
    try:
        group = msgspec.convert(resource_spans, _ResourceSpans)
        resource = group.resource.values() if group.resource else {}
    except msgspec.ValidationError as error:
        yield BadTrace(f"not OTLP: {error}")
        return
    service, read = sender_of(resource), marking(_span, resource)
    for scoped in group.scope_spans:
        for written in scoped.spans:
            try:
                yield read(msgspec.convert(written, _Span, strict=False), service, (scoped.scope or {}).get("name"))
            except (msgspec.ValidationError, BadTrace) as error:
                yield BadTrace(f"not an OTLP span: {error}")


def _span(span: _Span, service: Any, scope: Any) -> RawSpan:
    if not all(0 <= time < 2**64 for time in (span.start_time_unix_nano, span.end_time_unix_nano)):
        raise BadTrace("its times are out of range")
    status = span.status or _Status()
    parent = (span.parent_span_id or "").strip("0") and span.parent_span_id
    return RawSpan(
        trace_id=hex_id(span.trace_id, 32, "traceId"),
        id=hex_id(span.span_id, 16, "spanId"),
        parent_id=hex_id(parent, 16, "parentSpanId") if parent else None,
        name=span.name,
        started_at=span.start_time_unix_nano // 1000,
        ended_at=span.end_time_unix_nano // 1000,
        error=status.message if status.code in (2, "STATUS_CODE_ERROR") else None,
        attributes=with_events(span.values(), [event.values() for event in span.events or ()]),
        service=service and str(service),
        scope=scope and str(scope),
        lost_attributes=span.dropped_attributes_count > 0,
    )
