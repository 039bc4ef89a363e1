"""One call, from its first attempt to its answer or its final error."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from typing import Any, Generic, TypeVar

from driftgate.backends.base import Backend
from driftgate.contracts.endpoints import Retrying
from driftgate.engine.asking import Attempt
from driftgate.engine.throttle import Throttle
from driftgate.engine.watcher import Watcher
from driftgate.errors import BackendError, RunStopped

T = TypeVar("T")
R = TypeVar("R")

MAX_WAIT_S = 120.0
_MAX_BACKOFF_S = 60.0
_WORTH_SAYING_S = 2.0
# Calls in a row that fail for a cause that is not their own, after which the run stops.
_FAILURES_TO_STOP = 5
_PAUSES_TO_STOP = 10
_ADVICE = {
    "unauthorized": "the service refuses the credentials",
    "forbidden": "the service refuses the credentials",
    "unreachable": "the service cannot be reached or does not know this address or model",
    "throttled": "the service keeps asking to slow down",
    "quota": "the account's quota or credit is spent",
}


class Caller(Generic[T]):
    """Makes one backend's calls under its retries and throttle, and knows when more would be wasted."""

    def __init__(self, backend: Backend[Any], concurrency: int, watcher: Watcher) -> None:
        self._policy = backend.settings if isinstance(backend.settings, Retrying) else None
        self._throttle = Throttle(concurrency)
        self._watcher = watcher
        self._any_answer = False
        self._failures = 0
        self._stop: str | None = None
        self._stop_is_final = False
        self._said_until = 0.0

    async def call(self, send: Callable[[T], Awaitable[Attempt[R]]], request: T) -> tuple[R | BackendError, float, int]:
        """The answer or the last error, the milliseconds that the last attempt took, and the number of attempts."""
        throttle, attempt = self._throttle, 0
        while True:
            if self._stop:
                await self.stop_if_hopeless()
            if not throttle.try_enter():
                await throttle.wait_to_enter(first=attempt > 0)
                if self._stop:
                    throttle.leave(answered=False)
                    continue
            attempt += 1
            try:
                answer, elapsed_ms = await send(request)
            except Exception:
                throttle.leave(answered=False)
                raise
            if not isinstance(answer, BackendError):
                throttle.leave(answered=True)
                self._any_answer, self._failures = True, 0
                return answer, elapsed_ms, attempt
            error = answer
            wait = self._wait_before_retry(error, attempt)
            if error.cause == "throttled":
                throttle.slow_down(wait or 0)
            throttle.leave(answered=False)
            self._consider_stopping(error, is_final=wait is None)
            if wait is None:
                return error, 0.0, attempt
            self._announce(error, wait)
            await asyncio.sleep(wait)

    def _wait_before_retry(self, error: BackendError, attempts: int) -> float | None:
        policy = self._policy
        if not policy or not error.retry or attempts > policy.max_retries or (error.retry_after or 0) > MAX_WAIT_S:
            return None
        backoff = min(_MAX_BACKOFF_S, policy.retry_backoff_s * 2.0 ** (attempts - 1))
        wait = max(backoff, error.retry_after or 0)
        # Jitter keeps calls that failed together from coming back together.
        return wait + random.uniform(0, min(wait / 4, 2))

    def _announce(self, error: BackendError, wait: float) -> None:
        if wait >= _WORTH_SAYING_S and time.monotonic() >= self._said_until:
            self._said_until = time.monotonic() + wait
            self._watcher.say(f"Waiting {wait:.0f} s before trying again: {error}")

    def _consider_stopping(self, error: BackendError, *, is_final: bool) -> None:
        retries = self._policy.max_retries if self._policy else 0
        if error.cause == "quota":
            self._stop, self._stop_is_final = f"{_ADVICE['quota']} ({error})", True
        elif error.cause == "throttled" and (error.retry_after or 0) > MAX_WAIT_S:
            self._stop, self._stop_is_final = f"the service asks to wait {error.retry_after:,.0f} s ({error})", True
        elif error.cause == "throttled":
            if self._throttle.pauses > max(_PAUSES_TO_STOP, retries + 1):
                self._stop, self._failures = f"{_ADVICE['throttled']} ({error})", _FAILURES_TO_STOP
        # Once there has been an answer, a 403 is a firewall's view of one input.
        elif is_final and error.cause and not (error.cause == "forbidden" and self._any_answer):
            self._failures += 1
            if self._failures >= _FAILURES_TO_STOP and not self._stop_is_final:
                self._stop = f"{_ADVICE[error.cause]} ({error})"

    async def stop_if_hopeless(self) -> None:
        """Calls in flight are paid for, so they finish first, and an answer among them shows that all is well."""
        while self._stop and self._throttle.in_flight:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        if self._stop and (self._stop_is_final or self._failures >= _FAILURES_TO_STOP):
            raise RunStopped(f"stopped early: {self._stop}")
        self._stop = None
