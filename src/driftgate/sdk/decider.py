"""A contract's policy, for use inside an application."""

import asyncio
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, Self, TypeVar

from driftgate.contracts.contract import ContractSource
from driftgate.errors import DriftgateError
from driftgate.project.deciding import Routed, open_router
from driftgate.project.job import BackendChoice
from driftgate.sdk.api import Logged

T = TypeVar("T")


class Decider:
    """Makes decisions and routes them by the contract's `policy`. Any number of threads may share one.

    with driftgate.Decider("routing.yaml", log="decisions.jsonl") as decider:
        action = decider.decide("I was charged twice").action
    """

    def __init__(
        self,
        contract: ContractSource,
        *,
        backend: BackendChoice = None,
        check_health: bool = False,
        log: str | os.PathLike[str] | None = None,
    ) -> None:
        # A loop of its own keeps connections open between decisions, whoever calls.
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="driftgate-decider", daemon=True)
        self._thread.start()
        self._stack = AsyncExitStack()
        opening = open_router(contract, backend, None if log is None else Path(log), Logged(), healthcheck=check_health)
        try:
            self._router = self._send(self._stack.enter_async_context(opening)).result()
        except BaseException:
            self.close()
            raise

    def decide(self, input: Any, *, case_id: str = "sdk", metadata: dict[str, Any] | None = None) -> Routed:
        """Raises `BackendError` if there is no usable answer. `metadata` goes to the log, for segments."""
        return self._send(self._router.decide(input, case_id, metadata)).result()

    async def decide_async(self, input: Any, *, case_id: str = "sdk", metadata: dict[str, Any] | None = None) -> Routed:
        return await asyncio.wrap_future(self._send(self._router.decide(input, case_id, metadata)))

    def close(self) -> None:
        if not self._loop.is_closed():
            self._send(self._stack.aclose()).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def _send(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        if self._loop.is_closed():
            work.close()
            raise DriftgateError("this Decider is closed")
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()
