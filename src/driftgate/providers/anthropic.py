"""Anthropic's Messages API."""

from itertools import groupby
from typing import Any

import msgspec

from driftgate.files.json_text import as_text
from driftgate.providers.base import CUT_OFF, FILTERED, Body, Draft, HttpChat, read_reply, wanted_schema, without_unset
from driftgate.providers.chat import Message, Schema
from driftgate.providers.messages import Image, Turn, read_turns, system_text

# The API requires a limit.
DEFAULT_MAX_TOKENS = 8192
_FINISHED = (None, "end_turn", "stop_sequence", "tool_use")
_FAULTS = {
    "max_tokens": CUT_OFF,
    "model_context_window_exceeded": "the answer was cut off at the token limit of the model's context window",
    "refusal": FILTERED,
}
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_SIZES = ("minLength", "maxLength", "minItems", "maxItems")


class _Block(msgspec.Struct):
    type: str = "text"
    text: str = ""
    name: str = ""
    input: Any = None


class _CacheWrites(msgspec.Struct):
    ephemeral_1h_input_tokens: int | None = None


class _Usage(msgspec.Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    cache_creation: _CacheWrites | None = None


class _Reply(msgspec.Struct):
    content: list[_Block]
    model: str | None = None
    stop_reason: str | None = None
    usage: _Usage | None = None


class AnthropicChat(HttpChat):
    default_url = "https://api.anthropic.com"
    url_variable = "ANTHROPIC_BASE_URL"
    key_variable = "ANTHROPIC_API_KEY"

    def endpoint(self, path: str, model: str) -> str:
        return path if path.endswith("/messages") else path.removesuffix("/v1") + "/v1/messages"

    def headers(self, key: str | None) -> dict[str, str | None]:
        return {"x-api-key": key, "anthropic-version": "2023-06-01"}

    def translate_settings(self) -> Body:
        settings = self.settings
        output = {"effort": settings.reasoning_effort, "format": _format(wanted_schema(settings))}
        return {
            "model": settings.model,
            "max_tokens": settings.max_tokens or DEFAULT_MAX_TOKENS,
            "temperature": settings.temperature,
            "top_p": settings.top_p,
            "tools": [_tool(tool["function"]) for tool in settings.tools or ()],
            "output_config": without_unset(output),
        }

    async def exchange(self, messages: list[Message], logprobs: bool, schema: Schema | None) -> Draft:
        turns = read_turns(messages)
        # The results of calls that were made together must come back in one message.
        spoken = groupby((turn for turn in turns if turn.role != "system"), lambda turn: turn.role == "assistant")
        body = {
            "system": system_text(turns) or None,
            "messages": [_message("assistant" if by_model else "user", list(group)) for by_model, group in spoken],
            "output_config": without_unset({"format": _format(schema)}),
        }
        reply = read_reply(await self.post(without_unset(body)), _Reply)
        texts = [block.text for block in reply.content if block.type == "text"]
        reason = reply.stop_reason
        calls = [block for block in reply.content if block.type.endswith("tool_use")]
        return Draft(
            text="".join(texts) if texts else None,
            tool_calls=[{"name": call.name, "args": call.input} for call in calls],
            counts=_counts(reply.usage or _Usage()),
            served_model=reply.model,
            fault=None if reason in _FINISHED else _FAULTS.get(str(reason), f"the answer is unfinished ({reason})"),
        )


def _tool(function: Body) -> Body:
    described = without_unset({key: function.get(key) for key in ("name", "description", "strict")})
    return described | {"input_schema": function.get("parameters") or {"type": "object", "properties": {}}}


def _format(schema: Schema | None) -> Body | None:
    return {"type": "json_schema", "schema": _without_bounds(schema)} if schema else None


def _without_bounds(schema: Any) -> Any:
    """The API refuses bounds in a schema, so they are moved into its descriptions."""
    if isinstance(schema, list):
        return [_without_bounds(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    # A property that is named `minimum` has a schema for its value, not a number.
    bounds = {key: schema[key] for key in (*_BOUNDS, *_SIZES) if isinstance(schema.get(key), int | float)}
    kept = {key: _without_bounds(value) for key, value in schema.items() if key not in bounds}
    return kept | {"description": f"{kept.get('description', '')} {as_text(bounds)}".strip()} if bounds else kept


def _message(role: str, turns: list[Turn]) -> Body:
    blocks: list[Body] = []
    for turn in turns:
        if turn.answers:
            blocks.append({"type": "tool_result", "tool_use_id": turn.answers.id, "content": turn.text})
            continue
        blocks += map(_block, turn.parts)
        blocks += [{"type": "tool_use", "id": call.id, "name": call.name, "input": call.args} for call in turn.calls]
    only_text = len(blocks) == 1 and blocks[0]["type"] == "text"
    return {"role": role, "content": blocks[0]["text"] if only_text else blocks}


def _block(part: str | Image) -> Body:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {"type": "image", "source": {"type": "base64", "media_type": part.media_type, "data": part.base64}}


def _counts(usage: _Usage) -> dict[str, int | None]:
    cached, stored = usage.cache_read_input_tokens or 0, usage.cache_creation_input_tokens or 0
    return {
        "input_tokens": None if usage.input_tokens is None else usage.input_tokens + cached + stored,
        "output_tokens": usage.output_tokens,
        "cache_read_tokens": cached,
        "cache_write_tokens": stored,
        "cache_write_1h_tokens": (usage.cache_creation or _CacheWrites()).ephemeral_1h_input_tokens,
    }
