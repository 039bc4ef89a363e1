"""DecimalAI's own client, unchanged, against our server."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet
import pytest
from server_kit import SUPPORT, serving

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
    rest = json.loads(decimalai(f"repair apply {pair} --format json"))["repaired_count"]
    assert some + rest == compat["repair"] > some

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
