"""Ollama's own chat API. Unlike its OpenAI-compatible one, it can be told not to shorten a long prompt."""

import os
import re

import msgspec

from driftgate.contracts.endpoints import url_fault
from driftgate.errors import BackendError, DriftgateError
from driftgate.providers.base import (
    CUT_OFF,
    TOP_LOGPROBS,
    Body,
    Draft,
    HttpChat,
    Token,
    read_reply,
    wanted_schema,
    wants_json,
    without_unset,
)
from driftgate.providers.chat import Message, Schema
from driftgate.providers.messages import Image, ToolCall, Turn, read_turns
from driftgate.providers.refusals import Refusal

_PORT = 11434
_MORE_CONTEXT = "`extra_body.options.num_ctx`"


class _Message(msgspec.Struct):
    content: str | None = None
    thinking: str | None = None
    tool_calls: list[ToolCall] | None = None


class _Reply(msgspec.Struct):
    message: _Message
    model: str | None = None
    done: bool = True
    done_reason: str | None = None
    prompt_eval_count: int | None = None
    eval_count: int | None = None
    logprobs: list[Token] | None = None


class OllamaChat(HttpChat):
    default_url = f"http://localhost:{_PORT}"
    url_variable = "OLLAMA_HOST"
    key_variable = "OLLAMA_API_KEY"

    def ambient_url(self) -> str:
        url = os.environ.get(self.url_variable, "").strip() or self.default_url
        if "://" not in url:
            host, _, path = url.partition("/")
            port = "" if re.search(r":\d+$", host) else f":{_PORT}"
            url = f"http://{'localhost' * host.startswith(':')}{host}{port}/{path}"
        if fault := url_fault(url):
            raise DriftgateError(f"the address in {self.url_variable}: {fault}")
        return url

    def endpoint(self, path: str, model: str) -> str:
        return re.sub(r"/(api(/chat)?|v1(/chat/completions)?)$", "", path) + "/api/chat"

    def translate_settings(self) -> Body:
        settings = self.settings
        sampling = {"temperature": settings.temperature, "top_p": settings.top_p, "seed": settings.seed}
        return {
            "model": settings.model,
            "stream": False,
            # Left on, these drop the start of a prompt that does not fit, and answer as if nothing had happened.
            "truncate": False,
            "shift": False,
            "options": without_unset(sampling | {"num_predict": settings.max_tokens}),
            "think": False if settings.reasoning_effort == "none" else settings.reasoning_effort,
            "format": (wanted_schema(settings) or "json") if wants_json(settings) else None,
            "tools": settings.tools,
        }

    async def exchange(self, messages: list[Message], logprobs: bool, schema: Schema | None) -> Draft:
        body: Body = {"messages": [_message(turn) for turn in read_turns(messages)], "format": schema}
        if logprobs:
            body |= {"logprobs": True, "top_logprobs": self.options.get("top_logprobs", TOP_LOGPROBS)}
        try:
            reply = read_reply(await self.post(without_unset(body)), _Reply)
        except Refusal as refusal:
            if re.search(r"context (length|size)", str(refusal)):
                raise BackendError(f"{refusal}; raise {_MORE_CONTEXT}") from refusal
            raise
        message = reply.message
        fault = None if reply.done else "the answer is unfinished"
        return Draft(
            text=None if message.thinking and not message.content else message.content,
            tool_calls=[call.as_answer() for call in message.tool_calls or ()],
            counts={"input_tokens": reply.prompt_eval_count, "output_tokens": reply.eval_count},
            served_model=reply.model,
            tokens=reply.logprobs or [],
            fault=f"{CUT_OFF} or {_MORE_CONTEXT}" if reply.done_reason == "length" else fault,
        )


def _message(turn: Turn) -> Body:
    message = {
        "role": turn.role,
        "content": turn.text,
        "images": [part.base64 for part in turn.parts if isinstance(part, Image)],
        "tool_calls": [{"function": {"name": call.name, "arguments": call.args}} for call in turn.calls],
        "tool_name": turn.answers.name if turn.answers else None,
    }
    return without_unset(message)
