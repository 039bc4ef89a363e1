"""Our own commands and SDK against a server."""

import json
import os
import re
import subprocess
import sys

import pytest
from click.testing import CliRunner
from server_kit import SUPPORT, serving

from driftgate.cli import driftgate
from driftgate.errors import DriftgateError
from driftgate.workspace.base import connect
from driftgate.workspace.traces import ListTraces, list_traces

CHECK = "--agent-name support-agent"
PAIR = "--old-manifest-id e0345a4d --new-manifest-id 58f9"
SESSION = f"""
manifests register {{support}}/v1.json
traces import {{support}}/traces.jsonl ../odd.jsonl --json
traces import ../bad.jsonl --json
regression-check {CHECK} --candidate {{support}}/v2.json --trace-window-days 36500
regression-check {CHECK} --candidate-manifest-id 58f9 --trace-window-days 36500 --dry-run -f json --traces-output graded
compat-check {CHECK} --format json
compat-check --agent-name a/../b?c#d
traces list --status success --since-days 36500.5
traces show stats
traces show a/../b?c#d
traces show -
traces show nothing
traces stats
traces export --agent-name support-agent
eval push stats --score quality=0.25
evaluators add --template contains --config value=order
evaluators add --template contains --config value=order
evaluators run {CHECK}
manifests list
manifests diff 58f9 --format json
repair preview {PAIR}
repair apply {PAIR} --rule-index 0
datasets create a/b {CHECK}
datasets export a/b
datasets build a/b
datasets export a/b
datasets show a/b
replay create {CHECK}
traces prune --older-than-days 0 --dry-run
"""


@pytest.fixture
def served(folder):
    with serving(folder / "server") as served:
        yield served


def test_commands_print_the_same_as_locally(served, folder, write, monkeypatch):
    odd = [
        {"id": name, "agent_name": "a/../b?c#d", "final_output": "\ud835 é\0"} for name in ("stats", "a/../b?c#d", "-")
    ]
    write(
        "odd.jsonl",
        b"".join(json.dumps(row).encode() + b"\n" for row in odd) + b'{"llm_calls": [\n{"llm_calls": "\xff"}',
    )
    write("bad.jsonl", [{"llm_calls": []}])

    def session(name, env):
        monkeypatch.chdir(write(f"{name}/driftgate.yaml", "{}").parent)
        for line in SESSION.strip().splitlines():
            arguments = [word.format(support=SUPPORT) for word in line.split()]
            done = CliRunner().invoke(driftgate, arguments, env=env, standalone_mode=False)
            assert isinstance(done.exception, DriftgateError | None), line
            shown = f"{done.return_value} {done.exception} {done.output}"
            yield line, re.sub(r"\b[0-9a-f]{8}(-[-0-9a-f]{27})?\b|\d{4}-\d\d-\d\d[T ][\d:.]+", "", shown)

    here, there = list(session("here", {})), list(session("there", served.env))
    assert there == here
    assert (folder / "there/graded").read_bytes() == (folder / "here/graded").read_bytes()
    assert (served.api("GET", "/traces")["total"], (folder / "there/.driftgate").exists()) == (33, False)


def test_the_sdk_exports_to_a_server_and_replays_run_against_it(served, cli, write, folder):
    served.load_support()
    write(
        "app.py",
        """
        import os

        import driftgate

        driftgate.init(agent_name="support-agent")

        @driftgate.trace
        def run(question):
            return "Done."

        if __name__ == "__main__":
            driftgate.register_manifest("other", tools=["a"])
            run(f"From afar {os.environ['SHOP_API_KEY']}")
        """,
    )
    env = served.env | {"DRIFTGATE_API_KEY": served.keys["ingest"]}
    # The server's process does not know this secret.
    env["SHOP_API_KEY"] = "sk-live-0123456789abcdef"
    subprocess.run([sys.executable, "app.py"], env=os.environ | env, check=True)
    assert served.api("GET", "/traces")["traces"][0]["user_input_preview"] == "From afar [REDACTED]"
    write("leaky.jsonl", [{"agent_name": "other", "llm_calls": [], "final_output": env["SHOP_API_KEY"]}])
    assert cli("traces", "import", "leaky.jsonl", env=env).code == 0
    assert "sk-live" not in served.http.get(f"{served.url}/api/v1/traces/export").text
    batch = served.api("POST", "/replay/batches", {"agent_name": "support-agent", "limit": 2})["id"]
    assert cli("replay", "run", batch, "--agent-fn", "app:run", env=served.env).code == 0
    assert (served.api("GET", f"/replay/batches/{batch}")["passed"], (folder / ".driftgate").exists()) == (2, False)


@pytest.mark.parametrize(
    ("reply", "message"),
    [((302, b"", {"Location": "/elsewhere"}), "302"), (b"<html>", "cannot read the reply"), (None, "broke off")],
)
def test_what_is_not_a_server_gets_one_request_and_a_clear_error(serve, reply, message):
    service = serve(lambda seen: reply)
    with pytest.raises(DriftgateError, match=message):
        connect(None, service.url, "dai_sk_0123456789").call(list_traces, ListTraces())
    assert len(service.seen) == 1
    with pytest.raises(DriftgateError, match="needs a key"):
        connect(None, service.url)
