"""Bad, large and badly timed requests."""

import gzip
import itertools
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
import requests
import schemathesis
import sqlalchemy
from hypothesis import Phase, given, settings
from server_kit import serving, workspace_in

from driftgate.server import desk, running
from driftgate.workspace.base import MAX_BODY_BYTES, ServerUnavailable
from driftgate.workspace.compatibility import compat_check
from driftgate.workspace.ingest import IngestTraces, ingest_traces
from driftgate.workspace.manifests import ListManifests, RegisterManifest, list_manifests, register_manifest
from driftgate.workspace.traces import ExportTraces, ShowTrace, export_traces, show_trace


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("store")) as served:
        served.load_support()
        yield served


def post(served, path, data, **headers):
    return served.http.post(f"{served.url}/api/v1{path}", data, headers=headers, timeout=60)


def test_a_repeat_is_fine_and_other_content_under_the_same_id_is_not(served):
    system = {"role": "system", "content": "Long. " * 100}
    trace = {"id": "one", "agent_name": "bot", "llm_calls": [{"model_name": "m", "rendered_input": [system]}]}
    other = trace | {"final_output": "Other"}
    assert served.api("POST", "/traces", trace) == served.api("POST", "/traces/", dict(reversed(trace.items())))
    assert "trace_id_conflict" in served.api("POST", "/traces", other, 409)["detail"]
    done = served.api("POST", "/traces/batch", [trace, other, trace | {"id": "two"}, 7, other | {"id": "two"}])
    assert (done["trace_ids"], [each["index"] for each in done["errors"]]) == (["one", "two"], [1, 3, 4])
    assert served.api("POST", "/traces/import-bulk", {"traces": [other]})["skipped_count"] == 1
    served.api("POST", "/traces/import-bulk", {"traces": [7]}, 400)


def test_what_a_successful_reply_refused_is_logged(served, caplog, wait_until):
    served.api("POST", "/traces/batch", [{"agent_name": "bot"}, {}, 7])
    wait_until(lambda: 2 in [getattr(record, "facts", {}).get("refused") for record in caplog.records])


def test_size_is_limited_before_and_after_decompression(served):
    bomb = gzip.compress(bytes(MAX_BODY_BYTES + 1), 1)
    assert post(served, "/traces", bomb, **{"Content-Encoding": "gzip"}).status_code == 413
    assert post(served, "/traces", bomb[:100], **{"Content-Encoding": "gzip"}).status_code == 400
    assert served.http.post(f"{served.url}/api/v1/traces/import", files={"file": bomb}).status_code == 413
    assert post(served, "/traces", (bytes(2**20) for _ in range(65))).status_code == 413
    with socket.create_connection(("127.0.0.1", urlsplit(served.url).port)) as connection:
        head = f"POST /v1/traces HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {served.keys['ingest']}\r\n"
        connection.sendall(f"{head}Content-Length: {10**12}\r\n\r\n".encode())
        assert b" 413 " in connection.recv(100)


@pytest.mark.parametrize("depth", [101, 100_000])
def test_nesting_is_limited(served, depth):
    deep = f'{{"agent_name": "bot", "extra": {"[" * depth}{"]" * depth}}}'
    for path in ("/traces", "/manifests"):
        assert "nested more than 100" in post(served, path, deep).json()["detail"]
    assert "nested more than 100" in post(served, "/traces/batch", f"[{deep}]").text


def test_a_score_whose_name_holds_nul_is_replaced_like_any_other(served):
    served.api("POST", "/traces", {"id": "scored", "agent_name": "bot"})
    for value in (0.2, 0.8):
        done = served.api("POST", "/traces/scored/eval-scores", {"scores": [{"name": "a\0", "score": value}]})
    assert done["quality_avg"] == 0.8


def test_a_misspelt_or_empty_filter_deletes_nothing(served):
    refused = served.api("POST", "/traces/prune", {"older_than_days": 0, "agent": "nobody"}, 422)
    assert "agent_name" in refused["detail"]
    for name in ("agent_name", "status", "source_type", "session_id"):
        assert "is empty" in served.api("POST", "/traces/prune", {"older_than_days": 0, name: ""}, 422)["detail"]
    assert "detail" in served.api("GET", "/skills", status=404)


def test_a_busy_store_or_a_full_queue_is_a_503_that_our_client_waits_out(folder, monkeypatch):
    monkeypatch.setattr(running, "STORE_PATIENCE_S", 0.05)
    with serving(folder) as served:
        with workspace_in(folder).database.write():
            refused = post(served, "/traces", json.dumps({"agent_name": "bot"}))
            assert served.api("GET", "/traces")["total"] == 0
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
        monkeypatch.setattr(desk, "MAX_REQUESTS", 0)
        assert post(served, "/traces", "{}").status_code == 503
        threading.Timer(0.3, monkeypatch.setattr, (desk, "MAX_REQUESTS", 1)).start()
        assert list(served.client.call(export_traces, ExportTraces())) == []


def test_long_checks_do_not_hold_ingest_up(served, monkeypatch):
    started, release, run = threading.Semaphore(0), threading.Event(), compat_check.run
    monkeypatch.setattr(compat_check, "run", lambda *given: (started.release(), release.wait(60), run(*given))[-1])
    url = f"{served.url}/api/v1/agents/support-agent/compat-summary"
    with ThreadPoolExecutor(12) as pool:
        checks = [pool.submit(requests.get, url, headers=served.http.headers) for _ in range(12)]
        assert all(started.acquire(timeout=60) for _ in range(8))
        served.api("POST", "/traces", {"agent_name": "bot", "final_output": "Meanwhile"})
        assert not any(check.done() for check in checks)
        release.set()
    assert {check.result().status_code for check in checks} == {200}


def test_an_export_that_breaks_off_is_never_taken_for_whole(served, monkeypatch):
    def breaking(workspace, request):
        yield from [{"text": "x" * 1000}] * 1000
        raise ServerUnavailable("the database went away")

    monkeypatch.setattr(export_traces, "run", breaking)
    with pytest.raises(ServerUnavailable, match="broke off"):
        list(served.client.call(export_traces, ExportTraces()))


def test_an_export_ends_when_its_reader_hangs_up(served, monkeypatch):
    ended = threading.Event()

    def endless():
        try:
            while True:
                yield {"text": "x" * 1000}
        finally:
            ended.set()

    rows = endless()
    monkeypatch.setattr(export_traces, "run", lambda *given: rows)
    served.http.get(f"{served.url}/api/v1/traces/export", stream=True).close()
    assert ended.wait(60)


def test_schemathesis_finds_no_server_error(served):
    schema = schemathesis.openapi.from_dict(served.http.get(f"{served.url}/openapi.json").json())
    schema.validate()
    checks = [schemathesis.checks.not_a_server_error, schemathesis.checks.CHECKS.get_one("response_schema_conformance")]
    for found in schema.exclude(operation_id="revoke_key").get_all_operations():

        @settings(max_examples=4, phases=[Phase.generate])
        @given(found.ok().as_strategy())
        def send(case):
            case.call_and_validate(base_url=served.url, session=served.http, headers=served.http.headers, checks=checks)

        send()


def test_storing_and_listing_a_trace_reads_no_more_with_a_manifest_for_each_user(folder):
    workspace, numbers = workspace_in(folder), itertools.count()

    def trace_of_a_new_user():
        tool = {"name": "order", "parameters": {"type": "object", "properties": {"id": {"enum": [next(numbers)]}}}}
        return {"agent_name": "bot", "manifest_id": "unknown", "tools": [tool]}

    def steps_of_the_database():
        steps = []

        def watch(connection):
            connection.connection.set_progress_handler(lambda: steps.append(1), 10)

        sqlalchemy.event.listen(workspace.database._open(), "begin", watch)
        (trace_id,) = workspace.call(ingest_traces, IngestTraces([trace_of_a_new_user()])).trace_ids
        workspace.call(show_trace, ShowTrace(trace_id))
        sqlalchemy.event.remove(workspace.database._open(), "begin", watch)
        return len(steps)

    workspace.call(register_manifest, RegisterManifest({"agent_name": "bot", "tools": ["order"]}))
    before = steps_of_the_database()
    workspace.call(ingest_traces, IngestTraces([trace_of_a_new_user() for _ in range(200)]))
    assert workspace.call(list_manifests, ListManifests()).total == 202
    assert steps_of_the_database() < 2 * before
