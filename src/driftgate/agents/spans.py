"""The one mapping from spans to a trace. The trace keeps each span whole, so a late one can be added to it."""

import re
from collections.abc import Iterable
from typing import Any

import msgspec

from driftgate.agents import span_attributes as read
from driftgate.agents.messages import last_user_text, mentions, messages_in, reply_in, text_of
from driftgate.agents.span_attributes import RawSpan
from driftgate.agents.traces import PREVIEW_LENGTH, microseconds, timestamp
from driftgate.contracts.under_test import is_id_of_a_test
from driftgate.files.json_text import as_text

# On a span of our own, `driftgate.trace.X` sets the trace's field X.
OWN = "driftgate.trace."
# On a root that only holds the fields of a trace, with the run's own top spans beside it.
STANDS_IN = f"{OWN}stands_in"
_LIKE_DATA = re.compile(r"[{\[<]|[\w.]*\(|\w+=")
_ROOT_FIELDS = ("turn_index", "parent_trace_id", "user_input", "final_output")


def spans_in(trace: dict[str, Any]) -> list[RawSpan]:
    """The spans that a trace was made from; none if it came another way."""
    return [
        RawSpan(
            trace_id=trace["id"],
            id=span["id"],
            parent_id=span["parent_span_id"],
            started_at=microseconds(span["started_at"]),
            ended_at=microseconds(span["ended_at"]),
            attributes=span["attributes"],
            **span["otel"],
        )
        for span in (trace["spans"] if trace.get("made_from") == "spans" else ())
    ]


def trace_from(given: Iterable[RawSpan], default_agent: str | None = None) -> dict[str, Any]:
    spans = sorted(
        {span.id: span for span in given}.values(), key=lambda span: (span.started_at, -span.ended_at, span.id)
    )
    by_id = {span.id: span for span in spans}
    tops = [span for span in spans if span.parent_id not in by_id] or spans
    ours = [span for span in spans if span.first(f"{OWN}root")]
    root = (ours or [span for span in tops if not span.parent_id] or tops)[0]
    if root.first(STANDS_IN):
        root = _standing_in(root, [span for span in tops if span is not root])
    outermost = [root, *spans]
    named = set[str]().union(*[span.attributes for span in spans])
    repeats = _repeats(spans, by_id)
    calls = [_llm_call(span) for span in spans if span.kind == "llm" and span.id not in repeats]

    def first(*keys: str) -> str | None:
        if not named.isdisjoint(keys):
            for span in outermost:
                if text := span.text(*keys):
                    return text
        return None

    own = {name: value for name in _ROOT_FIELDS if (value := root.first(OWN + name)) is not None}
    own |= {name: text for name in ("manifest_id", "source_type") if (text := first(OWN + name))}
    if is_id_of_a_test(root.trace_id):
        own.setdefault("source_type", "evaluation")
    asked = own.get("user_input") or _asked(root, calls)
    answer = own.get("final_output") or _answered(root, calls)
    # A model call or a tool whose parent is missing is only a part of a run.
    lacks_root = bool(root.parent_id) and not ours and root.kind in ("llm", "tool")
    service = root.service if root.service and not root.service.startswith("unknown_service") else None
    return own | {
        "id": root.trace_id,
        "agent_name": first(f"{OWN}agent_name") or first("gen_ai.agent.name") or service or default_agent or "unknown",
        "session_id": first("gen_ai.conversation.id", "session.id"),
        "status": "success" if root.error is None else "error",
        "error_message": root.error or None,
        "started_at": timestamp(spans[0].started_at),
        "ended_at": timestamp(max(max(span.ended_at, span.started_at) for span in spans)),
        "user_input": asked or None,
        "user_input_preview": as_text(asked)[:PREVIEW_LENGTH],
        "final_output": answer or None,
        "final_output_preview": as_text(answer)[:PREVIEW_LENGTH],
        "incomplete": lacks_root or any(map(read.is_incomplete, spans)),
        "made_from": "spans",
        "llm_calls": calls,
        "spans": [_span(span, "other" if span.id in repeats else span.kind or "other") for span in spans],
    }


def _standing_in(root: RawSpan, tops: list[RawSpan]) -> RawSpan:
    error = next((span.error for span in tops if span.error is not None), None)
    own = tops[0].attributes if len(tops) == 1 and tops[0].kind not in ("llm", "tool") else {}
    known = {key: own[key] for key in ("input.value", "output.value") if key in own}
    return msgspec.structs.replace(root, error=error, attributes=known | root.attributes)


def _asked(root: RawSpan, calls: list[dict[str, Any]]) -> str:
    """The run's own text comes first, as a model may be shown it inside a template, or be asked something else."""
    if root.kind in ("tool", "retrieval"):
        return last_user_text(calls[0]["rendered_input"]) if calls else ""
    given = root.first("input.value")
    text = last_user_text(read.input_messages(root))
    # Not so if it is data that was cut off, or an object's `repr`.
    if calls and (not text or (text == given and _LIKE_DATA.match(text))):
        text = last_user_text(calls[0]["rendered_input"]) or text
    return text or ("" if given is None else as_text(given))


def _answered(root: RawSpan, calls: list[dict[str, Any]]) -> str:
    if root.error is not None:
        return ""
    given = root.first("output.value") if root.kind != "llm" else None
    value = read.decoded(given)
    if isinstance(value, str) and value:
        return value
    # A framework's own output is its whole state, in which the model's last words are the answer.
    spoken = text_of(calls[-1]["output"] or {}) if calls else ""
    if spoken:
        return spoken
    state = messages_in(value)
    last = state[-1] if state else reply_in(value) if isinstance(value, dict) else read.output_message(root) or {}
    return text_of(last) or ("" if given is None else as_text(given))


def _repeats(spans: list[RawSpan], by_id: dict[str, RawSpan]) -> set[str]:
    """The spans that only describe again a call that another span describes."""
    repeats = set()
    for span in spans:
        outer = by_id.get(span.parent_id or "")
        if outer and outer is not span and span.kind == outer.kind:
            if span.kind == "llm":
                repeats.add(outer.id if read.input_messages(span) or not read.input_messages(outer) else span.id)
            elif span.kind == "tool" and read.tool_name(span) == read.tool_name(outer):
                repeats.add(outer.id)
    # Two instrumentations may each report a call without knowing of the other.
    if len({span.scope for span in spans}) > 1:
        for kind in ("llm", "tool"):
            calls = [span for span in spans if span.kind == kind and span.id not in repeats]
            still_open: dict[Any, list[RawSpan]] = {}
            for span in calls:
                alike = still_open.setdefault(_signature(span), [])
                alike[:] = [other for other in alike if other.ended_at >= span.started_at]
                if outer := next((o for o in alike if o.scope != span.scope and o.ended_at >= span.ended_at), None):
                    repeats.add(outer.id)
                    alike.remove(outer)
                else:
                    alike.append(span)
    return repeats


def _signature(span: RawSpan) -> Any:
    if span.kind == "tool":
        return read.tool_name(span)
    reply = read.output_message(span) or {}
    return text_of(reply), tuple(mention.name for mention in mentions(reply))


def _llm_call(span: RawSpan) -> dict[str, Any]:
    settings, cost = read.settings(span), span.first("llm.cost.total")
    finish = span.first("llm.finish_reason", "gen_ai.response.finish_reasons")
    return {
        "id": span.id,
        "span_id": span.id,
        "agent_name": span.text("gen_ai.agent.name"),
        "provider": span.text("gen_ai.provider.name", "gen_ai.system", "llm.provider", "llm.system"),
        "model_name": read.model_name(span),
        "temperature": settings.get("temperature", span.first("gen_ai.request.temperature")),
        "max_output_tokens": settings.get("max_tokens", span.first("gen_ai.request.max_tokens")),
        "rendered_input": read.input_messages(span),
        "output": read.output_message(span),
        "finish_reason": as_text(finish[0] if isinstance(finish, list | tuple) else finish) if finish else None,
        "input_tokens": span.count("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
        "output_tokens": span.count(
            "gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"
        ),
        "cache_read_tokens": span.count(
            "gen_ai.usage.cache_read.input_tokens", "llm.token_count.prompt_details.cache_read"
        ),
        "cache_creation_tokens": span.count(
            "gen_ai.usage.cache_creation.input_tokens",
            "gen_ai.usage.cache_write.input_tokens",
            "llm.token_count.prompt_details.cache_write",
        ),
        "cost_usd": cost if type(cost) in (int, float) and 0 <= cost < 1e9 else None,
        "latency_ms": round((span.ended_at - span.started_at) / 1000),
        "status": "success" if span.error is None else "error",
    }


def _span(span: RawSpan, kind: str) -> dict[str, Any]:
    name = read.tool_name(span) if kind == "tool" else kind == "agent" and span.text("gen_ai.agent.name", "agent.name")
    entry: dict[str, Any] = {
        "id": span.id,
        "parent_span_id": span.parent_id,
        "span_type": kind,
        "name": name or span.name or "unnamed",
        "status": "success" if span.error is None else "error",
        "started_at": timestamp(span.started_at),
        "ended_at": timestamp(span.ended_at),
        "attributes": span.attributes,
        "otel": {
            "name": span.name,
            "error": span.error,
            "service": span.service,
            "scope": span.scope,
            "lost_attributes": span.lost_attributes,
        },
    }
    if kind in ("tool", "retrieval"):
        documents = [each.get("document", each) for each in span.nested("retrieval.documents")]
        entry["input_preview"] = span.text("gen_ai.tool.call.arguments", "input.value")
        entry["output_preview"] = span.text("gen_ai.tool.call.result", "output.value") or documents or span.error
    return entry
