"""Langfuse's exports: rows of traces, observations and scores, from its pages, its API or blob storage.

Traces and observations become spans, which join up in the store whatever files they came in.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from driftgate.agents.messages import messages_in
from driftgate.agents.scores import GivenScore
from driftgate.agents.span_attributes import RawSpan, decoded, described_tools
from driftgate.agents.spans import OWN, STANDS_IN
from driftgate.agents.traces import BadTrace, microseconds
from driftgate.files.json_text import as_text

_KINDS = {"GENERATION": "LLM", "SPAN": "CHAIN", "EVENT": "CHAIN"}


class TraceScore(NamedTuple):
    trace_id: str
    score: GivenScore


def _fields(row: Any) -> dict[str, Any]:
    """`traceId` and `trace_id` are one field, and an empty cell is none."""
    if not isinstance(row, dict):
        raise BadTrace("a row of a Langfuse export is a JSON object")
    return {key.replace("_", "").lower(): value for key, value in row.items() if value is not None and value != ""}


def _time(fields: dict[str, Any], *keys: str) -> int:
    written = next((fields[key] for key in keys if key in fields), None)
    if not isinstance(written, str | int | float):
        raise BadTrace("not a Langfuse trace, observation or score: it has no time")
    return microseconds(written, keys[0])


def langfuse_items(row: Any, agent_name: str | None) -> Iterator[RawSpan | TraceScore]:
    fields = _fields(row)
    if isinstance(fields.get("trace"), dict):
        fields = _fields(fields["trace"]) | {key: fields[key] for key in ("observations", "scores") if key in fields}
    if "starttime" in fields and "traceid" in fields:
        yield _observation(fields, agent_name)
    elif "value" in fields or "stringvalue" in fields:
        # A score of a whole session or dataset run has no trace to go on.
        yield from [_score(fields)] if "traceid" in fields else []
    elif "id" in fields or "observations" not in fields:
        yield _root(fields, agent_name)
    for key in ("observations", "scores"):
        if isinstance(fields.get(key), list):
            for inner in fields[key]:
                if isinstance(inner, dict):
                    yield from langfuse_items({"trace_id": fields.get("id")} | inner, agent_name)


def _unquoted(written: Any) -> Any:
    """Some exports write every value as JSON, plain text too."""
    return decoded(written) if isinstance(written, str) and written.startswith('"') else written


def _unwrapped(args: list[Any], kwargs: dict[str, Any], kind: str) -> Any:
    """From `@observe`, which records a function's arguments as they were passed."""
    if kind == "TOOL":
        # The names of positional arguments are lost, and a list counts as unreadable.
        return [*args, kwargs] if args else kwargs
    values = [*args, *kwargs.values()]
    if "messages" in kwargs:
        return kwargs
    conversations = [
        value
        for value in values
        if any("role" in message for message in messages_in(value)) and not isinstance(value, str)
    ]
    texts = [value for value in values if isinstance(value, str)]
    if len(found := conversations or texts or values) == 1:
        return found[0]
    return {"args": args, "kwargs": kwargs} if args else kwargs or None


def _is_definition(message: Any) -> bool:
    """Langfuse's LangChain handler appends the tools on offer to the messages, as if each were a tool's result."""
    if not isinstance(message, dict) or message.get("role") != "tool" or message.get("tool_call_id"):
        return False
    content = decoded(message.get("content"))
    return any(tool["schema"] is not None or "function" in content for tool in described_tools([content]))


def _input(written: Any, kind: str) -> dict[str, Any]:
    value = decoded(written)
    if isinstance(value, dict) and value.keys() == {"args", "kwargs"}:
        if isinstance(value["args"], list) and isinstance(value["kwargs"], dict):
            return {"input.value": _unwrapped(value["args"], value["kwargs"], kind)}
    elif kind == "LLM" and isinstance(value, list) and any(map(_is_definition, value)):
        return {
            "input.value": [message for message in value if not _is_definition(message)],
            "gen_ai.tool.definitions": [decoded(message["content"]) for message in value if _is_definition(message)],
        }
    return {"input.value": _unquoted(written)}


def _attributes(fields: dict[str, Any], kind: str, agent_name: str | None) -> dict[str, Any]:
    known = {
        "openinference.span.kind": kind,
        f"{OWN}agent_name": agent_name or fields.get("tracename"),
        "session.id": fields.get("sessionid"),
        "user.id": fields.get("userid"),
        **_input(fields.get("input"), kind),
        "output.value": _unquoted(fields.get("output")),
        "metadata": fields.get("metadata") or None,
        "tag.tags": fields.get("tags") or None,
    }
    return {key: value for key, value in known.items() if value is not None}


def _root(fields: dict[str, Any], agent_name: str | None) -> RawSpan:
    started_at = _time(fields, "timestamp", "createdat")
    name = fields.get("name")
    if "id" not in fields:
        raise BadTrace("the Langfuse trace has no `id`")
    attributes = _attributes(fields, "CHAIN", agent_name or name) | {f"{OWN}root": True, STANDS_IN: True}
    trace_id = str(fields["id"])
    return RawSpan(
        trace_id=trace_id,
        id="trace",
        name=str(name or "trace"),
        started_at=started_at,
        ended_at=started_at,
        attributes=attributes,
    )


def _observation(fields: dict[str, Any], agent_name: str | None) -> RawSpan:
    kind = str(fields.get("type", "SPAN")).upper()
    attributes = _attributes(fields, _KINDS.get(kind, kind), agent_name)
    if kind == "GENERATION":
        usage = decoded(fields.get("usagedetails") or fields.get("usage"))
        usage = usage if isinstance(usage, dict) else {}
        attributes |= {
            "llm.model_name": fields.get("providedmodelname", fields.get("model")),
            "llm.invocation_parameters": fields.get("modelparameters"),
            "llm.token_count.prompt": usage.get("input", fields.get("inputusage")),
            "llm.token_count.completion": usage.get("output", fields.get("outputusage")),
            "llm.cost.total": decoded(fields.get("totalcost", fields.get("calculatedtotalcost"))),
        }
    if "id" not in fields:
        raise BadTrace("the Langfuse observation has no `id`")
    parent = fields.get("parentobservationid")
    return RawSpan(
        trace_id=str(fields["traceid"]),
        id=str(fields["id"]),
        parent_id=str(parent) if parent else None,
        name=str(fields.get("name", kind.lower())),
        started_at=_time(fields, "starttime"),
        ended_at=_time(fields, "endtime", "starttime"),
        error=str(fields.get("statusmessage", "")) if fields.get("level") == "ERROR" else None,
        attributes=attributes,
    )


def _score(fields: dict[str, Any]) -> TraceScore:
    value = decoded(fields.get("value"))
    comment = fields.get("comment")
    score = GivenScore(
        str(fields.get("name", "score"))[:255], reason=str(comment) if comment else None, source="langfuse"
    )
    if (
        fields.get("datatype", "NUMERIC") in ("NUMERIC", "BOOLEAN")
        and isinstance(value, int | float)
        and 0 <= value <= 1
    ):
        score.score = float(value)
    else:
        score.category = "label"
        score.reason = ": ".join(filter(None, (as_text(fields.get("stringvalue", value)), score.reason)))
    return TraceScore(str(fields["traceid"]), score)
