"""OTLP spans stored a second by `driftgate serve`, each on disk before its reply.

usage: python benchmarks/server.py [URL_OF_AN_EMPTY_POSTGRESQL_DATABASE]
"""

import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

from harness import verdict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from workloads import sentence

REQUESTS = 100
# Four spans each, which fills the 512 of OpenTelemetry's batch processor.
TRACES_A_REQUEST = 128
SENDERS = 4
TARGET = 10_000


def run_of_an_agent(rng: random.Random) -> list[dict]:
    """An agent's span over two model calls and a tool call, with their messages."""
    question, answer, arguments = sentence(rng, 12), sentence(rng, 30), {"order_id": str(rng.randrange(10**6))}

    def chat(messages: list, reply: dict) -> dict:
        return {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": "openai",
            "gen_ai.request.model": "gpt-4o",
            "gen_ai.usage.input_tokens": rng.randrange(2000),
            "gen_ai.usage.output_tokens": rng.randrange(200),
            "gen_ai.input.messages": json.dumps(messages),
            "gen_ai.output.messages": json.dumps([reply]),
        }

    asked = {"role": "user", "parts": [{"type": "text", "content": question}]}
    call = {"role": "assistant", "parts": [{"type": "tool_call", "id": "1", "name": "order", "arguments": arguments}]}
    result = {"role": "tool", "parts": [{"type": "tool_call_response", "id": "1", "response": "shipped"}]}
    tool = {"gen_ai.tool.name": "order", "gen_ai.tool.call.arguments": json.dumps(arguments)}
    return [
        {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "bench"},
        chat([asked], call),
        {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.call.result": "shipped"} | tool,
        chat([asked, call, result], {"role": "assistant", "parts": [{"type": "text", "content": answer}]}),
    ]


def export_request(rng: random.Random, traces: int = TRACES_A_REQUEST) -> bytes:
    request = ExportTraceServiceRequest()
    spans = request.resource_spans.add().scope_spans.add().spans
    for _ in range(traces):
        trace_id, root_id, started = rng.randbytes(16), rng.randbytes(8), time.time_ns()
        for index, attributes in enumerate(run_of_an_agent(rng)):
            span = spans.add(trace_id=trace_id, name=attributes["gen_ai.operation.name"])
            span.span_id, span.parent_span_id = (rng.randbytes(8), root_id) if index else (root_id, b"")
            span.start_time_unix_nano = started + index * 10**6
            span.end_time_unix_nano = started + (index + 1 if index else 5) * 10**6
            for key, value in attributes.items():
                setattr(
                    span.attributes.add(key=key).value, "int_value" if type(value) is int else "string_value", value
                )
    return request.SerializeToString()


def spans_a_second(bodies: list[bytes], store: str) -> float:
    command, env = [sys.executable, "-m", "driftgate", "serve", "--port", "0"], os.environ | {"DRIFTGATE_STORE": store}
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server,
    ):
        try:
            printed = b"".join(server.stdout.readline() for _ in range(3)).decode()
            key, url = re.search(r"dai_sk_\w+", printed)[0], printed.split()[-1]
            headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/x-protobuf"}

            def send(path: str, body: bytes | None = None) -> bytes:
                with urllib.request.urlopen(urllib.request.Request(url + path, body, headers)) as reply:
                    return reply.read()

            def cpu_s() -> float:
                return float(re.search(rb"^process_cpu_seconds_total (.*)", send("/metrics"), re.MULTILINE)[1])

            cpu_before, started = cpu_s(), time.perf_counter()
            with ThreadPoolExecutor(SENDERS) as senders:
                assert not any(senders.map(lambda body: send("/v1/traces", body), bodies))
            seconds, stored = time.perf_counter() - started, json.loads(send("/api/v1/traces/stats"))["total"]
            busy_s = cpu_s() - cpu_before
        finally:
            server.terminate()
    assert stored == len(bodies) * TRACES_A_REQUEST
    name, spans = "PostgreSQL" if store else "SQLite", 4 * stored
    print(f"{name:11} {spans / seconds:,.0f} spans a second; {spans / busy_s:,.0f} a second of the server's CPU")
    return spans / seconds


if __name__ == "__main__":
    rng = random.Random(1)
    bodies = [export_request(rng) for _ in range(REQUESTS)]
    rate = statistics.median(spans_a_second(bodies, "") for _ in range(5))
    met = verdict(f"as a share of {TARGET:,}", rate / TARGET, at_least=1)
    for url in sys.argv[1:]:
        spans_a_second(bodies, url)
    sys.exit(not met)
