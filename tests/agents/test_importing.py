"""The store, and the files that go into it."""

import gzip
import json
import random
import sqlite3

import pytest
import sqlalchemy
import workloads
from agent_kit import Api, trace
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from stores import on_both_databases, store  # noqa: F401

from driftgate.errors import DriftgateError
from driftgate.store import tables
from driftgate.workspace.importing import import_files

ROWS = [trace(f"Köln {n}", id=f"t{n}", started_at="2026-01-01T00:00:00Z", mine=[n]) for n in range(3)]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.jsonl", b"\xef\xbb\xbf" + LINES.replace("\n", "\r\n\r\n").encode()),
        ("t.JSONL.gz", gzip.compress(LINES.encode())),
        ("t.json", json.dumps(ROWS, indent=2).encode()),
        ("t.json", json.dumps({"traces": ROWS, "total": 3}).encode()),
        ("t.json", json.dumps({"total": 3, "traces": ROWS}).encode()),
        ("t.json", LINES.encode()),
    ],
    ids=range(6),
)
def test_each_way_of_saving_a_file_gives_the_same_traces(write, name, content):
    api = Api()
    assert import_files(api.workspace, [write(name, content)]).imported_count == 3
    assert api.export_traces() == ROWS


@on_both_databases
def test_bad_rows_are_listed_by_line_and_the_rest_kept(cli, write):
    nameless = {key: value for key, value in trace("\ud835 \0 \x1b[2J").items() if key != "agent_name"}
    rows = [trace(), nameless, trace(started_at="soon"), trace(llm_calls=[{}]), trace(status="great"), 7]
    write("t.jsonl", "\n".join([*map(json.dumps, rows), '{"cut": ']))
    done = cli("traces", "import", "t.jsonl", "--agent-name", "other")
    assert (done.code, done.out) == (1, "Imported 2 traces, refused 5 rows.\n")
    assert [line.split(": ")[1] for line in done.err.splitlines()] == [f"t.jsonl:{n}" for n in range(3, 8)]
    assert cli("traces", "import", "t.jsonl", "--agent-name", "other", "--json").json["skipped_count"] == 2
    assert "\x1b" not in cli("traces", "list").out
    assert cli("traces", "stats").json["by_agent"] == {"bot": 1, "other": 1}


def test_an_import_that_is_killed_can_be_run_again(cli, folder, wait_until):
    workloads.traces(folder, 9000, random.Random(1), None, 1)
    api = Api()
    api.register_manifest(manifest=json.loads((folder / "v1.json").read_text()))
    process = cli.start("traces", "import", "traces.jsonl")
    wait_until(lambda: api.list_traces(limit=1)["total"])
    process.kill()
    process.communicate()
    assert cli("traces", "import", "traces.jsonl").code == 0
    api.register_manifest(manifest=json.loads((folder / "v2.json").read_text()))
    report, expected = api.compat_check(agent_name="bench"), json.loads((folder / "expected.json").read_text())
    assert {verdict: report[verdict] for verdict in expected} == expected
    assert [row["verdict"] for row in report["traces"]].index("replay") == expected["drop"]


@on_both_databases
def test_two_first_writers_both_succeed(cli, write):
    files = [write(f"{n}.jsonl", [trace(str(n))]) for n in range(2)]
    processes = [cli.start("traces", "import", file) for file in files]
    assert [cli.finish(process).code for process in processes] == [0, 0]
    assert Api().trace_stats()["total"] == 2


@on_both_databases
def test_the_migrations_make_the_tables():
    api = Api()
    api.add(trace())
    with api.workspace.database.read() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": "driftgate_version"})
        assert (context.get_current_revision(), compare_metadata(context, tables.metadata)) == (tables.VERSION, [])


def test_a_newer_store_is_left_alone(folder):
    api = Api()
    api.add(trace())
    with api.workspace.database.read() as connection:
        assert connection.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal"
    api.workspace.database.close()
    file = folder / ".driftgate/store.db"
    connection = sqlite3.connect(file, isolation_level=None)
    connection.execute("UPDATE driftgate_version SET version_num = '9999'")
    connection.close()
    before = file.read_bytes()
    with pytest.raises(DriftgateError, match="newer Driftgate"):
        Api().add(trace("again"))
    assert file.read_bytes() == before


@on_both_databases
def test_a_long_prompt_is_stored_once_and_goes_with_its_last_trace(monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "sk-0123456789abcdef")
    api, prompt = Api(), "Long. " * 100
    api.add(*(trace(f"{n} sk-0123456789abcdef", system=prompt, started_at=f"202{n}-01-01") for n in range(3)))

    def stored(column):
        with api.workspace.database.read() as connection:
            return b"".join(connection.scalars(sqlalchemy.select(column)))

    assert stored(tables.texts.c.content) == json.dumps(prompt).encode()
    assert b"Long" not in stored(tables.bodies.c.body)
    assert b"sk-0123" not in stored(tables.bodies.c.body)
    assert api.prune_traces(older_than_days=1, dry_run=True)["deleted_count"] == api.trace_stats()["total"] == 3
    api.prune_traces(older_than_days=1)
    assert stored(tables.texts.c.content) == b""


def span(number, parent, attributes, **fields):
    pairs = [
        {"key": key, "value": {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}}
        for key, value in attributes.items()
    ]
    ids = {"traceId": "AB" * 16, "spanId": f"{number:016x}", "parentSpanId": f"{parent:016x}" if parent else ""}
    times = {"startTimeUnixNano": str(1_790_000_000 * 10**9 + number * 10**6), "endTimeUnixNano": 1_790_000_001 * 10**9}
    return ids | times | {"name": "span", "attributes": pairs} | fields


def otlp(*spans):
    resource = {"attributes": [{"key": "service.name", "value": {"stringValue": "shop"}}]}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": list(spans)}]}]}


@on_both_databases
def test_otlp_spans_join_up_in_any_order_and_count_once(write):
    def chat(tokens, *parts):
        return {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": "m",
            "gen_ai.usage.input_tokens": tokens,
            "gen_ai.input.messages": json.dumps([{"role": "user", "parts": [{"type": "text", "content": "Where?"}]}]),
            "gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": parts}]),
            "gen_ai.tool.definitions": json.dumps([{"name": "find", "parameters": {"type": "object"}}]),
        }

    asks = chat(100, {"type": "tool_call", "id": "1", "name": "find", "arguments": {"q": 1}})
    root = span(1, None, {"gen_ai.operation.name": "invoke_agent", "gen_ai.usage.input_tokens": 300})
    children = [span(2, 1, asks), span(3, 2, asks), span(4, 1, chat(200, {"type": "text", "content": "Here."}))]
    api = Api()
    report = import_files(api.workspace, [write("a.json", otlp(*children[::-1], span(5, 1, {}, spanId="x")))])
    assert (report.imported_count, report.error_count) == (1, 1)
    assert api.show_trace(trace_id="abab")["incomplete"]
    import_files(api.workspace, [write("b.jsonl", [otlp(root), otlp(*children)])])
    shown = api.show_trace(trace_id="abab")
    assert (shown["agent_name"], shown["user_input"], shown["final_output"]) == ("shop", "Where?", "Here.")
    assert (shown["incomplete"], api.trace_stats()["total_tokens"]) == (False, 300)
    assert (
        api.regression_check(agent_name="shop", candidate={"agent_name": "shop"}, trace_window_days=9999)[
            "high_risk_count"
        ]
        == 1
    )


def test_a_chat_log_gives_a_trace_for_each_turn(write):
    call = {"id": "c", "type": "function", "function": {"name": "find", "arguments": '{"q": 1}'}}
    said = [("user", "Hi"), ("assistant", "Hello"), ("user", "Where?"), ("assistant", None), ("tool", "here")]
    messages = [{"role": role, "content": text} for role, text in [*said, ("assistant", "Here.")]]
    messages[3]["tool_calls"], messages[4]["tool_call_id"] = [call], "c"
    api = Api()
    import_files(api.workspace, [write("log.jsonl", [{"messages": messages}])], "bot")
    second, first = api.list_traces()["traces"]
    assert [(t["user_input_preview"], t["final_output_preview"]) for t in (first, second)] == [
        ("Hi", "Hello"),
        ("Where?", "Here."),
    ]
    assert first["session_id"] == second["session_id"] is not None
    api.create_dataset(name="d", training_target_agent="bot")
    api.build_dataset(dataset_id="d")
    assert sorted(len(row["messages"]) for row in api.export_dataset(dataset_id="d")) == [2, 6]


@on_both_databases
def test_langfuse_exports_keep_conversations_and_scores(write):
    root = {"id": "t", "timestamp": "2026-05-29 13:46:19.963000", "name": "bot", "session_id": "s", "input": "Hi"}
    generation = {
        "id": "g",
        "traceId": "t",
        "type": "GENERATION",
        "startTime": "2026-05-29T13:46:20Z",
        "model": "m",
        "input": json.dumps([{"role": "user", "content": "Hi"}]),
        "output": {"role": "assistant", "content": "Hello"},
        "usageDetails": {"input": 3, "output": 2},
    }
    scores = [{"trace_id": "t", "name": "good", "value": 0.9}, {"trace_id": "t", "name": "stars", "value": 4}]
    files = [write("scores.jsonl", scores), write("o.json", {"data": [generation]}), write("t.jsonl", [root])]
    api = Api()
    report = import_files(api.workspace, files, origin="langfuse")
    assert (report.imported_count, report.score_count, report.errors) == (1, 2, [])
    shown = api.show_trace(trace_id="t")
    assert [shown[key] for key in ("agent_name", "session_id", "final_output", "eval_score")] == [
        "bot",
        "s",
        "Hello",
        0.9,
    ]
    assert [score["reason"] for score in shown["eval_scores"]] == [None, "4"]
    whole = {"trace": root | {"id": "u"}, "observations": [generation | {"traceId": "u"}]}
    assert import_files(api.workspace, [write("one.json", whole)], origin="langfuse").imported_count == 1
    assert api.trace_stats()["total_tokens"] == 10


def test_an_import_says_that_it_hid_a_credential(cli, write):
    rows = [
        trace("My key is sk-abc123def456"),
        trace("Mine is sk-abc999"),
        {"messages": [{"role": "user", "content": "sk-abc123def456"}]},
    ]
    done = cli("traces", "import", write("t.jsonl", rows), "--agent", "bot", env={"SHOP_API_KEY": "sk-abc123def456"})
    assert "In 2 rows, the value of a credential in your environment became [REDACTED]." in done.out
    assert json.dumps(Api().export_traces()).count("sk-abc") == 1
