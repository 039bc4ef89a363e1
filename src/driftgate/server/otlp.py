"""OTLP over HTTP, at `/v1/traces`."""

from collections.abc import Callable
from functools import partial
from typing import Any

from google.protobuf.json_format import MessageToDict
from google.rpc.status_pb2 import Status
from litestar import Response, post
from litestar.handlers import HTTPRouteHandler
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from driftgate.agents.otlp import otlp_spans
from driftgate.agents.otlp_protobuf import protobuf_spans
from driftgate.agents.span_attributes import RawSpan
from driftgate.agents.traces import BadTrace
from driftgate.server.desk import Call, Desk, json_reply
from driftgate.server.refusals import as_refusal, refusal
from driftgate.server.request_bodies import json_in
from driftgate.workspace.ingest import IngestSpans, ingest_spans

OTLP_PATH = "/v1/traces"
PROTOBUF = "application/x-protobuf"


def otlp_route(desk: Desk) -> HTTPRouteHandler:
    def answer(call: Call, body: Callable[[], bytes]) -> Response[bytes]:
        read = _read(call.content_type[0].lower(), body())
        spans = [span for span in read if isinstance(span, RawSpan)]
        errors = desk.workspace.call(ingest_spans, IngestSpans(spans)).errors if spans else []
        refused = {spans[each.index].trace_id for each in errors}
        rejected = len(read) - sum(span.trace_id not in refused for span in spans)
        desk.metrics.count_spans(len(read) - rejected, rejected)
        call.state.refused = rejected
        reply = ExportTraceServiceResponse()
        if faults := [str(fault) for fault in read if isinstance(fault, BadTrace)] + [each.error for each in errors]:
            reply.partial_success.rejected_spans, reply.partial_success.error_message = rejected, faults[0]
        return _reply(call, reply)

    @post(OTLP_PATH, name="otlp", exception_handlers={Exception: _error_reply})
    async def export(request: Call) -> Response[bytes]:
        return await desk.serve(request, "ingest", partial(answer, request))

    return export


def _read(content_type: str, body: bytes) -> list[RawSpan | BadTrace]:
    if content_type == PROTOBUF:
        try:
            return list(protobuf_spans(body))
        except BadTrace as error:
            raise refusal(400, str(error)) from error
    if content_type != "application/json":
        raise refusal(415, f"send {PROTOBUF} or application/json")
    document = json_in(body or b"{}")
    groups = (document.get("resourceSpans") or []) if isinstance(document, dict) else None
    if not isinstance(groups, list):
        raise refusal(400, "not OTLP: expected an object with a list `resourceSpans`")
    if "resource_spans" in document:
        raise refusal(400, "not OTLP: in JSON the keys are in lowerCamelCase, such as `resourceSpans`")
    return [span for group in groups for span in otlp_spans(group)]


def _reply(call: Call, message: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response[bytes]:
    """In the type that was received."""
    if call.content_type[0].lower() == PROTOBUF:
        return Response(message.SerializeToString(), status_code=status, media_type=PROTOBUF, headers=headers)
    return json_reply(MessageToDict(message), status, headers)


def _error_reply(call: Call, error: Exception) -> Response[bytes]:
    told = as_refusal(error)
    return _reply(call, Status(message=told.detail), told.status_code, told.headers)
