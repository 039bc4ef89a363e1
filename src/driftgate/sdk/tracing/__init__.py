"""Tracing an agent, on OpenTelemetry."""

from driftgate.sdk.tracing.decorators import log_llm_call, log_tool_call, start_trace, tool, trace
from driftgate.sdk.tracing.setup import (
    export_status,
    flush,
    flush_manifest_for_ci,
    ingest_raw,
    ingest_raw_batch,
    init,
    register_manifest,
    score,
)

# DecimalAI's names for them.
eval, send = score, ingest_raw

__all__ = [
    "eval",
    "export_status",
    "flush",
    "flush_manifest_for_ci",
    "ingest_raw",
    "ingest_raw_batch",
    "init",
    "log_llm_call",
    "log_tool_call",
    "register_manifest",
    "score",
    "send",
    "start_trace",
    "tool",
    "trace",
]
