import json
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
import json, sys, driftgate
driftgate.init(agent_name="bot")
driftgate.register_manifest(**json.load(open("agent.yaml")))
answer = driftgate.trace(lambda question: "a")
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
    assert [api.list_traces(source_type=kind)["total"] for kind in ("production", "evaluation")] == [2, 2]
