"""DecimalAI's own client, unchanged, against our server."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet
import pytest
from server_kit import SUPPORT, judge_at, ruling, serving

# Runs the client's real entry point once for each line of its input, as importing it takes longer than a command.
RUNNER = """
import json, sys
from importlib.metadata import entry_points
from click.testing import CliRunner
(script,) = entry_points(group="console_scripts", name="decimalai")
command = script.load()
for line in sys.stdin:
    done = CliRunner().invoke(command, json.loads(line), catch_exceptions=False)
    print(json.dumps([done.exit_code, done.output]), file=sys.__stdout__, flush=True)
"""
AGENT = """
import decimalai

@decimalai.trace(agent_name="support-agent")
def run(question):
    answer = f"About {question}"
    decimalai.log_llm_call(model="m", input=[{"role": "user", "content": question}], output={"content": answer})
    return answer
"""


@pytest.fixture
def served(folder):
    with serving(folder) as served:
        os.environ.update(
            DECIMAL_BASE_URL=served.url,
            DECIMALAI_BASE_URL=served.url,
            DECIMAL_API_KEY=served.keys["admin"],
            DECIMAL_AUTOINIT="false",
            DECIMALAI_SKILLS="0",
            DO_NOT_TRACK="1",
            HOME=str(folder),
        )
        yield served


@pytest.fixture
def decimalai(served):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", RUNNER], **pipes) as process:

        def run(line, *more, code=0):
            print(
                json.dumps([*line.split(), *map(str, more), "--base-url", served.url]), file=process.stdin, flush=True
            )
            exit_code, output = json.loads(process.stdout.readline())
            assert exit_code == code, output
            return output

        yield run


def test_every_command_of_the_reference(served, decimalai, write):
    old = served.api("POST", "/manifests", json.loads((SUPPORT / "v1.json").read_text("utf-8")))["manifest_id"]
    assert "30" in decimalai("traces import", SUPPORT / "traces.jsonl")
    write("more.json", [{"agent_name": "a/b c", "id": "extra", "final_output": "Hi"}])
    decimalai("traces import more.json")
    decimalai("traces import", write("bad.jsonl", "7\n"), code=1)
    new = served.api("POST", "/manifests", json.loads((SUPPORT / "v2.json").read_text("utf-8")))["manifest_id"]

    assert "a/b c" in decimalai("traces list --limit 20 --status success")
    assert json.loads(decimalai("traces stats --agent-name support-agent"))["total"] == 30
    decimalai("eval push extra --score quality=0.9 --score relevance=0.7")
    assert json.loads(decimalai("traces show extra"))["eval_score"] == pytest.approx(0.8)
    assert new[:12] in decimalai("manifests list --agent-name support-agent")

    assert "helpfulness" in decimalai("evaluators templates")
    decimalai("evaluators add --template helpfulness --agent other")
    decimalai("evaluators add --name tone_check --type llm_judge --agent other --rubric", "Rate: {output}")
    assert decimalai("evaluators list --agent other").count("●") == 2
    decimalai("evaluators remove", served.api("GET", "/evaluators", agent_name="other")["evaluators"][0]["id"])
    assert decimalai("evaluators list --agent other").count("●") == 1

    check = f"regression-check --agent-name support-agent --candidate-manifest-id {new} --trace-window-days 36500"
    report = json.loads(decimalai(check, "--dry-run", "--format", "json", code=1))
    assert (report["verdict"], report["id"]) == ("high_risk", None)
    assert "/regression/" in decimalai(check, "--fail-on", "none")
    assert "::error" in decimalai(check, "--format", "github", code=1)
    decimalai("regression-check --agent-name support-agent --candidate-manifest-id nothing", code=2)
    compat = json.loads(decimalai("compat-check --agent-name support-agent --recompute --format json"))
    assert (compat["old_manifest_id"], compat["total_traces"]) == (old, 29)
    assert "Replay" in decimalai("compat-check --agent-name support-agent").title()
    assert "'a/b c' has fewer than two" in decimalai("compat-check --agent-name", "a/b c")

    pair = f"--old-manifest-id {old} --new-manifest-id {new}"
    assert "tool_rename" in decimalai(f"repair preview {pair}")
    some = json.loads(decimalai(f"repair apply {pair} --rule-index 0 --format json"))["repaired_count"]
    rest = (last := json.loads(decimalai(f"repair apply {pair} --format json")))["repaired_count"]
    assert some + rest == compat["repair"] > some
    assert len(served.api("GET", f"/repair/{last['batch_id']}")["results"]) == rest

    dataset = served.api("POST", "/datasets", {"name": "sft", "training_target_agent": "support-agent"}, 201)["id"]
    decimalai("datasets build", dataset)
    rows = served.api("GET", f"/datasets/{dataset}")["row_count"]
    decimalai("datasets build --verdict keep", dataset)
    assert served.api("GET", f"/datasets/{dataset}")["versions"][1]["filters"]["allowed_verdicts"] == ["keep"]
    assert dataset[:12] in decimalai("datasets list")
    assert decimalai("datasets show", dataset).count("ready") == 2
    decimalai("datasets pull -o rows.jsonl --version v1", dataset)
    decimalai("datasets pull -o rows.parquet --version 1", dataset)
    assert len(Path("rows.jsonl").read_text("utf-8").splitlines()) == rows > 0
    assert pyarrow.parquet.read_table("rows.parquet").num_rows == rows
    assert decimalai("datasets export --version v1", dataset).strip() == Path("rows.jsonl").read_text("utf-8").strip()

    write("agent.py", AGENT)
    batch = served.api("POST", "/replay/batches", {"agent_name": "support-agent", "limit": 2})["batch_id"]
    decimalai("replay run --agent-fn agent:run --dry-run", batch)
    assert served.api("GET", f"/replay/batches/{batch}")["pending"] == 2
    assert "100%" in decimalai("replay run --agent-fn agent:run", batch)
    assert served.api("GET", f"/replay/batches/{batch}")["passed"] == 2
    assert served.api("GET", "/traces", source_type="eval_replay")["total"] == 2


def test_our_commands_do_not_take_an_agent_that_it_traces_for_production(served, cli, write):
    logged = "    decimalai.log_tool_call(name='t', input={'n': 5})\n    return answer"
    write("agent.py", AGENT.replace("    return answer", logged) + "decimalai.init(verify=False)\n")
    for maximum in (9, 1):
        tool = {"name": "t", "schema": {"properties": {"n": {"maximum": maximum}}}}
        served.api("POST", "/manifests", {"agent_name": "support-agent", "tools": [tool]})
    call = {"name": "t", "span_type": "tool", "input_preview": '{"n": 5}'}
    asked = [{"id": key, "agent_name": "support-agent", "user_input": key, "spans": [call]} for key in "ab"]
    served.api("POST", "/traces/batch", asked)
    batch = served.api("POST", "/replay/batches", {"agent_name": "support-agent"})["batch_id"]
    done = cli("replay", "run", batch, "--agent-fn", "agent:run", "--max-concurrency", "1")
    assert (done.code, done.out.count("5 is greater than the maximum of 1")) == (1, 2)
    backend, case = {"provider": "python", "function": "agent:run"}, {"input": "q", "expected": "About q"}
    assert cli("test", write("c.yaml", {"backend": backend, "evaluators": ["equals"], "cases": [case]})).code == 0
    assert served.api("GET", "/traces", source_type="production")["total"] == 2


SDK = """
import json, os, decimalai, agent
from decimalai import evals, replay
from decimalai._client import DecimalAIClient

url, key, name = os.environ["DECIMAL_BASE_URL"], os.environ["DECIMAL_API_KEY"], "support-agent"
decimalai.init(api_key=key, base_url=url, agent_name=name)
client = DecimalAIClient(key, url)
new, old = (each["id"] for each in client.list_manifests()["manifests"])
seen = {"impact": client.impact_report(name), "diff": client.diff_manifest(new)}
seen["prompts"] = client.get_replay_prompts(name)
results = replay.run(agent.run, name, limit=2)
seen["replayed"] = [results.total, results.passed]
seen["batches"] = client.list_replay_batches()
seen["task"] = client.get_replay_task(client.get_replay_batch(seen["batches"]["batches"][0]["id"])["tasks"][0]["id"])
stale = seen["prompts"]["prompts"][0]
decimalai.ingest_raw_batch([
    {"id": f"turn{n}", "agent_name": name, "session_id": "s", "user_input_preview": f"Q{n}", "final_output": "A",
     "manifest_id": old, "started_at": f"2020-01-0{n + 1}", "llm_calls": calls}
    for n, calls in enumerate([[], client.get_trace(stale["trace_id"])["llm_calls"]])
])
seen["sessions"] = [[turn.trace_id for turn in s.turns] for s in replay.get_sessions(name) if s.session_id == "s"]
decimalai.score("turn0", "accuracy", 0.2)
client.annotate_trace("turn0", "Wrong order", correctness="incorrect", tags=["a"])
client.register_evals([evals.eval(name="is_short")(lambda trace: True)], name)
seen["evaluators"] = client.list_evaluators(name)
data = evals.TraceData(id="turn1", input="Q", output="A", status="success")
seen["judged"] = evals.Relevance(use_server=True)(data).score
seen["scores"], seen["why"] = client.get_eval_scores("turn0"), client.get_eval_breakdown("turn0")
seen["decisions"] = [client.get_decision("turn0"), client.batch_decision(["turn0"])]
seen["decisions"].append(client.batch_decision(manifest_id=old))
seen["stats"], seen["agents"] = client.get_eval_stats(name), client.list_agents()
candidate = decimalai.flush_manifest_for_ci(name, prompts={"system": "Hi"})["manifest_id"]
check = client.run_regression_check(name, candidate)
seen["checks"], seen["check"] = client.list_regression_checks(name), client.get_regression_check(check["id"])
print(json.dumps(seen))
"""


def test_the_sdk_traces_replays_and_reads(served, serve, write):
    served.workspace.judge = judge_at(serve(lambda seen: ruling(0.9)), price={"input": 1, "output": 1})
    served.load_support()
    compat = served.api("GET", "/agents/support-agent/compat-summary")
    write("agent.py", AGENT)
    done = subprocess.run([sys.executable, "-c", SDK], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout.splitlines()[-1])
    assert seen["impact"]["compat_summary"] == {name: compat[name] for name in ("keep", "repair", "replay", "drop")}
    assert seen["diff"]["diff"]["summary"]["breaking_surfaces"]
    assert {each["verdict"] for each in seen["prompts"]["prompts"]} == {"replay", "drop"}
    assert (seen["replayed"], seen["batches"]["batches"][0]["passed"], seen["task"]["outcome"]) == ([2, 2], 2, "win")
    assert seen["sessions"] == [["turn0", "turn1"]]
    assert [(each["name"], each["enabled"]) for each in seen["evaluators"]["evaluators"]] == [("is_short", False)]
    assert seen["judged"] == 0.9
    assert {"accuracy", "annotation", "completion"} < {each["name"] for each in seen["scores"]["quality_scores"]}
    assert (seen["why"]["eval_verdict"], seen["why"]["quality_avg"]) == ("drop", 0.1)
    one, some, of_manifest = seen["decisions"]
    assert (one["verdict"], some["verdict_counts"], of_manifest["total"]) == ("drop", {"drop": 1}, 32)
    assert served.api("GET", "/traces", eval_verdict="drop", session_id="s")["traces"][-1]["id"] == "turn0"
    assert served.api("GET", "/traces/turn0")["annotations"][0]["notes"] == "Wrong order"
    assert seen["stats"]["verdict_breakdown"]["fail"] >= 1
    assert [(each["agent_name"], each["trace_count"]) for each in seen["agents"]["agents"]] == [("support-agent", 34)]
    assert seen["checks"]["regression_checks"][0]["id"] == seen["check"]["id"]
    prompts = [each for each in seen["check"]["diff_summary"]["changes"] if each["type"].startswith("prompt")]
    assert prompts[0]["detail"]["policy"] == {"name": "default", "disposition": "replay", "implies": "warn"}


def test_a_list_by_decision_agrees_with_each_trace_s_own(served):
    served.api("POST", f"/manifests/{served.load_support()[1]}/promote")
    poor = {"agent_name": "other", "final_output": "No", "eval_scores": [{"name": "n", "score": 0}]}
    served.api("POST", "/traces/batch", [poor, {"agent_name": "other"}])
    everything = served.api("GET", "/traces", limit=100)["traces"]
    for verdict in ("keep", "repair", "replay", "drop"):
        own = [each for each in everything if each["eval_verdict"] == verdict]
        page = served.api("GET", "/traces", eval_verdict=verdict, offset=1, limit=3)
        assert (page["traces"], page["total"], len(own) > 1) == (own[1:4], len(own), True)
