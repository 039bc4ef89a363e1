"""Small manifests and traces, and a way to run operations on the test's own store."""

import json
from pathlib import Path

import msgspec

from driftgate.project.state import State
from driftgate.workspace.base import open_workspace
from driftgate.workspace.operations import OPERATIONS

SUPPORT = Path(__file__).parent.parent / "fixtures" / "agents" / "support-agent"
EXPECTED = json.loads((SUPPORT / "expected.json").read_text("utf-8"))
PAIR = {"old_manifest_id": EXPECTED["old_manifest_id"], "new_manifest_id": EXPECTED["new_manifest_id"]}
TEXT = {"type": "string"}


class Api:
    """Calls an operation by name as a server would: JSON in, JSON out."""

    def __init__(self, store=None):
        self.workspace = open_workspace(State(Path()), store)

    def __getattr__(self, name):
        operation = OPERATIONS[name]

        def call(**fields):
            response = self.workspace.call(operation, msgspec.convert(fields, operation.request_type))
            return json.loads(msgspec.json.encode(list(response) if hasattr(response, "__next__") else response))

        return call

    def register(self, tools=(), **parts):
        return self.register_manifest(manifest=manifest(tools, **parts))["manifest_id"]

    def add(self, *traces):
        done = self.ingest_traces(traces=list(traces))
        assert not done["errors"]
        return done["trace_ids"]

    def check(self, tools=(), **parts):
        return self.regression_check(agent_name="bot", candidate=manifest(tools, **parts), dry_run=True)

    def load_support(self):
        self.register_manifest(manifest=json.loads((SUPPORT / "v1.json").read_text("utf-8")))
        self.add(*map(json.loads, (SUPPORT / "traces.jsonl").read_text("utf-8").splitlines()))
        self.register_manifest(manifest=json.loads((SUPPORT / "v2.json").read_text("utf-8")))
        return self


def tool(name, required=(), **properties):
    schema = {"type": "object", "properties": properties, "required": list(required)}
    return {"name": name, "description": f"About {name}.", "schema": schema}


def manifest(tools=(), **parts):
    return {"agent_name": "bot", "tools": list(tools), **parts}


def trace(question="Hello?", *calls, answer="Done.", system="Be brief.", **fields):
    records = [{"tool_name": name, "args": args, "result": "ok"} for name, args in calls]
    messages = [{"role": "system", "content": system}, {"role": "user", "content": question}]
    llm_call = {"model_name": "m", "rendered_input": messages, "tool_calls": records}
    return {"agent_name": "bot", "final_output": answer, "llm_calls": [llm_call], **fields}
