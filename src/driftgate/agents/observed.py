"""Observed manifests: the tools and models that a trace shows of its agent."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from driftgate.agents import span_attributes as read
from driftgate.agents.calls import Call
from driftgate.agents.manifest_forms import read_manifest
from driftgate.agents.manifests import FROM_TRACES, UNKNOWN_MODEL, Snapshot
from driftgate.agents.schemas import schema_fault
from driftgate.agents.span_attributes import RawSpan
from driftgate.agents.traces import Trace
from driftgate.files.json_text import plain


class Seen(NamedTuple):
    tools: list[dict[str, Any]]
    models: list[str]

    def snapshot(self, agent_name: str) -> Snapshot:
        usable = [tool | {"schema": None} if schema_fault(tool["schema"]) else tool for tool in self.tools]
        parts = {"tools": usable, "models": {model: model for model in self.models}}
        snapshot = read_manifest(plain({"agent_name": agent_name, "contract_mode": "descriptive"} | parts))
        snapshot.detection_source = FROM_TRACES
        return snapshot


def seen_in(trace: Trace, calls: Sequence[Call], spans: Sequence[RawSpan]) -> Seen | None:
    """What a model was offered outranks what a tool says of itself, and that a name in a call."""
    spans = spans or [
        RawSpan(trace_id="-", id="", name=span.name, started_at=0, ended_at=0, attributes=span.attributes)
        for span in trace.spans or ()
        if isinstance(span.attributes, dict)
    ]
    offered = read.described_tools([{"name": call.name} for call in calls])
    for span in sorted((span for span in spans if span.kind in ("llm", "tool")), key=lambda span: span.kind == "llm"):
        offered += read.offered_tools(span)
    tools: dict[str, dict[str, Any]] = {}
    for tool in (*offered, *read.described_tools(trace.tools)):
        tools[tool["name"]] = tools.get(tool["name"], tool) | {key: value for key, value in tool.items() if value}
    models = {call.model_name for call in trace.llm_calls or ()} - {UNKNOWN_MODEL}
    return Seen([tool for _, tool in sorted(tools.items())], sorted(models)) if tools or models else None
