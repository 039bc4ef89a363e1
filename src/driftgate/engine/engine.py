"""The one engine: requests in, replies out, in the same order."""

from collections.abc import Callable, Sequence
from typing import Any

from driftgate.backends.base import Backend
from driftgate.contracts.answers import Answer, CallError, Reply, Request
from driftgate.engine.calling import Caller
from driftgate.engine.memory import Memory
from driftgate.engine.pool import map_concurrently
from driftgate.engine.watcher import Watcher
from driftgate.errors import BackendError, InvalidResponse
from driftgate.redaction import hide_named
from driftgate.runs.record import Calls, Health


class Engine:
    def __init__(
        self,
        backend: Backend[Any],
        check: Callable[[Request, Any], Any],
        concurrency: int,
        memory: Memory | None,
        watcher: Watcher,
    ) -> None:
        self.calls = Calls()
        self._backend = backend
        self._check = check
        self._concurrency = concurrency
        self._memory = memory
        self._watcher = watcher
        self._caller = Caller[Request](backend, concurrency, watcher)

    async def health(self) -> Health:
        found, _, _ = await Caller[None](self._backend, 1, self._watcher).call(lambda _: self._backend.health(), None)
        return Health("unhealthy", str(found)) if isinstance(found, BackendError) else found

    async def ask_all(self, requests: Sequence[Request], task: str) -> list[Reply]:
        replies = await map_concurrently(self.ask, requests, self._concurrency, self._watcher, task)
        await self._caller.stop_if_hopeless()
        return replies

    async def ask(self, request: Request) -> Reply:
        memory, key = self._memory, ""
        if memory:
            key = memory.key(request)
            if reply := self._usable(request, memory.recovered.get(key)):
                self.calls.resumed += 1
                return reply
            if reply := self._usable(request, memory.cached(key)):
                self.calls.cached += 1
                return reply
        answer, latency_ms, attempts = await self._caller.call(self._backend.ask, request)
        self.calls.asked += 1
        self.calls.retries += attempts - 1
        try:
            if not isinstance(answer, Answer):
                raise answer
            answer.output = self._check(request, answer.output)
        except BackendError as error:
            return Reply(None, CallError(error.kind, str(error)), latency_ms, attempts)
        if answer.metadata:
            answer.metadata = hide_named(answer.metadata)
        reply = Reply(answer, None, latency_ms, attempts)
        if memory:
            memory.keep(key, reply)
        return reply

    def _usable(self, request: Request, kept: Reply | None) -> Reply | None:
        """A kept answer, unless the contract has become stricter since."""
        if kept and kept.answer:
            try:
                kept.answer.output = self._check(request, kept.answer.output)
            except InvalidResponse:
                return None
        return kept
