"""Runs that cross threads, generators and processes, and replays that must not pass."""

import asyncio
import contextvars
import dataclasses
import json
import multiprocessing.dummy
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from typing import Annotated, Literal  # noqa: F401

import pydantic
import pytest
from agent_kit import TEXT, Api, tool, trace
from opentelemetry.sdk.trace import TracerProvider, sampling
from test_tracing import python

import driftgate
from driftgate.engine.executor import Executor
from driftgate.sdk.tracing.signatures import parameters_schema
from driftgate.workspace import recording
from driftgate.workspace.recording import recorder
from driftgate.workspace.replaying import Agent, Pace, run_replay
from driftgate.workspace.replays import ReplayId, show_replay


@pytest.fixture(autouse=True)
def tracing(folder, monkeypatch):
    """With a provider of the test's own, so that the process's stays unset."""
    for name, value in {"client": None, "_provider": None, "is_replaying": False, "registrations": {}}.items():
        monkeypatch.setattr(recorder, name, value)
    monkeypatch.setattr(recorder, "status", recording.ExportStatus())
    driftgate.init(agent_name="bot", tracer_provider=TracerProvider(), verify=True)
    yield
    driftgate.init(enabled=False)


@driftgate.tool
def pay(amount, **others):
    return "paid"


def stored():
    assert driftgate.flush()
    return {each["user_input"]: each for each in Api().export_traces()}


def calls(each):
    return [json.loads(span["input_preview"]) for span in each["spans"] if span["span_type"] == "tool"]


def test_calls_in_threads_join_their_own_run():
    both = threading.Barrier(2)

    @driftgate.trace
    def agent(question):
        both.wait(10)
        shared.submit(pay, question).result()
        with multiprocessing.dummy.Pool(1) as pool:
            pool.map(pay, [question])
        both.wait(10)
        return "done"

    with ThreadPoolExecutor(1) as shared, ThreadPoolExecutor(2) as callers:
        list(callers.map(agent, "ab"))
    found = {key: (calls(each), each["incomplete"]) for key, each in stored().items()}
    assert found == {key: ([{"amount": key}] * 2, False) for key in "ab"}


def test_a_call_that_cannot_be_placed_is_kept_and_marks_the_open_run(caplog):
    driftgate.trace(lambda question: contextvars.Context().run(pay, 400))("q")
    pay(1)
    found = [(calls(each), each["incomplete"]) for each in stored().values()]
    assert (sorted(found), "outside any run" in caplog.text) == ([([], True), ([{"amount": 400}], True)], True)


def test_a_block_in_a_generator_may_be_stepped_from_anywhere(caplog):
    def stream(question):
        with driftgate.start_trace() as run:
            run.set_input(question)
            yield
            pay(question)
            yield

    streams = [stream("a"), stream("b")]
    for each in streams * 3:
        contextvars.Context().run(next, each, None)
    assert {key: calls(each) for key, each in stored().items()} == {key: [{"amount": key}] for key in "ab"}
    assert caplog.text == ""


def test_a_traced_stream_behaves_as_the_bare_one():
    def recovering(question):
        try:
            yield "a"
        except ValueError:
            yield pay(1)

    @driftgate.trace
    async def recovering_async(question):
        try:
            yield "a"
        except ValueError:
            yield pay(1)

    async def step(stream):
        return [await anext(stream), await stream.athrow(ValueError()), await anext(stream, None)]

    for key, agent in (("sync", recovering), ("returned", lambda q: recovering(q.upper()))):
        stream = driftgate.trace(agent)(key)
        assert [next(stream), stream.throw(ValueError()), next(stream, None)] == ["a", "paid", None]
    assert asyncio.run(step(recovering_async("async"))) == ["a", "paid", None]
    assert [(each["final_output"], calls(each)) for each in stored().values()] == [("apaid", [{"amount": 1}])] * 3


class Refund(pydantic.BaseModel):
    amount: float = pydantic.Field(alias="Amount")


@dataclasses.dataclass
class Swap:
    item: str


@dataclasses.dataclass
class Keep:
    days: int


def test_only_the_part_of_an_argument_that_is_not_data_becomes_a_repr():
    loop = []
    loop.append(loop)
    driftgate.trace(lambda question: pay([Refund(Amount=400), ...], loop=loop))("q")
    assert calls(stored()["q"]) == [{"amount": [{"Amount": 400}, "Ellipsis"], "loop": "[[...]]"}]


def test_each_hint_is_resolved_by_itself(caplog):
    def refund(to, db, odd, n: Annotated[int, pydantic.Field(le=5)], what: Keep | Swap): ...

    refund.__annotations__ |= {"to": "Literal['card']", "db": "list[Db]", "odd": "1 +", "return": "Receipt"}
    schema = parameters_schema(refund)
    properties = schema["properties"]
    assert (len(properties.pop("what")["anyOf"]), list(schema["$defs"])) == (2, ["Keep", "Swap"])
    assert properties == {
        "to": {"enum": ["card"]},
        "db": {"type": "array"},
        "odd": {},
        "n": {"type": "integer", "maximum": 5},
    }
    assert [record.args[0] for record in caplog.records] == ["db", "odd"]


def test_a_sampler_that_drops_runs_is_reported_once(caplog):
    driftgate.init(agent_name="bot", tracer_provider=TracerProvider(sampling.ALWAYS_OFF))
    assert list(map(driftgate.trace(str.upper), "ab")) == ["A", "B"]
    assert (driftgate.export_status().unsampled, caplog.text.count("not recording every run")) == (2, 1)


def test_a_locked_store_delays_a_manifest_but_not_the_app(monkeypatch):
    monkeypatch.setattr(recording, "_BRIEF_WAIT_S", 0.05)
    other = sqlite3.connect(".driftgate/store.db", isolation_level=None)
    other.execute("BEGIN IMMEDIATE")
    assert driftgate.register_manifest("bot", tools=[pay]) is None
    driftgate.trace(str.upper)("q")
    other.close()
    assert stored()["q"]["manifest_id"] == Api().list_manifests()["manifests"][0]["id"]


def test_logged_calls_scores_and_ready_made_traces():
    with driftgate.start_trace() as run:
        run.set_input("q")
        driftgate.log_llm_call(model="first", latency_ms=3)
        driftgate.log_tool_call(name="pay", input={"amount": 1}, latency_ms=40)
        driftgate.log_llm_call(model="second", latency_ms=900)
    driftgate.eval(run.get_trace_id(), "good", 1, reason="fine")
    assert [(call["model_name"], call["latency_ms"]) for call in stored()["q"]["llm_calls"]] == [
        ("first", 3),
        ("second", 900),
    ]
    assert Api().show_trace(trace_id=run.get_trace_id())["eval_scores"][0]["name"] == "good"
    assert driftgate.send(trace(id="made")) == "made"
    assert driftgate.ingest_raw_batch([trace(id="made"), {"status": "odd"}]).error_count == 1


def test_verify_raises_for_a_refused_key(serve):
    url = serve(lambda seen: (401, {"detail": "unknown key"})).url
    with pytest.raises(driftgate.DriftgateError, match="unknown key"):
        driftgate.init(base_url=url, api_key="wrong", verify=True)


def test_workers_of_either_process_pool_store_their_runs():
    python("""
        import concurrent.futures, multiprocessing, driftgate
        driftgate.init(agent_name="bot")

        @driftgate.trace
        def agent(question):
            return "ok"

        fork = multiprocessing.get_context("fork")
        with concurrent.futures.ProcessPoolExecutor(1, fork) as pool:
            list(pool.map(agent, "ab"))
        with fork.Pool(1) as pool:
            pool.map(agent, "cd")
    """)
    assert sorted(stored()) == list("abcd")


def state(question, arguments):
    call = {"id": "c", "function": {"name": "pay", "arguments": arguments}}
    return [
        {"role": "user", "content": question},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "paid"},
        {"role": "assistant", "content": "fine"},
    ]


def in_thread(question):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(pay, 400).result()


async def streaming(question):
    yield pay(400)


TOO_MUCH = "pay(amount): 400 is greater than the maximum of 100"
AGENTS = {
    "thread": (in_thread, TOO_MUCH),
    "no_context": (lambda q: contextvars.Context().run(pay, 400), TOO_MUCH),
    "named": (driftgate.trace("other")(lambda q: pay(400)), TOO_MUCH),
    "subagent": (driftgate.trace(lambda q: driftgate.trace("helper")(lambda q: pay(400))("Pay")), None),
    "removed": (lambda q: pay(5, note="n"), "pay(note): the tool no longer takes this parameter"),
    "garbled": (
        lambda q: driftgate.Answer("fine", tool_calls=[{"name": "pay", "arguments": "amount=4"}]),
        "pay: the arguments are not a JSON object",
    ),
    "echo": (lambda q: {"messages": state(q, "")[:1]}, "the answer is empty"),
    "state": (lambda q: {"messages": state(q, '{"amount": 400}')}, TOO_MUCH),
    "history": (lambda q: state("before", '{"amount": 400}') + state(q, '{"amount": 4}'), None),
    "stream": (driftgate.trace(lambda q: (part for part in "ok")), None),
    "async_stream": (driftgate.trace(streaming), TOO_MUCH),
}


def replayed(api, function):
    globals()["agent_under_test"] = function
    request = ReplayId(api.create_replay(agent_name="bot")["id"])
    agent, done = Agent(f"{__name__}:agent_under_test", "bot", 30), []

    async def run():
        async with AsyncExitStack() as stack:
            hosted, batch = await Executor(stack).host(agent), api.workspace.call(show_replay, request)
            await run_replay(api.workspace, batch, hosted, Pace(1, False), done.append)

    asyncio.run(run())
    return done[0].reason


def test_a_replay_sees_every_call_and_only_a_real_answer():
    api = Api()
    api.register([tool("pay", amount={"maximum": 500}, note=TEXT)])
    api.add(trace("q", ("pay", {"amount": 400})))
    api.register([tool("pay", amount={"maximum": 100})])
    found = {name: replayed(api, function) for name, (function, _) in AGENTS.items()}
    assert found == {name: reason for name, (_, reason) in AGENTS.items()}
    recorder.join(TracerProvider(sampling.ALWAYS_OFF))
    with pytest.raises(driftgate.DriftgateError, match="would go unseen"):
        replayed(api, in_thread)


def test_the_input_and_the_limits_are_found_wherever_a_signature_puts_them():
    python("""
        import pathlib, driftgate
        from pydantic import BaseModel, Field

        class Said(BaseModel):
            role: str
            content: str

        @driftgate.tool
        def find(path, most: int = Field(5, le=10), word: str = Field(description="A word.")): ...

        driftgate.init(agent_name="bot")
        driftgate.register_manifest("bot", tools=[find])
        earlier = [{"role": "user", "content": "old"}, {"role": "assistant", "content": "Yes."}]
        driftgate.trace(lambda history, question: find(pathlib.Path("x")))(earlier, "a")
        driftgate.trace(lambda session_id, user_id, question: "")("talk", "ann", "b")
        driftgate.trace(lambda messages: "")([Said(role="user", content="c")])
        driftgate.trace(lambda state: "")({"messages": [("user", "d")]})
        driftgate.trace(lambda order_id: "")("e")
    """)
    api = Api()
    rows = api.export_traces()
    assert ([row["user_input"] for row in rows], rows[1]["session_id"]) == (list("abcde"), "talk")
    assert json.loads(rows[0]["spans"][1]["input_preview"]) == {"path": "x"}
    schema = api.show_manifest(manifest_id="v1")["components"][0]["schema_json"]["input_schema"]
    assert schema["properties"]["most"] == {"type": "integer", "maximum": 10, "default": 5}
    assert schema["required"] == ["path", "word"]
