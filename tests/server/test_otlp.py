"""OTLP over HTTP."""

import gzip
import json
import os
import random
import uuid

import pytest
from google.rpc.status_pb2 import Status
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from server_kit import serving

import driftgate

PROTOBUF = "application/x-protobuf"
CHAT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m", "gen_ai.usage.input_tokens": 100}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("store")) as served:
        yield served


def post(served, body, kind="application/json; charset=utf-8", **headers):
    data = body if isinstance(body, bytes) else json.dumps(body)
    return served.http.post(f"{served.url}/v1/traces", data, headers={"Content-Type": kind} | headers)


def span(trace_id, number, parent, attributes):
    pairs = [
        {"key": key, "value": {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}}
        for key, value in attributes.items()
    ]
    ids = {"traceId": trace_id.upper(), "spanId": f"{number:016x}", "parentSpanId": f"{parent:016x}" if parent else ""}
    return ids | {"startTimeUnixNano": str(number * 1000), "endTimeUnixNano": 10**9, "name": "s", "attributes": pairs}


def request(*spans):
    resource = {"attributes": [{"key": "service.name", "value": {"stringValue": "shop"}}]}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": list(spans)}], "future": 1}]}


@pytest.mark.parametrize("compression", list(Compression))
def test_the_real_exporter_delivers(served, compression):
    headers = {"Authorization": f"Bearer {served.keys['ingest']}"}
    provider = TracerProvider(resource=Resource({"service.name": "shop"}), shutdown_on_exit=False)
    exporter = OTLPSpanExporter(f"{served.url}/v1/traces", headers=headers, compression=compression)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    tracer, odd = provider.get_tracer("app"), {"list": [1.5, 2.5], "flag": False, "empty": "", "nul": "a\0b"}
    with tracer.start_as_current_span("run", attributes={"gen_ai.agent.name": "helper"} | odd) as named:
        tracer.start_span("chat", attributes=CHAT).end()
    with tracer.start_as_current_span("chat", attributes=CHAT) as plain:
        pass
    provider.shutdown()
    first, second = (served.api("GET", f"/traces/{each.context.trace_id:032x}") for each in (named, plain))
    assert (first["agent_name"], first["incomplete"], second["agent_name"]) == ("helper", False, "shop")
    assert first["spans"][0]["attributes"].items() >= odd.items()
    assert [call["input_tokens"] for call in first["llm_calls"]] == [100]


def test_an_app_under_test_marks_what_its_own_exporter_sends(served, monkeypatch):
    def app(question):
        provider = TracerProvider(shutdown_on_exit=False)
        exporter = OTLPSpanExporter(f"{served.url}/v1/traces", headers={"Authorization": f"Bearer {key}"})
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        provider.get_tracer("app").start_span("chat", attributes=CHAT).end()
        provider.shutdown()
        return "a"

    key, own = served.keys["ingest"], "gen_ai.agent.name=tested"
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", own)
    driftgate.test({"evaluators": ["equals"], "cases": [{"input": "q", "expected": "a"}]}, backend=app)
    assert os.environ["OTEL_RESOURCE_ATTRIBUTES"] == own
    body = request(span(uuid.uuid4().hex, 1, 0, CHAT | {"gen_ai.agent.name": "tested"}))
    mark = {"key": "driftgate.trace.source_type", "value": {"stringValue": "development"}}
    body["resourceSpans"][0]["resource"]["attributes"].append(mark)
    post(served, body)
    listed = served.api("GET", "/traces", agent_name="tested")["traces"]
    assert [each["source_type"] for each in listed] == ["development", "evaluation"]


@settings(max_examples=12)
@given(st.integers())
def test_spans_in_any_order_split_and_repeated_make_one_trace(served, seed):
    rng, trace_id = random.Random(seed), uuid.uuid4().hex
    spans = [span(trace_id, 1, 0, {"http.route": "/ask"}), span(trace_id, 2, 1, {"db.system": "sqlite"})]
    spans += [span(trace_id, 3, 1, CHAT), span(trace_id, 4, 1, CHAT)]
    sent = rng.sample(spans + rng.choices(spans, k=2), 6)
    while sent:
        count = rng.randint(1, 3)
        body = gzip.compress(json.dumps(request(*sent[:count])).encode())
        assert post(served, body, **{"Content-Encoding": "gzip"}).json() == {}
        del sent[:count]
    trace = served.api("GET", f"/traces/{trace_id}")
    assert ([int(each["id"]) for each in trace["spans"]], len(trace["llm_calls"])) == ([1, 2, 3, 4], 2)
    assert trace["incomplete"] is False


def test_a_service_that_only_stood_in_for_the_agent_is_not_listed(served):
    for each in (span("12" * 16, 2, 1, CHAT), span("12" * 16, 1, 0, {"gen_ai.agent.name": "late"})):
        post(served, json.dumps(request(each)).replace("shop", "stand-in").encode())
    post(served, json.dumps(request(span("34" * 16, 1, 0, CHAT))).replace("service.name", "gen_ai.agent.name").encode())
    assert served.api("GET", f"/traces/{'34' * 16}")["agent_name"] == "shop"
    assert {"late", "stand-in"} & {each["agent_name"] for each in served.api("GET", "/agents")["agents"]} == {"late"}


def test_a_key_of_the_server_is_never_stored_in_a_trace(served):
    key = served.new_key("admin").key
    post(served, request(span("56" * 16, 1, 0, CHAT | {"env": f"KEY={key}"})), Authorization=f"Bearer {key}")
    assert served.api("GET", f"/traces/{'56' * 16}")["spans"][0]["attributes"]["env"] == "KEY=[REDACTED]"


def test_a_trace_with_no_model_or_tool_is_not_listed(served):
    assert post(served, request(span("cd" * 16, 1, 0, {"http.route": "/health"}))).json() == {}
    served.api("GET", f"/traces/{'cd' * 16}", status=404)


def test_bad_spans_are_counted_and_the_rest_kept(served):
    reply = post(served, request(span("00" * 16, 1, 0, CHAT), span("ab" * 16, 1, 0, CHAT))).json()
    assert (reply["partialSuccess"]["rejectedSpans"], served.api("GET", "/traces/abababab")["agent_name"]) == (
        "1",
        "shop",
    )
    short = ExportTraceServiceRequest()
    short.resource_spans.add().scope_spans.add().spans.add(trace_id=b"short", span_id=b"12345678")
    answer = ExportTraceServiceResponse.FromString(post(served, short.SerializeToString(), PROTOBUF).content)
    assert (answer.partial_success.rejected_spans, "trace_id" in answer.partial_success.error_message) == (1, True)
    assert 'driftgate_otlp_spans_total{outcome="rejected"} 2.0' in served.http.get(f"{served.url}/metrics").text


def test_replies_and_refusals_come_in_the_type_received(served):
    empty, broken = post(served, b"", PROTOBUF), post(served, b"\xff\xff", PROTOBUF)
    assert (empty.status_code, empty.headers["content-type"], empty.content) == (200, PROTOBUF, b"")
    assert (broken.status_code, "not OTLP" in Status.FromString(broken.content).message) == (400, True)
    assert "revoked" in Status.FromString(post(served, b"", PROTOBUF, Authorization="Bearer x").content).message
    assert [post(served, body).status_code for body in ({}, [], b"{", {"resource_spans": []})] == [200, 400, 400, 400]
    assert "message" in post(served, b"{").json()
    assert post(served, b"", "text/plain").status_code == 415
