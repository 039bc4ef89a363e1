"""Hosting services on Ray's workers, and making a call again when its worker dies."""

import asyncio
import math
import os
import pickle
import sys
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from typing import Any, cast

from driftgate.engine.cluster.connection import LOCAL, connection
from driftgate.engine.cluster.worker import Delivery, Parcel, Result, Worker
from driftgate.engine.executor import Executor, Placement, S, WorkerLost
from driftgate.engine.watcher import Watcher
from driftgate.errors import DriftgateError, RunStopped, describe
from driftgate.redaction import remember_secret
from driftgate.version import __version__

# A call that was lost this often has a worker to itself. If that one dies too, the call is the cause.
_LOSSES_TO_ISOLATE = 2
_DEADLY_CALLS_TO_STOP = 5
_WINDOW_OF_A_WORKER = 256
_HOW_TO_GROW = "lower --num-cpus or --num-gpus, or give --workers to wait for a cluster that grows"


class _Proxy:
    def __init__(self, call: Callable[..., Awaitable[Any]]) -> None:
        self._call = call

    def __getattr__(self, method: str) -> Callable[..., Awaitable[Any]]:
        return partial(self._call, method)


class RayExecutor(Executor):
    def __init__(
        self, placement: Placement, root: Path | None, concurrency: int, watcher: Watcher, stack: AsyncExitStack
    ) -> None:
        super().__init__(stack)
        assert placement.ray
        self._placement = placement
        self._root = root and root.resolve()
        self._watcher = watcher
        self._needs = {"CPU": placement.num_cpus or 1, "GPU": placement.num_gpus or 0}
        for name in placement.worker_env:
            if name not in os.environ:
                # It may be a value, given by mistake.
                raise DriftgateError(f"--worker-env {name.partition('=')[0]}: give the name of a variable that is set")
        for kind, amount in self._needs.items():
            if amount > 1 and amount % 1:
                raise DriftgateError(f"--num-{kind.lower()}s is {amount:g}; above 1, Ray takes whole numbers only")
        stack.enter_context(connection.held())
        connection.make(placement.ray, self._root)
        # Only now, since Ray reads some of its settings as it is imported.
        from driftgate.engine.cluster.workers import Workers

        self._count = self._worker_count(concurrency)
        self._workers = Workers(self._spawn, self._read, watcher)
        stack.push_async_callback(self._workers.close)
        # By method and argument. Each holds its argument, so that no other can take that id.
        self._losses: dict[tuple[str | None, int], tuple[int, Any]] = {}
        self._deadly_in_a_row = Counter[str | None]()
        self._secrets: set[str] = set()

    async def start(self) -> None:
        await self._workers.start(self._count)
        self._watcher.say(f"Ray workers: {len(self._workers.ready)} of {self._count} are ready.")

    def window(self, concurrency: int) -> int:
        return self._count * _WINDOW_OF_A_WORKER

    async def host(self, service: S) -> S:
        from ray import cloudpickle

        try:
            pickled = cloudpickle.dumps(service)  # type: ignore[no-untyped-call]
        except (pickle.PicklingError, TypeError) as error:
            advice = "name it in the contract, as `function: module:name`"
            raise DriftgateError(f"the function cannot be sent to a worker: {describe(error)}; {advice}") from error
        # Workers on this machine have this process's environment, as it was when Ray started.
        names = connection.changed_variables() if self._placement.ray == LOCAL else set()
        names |= os.environ.keys() & {*self._placement.worker_env, *service.variables()}
        variables = {name: os.environ.get(name) for name in names}
        parcels = self._workers.parcels
        parcels.append(Parcel(pickled, [self._relative(folder) for folder in service.folders], variables))
        call = partial(self._call, len(parcels) - 1, service.paid_for)
        # Idle workers take one each, so that all of them load at once.
        loading = [call(None, object()) for _ in range(len(self._workers.ready) or 1)]
        for failure in filter(None, await asyncio.gather(*loading, return_exceptions=True)):
            raise failure
        return cast(S, _Proxy(call))

    async def _call(self, service: int, paid_for: tuple[str, ...], method: str | None, *arguments: Any) -> Any:
        from driftgate.engine.cluster.workers import Lost

        key = (method, id(arguments[0]) if arguments else 0)
        losses = self._losses.pop(key, (0, None))[0]
        while True:
            try:
                value = await self._workers.call(service, method, arguments, alone=losses >= _LOSSES_TO_ISOLATE)
            except Lost:
                losses += 1
            else:
                self._deadly_in_a_row[method] = 0
                return value
            if losses > _LOSSES_TO_ISOLATE:
                self._deadly_in_a_row[method] += 1
                if self._deadly_in_a_row[method] >= _DEADLY_CALLS_TO_STOP:
                    raise RunStopped(f"stopped early: {_DEADLY_CALLS_TO_STOP} calls in a row killed their workers")
                raise WorkerLost(is_final=True)
            if method in paid_for:
                self._losses[key] = losses, arguments
                raise WorkerLost(is_final=False)

    def _worker_count(self, concurrency: int) -> int:
        import ray

        needs = {kind: amount for kind, amount in self._needs.items() if amount}
        placement = self._placement
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]
        room = sum(min(math.floor(node.get(kind, 0) / needs[kind] + 1e-9) for kind in needs) for node in nodes)
        # A cluster may grow to hold the workers that are asked for; this machine will not.
        if placement.workers and (placement.workers <= room or placement.ray != LOCAL):
            return placement.workers
        if placement.workers or not room:
            each = " and ".join(f"{amount:g} {kind}" for kind, amount in needs.items())
            advice = "lower --workers, --num-cpus or --num-gpus" if placement.ray == LOCAL else _HOW_TO_GROW
            raise DriftgateError(f"Ray has room for {room} workers of {each} each; {advice}")
        if room > concurrency:
            self._watcher.say(f"Ray has room for {room} workers; a higher --max-concurrency would use more of them.")
        return min(room, concurrency)

    def _spawn(self) -> tuple[Any, Awaitable[None]]:
        import ray

        sized = ray.remote(num_cpus=self._needs["CPU"], num_gpus=self._needs["GPU"], scheduling_strategy="SPREAD")
        actor: Any = sized(Worker).remote()
        return actor, self._greet(actor)

    async def _greet(self, actor: Any) -> None:
        here, *entries = [self._relative(Path(entry)) for entry in ["", *sys.path]]
        ours = [entry for entry in entries if not entry.is_absolute()]
        if (version := await actor.start.remote(Path() if here.is_absolute() else here, ours)) != __version__:
            raise RunStopped(f"a Ray node has Driftgate {version}, and this is {__version__}; install the same")

    def _relative(self, path: Path) -> Path:
        path = path.resolve()
        return path.relative_to(self._root) if self._root and path.is_relative_to(self._root) else path

    def _read(self, delivery: Delivery) -> list[Result]:
        for secret in set(delivery.secrets) - self._secrets:
            self._secrets.add(secret)
            remember_secret(secret)
            for tell in self.on_new_secret:
                tell()
        if delivery.printed:
            self._watcher.say(delivery.printed.rstrip("\n"))
        results: list[Result] = pickle.loads(delivery.results)
        return results
