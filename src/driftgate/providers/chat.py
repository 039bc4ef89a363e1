"""What every chat model gives back, whichever API it speaks."""

from pkgutil import resolve_name
from typing import Any, Protocol

import msgspec

from driftgate.contracts.models import ModelSettings
from driftgate.contracts.usage import Usage
from driftgate.errors import BackendError, InvalidResponse

Message = dict[str, Any]
Schema = dict[str, Any]

_CLASSES = {
    "openai": "driftgate.providers.openai:OpenAIChat",
    "groq": "driftgate.providers.openai:GroqChat",
    "anthropic": "driftgate.providers.anthropic:AnthropicChat",
    "gemini": "driftgate.providers.gemini:GeminiChat",
    "ollama": "driftgate.providers.ollama:OllamaChat",
    "llm": "driftgate.providers.llm:AnyChat",
}


class Completion(msgspec.Struct):
    text: str
    tool_calls: list[dict[str, Any]] | None = None
    usage: dict[str, Any] | None = None
    served_model: str | None = None
    metadata: dict[str, Any] = {}
    # The likeliest first tokens and their log probabilities, where they were asked for and given.
    first_tokens: list[tuple[str, float]] = []


class NoLogprobs(BackendError):
    """The model or its server does not give log probabilities."""


class UnusableAnswer(InvalidResponse):
    """The call was billed, but what came back is no answer: it was cut off, filtered or malformed."""

    def __init__(self, message: str, usage: Usage | None) -> None:
        super().__init__(message)
        self.usage = usage


class Chat(Protocol):
    url: str
    # What the answers depend on besides the settings and the messages.
    identity: list[Any]

    async def complete(
        self, messages: list[Message], *, logprobs: bool = False, schema: Schema | None = None
    ) -> Completion:
        """One attempt. Messages have OpenAI's shape; with `schema`, the model is asked for JSON that fits it."""

    def worst_cost(self, messages: list[Message], *, schema: Schema | None = None) -> float | None:
        """The most that one call can cost, in US dollars, or None if the price is unknown."""

    async def close(self) -> None: ...


def chat_class(provider: str) -> Any:
    return resolve_name(_CLASSES[provider])


def open_chat(settings: ModelSettings) -> Chat:
    """Reads the credentials. Call it inside the event loop."""
    chat: Chat = chat_class(settings.provider)(settings)
    return chat
