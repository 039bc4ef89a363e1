"""The part of asking that is done where the backend is loaded: one attempt, timed and under its deadline."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from driftgate.backends.base import Backend, Setting
from driftgate.contracts.answers import Answer, Request
from driftgate.contracts.endpoints import Retrying
from driftgate.contracts.models import ModelSettings
from driftgate.engine.executor import Service
from driftgate.errors import BackendError, DriftgateError, describe
from driftgate.runs.record import Health

T = TypeVar("T")
R = TypeVar("R")
# The answer or the error, and the milliseconds that the answer took.
Attempt = tuple[R | BackendError, float]


class Facts(NamedTuple):
    """What a backend can say of itself only once it is open."""

    details: dict[str, Any]
    spellings: dict[str, str] | None


class Asker(Service):
    paid_for = ("ask",)

    def __init__(self, backend: Backend[Any]) -> None:
        self.folders = backend.folders
        self._backend = backend
        self._timeout_s = backend.settings.timeout_s if isinstance(backend.settings, Retrying) else None

    def __getstate__(self) -> dict[str, Any]:
        from driftgate.backends.model import ModelBackend

        backend = self._backend
        return vars(self) | ({"_backend": _Uncompiled(backend)} if isinstance(backend, ModelBackend) else {})

    def variables(self) -> Iterator[str]:
        settings = self._backend.settings
        for key, named in msgspec.structs.asdict(settings).items():
            if key.endswith("_env") and named:
                yield from named.values() if isinstance(named, dict) else [named]
        if isinstance(settings, ModelSettings):
            from driftgate.providers.base import HttpChat
            from driftgate.providers.chat import chat_class

            if issubclass(chat := chat_class(settings.provider), HttpChat):
                yield from [chat.url_variable, *([chat.key_variable] if settings.api_key_env is msgspec.UNSET else [])]

    async def open(self) -> None:
        if isinstance(self._backend, _Uncompiled):
            self._backend = self._backend.compiled(list(self.folders))
        self._backend.folders = list(self.folders)
        await self._backend.open()

    async def close(self) -> None:
        await self._backend.close()

    async def facts(self) -> Facts:
        return Facts(self._backend.details(), self._backend.spellings())

    async def identity(self) -> tuple[list[Any], str | None]:
        """What its answers depend on, and why they may not be cached, if they may not."""
        return self._backend.identity(), self._backend.uncacheable

    async def worst_cost(self, request: Request) -> float | None:
        try:
            return self._backend.worst_cost(request)
        except BackendError:
            # The request cannot even be made, and asking will say why.
            return 0.0

    def health(self, nothing: None) -> Awaitable[Attempt[Health]]:
        return self._attempt(lambda _: self._backend.health(), nothing)

    def ask(self, request: Request) -> Awaitable[Attempt[Answer]]:
        return self._attempt(self._backend.ask, request)

    async def _attempt(self, send: Callable[[T], Awaitable[R]], request: T) -> Attempt[R]:
        started = time.perf_counter()
        try:
            answer = await (self._within_deadline(send, request) if self._timeout_s else send(request))
        except BackendError as error:
            return error, 0.0
        except DriftgateError:
            raise
        except Exception as error:
            return BackendError(describe(error), kind="exception"), 0.0
        return answer, round((time.perf_counter() - started) * 1e6) / 1000

    async def _within_deadline(self, send: Callable[[T], Awaitable[R]], request: T) -> R:
        deadline = asyncio.timeout(self._timeout_s)
        try:
            async with deadline:
                answer = await send(request)
        except TimeoutError:
            if not deadline.expired():
                raise
        # A bare `except:` in the user's code may have answered the cancellation with a stand-in.
        if deadline.expired():
            message = f"no complete answer within {self._timeout_s:g} s; {self._backend.timeout_advice}"
            raise BackendError(message, kind="timeout", retry=self._backend.retries_timeouts)
        return answer


class _Uncompiled(Backend[Any]):
    """A model's backend on its way to a worker, since compiled prompts cannot be pickled."""

    def __init__(self, backend: Backend[Any]) -> None:
        super().__init__(backend.settings, Setting(backend.decision, []))
        self._kind = type(backend)

    def compiled(self, folders: list[Path]) -> Backend[Any]:
        return self._kind(self.settings, Setting(self.decision, folders))
