"""The SDK and replays, each in a process of its own, as OpenTelemetry's provider is set once in a process."""

import json
import os
import shutil
import subprocess
import sys
import textwrap

import pytest
from agent_kit import SUPPORT, TEXT, Api, manifest, tool, trace
from stores import on_both_databases, store  # noqa: F401


def python(code, env=None):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    done = subprocess.run(command, env=os.environ | (env or {}), capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done


def model(seen):
    """Searches, or refunds as much as the tool's schema allows, and then says what it did."""
    messages, tools = seen.body["messages"], [each["function"] for each in seen.body["tools"]]
    if messages[-1]["role"] == "tool":
        message = {"content": f"Did {messages[-2]['tool_calls'][0]['function']['arguments']}"}
    else:
        is_refund = "refund" in messages[-1]["content"]
        arguments = (
            {"amount": tools[1]["parameters"]["properties"]["amount"]["maximum"]} if is_refund else {"q": "x" * 300}
        )
        function = {"name": tools[is_refund]["name"], "arguments": json.dumps(arguments)}
        message = {"content": None, "tool_calls": [{"id": "c1", "type": "function", "function": function}]}
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant"} | message}
    usage = {"prompt_tokens": 3, "completion_tokens": 2, "total_tokens": 5}
    body = {
        "id": "1",
        "object": "chat.completion",
        "created": 1,
        "model": "m-2026-01-01",
        "choices": [choice],
        "usage": usage,
    }
    return 200, body, {"Content-Type": "application/json"}


def version(search, limit):
    tools = [
        tool("search", ["q"], q=TEXT) | {"name": search},
        tool("refund", amount={"type": "number", "maximum": limit}),
    ]
    return [{"name": each["name"], "description": each["description"], "parameters": each["schema"]} for each in tools]


@pytest.mark.parametrize("module", ["openai_agent", "langgraph_agent"])
def test_a_real_agent_goes_the_whole_way(module, cli, serve, write, folder):
    shutil.copy(SUPPORT.parent / f"{module}.py", folder)
    env = {"MODEL_URL": serve(model).url, "LANGSMITH_TRACING": "false"}
    old, new = version("search_faq", 500), version("search_help", 100)
    python(f"from {module} import run; run('Opening hours?'); run('A refund')", env | {"TOOLS": json.dumps(old)})
    api = Api()
    assert api.trace_stats()["total_tokens"] == 20
    write("new.json", manifest(new, models={"default": "m"}))
    done = cli("regression-check", "--agent-name", "bot", "--candidate", "new.json", "-f", "json")
    assert (done.code, [row["verdict"] for row in done.json["traces"]]) == (1, ["replay", "repair"])
    assert done.json["traces"][0]["findings"][0]["path"] == "amount"
    new_id = done.json["candidate_manifest_id"]
    assert api.apply_repair(old_manifest_id="observed", new_manifest_id=new_id)["repaired_count"] == 1
    batch_id = api.create_replay(agent_name="bot")["id"]
    done = cli("replay", "run", batch_id, "--agent-fn", f"{module}:run", env=env | {"TOOLS": json.dumps(new)})
    assert (done.code, "tools will really run" in done.err) == (0, True), done.err
    assert api.trace_stats(source_type="eval_replay")["total"] == api.trace_stats()["total"] - 2 == 1
    for kind in ("sft", "dpo"):
        api.create_dataset(name=kind, training_target_agent="bot", dataset_type=kind)
        api.build_dataset(dataset_id=kind, manifest_id=new_id)
    calls = [
        row["messages"][2]["tool_calls"][0]["function"] for row in api.export_dataset(dataset_id="sft", shape="trl")
    ]
    assert calls == [
        {"name": "search_help", "arguments": {"q": "x" * 300}},
        {"name": "refund", "arguments": {"amount": 100}},
    ]
    (pair,) = api.export_dataset(dataset_id="dpo")
    assert [pair[key][-1]["content"] for key in pair] == ["A refund", 'Did {"amount": 100}', 'Did {"amount": 500}']


def test_decorators_join_the_apps_provider_sync_async_and_streaming(folder):
    done = python("""
        import asyncio, driftgate
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider, export
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

        provider, own = TracerProvider(), InMemorySpanExporter()
        provider.add_span_processor(export.SimpleSpanProcessor(own))
        trace.set_tracer_provider(provider)
        driftgate.init(agent_name="bot")

        @driftgate.tool
        async def find(q: str, limit: int = 3):
            return {"found": object()}

        @driftgate.trace(turn_index=2)
        async def ask(question, session_id):
            await asyncio.sleep(0.01)
            await find(question * 500)
            return question.upper()

        @driftgate.trace
        def stream(question):
            yield from ("one ", "two")

        @driftgate.trace
        def broken(question):
            raise KeyError("gone")

        async def both():
            await asyncio.gather(ask("a", session_id="s"), ask("b", session_id="s"))

        driftgate.flush_manifest_for_ci("bot", tools=[find])
        with trace.get_tracer("web").start_as_current_span("GET /"):
            asyncio.run(both())
        assert list(stream("c")) == ["one ", "two"]
        try:
            broken("d")
        except KeyError:
            pass
        with driftgate.start_trace() as run:
            run.set_input("e")
            driftgate.log_llm_call(model="m", input=[{"role": "user", "content": "e"}], output={"content": "E"})
        driftgate.score(run.get_trace_id(), "good", 1)
        print(len(own.get_finished_spans()))
    """)
    assert (done.stdout, done.stderr) == ("9\n", "")
    api = Api()
    traces = {each["user_input"]: each for each in api.export_traces()}
    assert {key: (t["final_output"], t["status"]) for key, t in traces.items()} == {
        "a": ("A", "success"),
        "b": ("B", "success"),
        "c": ("one two", "success"),
        "d": (None, "error"),
        "e": ("E", "success"),
    }
    assert (traces["b"]["turn_index"], traces["b"]["session_id"]) == (2, "s")
    assert json.loads(traces["b"]["spans"][1]["input_preview"]) == {"q": "b" * 500}
    (find,) = api.show_manifest(manifest_id=(folder / "decimal_manifest_id.txt").read_text().strip())["components"]
    assert find["schema_json"]["input_schema"]["properties"] == {"q": TEXT, "limit": {"type": "integer", "default": 3}}


def test_a_broken_store_does_not_break_the_agent(write):
    write("store.db", "not a database, " * 100)
    done = python("""
        import driftgate
        driftgate.init(agent_name="bot", store="store.db")
        driftgate.register_manifest("bot")
        print(driftgate.trace(str.upper)("hi"), driftgate.flush(), driftgate.export_status().lost)
    """)
    assert (done.stdout, "could not store" in done.stderr) == ("HI False 1\n", True)


def test_a_replay_gets_its_history_resumes_and_never_hides_a_failure(cli, write):
    api = Api()
    api.register([tool("find", q=TEXT)], prompts={"system": "Be brief."})
    turns = [
        trace(text, session_id="s", started_at=f"2026-01-0{n + 1}") for n, text in enumerate(["boom", "misuse", "ok"])
    ]
    api.add(*turns)
    api.register([tool("find", q=TEXT)], prompts={"system": "Something else entirely."})
    write(
        "app.py",
        """
        import driftgate

        @driftgate.tool
        def find(q):
            return "x"

        async def run(question, history):
            assert question != "boom", "no line"
            find(7 if question == "misuse" else "q")
            return f"{len(history)} earlier"
        """,
    )
    run = (
        "replay",
        "run",
        cli("replay", "create", "--agent-name", "bot", "-f", "json").json["id"],
        "--agent-fn",
        "app:run",
    )
    assert cli(*run, "--dry-run").out == "3 tasks would run, and 0 be skipped.\n"
    done = cli(*run, "--no-skip-failed", "-f", "json")
    assert (done.code, done.json["pending"], "no line" in done.err) == (1, 2, True)
    done = cli(*run, "-f", "json")
    _, misuse, fine = done.json["tasks"]
    assert (done.code, misuse["reason"], fine["outcome"]) == (1, 'find(q): 7 is not of type "string"', "win")
    assert api.show_trace(trace_id=fine["replayed_trace_id"])["final_output"] == "4 earlier"
    assert cli(*run).code == 1


@on_both_databases
def test_linking_a_trace_as_a_replay_undoes_the_activation_that_it_caused():
    api = Api()
    first = api.register(prompts={"system": "Be brief."})
    api.add(trace(started_at="2026-01-01"))
    second = api.register(prompts={"system": "Something else entirely."})
    (task,) = api.create_replay(agent_name="bot")["tasks"]
    api.add(trace(id="again", manifest_id=second))
    assert api.show_manifest(manifest_id=second)["status"] == "active"
    assert (
        api.submit_replay(task_id=task["id"], status="completed", replayed_trace_id="again")["eval_verdict"] == "pass"
    )
    assert api.show_manifest(manifest_id=first)["status"] == "active"


def test_a_manifest_is_drawn_from_a_chain_or_a_graph(folder):
    shutil.copy(SUPPORT.parent / "langgraph_agent.py", folder)
    script = """
        import driftgate, pytest
        from langchain_core.prompts import ChatPromptTemplate
        from langchain_core.runnables import RunnableLambda
        from langgraph.prebuilt import create_react_agent
        from langgraph_agent import TOOLS, graph, model

        prompt = ChatPromptTemplate([("system", "Be brief."), ("placeholder", "{messages}")])
        driftgate.flush_manifest_for_ci("graph", chain=graph, prompts={"system": "Be brief."})
        overruled = model.bound.model_copy(update={"model_name": "n"}).bind(model="m", **model.kwargs)
        driftgate.flush_manifest_for_ci("piped", chain=prompt | overruled)
        driftgate.register_manifest("prebuilt", chain=create_react_agent(model.bound, TOOLS, prompt="Be brief."))

        class Node:
            def __init__(self, inner):
                self.inner = inner

            def __call__(self, state):
                return self.inner.invoke(state)

        class Settings:
            piped = prompt | model.with_retry()

        driftgate.flush_manifest_for_ci("object", chain=RunnableLambda(Node(prompt | model)))
        driftgate.flush_manifest_for_ci("attribute", chain=RunnableLambda(lambda state: Settings.piped.invoke(state)))
        driftgate.flush_manifest_for_ci("default", chain=RunnableLambda(lambda state, inner=prompt | model: state))
        for chain in (RunnableLambda(str), "app:graph"):
            with pytest.raises(driftgate.DriftgateError, match="chain"):
                driftgate.flush_manifest_for_ci("none", chain=chain)
    """
    python(script, {"MODEL_URL": "http://127.0.0.1:9", "TOOLS": json.dumps(version("search", 500))})
    api, parts = Api(), {"prompts": {"system": "Be brief."}, "models": {"default": "m"}}
    written = manifest(version("search", 500), **parts)
    found = {
        row["agent_name"]: api.diff_manifests(old=row["id"], new=written) for row in api.list_manifests()["manifests"]
    }
    names = ("graph", "piped", "prebuilt", "object", "attribute", "default")
    assert {name: diff["changes"] for name, diff in found.items()} == {name: [] for name in names}
