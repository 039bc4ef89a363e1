"""Tracing an agent, on OpenTelemetry."""

from driftgate.sdk.tracing.decorators import log_llm_call, log_tool_call, start_trace, tool, trace
from driftgate.sdk.tracing.setup import export_status, flush, flush_manifest_for_ci, init, register_manifest, score

__all__ = [
    "export_status",
    "flush",
    "flush_manifest_for_ci",
    "init",
    "log_llm_call",
    "log_tool_call",
    "register_manifest",
    "score",
    "start_trace",
    "tool",
    "trace",
]
