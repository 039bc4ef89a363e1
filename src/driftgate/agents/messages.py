"""Chat messages in the spellings of OpenAI, Anthropic, Gemini, Bedrock, LangChain and Vercel's AI SDK."""

import ast
import re
import warnings
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from driftgate.files.json_text import BadJson, as_text, parse, plain

Message = dict[str, Any]
_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "function": "tool"}
_NOT_THE_AGENT = ("user", "system", "developer")
_ALL = (*_NOT_THE_AGENT, "assistant", "tool")
_CALL_ITEMS, _RESULT_ITEMS = ("function_call", "custom_tool_call"), ("function_call_output", "custom_tool_call_output")
_ROLES |= dict.fromkeys(_CALL_ITEMS, "assistant") | dict.fromkeys(_RESULT_ITEMS, "tool")
_MAX_LITERAL = 100_000
_PLAIN_KEYS = frozenset(("role", "content"))
_CALL_LISTS = ("tool_calls", "toolCalls", "invalid_tool_calls", "toolInvocations")
_CALL_WRAPPERS = ("function", "custom", "toolUse", "functionCall", "function_call", "toolInvocation")
_CALL_TYPES = (
    *_CALL_ITEMS,
    "tool_use",
    "tool_call",
    "tool-call",
    "tool-invocation",
    "function",
    "custom",
    "invalid_tool_call",
)
_LIKE_A_CALL = re.compile("tool|function|[_-]call", re.IGNORECASE)
# Results, and what a provider runs by itself, which no manifest describes.
_NO_CALL = re.compile(
    "result|output|response|^(?:server_tool_use|mcp_list_tools|(?:web|file)_search|code_int|image_gen)", re.I
)


class Mention(NamedTuple):
    """A tool call inside a message: the object that holds its `name`, and the key of its arguments there."""

    holder: dict[str, Any]
    key: str
    id: Any
    name_key: str = "name"

    @property
    def name(self) -> str:
        return str(self.holder[self.name_key])


def messages_in(value: Any) -> list[Message]:
    if isinstance(value, list):
        return [message for message in value if type(message) is dict]
    if isinstance(value, str):
        return [{"role": "user", "content": value}]
    return messages_in(value.get("messages")) if isinstance(value, dict) else []


def reply_in(output: Any) -> Message:
    """The message in a model's output, which may be the whole response."""
    if type(output) is list and len(output) == 1 and type(output[0]) is dict and "role" in output[0]:
        return output[0]
    if type(output) is not dict:
        return {} if output is None else {"content": output}
    if (choices := output.get("choices")) and isinstance(choices, list) and isinstance(choices[0], dict):
        output = choices[0]
    elif (candidates := output.get("candidates")) and isinstance(candidates, list) and isinstance(candidates[0], dict):
        output = {"message": candidates[0].get("content")}
    elif "content" not in output and isinstance(inner := output.get("output"), list):
        output = {"content": inner} if any(isinstance(item, dict) and "type" in item for item in inner) else output
    elif "content" not in output and isinstance(inner, dict) and "message" in inner:
        output = inner
    message = output.get("message")
    return message if isinstance(message, dict) else output


def role_of(message: Message) -> str:
    role = message.get("role") or message.get("type")
    return _ROLES.get(role, role) if type(role) is str else ""


def text_of(message: Message) -> str:
    content = message.get("content")
    if type(content) is str:
        return content
    if content is None and not isinstance(content := message.get("parts"), list):
        return text if isinstance(text := message.get("text"), str) else ""
    if isinstance(content, list):
        parts = (_spoken(part) if isinstance(part, dict) else part for part in content)
        return "".join(part for part in parts if isinstance(part, str))
    return as_text(content)


def _spoken(part: dict[str, Any]) -> Any:
    if part.get("type") == "reasoning" or part.get("thought") is True:
        return None
    return text_of(part) if part.get("type") == "message" else part.get("text")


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


def _dicts(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if type(item) is dict] if type(value) is list else []


def _parts(message: Message) -> list[dict[str, Any]]:
    return _dicts(message.get("content")) or _dicts(message.get("parts"))


def blocks(message: Message, *kinds: str) -> list[dict[str, Any]]:
    return [part for part in _parts(message) if part.get("type") in kinds]


def is_only_text(message: Any) -> bool:
    return type(message) is dict and type(message.get("content")) is str and _PLAIN_KEYS.issuperset(message)


def is_call_item(message: Message) -> bool:
    """OpenAI's Responses API lists each call as an item of its own, beside the messages."""
    return "role" not in message and str(message.get("type")).endswith("_call")


def _is_like_a_call(part: dict[str, Any]) -> bool:
    kind = part.get("type")
    return _name_a_call(kind) if isinstance(kind, str) else _name_a_call(*(k for k in part if type(part[k]) is dict))


@lru_cache(1000)
def _name_a_call(*names: str) -> bool:
    return any(map(_LIKE_A_CALL.search, names)) and not any(map(_NO_CALL.search, names))


def _listed_calls(message: Message) -> list[dict[str, Any]]:
    calls = [call for key in _CALL_LISTS if key in message for call in _dicts(message[key])]
    return calls or _dicts([message.get("function_call")])


def _call_entries(message: Message) -> list[list[dict[str, Any]]]:
    """By place. LangChain lists one call in several: under `tool_calls`, as a block, and as the provider sent it."""
    parts = [part for part in ([message] if is_call_item(message) else _parts(message)) if _is_like_a_call(part)]
    sent = message.get("additional_kwargs")
    return [_listed_calls(message), parts, _listed_calls(sent) if isinstance(sent, dict) else []]


def _mention(entry: dict[str, Any]) -> Mention | None:
    holder = next((entry[key] for key in _CALL_WRAPPERS if type(entry.get(key)) is dict), entry)
    name_key = "toolName" if "toolName" in holder else "name"
    if not isinstance(holder.get(name_key), str) or not holder[name_key]:
        return None
    if holder is entry and (entry.get("type") or "function") not in _CALL_TYPES:
        return None
    ids = (each.get(key) for each in (entry, holder) for key in ("call_id", "toolCallId", "toolUseId", "id"))
    key = next((key for key in ("args", "input") if key in holder), "arguments")
    return Mention(holder, key, next(filter(None, ids), None), name_key)


def mentions(message: Message) -> list[Mention]:
    return [found for place in _call_entries(message) for entry in place if (found := _mention(entry))]


def distinct_mentions(message: Message) -> list[Mention]:
    if not is_only_text(message):
        for place in _call_entries(message):
            if found := [mention for entry in place if (mention := _mention(entry))]:
                return found
    return []


def hides_a_call(message: Message) -> bool:
    """Whether it has something like a tool call, in a spelling that we cannot read."""
    return not all(map(_mention, next(filter(None, _call_entries(message)), ())))


def _result_text(value: Any) -> str:
    if isinstance(value, dict) and value.keys() == {"type", "value"}:
        value = value["value"]
    if not (parts := _dicts(value)) or not all("text" in part or "json" in part for part in parts):
        return "" if value is None else as_text(value)
    return "".join(as_text(part.get("text", part.get("json"))) for part in parts)


def _results(message: Message) -> Iterator[tuple[Any, str]]:
    """The call's id and the text of each tool result within a message."""
    if message.get("type") in _RESULT_ITEMS:
        yield message.get("call_id"), _result_text(message.get("output"))
    for part in _parts(message):
        if part.get("type") == "tool_result":
            yield part.get("tool_use_id"), text_of(part)
        elif part.get("type") == "tool-result":
            yield part.get("toolCallId"), _result_text(part.get("output", part.get("result")))
        elif isinstance(result := part.get("toolResult"), dict):
            yield result.get("toolUseId"), _result_text(result.get("content"))
        elif isinstance(result := part.get("functionResponse") or part.get("function_response"), dict):
            yield result.get("id"), _result_text(result.get("response"))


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
    """One message, or several where tool results are inside another."""
    role, text = role_of(message), text_of(message)
    results = [] if is_only_text(message) else list(_results(message))
    for call_id, content in results:
        yield {"role": "tool", "tool_call_id": call_id, "content": content}
    if role == "tool":
        if not results:
            content = text or as_text(message.get("content") or "")
            yield {"role": "tool", "tool_call_id": message.get("tool_call_id"), "content": content}
    elif calls := distinct_mentions(message):
        written = [openai_call(call.id, call.name, call.holder.get(call.key)) for call in calls]
        yield {"role": "assistant", "content": text or None, "tool_calls": written}
    elif role != "reasoning" and (text or not results):
        yield {"role": role, "content": text}


def openai_call(call_id: Any, name: str, arguments: Any) -> dict[str, Any]:
    readable = read_arguments(arguments)
    text = as_text(arguments if readable is None else readable)
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": text}}
