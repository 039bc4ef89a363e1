"""Chat messages in the spellings of OpenAI, Anthropic and LangChain."""

import ast
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

from driftgate.files.json_text import BadJson, as_text, parse, plain

Message = dict[str, Any]
_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "function": "tool"}
_NOT_THE_AGENT = ("user", "system", "developer")
_ALL = (*_NOT_THE_AGENT, "assistant", "tool")
_MAX_LITERAL = 100_000


class Mention(NamedTuple):
    """A tool call inside a message: the object that holds its `name`, and the key of its arguments there."""

    holder: dict[str, Any]
    key: str
    id: Any


def messages_in(value: Any) -> list[Message]:
    if isinstance(value, list):
        return [message for message in value if type(message) is dict]
    if isinstance(value, str):
        return [{"role": "user", "content": value}]
    return messages_in(value.get("messages")) if isinstance(value, dict) else []


def reply_in(output: Any) -> Message:
    """The message in a model's output, which may be the whole response."""
    if type(output) is not dict:
        return {} if output is None else {"content": output}
    if (choices := output.get("choices")) and isinstance(choices, list) and isinstance(choices[0], dict):
        output = choices[0]
    message = output.get("message")
    return message if isinstance(message, dict) else output


def role_of(message: Message) -> str:
    role = message.get("role") or message.get("type")
    return _ROLES.get(role, role) if type(role) is str else ""


def text_of(message: Message) -> str:
    content = message.get("content")
    if type(content) is str:
        return content
    if content is None:
        return text if isinstance(text := message.get("text"), str) else ""
    if isinstance(content, list):
        parts = (part.get("text") if isinstance(part, dict) else part for part in content)
        return "".join(part for part in parts if isinstance(part, str))
    return as_text(content)


def answer_in(result: Any) -> str | None:
    """The answer in what an agent's function returned: text, a message, a framework's state, or data."""
    if result is None or isinstance(result, str):
        return result
    try:
        value = plain(result)
    except TypeError:
        return None
    if (state := conversation_in(value)) is None:
        return as_text(value)
    return text_of(state[-1]) if state and role_of(state[-1]) not in _NOT_THE_AGENT else None


def conversation_in(value: Any) -> list[Message] | None:
    """The messages in a framework's state, a list of them, or a model's response. None if it is other data."""
    if isinstance(value, list):
        is_chat = value and all(type(each) is dict and "content" in each and role_of(each) in _ALL for each in value)
        return value if is_chat else None
    if not isinstance(value, dict):
        return None
    if isinstance(listed := value.get("messages"), list):
        # LangChain takes a message as a pair of role and text, too.
        pairs = (each for each in listed if type(each) is list and len(each) == 2)
        if state := messages_in(listed) or [{"role": role, "content": text} for role, text in pairs]:
            return state
        return None if listed or len(value) > 1 else []
    return [reply_in(value)] if "choices" in value or ("content" in value and role_of(value)) else None


def streamed_result(parts: list[Any]) -> Any:
    """What a stream amounts to: its text, or the last of the states that it went through."""
    if all(isinstance(part, str) for part in parts):
        return "".join(parts)
    return parts[-1] if isinstance(parts[-1], dict) and "messages" in parts[-1] else None


def last_user_text(messages: list[Message]) -> str:
    for message in reversed(messages):
        if role_of(message) == "user" and (text := text_of(message)):
            return text
    return ""


def blocks(message: Message, *kinds: str) -> list[dict[str, Any]]:
    content = message.get("content")
    if type(content) is not list:
        return []
    return [part for part in content if isinstance(part, dict) and part.get("type") in kinds]


def mentions(message: Message) -> list[Mention]:
    found = []
    if type(calls := message.get("tool_calls")) is list:
        for call in calls:
            holder = call.get("function") or call if isinstance(call, dict) else None
            if isinstance(holder, dict) and isinstance(holder.get("name"), str):
                key = next((key for key in ("args", "input") if key in holder), "arguments")
                found.append(Mention(holder, key, call.get("id")))
    for use in blocks(message, "tool_use"):
        if isinstance(use.get("name"), str):
            found.append(Mention(use, "input", use.get("id")))
    return found


def distinct_mentions(message: Message) -> list[Mention]:
    """LangChain lists an Anthropic call twice: as a block and under `tool_calls`."""
    found = mentions(message)
    if len(found) > 1 and message.get("tool_calls"):
        return [mention for mention in found if mention.holder.get("type") != "tool_use"] or found
    return found


def read_arguments(value: Any) -> dict[str, Any] | None:
    """None if they are unreadable. Fragments of a cut-off text are never used."""
    if type(value) is str:
        try:
            value = parse(value)
        except BadJson:
            value = _python_literal(value)
    return value if type(value) is dict else None


def _python_literal(text: str) -> Any:
    if len(text) > _MAX_LITERAL:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            return plain(ast.literal_eval(text.strip()))
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return None


def in_openai_form(message: Message) -> Iterator[Message]:
    """One message, or several where Anthropic puts tool results inside a user's."""
    role, text = role_of(message), text_of(message)
    results = blocks(message, "tool_result")
    for result in results:
        yield {"role": "tool", "tool_call_id": result.get("tool_use_id"), "content": text_of(result)}
    if role == "tool":
        content = text or as_text(message.get("content") or "")
        yield {"role": "tool", "tool_call_id": message.get("tool_call_id"), "content": content}
    elif calls := distinct_mentions(message):
        written = [openai_call(call.id, call.holder["name"], call.holder.get(call.key)) for call in calls]
        yield {"role": "assistant", "content": text or None, "tool_calls": written}
    elif text or not results:
        yield {"role": role, "content": text}


def openai_call(call_id: Any, name: str, arguments: Any) -> dict[str, Any]:
    readable = read_arguments(arguments)
    text = as_text(arguments if readable is None else readable)
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": text}}
