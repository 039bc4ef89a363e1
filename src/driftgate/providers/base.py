"""What is the same for every chat model: JSON on request, thinking set aside, and the bill."""

import os
import re
from collections.abc import Mapping
from typing import Any, ClassVar, TypeVar
from urllib.parse import urlsplit

import msgspec

from driftgate.contracts.endpoints import origin
from driftgate.contracts.models import ModelSettings
from driftgate.contracts.usage import Usage
from driftgate.errors import InvalidResponse
from driftgate.files import json_text
from driftgate.providers.chat import Completion, Message, NoLogprobs, Schema, UnusableAnswer
from driftgate.providers.prices import Prices
from driftgate.providers.refusals import Refusal, stated_reason
from driftgate.providers.transport import Transport, checked_url, credential, resolve_url

T = TypeVar("T")
Body = dict[str, Any]

TOP_LOGPROBS = 20
CUT_OFF = "the answer was cut off at the token limit; raise `max_tokens`"
FILTERED = "the provider's content filter withheld the answer"

ASSUMED_OUTPUT_TOKENS = 32_768
# What a service adds around the messages, around tools or a schema, and for an image.
_FRAMING_TOKENS, _TOOLING_TOKENS, _IMAGE_TOKENS = 100, 1_000, 50_000
_LIMIT_KEYS = ("max_tokens", "max_completion_tokens", "maxOutputTokens", "num_predict")
_ABOUT_SCHEMAS = r"schema|response.?format|output.?(config\.)?format|structured.output|json mode|mime.?type|grammar"
_THINKING = re.compile(r"\s*<(think|thinking)>.*?</\1>\s*", re.DOTALL)


class Token(msgspec.Struct):
    token: str = ""
    logprob: float | None = None
    top_logprobs: list["Token"] | None = None


class Draft(msgspec.Struct, kw_only=True):
    """A reply as its API gave it. `fault` says why it is no answer."""

    text: str | None = None
    tool_calls: list[dict[str, Any]] = []
    counts: dict[str, int | None] = {}
    served_model: str | None = None
    notes: dict[str, Any] = {}
    tokens: list[Token] = []
    fault: str | None = None


class BaseChat:
    identity: list[Any]

    def __init__(self, settings: ModelSettings, url: str) -> None:
        self.settings, self.url = settings, url
        # Reasoning models refuse sampling settings, so only what the user set is sent.
        self.options = merged(without_unset(self.translate_settings()), settings.extra_body)
        self._prices = Prices(settings, url)
        self._sends_schema, self._says_schema = True, False

    def translate_settings(self) -> Body:
        """The part of the body that is the same in every request."""
        raise NotImplementedError

    async def exchange(self, messages: list[Message], logprobs: bool, schema: Schema | None) -> Draft:
        raise NotImplementedError

    async def complete(
        self, messages: list[Message], *, logprobs: bool = False, schema: Schema | None = None
    ) -> Completion:
        if logprobs and not self.settings.gives_logprobs:
            raise NoLogprobs(f"{self.settings.service} gives no log probabilities")
        sent = schema if self._sends_schema else None
        worded = _asking_for(schema, messages) if schema and self._says_schema else messages
        try:
            draft = await self.exchange(worded, logprobs, sent)
        except Refusal as refusal:
            if logprobs and refusal.objects_to("logprob"):
                raise NoLogprobs(str(refusal)) from refusal
            if not sent or not refusal.objects_to(_ABOUT_SCHEMAS):
                raise
            self._sends_schema, self._says_schema = False, True
            return await self.complete(messages, logprobs=logprobs, schema=schema)
        completion = self._finish(draft)
        if schema and not json_text.unfence(completion.text).lstrip().startswith(("{", "[")):
            # Some servers take a schema and ignore it.
            self._says_schema = True
        return completion

    def worst_cost(self, messages: list[Message], *, schema: Schema | None = None) -> float | None:
        request = json_text.encode([messages, schema, self.options])
        # No token is shorter than a byte.
        read = len(request) + _FRAMING_TOKENS + _IMAGE_TOKENS * request.count(b'"image_url":')
        read += _TOOLING_TOKENS * bool(schema or self.settings.response_format or "tools" in self.options)
        written = _largest(self.options, _LIMIT_KEYS) or ASSUMED_OUTPUT_TOKENS
        answers = _largest(self.options, ("n", "candidateCount")) or 1
        tokens = {"input_tokens": read, "output_tokens": written * answers}
        # Input that is written to a prompt cache can cost more.
        cached = {"cache_write_tokens": read} | ({"cache_write_1h_tokens": read} if b'"1h"' in request else {})
        cost = self._prices.cost(tokens)
        return None if cost is None else max(cost, self._prices.cost(tokens | cached) or 0)

    def _finish(self, draft: Draft) -> Completion:
        counts = {name: count for name, count in draft.counts.items() if count is not None and count >= 0}
        counts = {name: count for name, count in counts.items() if count or not name.startswith("cache_")}
        usage: Usage = {**counts, "cost_usd": self._prices.cost(counts)}
        text = draft.text
        if text and (thinking := _THINKING.match(text)):
            text = text[thinking.end() :] or None
        elif text and text.lstrip().startswith("<think>"):
            text = None
        if draft.fault or (text is None and not draft.tool_calls):
            raise UnusableAnswer(
                draft.fault or "the reply has no content" + (" but thinking" if draft.text else ""), usage
            )
        return Completion(
            text=text or "",
            tool_calls=draft.tool_calls or None,
            usage=usage,
            served_model=draft.served_model,
            metadata={key: value for key, value in draft.notes.items() if value},
            first_tokens=_first_tokens(draft.tokens, text or ""),
        )


class HttpChat(BaseChat):
    default_url: ClassVar[str]
    url_variable: ClassVar[str]
    key_variable: ClassVar[str]

    def __init__(self, settings: ModelSettings) -> None:
        parts = urlsplit(resolve_url(settings) or self.ambient_url())
        url = parts._replace(path=self.endpoint(parts.path.rstrip("/"), settings.model)).geturl()
        variable = settings.api_key_env
        if variable is msgspec.UNSET:
            # Local servers need no key.
            hosted = url.startswith("https:") and origin(url) == origin(self.default_url)
            variable = self.key_variable if hosted or os.environ.get(self.key_variable) else None
        headers = self.headers(credential(variable) if variable else None)
        super().__init__(settings, url)
        self.transport = Transport(url, settings, without_unset(headers))
        self.identity = self.transport.identity

    def ambient_url(self) -> str:
        """The address that the provider's own SDK would use."""
        return checked_url(self.url_variable) if os.environ.get(self.url_variable) else self.default_url

    def endpoint(self, path: str, model: str) -> str:
        """The whole path, from a base or from itself."""
        raise NotImplementedError

    def headers(self, key: str | None) -> dict[str, str | None]:
        return {"Authorization": key and f"Bearer {key}"}

    async def post(self, body: Body) -> Any:
        response = await self.transport.post(merged(self.options, body))
        if not response.ok:
            raise Refusal(response.status, response.headers, response.text)
        reply = response.json()
        if isinstance(reply, dict) and reply.get("error"):
            raise InvalidResponse(f"the reply is an error: {stated_reason(response.text)}")
        return reply

    async def close(self) -> None:
        await self.transport.close()


def read_reply(reply: Any, kind: type[T]) -> T:
    try:
        return msgspec.convert(reply, kind)
    except msgspec.ValidationError as error:
        raise InvalidResponse(f"the reply is not a chat completion of this provider: {error}") from error


def wanted_schema(settings: ModelSettings) -> Schema | None:
    """The schema in the user's `response_format`."""
    wanted = settings.response_format or {}
    return wanted["json_schema"]["schema"] if wanted.get("type") == "json_schema" else None


def wants_json(settings: ModelSettings) -> bool:
    return settings.response_format is not None and settings.response_format["type"] != "text"


def without_unset(body: Mapping[str, Any]) -> Body:
    return {key: value for key, value in body.items() if value is not None and value != {} and value != []}


def merged(body: Body, more: Body) -> Body:
    """Blocks of settings are joined, so that `options.num_ctx` leaves `options.seed`. Schemas are replaced."""
    blocks = body.keys() & more.keys() & {"options", "generationConfig", "thinkingConfig", "output_config"}
    joinable = [key for key in blocks if isinstance(body[key], dict) and isinstance(more[key], dict)]
    return body | more | {key: merged(body[key], more[key]) for key in joinable}


def _largest(options: Body, keys: tuple[str, ...]) -> int:
    blocks = [options, options.get("options"), options.get("generationConfig")]
    values = [block.get(key) for block in blocks if isinstance(block, dict) for key in keys]
    return max([0, *(value for value in values if isinstance(value, int))])


def _asking_for(schema: Schema, messages: list[Message]) -> list[Message]:
    words = f"Answer with one JSON value that fits this JSON Schema, and nothing else:\n{json_text.as_text(schema)}"
    # Many chat templates allow one system message only.
    match messages:
        case [{"role": "system", "content": str(system)}, *rest]:
            return [{"role": "system", "content": f"{system}\n\n{words}"}, *rest]
    return [{"role": "system", "content": words}, *messages]


def _first_tokens(tokens: list[Token], answer: str) -> list[tuple[str, float]]:
    """The alternatives to the answer's first word. The tokens may begin with the model's thinking."""
    written = "".join(token.token for token in tokens)
    answer = answer.strip()
    start = 0 if written.strip() == answer else written.rfind(answer)
    if start < 0 and "think>" in written:
        return []
    for token in tokens:
        start -= len(token.token)
        if start < 0 and token.token.strip(" \n\"'*`"):
            return [(other.token, other.logprob) for other in token.top_logprobs or () if other.logprob is not None]
    return []
