"""Repairing a trace: every copy of every call is rewritten; results and prose are left alone."""

from collections import Counter
from typing import Any

import msgspec

from driftgate.agents.calls import declares, is_wrapper, numbered, tool_calls
from driftgate.agents.changes import Transition
from driftgate.agents.messages import distinct_mentions, mentions, messages_in, read_arguments, reply_in, role_of
from driftgate.agents.traces import read_trace
from driftgate.files.json_text import as_text


def repaired_trace(original: dict[str, Any], transition: Transition) -> dict[str, Any]:
    document: dict[str, Any] = msgspec.to_builtins(original)
    made = numbered(tool_calls(read_trace(original)))
    seen: Counter[tuple[str, str]] = Counter()

    def rewrite(holder: dict[str, Any], name_key: str, key: str, place: str | None) -> None:
        name = holder[name_key]
        if (move := transition.tools.get(name)) is None:
            return
        written = holder.get(key)
        is_wrapped = place == "record" and is_wrapper(written) and not declares(move.old, holder[key])
        arguments = read_arguments(next(iter(holder[key].values())) if is_wrapped else written)
        if place:
            # A cut-off copy takes the arguments of the same call from elsewhere.
            if arguments is None and (call := made.get((name, seen[place, name]))):
                arguments = call.arguments(move.old)
            seen[place, name] += 1
        holder[name_key] = move.new.name
        if arguments is not None:
            repaired, applied = move.repaired(arguments)
            if applied:
                holder[key] = as_text(repaired) if isinstance(written, str) else repaired

    for llm_call in document.get("llm_calls") or ():
        for record in llm_call.get("tool_calls") or ():
            rewrite(record, "tool_name", "args", "record")
        reply = reply_in(llm_call.get("output"))
        counted = [mention.holder for mention in distinct_mentions(reply)]
        for holder, key, _, name_key in mentions(reply):
            rewrite(holder, name_key, key, "output" if any(holder is other for other in counted) else None)
        for message in messages_in(llm_call.get("rendered_input")):
            for holder, key, _, name_key in mentions(message):
                rewrite(holder, name_key, key, None)
            if role_of(message) == "tool" and (move := transition.tools.get(str(message.get("name")))):
                message["name"] = move.new.name
    for span in document.get("spans") or ():
        if span["span_type"] == "tool":
            rewrite(span, "name", "input_preview", "span")
    return document
