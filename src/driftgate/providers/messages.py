"""Reads messages of OpenAI's shape, for the APIs that have another."""

import contextlib
import re
from typing import Any, Literal, NamedTuple

import msgspec

from driftgate.errors import BackendError
from driftgate.files import json_text
from driftgate.providers.chat import Message


class Function(msgspec.Struct):
    name: str
    arguments: Any = None

    @property
    def args(self) -> Any:
        if self.arguments in (None, ""):
            return {}
        # Broken arguments stay text, for a check to find.
        with contextlib.suppress(json_text.BadJson):
            return json_text.parse(self.arguments) if isinstance(self.arguments, str) else self.arguments
        return self.arguments


class ToolCall(msgspec.Struct):
    function: Function
    id: str | None = None

    def as_answer(self) -> dict[str, Any]:
        return {"name": self.function.name, "args": self.function.args}


class _Message(msgspec.Struct):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Any = None
    tool_calls: list[ToolCall] | None = None
    tool_call_id: str | None = None


class Image(NamedTuple):
    media_type: str
    base64: str


class Call(NamedTuple):
    id: str
    name: str
    args: dict[str, Any]


class Turn(NamedTuple):
    role: str
    parts: list[str | Image]
    calls: list[Call]
    # The call whose result this is.
    answers: Call | None

    @property
    def text(self) -> str:
        return "\n".join(part for part in self.parts if isinstance(part, str))


def read_turns(messages: list[Message]) -> list[Turn]:
    turns: list[Turn] = []
    waiting: list[Call] = []
    for number, given in enumerate(messages, 1):
        try:
            message = msgspec.convert(given, _Message)
            calls = [_call(call, f"call_{number}_{index}") for index, call in enumerate(message.tool_calls or ())]
            waiting = list(calls) or waiting
            answered = _take(waiting, message.tool_call_id) if message.role == "tool" else None
            role = "system" if message.role == "developer" else message.role
            turns.append(Turn(role, _parts(message), calls, answered))
        except (msgspec.ValidationError, ValueError) as error:
            raise BackendError(f"message {number} cannot be sent: {error}") from error
    return turns


def system_text(turns: list[Turn]) -> str:
    return "\n\n".join(turn.text for turn in turns if turn.role == "system")


def _call(call: ToolCall, spare_id: str) -> Call:
    if not isinstance(args := call.function.args, dict):
        raise ValueError(f"the arguments of '{call.function.name}' are not a JSON object")
    return Call(call.id or spare_id, call.function.name, args)


def _take(waiting: list[Call], call_id: str | None) -> Call:
    for index, call in enumerate(waiting):
        if call_id in (None, call.id):
            return waiting.pop(index)
    raise ValueError("it is the result of a tool call that no message before it makes")


def _parts(message: _Message) -> list[str | Image]:
    content = message.content
    # A tool's result may be any JSON.
    if isinstance(content, list) and (message.role != "tool" or (content and all(map(_is_text, content)))):
        return [part for part in map(_part, content) if part]
    return [] if content in (None, "") else [json_text.as_text(content)]


def _is_text(part: Any) -> bool:
    return isinstance(part, dict) and part.get("type") == "text" and "text" in part


def _part(part: Any) -> str | Image:
    match part:
        case {"type": "text", "text": text}:
            return json_text.as_text(text)
        case {"type": "image_url", "image_url": {"url": str(url)}} if head := re.match(r"data:([^;,]+);base64,", url):
            return Image(head[1], url[head.end() :])
    raise ValueError(f"this provider takes text, and images as `data:` addresses, not {json_text.preview(part)}")
