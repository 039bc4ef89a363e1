"""The one engine: requests in, replies out, in the same order."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from driftgate.backends.base import Backend
from driftgate.contracts.answers import Answer, CallError, Reply, Request
from driftgate.engine.asking import Asker, Attempt
from driftgate.engine.budget import Budget, no_price
from driftgate.engine.calling import Caller
from driftgate.engine.executor import Executor, WorkerLost
from driftgate.engine.memory import Memory
from driftgate.engine.pool import map_concurrently
from driftgate.engine.watcher import Watcher
from driftgate.errors import BackendError, InvalidResponse
from driftgate.redaction import hide_named
from driftgate.runs.record import Calls, Health

T = TypeVar("T")


def as_given(request: Request, output: Any) -> Any:
    return output


class Engine:
    """`asker` is the backend as an executor hosts it. Without one, the backend is open in this process."""

    def __init__(
        self,
        backend: Backend[Any],
        check: Callable[[Request, Any], Any],
        concurrency: int,
        watcher: Watcher,
        asker: Asker | None = None,
    ) -> None:
        self.asker = asker or Asker(backend)
        self.calls = Calls()
        self.budget: Budget | None = None
        self.memory: Memory | None = None
        self._backend = backend
        self._check = check
        self._concurrency = concurrency
        self._watcher = watcher
        self._caller = Caller[Request](backend, concurrency, watcher)

    @classmethod
    async def hosted(
        cls,
        backend: Backend[Any],
        executor: Executor,
        concurrency: int,
        watcher: Watcher,
        budget: Budget | None,
        check: Callable[[Request, Any], Any] = as_given,
    ) -> "Engine":
        """For a backend that the executor opens, and closes when it ends."""
        engine = cls(backend, check, concurrency, watcher, await executor.host(Asker(backend)))
        engine.budget = None if backend.free else budget
        return engine

    async def health(self) -> Health:
        found, _, _ = await Caller[None](self._backend, 1, self._watcher).call(self.asker.health, None)
        return Health("unhealthy", str(found)) if isinstance(found, BackendError) else found

    async def ask_all(self, requests: Sequence[Request], task: str) -> list[Reply]:
        return await self.for_each(self.ask, requests, task)

    async def for_each(
        self, work: Callable[[Request], Awaitable[T]], requests: Sequence[Request], task: str
    ) -> list[T]:
        """For work that asks this engine, perhaps more than once."""
        done = await map_concurrently(work, requests, self._concurrency, self._watcher, task)
        await self._caller.stop_if_hopeless()
        return done

    def recall(self, request: Request) -> Reply | None:
        """The answer of an unfinished run or from the cache, if there is one."""
        if not (memory := self.memory) or memory.is_empty:
            return None
        key = memory.key(request)
        if reply := self._usable(request, memory.resumed(key)):
            self.calls.resumed += 1
        elif reply := self._usable(request, memory.cached(key)):
            self.calls.cached += 1
        return reply

    async def ask(self, request: Request, *, afresh: bool = False) -> Reply:
        memory = self.memory
        if memory and not afresh and (reply := self.recall(request)):
            return reply
        send = partial(self._attempt_within, self.budget) if self.budget else self.asker.ask
        while True:
            try:
                answer, latency_ms, attempts = await self._caller.call(send, request)
                break
            except WorkerLost as lost:
                if lost.is_final:
                    answer, latency_ms, attempts = lost, 0.0, 1
                    break
        self.calls.asked += 1
        self.calls.retries += attempts - 1
        try:
            if not isinstance(answer, Answer):
                raise answer
            answer.output = self._check(request, answer.output)
        except BackendError as error:
            return Reply(None, CallError(error.kind, str(error)), latency_ms, attempts, answer.usage)
        if answer.metadata:
            answer.metadata = hide_named(answer.metadata)
        reply = Reply(answer, None, latency_ms, attempts)
        if memory:
            memory.keep(memory.key(request), reply)
        return reply

    async def _attempt_within(self, budget: Budget, request: Request) -> Attempt[Answer]:
        """Each attempt is counted, since one that timed out and is made again may be billed twice."""
        if (worst := await self.asker.worst_cost(request)) is None:
            raise no_price(self._backend.model)
        reserved = await budget.reserve(self, worst)
        try:
            answer, latency_ms = await self.asker.ask(request)
        except BaseException as error:
            # A call whose worker died may have been paid for.
            spent = {"cost_usd": reserved} if isinstance(error, WorkerLost) else None
            budget.settle(self, reserved, spent, was_served=False)
            raise
        was_served = isinstance(answer, Answer) or answer.kind in ("timeout", "invalid_response")
        budget.settle(self, reserved, answer.usage, was_served=was_served)
        return answer, latency_ms

    def _usable(self, request: Request, kept: Reply | None) -> Reply | None:
        """A kept answer, unless the contract has become stricter since."""
        if kept and kept.answer:
            try:
                kept.answer.output = self._check(request, kept.answer.output)
            except InvalidResponse:
                return None
        return kept
