"""What every chat model gives back, whichever API it speaks."""

from typing import Any

import msgspec

from driftgate.errors import BackendError

Message = dict[str, Any]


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
