"""OpenAI's chat completions API, which many other servers speak too."""

import contextlib
import os
from typing import Any
from urllib.parse import urlsplit

import msgspec

from driftgate.contracts.models import ModelSettings
from driftgate.errors import BackendError, InvalidResponse
from driftgate.files import json_text
from driftgate.providers.chat import Completion, Message, NoLogprobs, Schema
from driftgate.providers.statuses import MODEL_UNAVAILABLE, status_error
from driftgate.providers.transport import Response, Transport, checked_url, credential, resolve_url

OPENAI_URL = "https://api.openai.com/v1"
_PATH = "/chat/completions"
_MAX_TOP_LOGPROBS = 20


class _Function(msgspec.Struct):
    name: str
    arguments: Any = None


class _ToolCall(msgspec.Struct):
    function: _Function
    id: str | None = None


class _Message(msgspec.Struct):
    content: str | list[dict[str, Any]] | None = None
    refusal: str | None = None
    tool_calls: list[_ToolCall] | None = None


class _Token(msgspec.Struct):
    token: str
    logprob: float | None = None
    top_logprobs: list["_Token"] | None = None


class _Logprobs(msgspec.Struct):
    content: list[_Token] | None = None


class _Choice(msgspec.Struct):
    message: _Message
    finish_reason: str | None = None
    logprobs: _Logprobs | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Reply(msgspec.Struct):
    choices: list[_Choice] = []
    model: str | None = None
    usage: _Usage | None = None
    system_fingerprint: str | None = None


class OpenAIChat:
    def __init__(self, settings: ModelSettings) -> None:
        from_sdk_variable = os.environ.get("OPENAI_BASE_URL")
        base = resolve_url(settings) or (checked_url("OPENAI_BASE_URL") if from_sdk_variable else OPENAI_URL)
        parts = urlsplit(base)
        url = parts._replace(path=parts.path.rstrip("/").removesuffix(_PATH) + _PATH).geturl()
        variable = settings.api_key_env
        if variable is msgspec.UNSET:
            # Local servers need no key.
            variable = "OPENAI_API_KEY" if base == OPENAI_URL or os.environ.get("OPENAI_API_KEY") else None
        self.transport = Transport(
            url, settings, {"Authorization": f"Bearer {credential(variable)}"} if variable else {}
        )
        # Reasoning models refuse sampling settings, so only what the user set is sent.
        options = {
            "model": settings.model,
            "temperature": settings.temperature,
            "top_p": settings.top_p,
            "seed": settings.seed,
            "max_completion_tokens": settings.max_tokens,
            "reasoning_effort": settings.reasoning_effort,
            "response_format": settings.response_format,
            "tools": settings.tools,
        }
        self._options = {key: value for key, value in options.items() if value is not None} | settings.extra_body
        self.identity, self.url = self.transport.identity, self.transport.url

    async def close(self) -> None:
        await self.transport.close()

    async def complete(
        self, messages: list[Message], *, logprobs: bool = False, schema: Schema | None = None
    ) -> Completion:
        body = self._options | {"messages": messages}
        if schema:
            body["response_format"] = {
                "type": "json_schema",
                "json_schema": {"name": "reply", "strict": True, "schema": schema},
            }
        if logprobs:
            body = {"logprobs": True, "top_logprobs": _MAX_TOP_LOGPROBS} | body
        response = await self.transport.post(body)
        if not response.ok:
            error = _error(response)
            if logprobs and response.status in (400, 403, 422) and "logprob" in response.text.lower():
                raise NoLogprobs(str(error))
            raise error
        try:
            reply = msgspec.convert(response.json(), _Reply)
        except msgspec.ValidationError as error:
            raise InvalidResponse(f"the reply is not a chat completion: {error}") from error
        if not reply.choices:
            raise InvalidResponse(f"the reply has no choices. {_stated_reason(response)}".strip())
        return _completion(reply)


def _stated_reason(response: Response) -> str:
    try:
        error = response.json()["error"]
        return json_text.preview(error["message"] if isinstance(error, dict) else error, 300)
    except (InvalidResponse, LookupError, TypeError):
        return ""


def _error(response: Response) -> BackendError:
    status, reason = response.status, _stated_reason(response)
    error = status_error(status, response.headers, response.text, retried=MODEL_UNAVAILABLE, detail=reason)
    if status == 404:
        # A wrong address or model name is wrong for every case.
        error.cause = "unreachable"
    return error


def _completion(reply: _Reply) -> Completion:
    choice = reply.choices[0]
    message, content = choice.message, choice.message.content
    if choice.finish_reason == "length":
        raise InvalidResponse("the answer was cut off at the token limit; raise `max_tokens`")
    if choice.finish_reason == "content_filter":
        raise InvalidResponse("the provider's content filter withheld the answer")
    if isinstance(content, list):
        content = "".join(str(part.get("text", "")) for part in content if part.get("type") == "text")
    if content is None and not message.refusal and not message.tool_calls:
        raise InvalidResponse("the reply has no content")
    tokens = (choice.logprobs.content or []) if choice.logprobs else []
    candidates = next((token.top_logprobs or [] for token in tokens if token.token.strip(" \n\"'*")), [])
    notes = {"system_fingerprint": reply.system_fingerprint, "refusal": bool(message.refusal)}
    usage = reply.usage
    return Completion(
        text=content or message.refusal or "",
        tool_calls=[_tool_call(call) for call in message.tool_calls] if message.tool_calls else None,
        usage={"input_tokens": usage.prompt_tokens, "output_tokens": usage.completion_tokens} if usage else None,
        served_model=reply.model,
        metadata={key: value for key, value in notes.items() if value},
        first_tokens=[(token.token, token.logprob) for token in candidates if token.logprob is not None],
    )


def _tool_call(call: _ToolCall) -> dict[str, Any]:
    arguments = call.function.arguments
    # Broken arguments stay text, for a check to find.
    with contextlib.suppress(json_text.BadJson):
        arguments = json_text.parse(arguments) if isinstance(arguments, str) else arguments
    return {"name": call.function.name, "args": arguments}
