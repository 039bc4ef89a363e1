"""Traces from a plain log of chat `messages`: one for each turn of the user's."""

import hashlib
import itertools
import uuid
from collections.abc import Iterator
from typing import Any

from driftgate.agents.manifests import UNKNOWN_MODEL
from driftgate.agents.messages import (
    Message,
    hides_a_call,
    in_openai_form,
    is_call_item,
    messages_in,
    reply_in,
    role_of,
    text_of,
)
from driftgate.agents.span_attributes import decoded
from driftgate.agents.traces import BadTrace
from driftgate.files.json_text import encode

FROM_MESSAGES = "messages"
_TIMES = ("started_at", "timestamp", "created", "created_at", "createdAt")
_TRANSLATED = ("id", "messages", "system", "model", "response", "choices", "usage", "functions", "toolConfig", *_TIMES)
# These are about how the conversation ended.
ENDING = ("status", "error_code", "error_message", "eval_scores", "final_output", "final_output_preview")
_CUT_OFF = ("length", "max_tokens", "max_output_tokens", "model_context_window_exceeded", "incomplete")
_STATUSES = {"completed": "success", "ok": "success", "failed": "error", "incomplete": "partial"}
# Each model call repeats the conversation before it, so a log's size as traces grows with the square of this.
MAX_MESSAGES = 1000


def is_chat_log(row: dict[str, Any]) -> bool:
    return "messages" in row and "llm_calls" not in row and not row.get("spans")


def digest(*parts: Any) -> str:
    return str(uuid.UUID(bytes=hashlib.sha256(encode(parts, sort_keys=True)).digest()[:16], version=4))


def said(message: Message) -> list[Message]:
    """A message as it is both in a response and when a later request quotes it. Instructions may differ by request."""
    return [each for each in in_openai_form(message) if each["role"] not in ("system", "developer")]


def _object(value: Any) -> dict[str, Any]:
    value = value[0] if isinstance(value, list) and value else value
    return value if isinstance(value, dict) else {}


def _first(holders: list[dict[str, Any]], *keys: str) -> Any:
    return next((holder[key] for holder in holders for key in keys if holder.get(key) is not None), None)


def _conversation(row: dict[str, Any], reply: Message) -> list[Message]:
    messages = messages_in(row)
    if len(messages) > MAX_MESSAGES:
        raise BadTrace(f"`messages` has {len(messages):,} entries, more than the limit of {MAX_MESSAGES:,}")
    system = text_of({"content": row.get("system")})
    joined: list[Message] = [{"role": "system", "content": system}] if system else []
    for are_calls, run in itertools.groupby(messages, is_call_item):
        items = list(run)
        joined += [{"role": "assistant", "content": items}] if are_calls else items
    return [*joined, {"role": "assistant"} | reply] if reply else joined


def _outcome(holders: list[dict[str, Any]]) -> dict[str, Any]:
    """What the log says of its last model call."""
    usage = [_object(_first(holders, "usage", "usageMetadata"))]
    choice = _object(_first(holders, "choices", "candidates"))
    finish = _first([choice, *holders], "finish_reason", "finishReason", "stop_reason", "stopReason")
    finish = "length" if str(finish or holders[-1].get("status")).lower() in _CUT_OFF else finish
    return {
        "finish_reason": finish,
        "input_tokens": _first(usage, "prompt_tokens", "input_tokens", "inputTokens", "promptTokenCount"),
        "output_tokens": _first(usage, "completion_tokens", "output_tokens", "outputTokens", "candidatesTokenCount"),
    }


def _response(row: dict[str, Any]) -> Any:
    """A log may keep the body as text. Other JSON text is the answer itself."""
    body = _object(decoded(row.get("response")))
    return body if body.keys() & {"choices", "candidates", "role", "usage"} else row.get("response")


def _status(written: Any) -> Any:
    """A log may give HTTP's, or the provider's."""
    if type(written) is int:
        return "success" if written < 400 else "error"
    return _STATUSES.get(written.lower(), written) if isinstance(written, str) else written


def chat_traces(row: dict[str, Any], agent_name: str | None) -> Iterator[dict[str, Any]]:
    """A turn has the same id in every row that holds it, so that its copies can be joined."""
    response = _response(row)
    reply = reply_in(response or (row if row.get("choices") else None))
    messages = _conversation(row, reply)
    holders = [row, _object(response)]
    spoken = {index for index, message in enumerate(messages) if role_of(message) == "user" and text_of(message)}
    starts = sorted(index for index in spoken if index + 1 not in spoken)
    if not starts:
        raise BadTrace("`messages` holds no message of the user's")
    kept = {key: value for key, value in row.items() if key not in _TRANSLATED}
    kept |= {"agent_name": row.get("agent_name") or agent_name, "made_from": FROM_MESSAGES}
    kept["started_at"] = _first(holders, *_TIMES)
    if "status" in kept:
        kept["status"] = _status(kept["status"])
    if tools := _first([row, _object(row.get("toolConfig"))], "tools", "functions"):
        kept["tools"] = tools
    # The id of a row with a response is that request's, and the conversation's next row has another.
    if not reply and row.get("id") not in (None, ""):
        kept["conversation_id"] = row["id"]
    model = _first(holders, "model", "modelId") or UNKNOWN_MODEL
    history = [said(message) for message in messages]
    for turn, (start, end) in enumerate(zip(starts, [*starts[1:], len(messages)], strict=True)):
        replies = [index for index in range(start, end) if role_of(messages[index]) == "assistant"]
        if "conversation_id" in kept:
            trace_id = digest(row["id"], turn) if turn else row["id"]
        else:
            opening = itertools.chain(*history[: replies[0] + 1 if replies else end])
            trace_id = digest(kept["agent_name"], row.get("session_id"), *opening)
        if len(starts) > 1:
            kept["session_id"] = kept.get("session_id") or trace_id
        calls = [
            {"model_name": model, "rendered_input": messages[:index], "output": messages[index]}
            | {"tool_calls": _records(history[index], history[index + 1 : end])}
            for index in replies
        ]
        trace = (
            {"id": trace_id, "turn_index": turn} | kept | {"user_input": text_of(messages[start]), "llm_calls": calls}
        )
        in_turn = [*itertools.chain(*history[start:end])]
        uncalled = sum((each["role"] == "tool") - len(each.get("tool_calls", ())) for each in in_turn)
        if uncalled > 0 or any(hides_a_call(messages[index]) for index in replies):
            trace["incomplete"] = True
        if end < len(messages):
            trace = {key: value for key, value in trace.items() if key not in ENDING}
        else:
            trace["row_id"] = row.get("id") or digest(row)
            if calls:
                calls[-1] |= _outcome([messages[replies[-1]], *holders])
        yield trace


def _records(reply: list[Message], later: list[list[Message]]) -> list[dict[str, Any]]:
    """Calls that have no ids are answered in order."""
    calls = [call for each in reply for call in each.get("tool_calls", ())]
    results = [each for each in itertools.chain(*later) if each["role"] == "tool"] if calls else []
    records = []
    for call in calls:
        index = next((index for index, each in enumerate(results) if each["tool_call_id"] == call["id"]), None)
        result = None if index is None else results.pop(index)["content"]
        records.append({"tool_name": call["function"]["name"], "args": call["function"]["arguments"], "result": result})
    return records
