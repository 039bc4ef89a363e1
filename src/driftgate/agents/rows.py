"""Training rows from traces. They are kept in OpenAI's spelling of messages, and reshaped on the way out."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, Literal

from driftgate.agents.calls import numbered, tool_calls
from driftgate.agents.manifests import Manifest
from driftgate.agents.masking import Masker
from driftgate.agents.messages import (
    Message,
    blocks,
    in_openai_form,
    mentions,
    messages_in,
    openai_call,
    read_arguments,
    reply_in,
    text_of,
)
from driftgate.agents.traces import Trace, is_cut
from driftgate.files.json_text import as_text

Row = dict[str, Any]
RowShape = Literal["openai", "trl"]
_NOT_TEXT = ("image", "image_url", "input_image", "input_audio", "audio", "file", "document", "blob", "uri")
_ROLES = ("system", "developer", "user", "assistant", "tool")


class Unusable(Exception):
    """The trace makes no row. The argument is the name under which that is counted."""


def _converted(raw: list[Message]) -> list[Message]:
    messages: list[Message] = []
    for each in (each for message in raw for each in in_openai_form(message)):
        # OpenAI's Responses API has an item for each of several calls at once, and one for its reasoning.
        if "tool_calls" in each and messages and "tool_calls" in messages[-1] and not each["content"]:
            messages[-1]["tool_calls"] += each["tool_calls"]
        elif each != {"role": "assistant", "content": ""}:
            messages.append(each)
    if any(blocks(message, *_NOT_TEXT) for message in raw) or any(each["role"] not in _ROLES for each in messages):
        raise Unusable("not_text")
    return messages


def _last_turn(messages: list[Message]) -> int:
    return max((index for index, message in enumerate(messages) if message["role"] == "user"), default=-1)


def history(trace: Trace) -> list[Message]:
    """What user and assistant had said before this trace's input."""
    raw = messages_in(trace.llm_calls[0].rendered_input) if trace.llm_calls else []
    messages = [each for message in raw for each in in_openai_form(message)]
    earlier = messages[: max(_last_turn(messages), 0)]
    return [
        {"role": m["role"], "content": m["content"]}
        for m in earlier
        if m["role"] in ("user", "assistant") and m["content"]
    ]


def conversation(trace: Trace, earlier: Sequence[Message] = ()) -> list[Message]:
    """The whole run, ending in its answer. `earlier` is for a trace that does not show what a model was given."""
    question, answer = trace.input, trace.answer
    if not question.strip() or not answer.strip():
        raise Unusable("no_input_or_answer")
    # A guard or a judge may have been asked after the call that gave the answer.
    calls = (trace.llm_calls or [])[::-1]
    last = next((call for call in calls if text_of(reply_in(call.output)) == answer), calls[0] if calls else None)
    if trace.incomplete or trace.input_is_cut or trace.answer_is_cut or (last and last.finish_reason == "length"):
        raise Unusable("cut_off")
    messages = _converted(messages_in(last.rendered_input)) if last else []
    if _last_turn(messages) < 0:
        messages += [*map(dict, earlier), {"role": "user", "content": question}]
    # The run may have gone on with prompts of its own in the user's role; its calls begin at the real input.
    asked = max((i for i, m in enumerate(messages) if m["role"] == "user" and m["content"] == question), default=None)
    since = messages[_last_turn(messages) if asked is None else asked :]
    quoted = Counter(call["function"]["name"] for message in since for call in message.get("tool_calls", ()))
    for (name, number), call in numbered(tool_calls(trace)).items():
        if number >= quoted[name]:
            arguments = call.args if call.args is not None else call.wrapper
            if call.result is None or (is_cut(call.result) and trace.user_input is None):
                raise Unusable("cut_off")
            messages.append({"role": "assistant", "content": None, "tool_calls": [openai_call(None, name, arguments)]})
            messages.append({"role": "tool", "tool_call_id": None, "content": as_text(call.result)})
    return _paired([*messages, {"role": "assistant", "content": answer}])


def each_call(trace: Trace) -> list[list[Message]]:
    """A conversation for each model call, ending in what that call said."""
    conversation(trace)
    return [
        _paired(_converted([*asked, reply | {"role": "assistant"}]))
        for call in trace.llm_calls or ()
        if (asked := messages_in(call.rendered_input))
        if text_of(reply := reply_in(call.output)) or mentions(reply)
    ]


def _paired(messages: list[Message]) -> list[Message]:
    """Calls are numbered afresh, so that rows that differ only in ids are seen to be the same."""
    waiting: list[tuple[Any, str]] = []
    count = 0
    for message in messages:
        if message["role"] == "tool":
            if not waiting:
                raise Unusable("cut_off")
            answered = next((each for each in waiting if each[0] == message["tool_call_id"]), waiting[0])
            waiting.remove(answered)
            message["tool_call_id"] = answered[1]
        elif waiting:
            raise Unusable("cut_off")
        for call in message.get("tool_calls", ()):
            if read_arguments(call["function"]["arguments"]) is None:
                raise Unusable("cut_off")
            count += 1
            waiting.append((call["id"], f"call_{count}"))
            call["id"] = f"call_{count}"
    return messages


def preference(chosen: Trace, rejected: Trace, earlier: Sequence[Message]) -> Row:
    messages = conversation(chosen, earlier)
    if not rejected.answer.strip() or rejected.answer_is_cut:
        raise Unusable("cut_off" if rejected.answer.strip() else "no_input_or_answer")
    if chosen.answer.strip() == rejected.answer.strip():
        raise Unusable("equal_answers")
    other = {"role": "assistant", "content": rejected.answer}
    return {"prompt": messages[: _last_turn(messages) + 1], "chosen": messages[-1:], "rejected": [other]}


def messages_of(row: Row) -> list[Message]:
    messages: list[Message] = row.get("messages") or row["prompt"]
    return messages


def earlier_turns(row: Row) -> Iterator[tuple[str, list[Message]]]:
    """Each thing that the user said before the last, with the messages that followed it."""
    messages = messages_of(row)
    starts = [index for index, message in enumerate(messages) if message["role"] == "user"]
    return ((messages[start]["content"], messages[start + 1 : end]) for start, end in pairwise(starts))


def tool_definitions(manifest: Manifest) -> list[dict[str, Any]]:
    return [
        {
            "type": "function",
            "function": {"name": name, "description": tool.description or "", "parameters": tool.schema},
        }
        for name, tool in manifest.tools.items()
        if tool.schema is not None
    ]


def mask(row: Row, masker: Masker) -> None:
    messages = [message for key, listed in row.items() if key != "tools" for message in listed]
    calls = [call["function"] for message in messages for call in message.get("tool_calls", ())]
    contents, arguments = masker.row(
        [[message["content"] for message in messages], [read_arguments(call["arguments"]) for call in calls]]
    )
    for message, content in zip(messages, contents, strict=True):
        message["content"] = content
    for call, masked in zip(calls, arguments, strict=True):
        call["arguments"] = as_text(masked)


def reshaped(row: Row, shape: RowShape) -> Row:
    if shape == "trl":
        return {key: value if key == "tools" else _for_trl(value) for key, value in row.items()}
    if "messages" in row:
        return row
    return {
        "input": {"messages": row["prompt"]},
        "preferred_output": row["chosen"],
        "non_preferred_output": row["rejected"],
    }


def _for_trl(messages: list[Message]) -> list[Message]:
    names = {}
    for message in messages:
        for call in message.get("tool_calls", ()):
            names[call["id"]] = call["function"]["name"]
            call["function"]["arguments"] = read_arguments(call["function"]["arguments"])
        if message["role"] == "tool":
            message["name"] = names[message["tool_call_id"]]
        # Chat templates join the content to other text.
        message["content"] = message["content"] or ""
    return messages
