"""What every chat model gives back, whichever API it speaks."""

from typing import Any, Protocol

import msgspec

from driftgate.contracts.models import ModelSettings
from driftgate.errors import BackendError

Message = dict[str, Any]
Schema = dict[str, Any]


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


class Chat(Protocol):
    url: str
    # What the answers depend on besides the settings and the messages.
    identity: list[Any]

    async def complete(
        self, messages: list[Message], *, logprobs: bool = False, schema: Schema | None = None
    ) -> Completion:
        """One attempt. Messages have OpenAI's shape; with `schema`, the model is asked for JSON that fits it."""

    async def close(self) -> None: ...


def open_chat(settings: ModelSettings) -> Chat:
    """Reads the credentials. Call it inside the event loop."""
    from driftgate.providers.openai import OpenAIChat

    return OpenAIChat(settings)
