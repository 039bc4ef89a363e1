"""Reading one span's attributes, in the OpenTelemetry GenAI and OpenInference conventions, old and new."""

from collections.abc import Callable
from typing import Annotated, Any, Generic, TypeVar

import msgspec

from driftgate.agents.manifests import UNKNOWN_MODEL
from driftgate.agents.messages import Message, mentions, messages_in, openai_call, reply_in
from driftgate.files.json_text import BadJson, as_text, parse

HIDDEN = "__REDACTED__"
_KINDS = {
    **dict.fromkeys(("llm", "chat", "text_completion", "generate_content"), "llm"),
    **dict.fromkeys(("tool", "execute_tool"), "tool"),
    **dict.fromkeys(("agent", "invoke_agent"), "agent"),
    **dict.fromkeys(("retriever", "retrieval", "reranker"), "retrieval"),
    "guardrail": "guardrail",
    "evaluator": "judge",
}
_KIND_KEYS = ("openinference.span.kind", "gen_ai.operation.name")
_AGENT_KEYS = ("gen_ai.", "llm.", "input.value", "output.value")
_MIME_TYPES = (("input.value", "input.mime_type"), ("output.value", "output.mime_type"))
# About the years 1000 to 9000.
_Time = Annotated[int, msgspec.Meta(ge=-3 * 10**16, le=22 * 10**16)]
T = TypeVar("T")


class _once(Generic[T]):
    """`cached_property` without the lock that Python 3.11 shares among all instances, on which requests would queue."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute

    def __get__(self, instance: Any, owner: type) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value = instance.__dict__[self._compute.__name__] = self._compute(instance)
        return value


class RawSpan(msgspec.Struct, kw_only=True, dict=True):
    """A span as any sender gives it. Times are microseconds since 1970; `error` is None unless it failed."""

    trace_id: Annotated[str, msgspec.Meta(min_length=1, max_length=255)]
    id: str
    parent_id: str | None = None
    name: str
    started_at: _Time
    ended_at: _Time
    error: str | None = None
    attributes: dict[str, Any] = {}
    service: str | None = None
    scope: str | None = None
    lost_attributes: bool = False

    def first(self, *keys: str) -> Any:
        for key in keys:
            if key in self.attributes and (value := self.attributes[key]) is not None and value != HIDDEN:
                return value
        return None

    def text(self, *keys: str) -> str | None:
        return value if (value := self.first(*keys)) is None or type(value) is str else as_text(value)

    def json(self, *keys: str) -> Any:
        """As `first`, with JSON text as its value. Each text is read once, so leave the result unchanged."""
        if type(value := self.first(*keys)) is not str:
            return value
        if value not in (known := self._decoded):
            known[value] = decoded(value)
        return known[value]

    @_once
    def _decoded(self) -> dict[str, Any]:
        return {}

    def count(self, *keys: str) -> int | None:
        if (value := self.first(*keys)) is None:
            return None
        value = decoded(value)
        return int(value) if type(value) in (int, float) and 0 <= value < 2**31 else None

    @_once
    def kind(self) -> str | None:
        """Our span type, or None if the span has nothing to do with a model."""
        if named := self.text(*_KIND_KEYS):
            return _KINDS.get(named.lower(), "other")
        if self.first("gen_ai.tool.name"):
            return "tool"
        return "llm" if self.first("gen_ai.request.model", "gen_ai.response.model", "llm.model_name") else None

    @property
    def is_of_an_agent(self) -> bool:
        if self.kind == "other" and str(self.first(*_KIND_KEYS)).lower() in ("embedding", "embeddings"):
            return False
        return bool(self.kind) or any(key.startswith(_AGENT_KEYS) for key in self.attributes)

    def nested(self, prefix: str) -> list[Any]:
        """The list that was flattened into keys such as `prefix.0.message.role`."""
        tree: dict[str, Any] = {}
        prefix += "."
        for key, value in self.attributes.items():
            if key.startswith(prefix):
                *parents, last = key[len(prefix) :].split(".", 20)
                node = tree
                for part in parents:
                    if not isinstance(node.get(part), dict):
                        node[part] = {}
                    node = node[part]
                node[last] = value
        return _objects(tree) if tree else []


def decoded(value: Any) -> Any:
    """JSON text as its value, and anything else as it is."""
    try:
        return parse(value) if isinstance(value, str) else value
    except BadJson:
        return value


def _objects(value: Any) -> list[dict[str, Any]]:
    if not value:
        return []
    if isinstance(value, dict):
        value = [value[key] for key in sorted((key for key in value if key.isdecimal() and len(key) < 10), key=int)]
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _inner(holder: dict[str, Any], key: str) -> dict[str, Any]:
    return holder[key] if isinstance(holder.get(key), dict) else holder


def _from_flat(entry: dict[str, Any]) -> Message:
    flat = _inner(entry, "message")
    parts = [_inner(part, "message_content") for part in _objects(flat.get("contents"))]
    message = {"role": flat.get("role"), "content": flat.get("content", parts or None)}
    calls = [_inner(call, "tool_call") for call in _objects(flat.get("tool_calls"))]
    written = [(call.get("id"), _inner(call, "function")) for call in calls]
    if not written and "function_call_name" in flat:
        written = [(None, {"name": flat["function_call_name"], "arguments": flat.get("function_call_arguments_json")})]
    if written:
        message["tool_calls"] = [
            openai_call(key, str(call.get("name")), call.get("arguments")) for key, call in written
        ]
    return message | {key: flat[key] for key in ("tool_call_id", "name") if key in flat}


def _from_parts(entry: dict[str, Any]) -> list[Message]:
    # Gemini's own parts have no type.
    parts = _objects(entry.get("parts"))
    if not [part for part in parts if "type" in part]:
        return [entry] if entry.get("parts") != [] else []
    results, calls, content = [], [], []
    for part in parts:
        if (kind := part.get("type")) == "tool_call_response":
            value = as_text(part.get("response", part.get("result")))
            results.append({"role": "tool", "tool_call_id": part.get("id"), "content": value})
        elif kind == "tool_call":
            calls.append(openai_call(part.get("id"), str(part.get("name")), part.get("arguments", {})))
        elif kind != "reasoning":
            content.append({"type": "text", "text": part.get("content")} if kind == "text" else part)
    message = {"role": entry.get("role"), "content": content or None} | ({"tool_calls": calls} if calls else {})
    return [*results, message] if content or calls else results


def _messages(span: RawSpan, structured: str, old: str, flat: str) -> list[Message]:
    if entries := _objects(span.json(structured, old)):
        return [message for entry in entries for message in _from_parts(entry)]
    return [_from_flat(entry) for entry in span.nested(flat) or span.nested(old)]


def input_messages(span: RawSpan) -> list[Message]:
    messages = _messages(span, "gen_ai.input.messages", "gen_ai.prompt", "llm.input_messages")
    messages = messages or messages_in(span.json("input.value", "gen_ai.prompt"))
    if instructions := span.json("gen_ai.system_instructions"):
        parts = [str(part.get("content", "")) for part in _objects(instructions)]
        return [{"role": "system", "content": "\n".join(parts) or as_text(instructions)}, *messages]
    return messages


def output_message(span: RawSpan) -> Message | None:
    if messages := _messages(span, "gen_ai.output.messages", "gen_ai.completion", "llm.output_messages"):
        # OpenAI's Responses API gives each tool call as an item of its own; other choices are alternatives.
        calls = [call for message in messages for call in _objects(message.get("tool_calls"))]
        spoken = next((message for message in messages if message.get("content")), messages[0])
        return spoken | {"tool_calls": calls} if calls else spoken
    written = span.first("output.value", "gen_ai.completion")
    reply = reply_in(decoded(written))
    is_message = isinstance(decoded(written), dict) and bool(reply.keys() & {"content", "parts", "tool_calls"})
    if is_message or mentions(reply):
        return reply
    return None if written is None else {"role": "assistant", "content": as_text(written)}


def settings(span: RawSpan) -> dict[str, Any]:
    value = span.json("llm.invocation_parameters")
    return value if isinstance(value, dict) else {}


def model_name(span: RawSpan) -> str:
    """The model that was asked for, which is how manifests name it."""
    asked = span.text("gen_ai.request.model", "llm.request.model_name") or settings(span).get("model")
    return str(
        asked or span.text("llm.model_name", "gen_ai.response.model", "llm.response.model_name") or UNKNOWN_MODEL
    )


def tool_name(span: RawSpan) -> str:
    return span.text("gen_ai.tool.name", "tool.name") or span.name.removeprefix("execute_tool ") or "unknown"


def _schema_of(tool: dict[str, Any]) -> Any:
    schema = decoded(tool.get("parameters", tool.get("input_schema", tool.get("inputSchema"))))
    return schema["json"] if isinstance(schema, dict) and schema.keys() == {"json"} else schema


def described_tools(definitions: Any) -> list[dict[str, Any]]:
    """As a plain manifest lists them, from the definitions of any provider, or GenAI's."""
    if not definitions:
        return []
    tools = [
        _inner(_inner(definition, "function"), "toolSpec")
        for entry in _objects(definitions)
        for definition in _objects(entry.get("functionDeclarations") or entry.get("function_declarations")) or [entry]
    ]
    return [
        {
            "name": tool["name"],
            "description": text if isinstance(text := tool.get("description"), str) else None,
            "schema": _schema_of(tool),
        }
        for tool in tools
        if isinstance(tool.get("name"), str) and tool["name"]
    ]


def offered_tools(span: RawSpan) -> list[dict[str, Any]]:
    if span.kind == "tool":
        known = {"description": span.text("tool.description", "gen_ai.tool.description")}
        return described_tools([{"name": tool_name(span), "parameters": span.first("driftgate.tool.schema")} | known])
    flat = [decoded(_inner(entry, "tool").get("json_schema")) for entry in span.nested("llm.tools")]
    given = span.json("input.value") if not flat else None
    others = settings(span).get("tools") or (given.get("tools") if isinstance(given, dict) else None)
    return described_tools(span.json("gen_ai.tool.definitions") or flat or others)


def is_incomplete(span: RawSpan) -> bool:
    """Attributes were dropped or hidden, or JSON was cut off."""
    if span.lost_attributes or HIDDEN in span.attributes.values():
        return True
    keys = ["gen_ai.input.messages", "gen_ai.output.messages"]
    if span.kind in ("llm", "tool"):
        for side, kind in _MIME_TYPES:
            if span.attributes.get(kind) == "application/json":
                keys.append(side)
    # JSON that is still text after reading could not be read.
    present = filter(span.attributes.__contains__, keys)
    return any(type(span.json(key)) is str and span.attributes[key][:1] in ("{", "[") for key in present)
