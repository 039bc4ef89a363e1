"""Bedrock, Vertex AI and every other service that any-llm reaches, through that service's own SDK."""

import copy
import importlib
import logging
from typing import Any

from driftgate.contracts.models import ModelSettings
from driftgate.errors import BackendError, DriftgateError, describe, missing_extra
from driftgate.files import json_text
from driftgate.providers.base import BaseChat, Body, Draft
from driftgate.providers.chat import Message, Schema
from driftgate.providers.openai import chat_options, chat_request, read_completion
from driftgate.providers.refusals import Refusal
from driftgate.providers.transport import credential, resolve_url

# For errors that any-llm raises with no HTTP status.
_STATUSES = {
    "AuthenticationError": 401,
    "InsufficientFundsError": 402,
    "ModelNotFoundError": 404,
    "RateLimitError": 429,
    "InvalidRequestError": 400,
    "UnsupportedParameterError": 400,
    "ContextLengthExceededError": 400,
    "ContentFilterError": 400,
}


class AnyChat(BaseChat):
    def __init__(self, settings: ModelSettings) -> None:
        try:
            library = importlib.import_module("any_llm").AnyLLM
        except ImportError as error:
            raise missing_extra("the `llm` provider", "llm") from error
        logging.getLogger("any_llm").addFilter(_is_worth_showing)
        url = resolve_url(settings)
        url = url and url.rstrip("/").removesuffix("/chat/completions")
        key = credential(settings.api_key_env) if isinstance(settings.api_key_env, str) else None
        try:
            one_attempt = _one_attempt(library.get_provider_class(settings.service), settings)
            self._client = library.create(settings.service, key, url, unified_exceptions=True, **one_attempt)
        except ImportError as error:
            extra = f'pip install "any-llm-sdk[{settings.service}]"'
            raise DriftgateError(f"{settings.service} needs its own SDK: {extra}") from error
        except Exception as error:
            raise DriftgateError(f"cannot use {settings.model}: {error}") from error
        # The SDK may have taken its address from the environment.
        address = str(url or getattr(getattr(self._client, "client", None), "base_url", None) or settings.service)
        super().__init__(settings, address)
        self.identity = [address]

    def translate_settings(self) -> Body:
        return chat_options(self.settings, "max_tokens")

    async def exchange(self, messages: list[Message], logprobs: bool, schema: Schema | None) -> Draft:
        # any-llm translates messages in place.
        request = copy.deepcopy(self.options | chat_request(self.options, messages, logprobs, schema))
        try:
            reply = await self._client.acompletion(**request)
        except Exception as error:
            raise _as_backend_error(error) from error
        return read_completion(reply.model_dump(warnings=False), self.settings.max_tokens)

    async def close(self) -> None:
        close = getattr(getattr(self._client, "client", None), "close", None)
        if close and hasattr(closing := close(), "__await__"):
            await closing


def _is_worth_showing(record: logging.LogRecord) -> bool:
    """any-llm warns on every Bedrock call that it blocks, though it makes the call in a thread."""
    return "does not support async" not in record.getMessage()


def _one_attempt(service: Any, settings: ModelSettings) -> dict[str, Any]:
    """Retries are the engine's, which counts them and says when it waits."""
    if settings.service == "bedrock":
        config = importlib.import_module("botocore.config").Config
        return {"config": config(retries={"total_max_attempts": 1}, read_timeout=settings.timeout_s)}
    return {} if service.MAX_RETRIES_SUPPORT == "unsupported" else {"max_retries": 0}


def _as_backend_error(error: Exception) -> BackendError:
    original = getattr(error, "original_exception", None) or error
    response = getattr(original, "response", None)
    if isinstance(response, dict):  # boto3
        details = response.get("ResponseMetadata", {})
        status = details.get("HTTPStatusCode")
        headers = details.get("HTTPHeaders", {})
    else:
        status = getattr(error, "status_code", None)
        headers = getattr(response, "headers", {})
    if not status and "connect" in type(original).__name__.lower():
        return BackendError(describe(original), kind="unavailable", retry=True, cause="unreachable")
    if not status and "timeout" in type(original).__name__.lower():
        return BackendError(describe(original), kind="timeout", retry=True)
    if status := status or _STATUSES.get(type(error).__name__):
        return Refusal(status, headers, json_text.as_text({"error": str(original)}))
    return BackendError(describe(original))
