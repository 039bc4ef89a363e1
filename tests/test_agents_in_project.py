import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from builders import chat_reply

import driftgate

sys.path.insert(0, str(Path(__file__).parent / "agents"))
from agent_kit import TEXT, Api, manifest, tool, trace

AMOUNT = {"type": "number", "maximum": 500}
LOWER = manifest([tool("refund", ["amount"], amount=AMOUNT | {"maximum": 100})])


def deployed(write, store=None, **project):
    write("driftgate.yaml", {"agents": {"bot": "agent.yaml"}} | ({"store": store} if store else {}) | project)
    write("agent.yaml", manifest([tool("refund", ["amount"], amount=AMOUNT)]))
    api = Api(store)
    api.register([tool("refund", ["amount"], amount=AMOUNT)])
    api.add(
        trace("Refund ann@example.com", ("refund", {"amount": 300}), answer="Paid 300.", id="large"),
        trace("Refund a cup", ("refund", {"amount": 4}), answer="Paid 4.", id="small"),
    )
    return api


def test_run_checks_each_agent_in_the_same_verdict(cli, write):
    write("c.yaml", {"name": "c", "evaluators": ["equals"], "cases": [{"input": "q", "output": "a", "expected": "a"}]})
    deployed(write, "traces.db", contracts="c.yaml")
    assert "1 contract and 1 agent passed" in cli("run").out
    write("agent.yaml", LOWER)
    done = cli("run", "-o", "report.json")
    assert (done.code, "refund(amount)" in done.out) == (1, True)
    assert driftgate.load_report("report.json").agents[0].high_risk_count == 1
    assert driftgate.run(contract="c").exit_code == 0


def test_an_agent_that_the_store_does_not_know_is_exit_2(write):
    write("driftgate.yaml", {"agents": {"bot": "agent.yaml"}})
    write("agent.yaml", LOWER)
    outcome = driftgate.run()
    assert (outcome.exit_code, "manifests register" in outcome.errors[0].error) == (2, True)


def test_affected_traces_become_cases_and_leave_datasets(cli, write, folder):
    api = deployed(write)
    write("agent.yaml", LOWER)
    done = cli("scaffold", "--from-traces", "affected", "--write")
    assert (done.code, "1 email" in done.err) == (0, True)
    (case,) = yaml.safe_load((folder / "contracts/scaffolded.yaml").read_text())["cases"]
    assert (case["id"], case["expected"], "ann@" in case["input"]) == ("trace-large", "Paid 300.", False)
    assert driftgate.test("contracts/scaffolded.yaml", backend=lambda _: "Paid 300.").passed
    assert api.mark_test_cases(trace_ids=["large", "small"])["marked_count"] == 1
    assert cli("scaffold", "--from-traces", "failing").code == 2


def test_a_stored_rubric_asks_the_projects_judge(cli, write, serve):
    def rule(seen):
        output = json.loads(seen.body["messages"][1]["content"])["output"]
        if output == "Garble":
            return chat_reply("no idea")
        return chat_reply(json.dumps({"reason": "read", "pass": "4" in output, "score": float("4" in output)}))

    service = serve(rule)
    api = deployed(write, judge={"provider": "openai", "url": service.url, "model": "m"})
    api.add(trace("Hm", answer="Garble", id="odd"))
    api.add_evaluator(name="small", eval_type="llm_judge", prompt_template="{output} is a small refund {for} {input}")
    done = cli("evaluators", "run", "-f", "json")
    assert done.code == 2
    assert [api.show_trace(trace_id=each)["quality"] for each in ("small", "large", "odd")] == [
        "pass",
        "fail",
        "review",
    ]
    assert all("Paid" not in seen.body["messages"][0]["content"] for seen in service.seen)


def test_tool_args_valid_in_a_contract(write):
    write("agent.yaml", manifest([tool("find", ["q"], q=TEXT)]))
    contract = {"evaluators": [{"tool_args_valid": "agent.yaml"}], "cases": [{"input": "a"}, {"input": "1"}]}

    def app(text):
        return driftgate.Answer("ok", tool_calls=[{"name": "find", "args": {"q": 1 if text == "1" else text}}])

    assert [case.verdict for case in driftgate.test(contract, backend=app).results] == ["passed", "failed"]


TRACED_APP = """
import json, os, sys, driftgate
from concurrent.futures import ThreadPoolExecutor
driftgate.init(agent_name="bot")
manifest_id = driftgate.register_manifest(**json.load(open("agent.yaml")))
traced = driftgate.trace(lambda question: "a")
traced("warming up")
def answer(question):
    driftgate.ingest_raw({"final_output": "a", "manifest_id": manifest_id, "id": os.urandom(8).hex()})
    return ThreadPoolExecutor().submit(traced, question).result()
if __name__ == "__main__":
    for line in sys.stdin:
        output = answer("q")
        driftgate.flush()
        print(json.dumps({"output": output}))
"""


@pytest.mark.parametrize(
    "backend",
    [{"provider": "python", "function": "app:answer"}, {"provider": "command", "command": [sys.executable, "app.py"]}],
)
def test_gating_a_traced_app_does_not_pass_for_its_deployment(cli, write, backend):
    write("app.py", TRACED_APP)
    write("c.yaml", {"backend": backend, "evaluators": ["equals"], "cases": [{"input": "q", "expected": "a"}]})
    api = deployed(write, contracts="c.yaml")
    write("agent.yaml", LOWER)
    assert [cli("run").code for _ in range(2)] == [1, 1]
    assert [api.list_traces(source_type=kind)["total"] for kind in ("production", "evaluation")] == [2, 6]


def test_an_app_under_test_does_not_make_itself_the_baseline(cli, write):
    write("app.py", TRACED_APP)
    backend = {"provider": "python", "function": "app:answer"}
    write("c.yaml", {"backend": backend, "evaluators": ["equals"], "cases": [{"input": "q", "expected": "a"}]})
    write("driftgate.yaml", {"agents": {"bot": "agent.yaml"}, "contracts": "c.yaml"})
    write("agent.yaml", LOWER)
    done = cli("run")
    assert (done.code, "manifests register" in done.out + done.err) == (2, True)


def test_a_replayed_app_does_not_make_itself_the_baseline(cli, write):
    write("app.py", TRACED_APP)
    write("agent.yaml", LOWER)
    api = Api()
    api.add(trace(id="seen", tools=[{"name": "t"}]))
    candidate = api.register(LOWER["tools"])
    batch = api.create_replay(agent_name="bot", trace_ids=["seen"])["id"]
    assert cli("replay", "run", batch, "--agent-fn", "app:answer").code == 0
    assert api.show_manifest(manifest_id=candidate)["status"] == "candidate"


def test_the_mark_of_a_test_ends_with_it():
    seen = []
    contract = {"evaluators": ["equals"], "cases": [{"input": "q", "expected": "a"}]}
    driftgate.test(contract, backend=lambda _: seen.append(os.environ.get("DRIFTGATE_UNDER_TEST")) or "a")
    assert (seen, os.environ.get("DRIFTGATE_UNDER_TEST")) == (["1"], None)


TRACED_SERVICE = """
import json, sys, driftgate
from opentelemetry import propagate, trace
driftgate.init(agent_name="bot")
driftgate.register_manifest(**json.load(open("agent.yaml")))
tracer = trace.get_tracer("web")
with tracer.start_as_current_span("POST /", propagate.extract({"traceparent": sys.argv[1]})):
    driftgate.trace(lambda question: "a")("q")
    tracer.start_span("chat", attributes={"gen_ai.request.model": "m"}).end()
"""


def test_gating_a_traced_service_does_not_pass_for_its_deployment(write, serve):
    service = serve(lambda _: {"output": "a"})
    cases = [{"input": text, "expected": "a"} for text in "qr"]
    driftgate.test({"backend": {"provider": "http", "url": service.url}, "evaluators": ["equals"], "cases": cases})
    first, second = (seen.headers["traceparent"] for seen in service.seen)
    api = deployed(write)
    write("agent.yaml", LOWER)
    environment = os.environ | {"DRIFTGATE_UNDER_TEST": "0"}
    subprocess.run([sys.executable, write("app.py", TRACED_SERVICE), first], check=True, env=environment)
    # As any language's exporter sends it.
    span = {"id": "1", "name": "chat", "started_at": 1, "ended_at": 2, "attributes": {"gen_ai.request.model": "m"}}
    api.ingest_spans(spans=[span | {"trace_id": second.split("-")[1]}], agent_name="bot")
    assert [api.list_traces(source_type=kind)["total"] for kind in ("production", "evaluation")] == [2, 3]
    assert (api.list_manifests()["total"], driftgate.run().exit_code) == (2, 1)


def test_agents_are_checked_before_an_unmarked_service_is_asked(write, serve):
    api = deployed(write, contracts="c.yaml")
    write("agent.yaml", LOWER)
    service = serve(lambda _: {"output": api.add(trace(manifest_id=api.register(LOWER["tools"]))) and "a"})
    backend = {"provider": "http", "url": service.url}
    write("c.yaml", {"backend": backend, "evaluators": ["equals"], "cases": [{"input": "q", "expected": "a"}]})
    outcome = driftgate.run()
    assert (outcome.runs[0].passed, outcome.agents[0].verdict) == (True, "high_risk")
