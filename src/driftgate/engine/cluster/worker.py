"""The Ray actor: it loads each service once, takes calls in batches, and hands back results as they are ready."""

import asyncio
import io
import os
import pickle
import sys
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, NamedTuple

from driftgate.engine.executor import Service
from driftgate.environment import set_variables
from driftgate.errors import BackendError, DriftgateError, OverBudget, RunStopped, describe
from driftgate.redaction import Redactor
from driftgate.version import __version__


class Parcel(NamedTuple):
    """A service and what it needs. Paths are relative to the project, where they lie in it.

    Variables travel in here because Ray logs those of a runtime environment.
    """

    service: bytes
    folders: list[Path]
    # None unsets one.
    variables: dict[str, str | None]


class Call(NamedTuple):
    number: int
    service: int
    # None only waits for the service to be open.
    method: str | None
    arguments: tuple[Any, ...]


class Result(NamedTuple):
    number: int
    value: Any
    error: DriftgateError | None


class Delivery(NamedTuple):
    results: bytes
    printed: str
    # This node's credentials that stand in the results. Checks must see them, and the driver must then hide them.
    secrets: list[str]


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """The driver may not know an error's own class, which can be the user's."""
        if isinstance(value, BackendError):
            fields = {name: getattr(value, name) for name in vars(BackendError(""))}
            return BackendError, (str(value),), fields
        if isinstance(value, DriftgateError):
            kind = next(kind for kind in (OverBudget, RunStopped, DriftgateError) if isinstance(value, kind))
            return kind, (str(value),)
        return NotImplemented


class _Printed:
    """Takes all that this process and its children print, which Ray would write to its logs, credentials and all."""

    def __init__(self) -> None:
        with tempfile.NamedTemporaryFile("ab", prefix="driftgate-") as file:
            self._file = Path(file.name).open("rb")  # noqa: SIM115
            for descriptor in (1, 2):
                os.dup2(file.fileno(), descriptor)
        self._unfinished = b""

    def take(self, *, whole_lines: bool) -> str:
        """Half a line may end in half a credential, which could not be recognised."""
        sys.stdout.flush()
        sys.stderr.flush()
        data = self._unfinished + self._file.read()
        end = data.rfind(b"\n") + 1 if whole_lines else len(data)
        self._unfinished = data[end:]
        return data[:end].decode("utf-8", "replace")


class Worker:
    async def start(self, folder: Path, import_path: list[Path]) -> str:
        """Stand in the copy of the project where the driver stands in the original. Returns our version."""
        self._root = Path.cwd()
        self._enter(folder, import_path)
        self._printed = _Printed()
        self._redactor = Redactor()
        self._parcels: dict[int, Parcel] = {}
        self._services: dict[int, asyncio.Task[Service]] = {}
        self._running: set[asyncio.Task[None]] = set()
        self._results: list[Result] = []
        self._news = asyncio.Event()
        self._closing = AsyncExitStack()
        return __version__

    def _enter(self, folder: Path, import_path: list[Path]) -> None:
        sys.path[:0] = [str(self._root / entry) for entry in import_path]
        if (self._root / folder).is_dir():
            os.chdir(self._root / folder)

    async def exchange(self, batch: bytes) -> Delivery:
        """Start these calls, and return as soon as any call has ended, or the next batch comes."""
        parcels, calls = pickle.loads(batch)
        self._parcels |= parcels
        for call in calls:
            self._running.add(task := asyncio.create_task(self._run(call)))
            task.add_done_callback(self._running.discard)
        self._news.set()
        self._news = asyncio.Event()
        if not self._results:
            await self._news.wait()
        return self._deliver(whole_lines=True)

    async def close(self) -> Delivery:
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)
        self._results = []
        try:
            await self._closing.aclose()
        except Exception as error:
            self._results.append(Result(0, None, _as_ours(error)))
        return self._deliver(whole_lines=False)

    async def _run(self, call: Call) -> None:
        if call.service not in self._services:
            self._services[call.service] = asyncio.create_task(self._open(self._parcels.pop(call.service)))
        try:
            service = await self._services[call.service]
            result = Result(call.number, call.method and await getattr(service, call.method)(*call.arguments), None)
        # Whatever it is, the driver must not be left waiting.
        except BaseException as error:
            result = Result(call.number, None, _as_ours(error))
        self._results.append(result)
        self._news.set()

    async def _open(self, parcel: Parcel) -> Service:
        set_variables(parcel.variables)
        try:
            service: Service = pickle.loads(parcel.service)
        except Exception as error:
            advice = "its module must be in the project, or installed on every node"
            raise DriftgateError(f"a worker cannot load the function: {describe(error)}; {advice}") from error
        service.folders = [self._root / folder for folder in parcel.folders]
        try:
            await service.open()
        except DriftgateError as error:
            if str(self._root) not in str(error) and not isinstance(error.__cause__, ImportError | OSError):
                raise
            why = "Workers get no hidden or git-ignored file, and use the packages of their own node"
            raise DriftgateError(f"on a Ray worker: {str(error).replace(str(self._root), '.')}. {why}") from error
        finally:
            self._redactor = Redactor()
        self._closing.push_async_callback(service.close)
        return service

    def _deliver(self, *, whole_lines: bool) -> Delivery:
        results, self._results = self._results, []
        _Pickler(file := io.BytesIO()).dump(results)
        data = file.getvalue()
        printed = self._printed.take(whole_lines=whole_lines)
        return Delivery(data, self._redactor.text(printed), self._redactor.found_in(data.decode("utf-8", "replace")))


def _as_ours(error: BaseException) -> DriftgateError:
    return error if isinstance(error, DriftgateError) else DriftgateError(f"a Ray worker failed: {describe(error)}")
