"""How many calls may be in flight, learnt from the service's 429s."""

import asyncio
import time
from collections import deque

# Answers in a row before one more call at once is tried, so that few calls are spent on finding the limit.
_CALM_ANSWERS = 10


class Throttle:
    """On a 429 the limit falls to the calls that the service did take. It then grows back, ever faster."""

    def __init__(self, ceiling: int) -> None:
        self.in_flight = 0
        # Pauses since the last answer.
        self.pauses = 0
        self._ceiling = ceiling
        self._limit = self._accepted = float(ceiling)
        self._calm = 0
        self._hold_until = 0.0
        self._paused = False
        self._waiting: deque[asyncio.Future[None]] = deque()

    def try_enter(self) -> bool:
        if self._paused or self._waiting or self.in_flight + 1 > self._limit:
            return False
        self.in_flight += 1
        return True

    async def wait_to_enter(self, *, first: bool) -> None:
        """Retries go `first`: they have fewer attempts left."""
        turn = asyncio.get_running_loop().create_future()
        (self._waiting.appendleft if first else self._waiting.append)(turn)
        await turn

    def leave(self, *, answered: bool) -> None:
        self.in_flight -= 1
        if answered:
            self.pauses = 0
            if self._limit < self._ceiling:
                self._grow()
        if self._waiting:
            self._admit()

    def slow_down(self, wait: float) -> None:
        """Called by a call that got a 429, before it leaves."""
        others = self.in_flight - 1
        self._limit = self._accepted = max(1, min(self._limit, others))
        self._calm, self._hold_until = 0, time.monotonic() + wait
        # Refused with nothing else in flight: the limit is on the rate, and everyone has to wait.
        if wait and not others and not self._paused:
            self._paused = True
            self.pauses += 1
            asyncio.get_running_loop().call_later(wait, self._resume)

    def _grow(self) -> None:
        self._calm += 1
        if self._calm >= _CALM_ANSWERS and time.monotonic() >= self._hold_until:
            self._limit = min(self._ceiling, self._limit + max(1, self._limit - self._accepted) / self._limit)

    def _resume(self) -> None:
        self._paused = False
        self._admit()

    def _admit(self) -> None:
        while self._waiting and not self._paused and self.in_flight + 1 <= self._limit:
            if not (turn := self._waiting.popleft()).done():
                self.in_flight += 1
                turn.set_result(None)
