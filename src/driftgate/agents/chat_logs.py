"""Traces from a plain log of chat `messages`: one for each turn of the user's."""

import hashlib
import uuid
from collections.abc import Iterator
from typing import Any

from driftgate.agents.messages import Message, in_openai_form, messages_in, reply_in, role_of, text_of
from driftgate.agents.traces import BadTrace
from driftgate.files.json_text import encode

_TRANSLATED = ("messages", "model", "response", "choices", "usage", "created", "timestamp")
# Each model call repeats the conversation before it, so a log's size as traces grows with the square of this.
MAX_MESSAGES = 1000


def is_chat_log(row: dict[str, Any]) -> bool:
    return "messages" in row and "llm_calls" not in row and "spans" not in row


def _digest(*parts: Any) -> str:
    return str(uuid.UUID(bytes=hashlib.sha256(encode(parts, sort_keys=True)).digest()[:16], version=4))


def chat_traces(row: dict[str, Any]) -> Iterator[dict[str, Any]]:
    messages = messages_in(row)
    if reply := reply_in(row.get("response") or (row if row.get("choices") else None)):
        messages = [*messages, {"role": "assistant"} | reply]
    if len(messages) > MAX_MESSAGES:
        raise BadTrace(f"`messages` has {len(messages):,} entries, more than the limit of {MAX_MESSAGES:,}")
    spoken = [index for index, message in enumerate(messages) if role_of(message) == "user" and text_of(message)]
    starts = [index for index in spoken if index + 1 not in spoken]
    if not starts:
        raise BadTrace("`messages` holds no message of the user's")
    kept = {key: value for key, value in row.items() if key not in _TRANSLATED} | {"made_from": "messages"}
    kept.setdefault("started_at", row.get("timestamp", row.get("created")))
    if len(starts) > 1:
        kept["session_id"] = row.get("session_id") or _digest(row)
    for turn, (start, end) in enumerate(zip(starts, [*starts[1:], len(messages)], strict=True)):
        calls = [
            _llm_call(row, messages, index, end)
            for index in range(start, end)
            if role_of(messages[index]) == "assistant"
        ]
        trace = {"turn_index": turn} | kept | {"user_input": text_of(messages[start]), "llm_calls": calls}
        if end < len(messages):
            # The row's id, status and scores are about how the conversation ended.
            trace = {key: value for key, value in trace.items() if key not in ("status", "eval_scores", "final_output")}
            trace["id"] = _digest(row, turn)
        elif calls and isinstance(usage := row.get("usage"), dict):
            calls[-1] |= {"input_tokens": usage.get("prompt_tokens"), "output_tokens": usage.get("completion_tokens")}
        yield trace


def _llm_call(row: dict[str, Any], messages: list[Message], index: int, end: int) -> dict[str, Any]:
    later = (each for message in messages[index + 1 : end] for each in in_openai_form(message))
    results = {str(each["tool_call_id"]): each["content"] for each in later if each["role"] == "tool"}
    records = [
        {
            "tool_name": call["function"]["name"],
            "args": call["function"]["arguments"],
            "result": results.get(str(call["id"])),
        }
        for each in in_openai_form(messages[index])
        for call in each.get("tool_calls", ())
    ]
    model = row.get("model") or "unknown"
    return {"model_name": model, "rendered_input": messages[:index], "output": messages[index], "tool_calls": records}
