"""OpenAI's chat completions API, which Groq and many other servers speak too."""

from typing import Any

import msgspec

from driftgate.contracts.models import ModelSettings
from driftgate.providers.base import CUT_OFF, FILTERED, TOP_LOGPROBS, Body, Draft, HttpChat, Token, read_reply
from driftgate.providers.chat import Message, Schema
from driftgate.providers.messages import Function, ToolCall
from driftgate.providers.refusals import Refusal

_PATH = "/chat/completions"
_LIMIT = "max_completion_tokens"
_UNKNOWN_FIELD = r"unsupported|not supported|unknown|unexpected|unrecogni|extra.(forbidden|inputs|fields)"
_FAULTS = {
    "length": CUT_OFF,
    "model_length": CUT_OFF,
    "content_filter": FILTERED,
    "error": "the server failed partway through the answer",
    "abort": "the server gave up partway through the answer",
}


class _Message(msgspec.Struct):
    content: str | list[dict[str, Any]] | None = None
    refusal: str | None = None
    tool_calls: list[ToolCall] | None = None
    # How a call is given by older servers.
    function_call: Function | None = None


class _Logprobs(msgspec.Struct):
    content: list[Token] | None = None


class _Choice(msgspec.Struct):
    message: _Message = msgspec.field(default_factory=_Message)
    finish_reason: str | None = None
    logprobs: _Logprobs | None = None


class _InputDetails(msgspec.Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: _InputDetails | None = None


class _Reply(msgspec.Struct):
    choices: list[_Choice] = []
    model: str | None = None
    usage: _Usage | None = None
    system_fingerprint: str | None = None


class OpenAIChat(HttpChat):
    default_url = "https://api.openai.com/v1"
    url_variable = "OPENAI_BASE_URL"
    key_variable = "OPENAI_API_KEY"

    def endpoint(self, path: str, model: str) -> str:
        return path.removesuffix(_PATH) + _PATH

    def translate_settings(self) -> Body:
        return chat_options(self.settings, _LIMIT)

    async def exchange(self, messages: list[Message], logprobs: bool, schema: Schema | None) -> Draft:
        limit = self.settings.max_tokens
        by_new_name = limit is not None and _LIMIT in self.options
        try:
            draft = read_completion(await self.post(chat_request(self.options, messages, logprobs, schema)), limit)
        except Refusal as refusal:
            if not (by_new_name and refusal.objects_to(_LIMIT) and refusal.objects_to(_UNKNOWN_FIELD)):
                raise
            self._use_old_limit_name()
            return await self.exchange(messages, logprobs, schema)
        if limit and (draft.counts["output_tokens"] or 0) > limit:
            self._use_old_limit_name()
        return draft

    def _use_old_limit_name(self) -> None:
        """Many compatible servers know only `max_tokens`, which OpenAI's reasoning models refuse."""
        self.options = {"max_tokens" if key == _LIMIT else key: value for key, value in self.options.items()}


class GroqChat(OpenAIChat):
    default_url = "https://api.groq.com"
    url_variable = "GROQ_BASE_URL"
    key_variable = "GROQ_API_KEY"

    def endpoint(self, path: str, model: str) -> str:
        if not path.endswith(("/v1", _PATH)):
            path = path.removesuffix("/openai") + "/openai/v1"
        return super().endpoint(path, model)


def chat_options(settings: ModelSettings, limit_name: str) -> Body:
    names = ("temperature", "top_p", "seed", "reasoning_effort", "response_format", "tools")
    chosen = {name: getattr(settings, name) for name in names}
    return {"model": settings.served_name, limit_name: settings.max_tokens} | chosen


def chat_request(options: Body, messages: list[Message], logprobs: bool, schema: Schema | None) -> Body:
    body: Body = {"messages": messages}
    if schema:
        strict = {"name": "reply", "strict": True, "schema": schema}
        body["response_format"] = {"type": "json_schema", "json_schema": strict}
    if logprobs:
        body |= {"logprobs": True, "top_logprobs": options.get("top_logprobs", TOP_LOGPROBS)}
    return body


def read_completion(body: Any, limit: int | None) -> Draft:
    reply = read_reply(body, _Reply)
    usage = reply.usage or _Usage()
    counts = _counts(usage)
    if not reply.choices:
        return Draft(counts=counts, fault="the reply has no choices")
    choice = reply.choices[0]
    message, content = choice.message, choice.message.content
    if isinstance(content, list):
        texts = [str(part.get("text", "")) for part in content if part.get("type") == "text"]
        content = "".join(texts) if texts else None
    older = message.function_call
    calls = message.tool_calls or ([ToolCall(older)] if older and older.name else [])
    # Had the server kept to the limit, this answer would have been cut off.
    overran = limit is not None and limit < min(usage.completion_tokens or 0, len(content or ""))
    return Draft(
        text=message.refusal if message.refusal and not content else content,
        tool_calls=[call.as_answer() for call in calls],
        counts=counts,
        served_model=reply.model,
        notes={"system_fingerprint": reply.system_fingerprint, "refusal": bool(message.refusal)},
        tokens=(choice.logprobs.content or []) if choice.logprobs else [],
        fault=CUT_OFF if overran else _FAULTS.get(choice.finish_reason or ""),
    )


def _counts(usage: _Usage) -> dict[str, int | None]:
    read, written = usage.prompt_tokens, usage.completion_tokens
    if read is not None and written is not None:
        # Some servers count reasoning in the total alone.
        written = max(written, (usage.total_tokens or 0) - read)
    if not read and not written:
        # Zeros are how some servers say that they did not count.
        read = written = None
    details = usage.prompt_tokens_details or _InputDetails()
    cached = {"cache_read_tokens": details.cached_tokens, "cache_write_tokens": details.cache_write_tokens}
    return {"input_tokens": read, "output_tokens": written} | cached
