"""Servers that are killed, stopped, doubled and moved."""

import itertools
import json
import multiprocessing
import random
import re
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from urllib.parse import urlsplit

import psycopg
import pytest
import requests
from server_kit import SUPPORT, run_server, serve_command, serving, workspace_in
from stores import postgres_database

from driftgate.errors import DriftgateError
from driftgate.store import tables
from driftgate.store.database import Database, StoreUnavailable
from driftgate.workspace.keys import first_key
from driftgate.workspace.traces import ExportTraces, export_traces


def spans(trace_id, *names):
    facts = {"trace_id": trace_id, "name": "s", "started_at": 1, "ended_at": 2}
    return {"spans": [facts | {"id": name, "attributes": {"llm.model_name": "m"}} for name in names]}


def test_twenty_kills_under_load_lose_nothing_and_double_nothing(folder, cli, wait_until):
    workspace, rng, acknowledged, stopping = workspace_in(folder), random.Random(1), [], threading.Event()
    headers, url = {"Authorization": f"Bearer {first_key(workspace).key}"}, []
    # Each server is forked from a process that has done the imports, which take longer than all the rest.
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["driftgate.server.running", "litestar.plugins.pydantic", "pytest", "requests"])

    def send(sender):
        """As a client does: the same again until it is acknowledged."""
        for number in itertools.count():
            ids = [f"{sender}-{number}-{each}" for each in range(20 if sender % 2 else 1)]
            batch = "traces/batch", [{"id": each, "agent_name": "bot"} for each in ids]
            path, body = batch if sender % 2 else ("spans", spans(ids[0], "a", "b"))
            while not stopping.is_set():
                with suppress(requests.RequestException):
                    if requests.post(f"{url[-1]}/api/v1/{path}", json=body, headers=headers, timeout=60).ok:
                        acknowledged.extend(ids)
                        break
                time.sleep(0.02)
            else:
                return

    with ThreadPoolExecutor(4) as pool:
        try:
            for turn in range(20):
                ours, theirs = processes.Pipe()
                (server := processes.Process(target=run_server, args=(folder, theirs), daemon=True)).start()
                assert ours.poll(60)
                url.append(ours.recv())
                if turn == 0:
                    senders = [pool.submit(send, sender) for sender in range(4)]
                    assert cli("traces", "import", SUPPORT / "traces.jsonl").out == "Imported 30 traces.\n"
                wait_until(lambda before=len(acknowledged): len(acknowledged) > before + 40)  # noqa: B008
                time.sleep(rng.random() / 20)
                server.kill()
                server.join()
        finally:
            stopping.set()
    assert not any(sender.result() for sender in senders)
    stored = list(workspace.call(export_traces, ExportTraces()))
    stored = [trace for trace in stored if trace["id"].count("-") == 2]
    assert len(stored) == len({trace["id"] for trace in stored} | set(acknowledged))
    assert {len(trace.get("spans", "ab")) for trace in stored} == {2}


def test_a_stop_finishes_the_request_in_hand_and_the_log_is_json(folder, wait_until):
    with serve_command(folder) as server:
        key, body = re.search(r"dai_sk_\w+", server.printed)[0], b'{"agent_name": "bot"}'
        with socket.create_connection(("127.0.0.1", urlsplit(server.url).port)) as connection:
            head = f"POST /api/v1/traces?token=hidden HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {key}\r\n"
            connection.sendall(f"{head}Content-Length: {len(body)}\r\nExpect: 100-continue\r\n\r\n".encode())
            assert b" 100 " in connection.recv(1000)
            server.terminate()
            time.sleep(0.3)
            connection.sendall(body)
            assert b" 200 " in connection.recv(1000)
        assert server.wait(60) == 0
    log = (folder / "server.log").read_text("utf-8")
    started, request, stopped = map(json.loads, log.splitlines())
    assert (started["message"], request["status"], request["key"], stopped["message"]) == (
        "started",
        200,
        "admin",
        "stopped",
    )
    assert "hidden" not in log


def test_a_store_moves_to_postgresql_whole_and_two_servers_share_it(folder, cli, wait_until):
    def contents(store):
        workspace = workspace_in(folder, store)
        with workspace.database.read() as connection:
            found = {name: set(connection.execute(table.select())) for name, table in tables.metadata.tables.items()}
        workspace.database.close()
        return found

    with postgres_database() as url:
        with serving(folder) as served:
            old, new = served.load_support()
            served.api(
                "POST", "/traces", {"id": "a\0b", "agent_name": "bot", "eval_scores": [{"name": "n", "score": 1}]}
            )
            served.api("POST", "/repair/apply", {"old_manifest_id": old, "new_manifest_id": new})
            served.api("POST", "/datasets", {"name": "d", "training_target_agent": "support-agent"}, 201)
            served.api("POST", "/datasets/d/build")
        assert "Copied 31 traces, 2 manifests, 1 dataset, 3 keys" in cli("db", "copy", url).out
        assert contents(url) == contents(None)
        assert "empty database" in cli("db", "copy", url).err
        with serving(folder, url) as first, serving(folder, url) as second:
            first.api("POST", "/evaluators", {"template_id": "json_valid", "agent_name": "unknown"})

            def send(number):
                target = (first, second)[number % 2]
                body = spans(f"shared{number // 6}", str(number % 6))
                return requests.post(f"{target.url}/api/v1/spans", json=body, headers=served.http.headers).status_code

            with ThreadPoolExecutor(6) as pool:
                assert set(pool.map(send, range(30))) == {200}
            assert [len(second.api("GET", f"/traces/shared{n}")["spans"]) for n in range(5)] == [6] * 5
            wait_until(lambda: "for_scores 0.0" in second.http.get(f"{second.url}/metrics").text)
            assert all(first.api("GET", f"/traces/shared{n}")["eval_scores"] for n in range(5))


@pytest.mark.parametrize(
    ("setting_up", "advice"),
    [
        ("CREATE TABLE runs (x int)", "a database of its own"),
        ("ALTER DATABASE {} SET default_transaction_read_only = on", "not a standby"),
        (
            "REVOKE CREATE ON SCHEMA public FROM PUBLIC; ALTER DATABASE {} SET role = pg_monitor",
            "must own the database",
        ),
    ],
)
def test_a_database_that_is_not_fit_says_why(setting_up, advice):
    with postgres_database() as url:
        with psycopg.connect(url) as connection:
            connection.execute(setting_up.format(connection.info.dbname))
        with pytest.raises(StoreUnavailable, match=advice):
            first_key(workspace_in(".", url))


@pytest.mark.parametrize("location", ["host=127.0.0.1 dbname=x", "postgresql:/db/x"])
def test_what_was_meant_for_postgresql_never_names_a_file(location):
    with pytest.raises(DriftgateError, match="by its URL"):
        Database(location)


def test_a_server_that_cannot_listen_says_why_and_makes_no_key(cli, serve):
    done = cli("serve", "--port", serve(None).server_port)
    assert (done.code, done.out, "--port" in done.err) == (2, "", True)
