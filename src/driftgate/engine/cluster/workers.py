"""The driver's side of its workers: handing calls to the least busy one, and replacing one that dies."""

import asyncio
import itertools
import pickle
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

import ray
from ray.exceptions import RayError

from driftgate.engine.cluster.connection import last_line
from driftgate.engine.cluster.worker import Call, Delivery, Parcel, Result
from driftgate.engine.watcher import Watcher
from driftgate.errors import DriftgateError, RunStopped

_START_TRIES = 3
_SAY_AFTER_S = 10
_WAIT_FOR_ALL_S = 10
_WAIT_FOR_ANY_S = 600
_WAIT_TO_CLOSE_S = 20


class Lost(Exception):
    """The worker died before it handed back the result."""


class _Pending(NamedTuple):
    call: Call
    is_alone: bool
    future: asyncio.Future[Any]


class _Worker:
    def __init__(self, actor: Any) -> None:
        self.actor = actor
        self.pending: dict[int, _Pending] = {}
        self.unsent: list[Call] = []
        self.is_reserved = False
        self.parcels_sent = 0
        self.exchanges = 0
        self.died = asyncio.Event()


class Workers:
    """`spawn` gives a new actor, and what to wait for until it is ready. `read` unpacks what one hands back."""

    def __init__(
        self,
        spawn: Callable[[], tuple[Any, Awaitable[None]]],
        read: Callable[[Delivery], list[Result]],
        watcher: Watcher,
    ) -> None:
        self.parcels: list[Parcel] = []
        self.ready: list[_Worker] = []
        self._spawn, self._read, self._watcher = spawn, read, watcher
        self._actors: list[Any] = []
        self._queue: deque[_Pending] = deque()
        self._numbers = itertools.count()
        self._tasks: set[asyncio.Task[None]] = set()
        self._will_dispatch = False
        self._failure: BaseException | None = None

    async def start(self, count: int) -> None:
        """Returns once all are ready or, on a busy cluster, some. The others join when they can."""
        for _ in range(count):
            self._in_background(self._keep_one())
        self._in_background(self._watch())
        waited = 0.0
        while len(self.ready) < count and waited < _WAIT_FOR_ALL_S:
            await asyncio.sleep(0.02)
            waited += 0.02 * bool(self.ready)
            if self._failure:
                raise self._failure

    async def call(self, service: int, method: str | None, arguments: tuple[Any, ...], *, alone: bool) -> Any:
        """With `alone`, it has a worker to itself."""
        if self._failure:
            raise self._failure
        future = asyncio.get_running_loop().create_future()
        self._queue.append(_Pending(Call(next(self._numbers), service, method, arguments), alone, future))
        self._dispatch_soon()
        return await future

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        closing = [asyncio.ensure_future(worker.actor.close.remote()) for worker in self.ready]
        self.ready = []
        try:
            # A worker that has died, or that hangs, has nothing more to say.
            done = (await asyncio.wait(closing, timeout=_WAIT_TO_CLOSE_S))[0] if closing else ()
            for result in [result for each in done if not each.exception() for result in self._read(each.result())]:
                if result.error:
                    raise result.error
        finally:
            for each in closing:
                each.cancel()
            for actor in self._actors:
                ray.kill(actor)

    def _in_background(self, work: Any) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._ended)

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()) and not self._failure:
            self._failure = error
            for pending in [*self._queue, *(each for worker in self.ready for each in worker.pending.values())]:
                _settle(pending, None, error)

    async def _keep_one(self) -> None:
        failed_starts = 0
        while True:
            actor, started = self._spawn()
            self._actors.append(actor)
            try:
                await started
            except RayError as error:
                if (failed_starts := failed_starts + 1) == _START_TRIES:
                    advice = "every node needs this version of Driftgate installed"
                    raise RunStopped(f"a Ray worker cannot start: {last_line(error)}; {advice}") from error
                continue
            failed_starts = 0
            self.ready.append(worker := _Worker(actor))
            self._dispatch_soon()
            await worker.died.wait()
            ray.kill(actor)

    async def _watch(self) -> None:
        without = 0
        while without < _WAIT_FOR_ANY_S:
            await asyncio.sleep(1)
            if (without := 0 if self.ready else without + 1) == _SAY_AFTER_S:
                self._watcher.say("Waiting for Ray to start a worker; `ray status` shows what the cluster has free.")
        raise RunStopped(f"Ray has found no room for a worker in {_WAIT_FOR_ANY_S} s")

    def _dispatch_soon(self) -> None:
        if not self._will_dispatch:
            self._will_dispatch = True
            self._in_background(self._dispatch())

    async def _dispatch(self) -> None:
        # The callers of the results that have just come add their next calls first, and so make one batch.
        await asyncio.sleep(0)
        self._will_dispatch = False
        while self._queue:
            free = [worker for worker in self.ready if not worker.is_reserved]
            worker = min(free, key=lambda worker: len(worker.pending), default=None)
            if worker is None or (self._queue[0].is_alone and worker.pending):
                break
            pending = self._queue.popleft()
            worker.pending[pending.call.number], worker.is_reserved = pending, pending.is_alone
            worker.unsent.append(pending.call)
        for worker in self.ready:
            if worker.unsent or (worker.pending and not worker.exchanges):
                parcels = dict(enumerate(self.parcels[worker.parcels_sent :], worker.parcels_sent))
                batch = pickle.dumps((parcels, worker.unsent))
                worker.unsent, worker.parcels_sent = [], len(self.parcels)
                worker.exchanges += 1
                self._in_background(self._receive(worker, worker.actor.exchange.remote(batch)))

    async def _receive(self, worker: _Worker, exchange: Awaitable[Delivery]) -> None:
        try:
            results = self._read(await exchange)
        except ray.exceptions.RayTaskError as error:
            raise DriftgateError(f"a Ray worker failed: {last_line(error)}") from error
        except RayError:
            self._bury(worker)
            return
        worker.exchanges -= 1
        for result in results:
            # A result that comes after its worker was given up is dropped: the call is being made again.
            if pending := worker.pending.pop(result.number, None):
                _settle(pending, result.value, result.error)
        worker.is_reserved &= bool(worker.pending)
        self._dispatch_soon()

    def _bury(self, worker: _Worker) -> None:
        if worker in self.ready:
            self._watcher.say(f"A Ray worker died. Its calls ({len(worker.pending)}) go to others, or to a new one.")
            self.ready.remove(worker)
            worker.died.set()
            for pending in worker.pending.values():
                _settle(pending, None, Lost())
            worker.pending.clear()


def _settle(pending: _Pending, value: Any, error: BaseException | None) -> None:
    if pending.future.done():
        return
    if error:
        pending.future.set_exception(error)
    else:
        pending.future.set_result(value)
