"""A limit on spending that is kept before the money is spent."""

import asyncio
from typing import Any

from driftgate.errors import OverBudget


class Budget:
    """Each call sets aside the most that it could cost, and waits while that would not fit.

    A backend that has no price list, or that has billed more than its bound, sets aside its dearest call so far.
    So the first call goes alone, and is taken to cost as much as the dearest of any other backend.
    """

    def __init__(self, limit_usd: float) -> None:
        self.spent = 0.0
        self._limit = limit_usd
        self._set_aside = 0.0
        self._in_flight = 0
        self._dearest: dict[object, float] = {}
        self._settled = asyncio.Event()

    async def reserve(self, spender: object, worst: float) -> float:
        while True:
            guess = 0 if worst else max(self._dearest.values(), default=0)
            amount = max(worst, self._dearest.get(spender, guess))
            fits = self.spent + self._set_aside + amount <= self._limit + 1e-12
            if fits and (spender in self._dearest or not self._in_flight):
                self._set_aside += amount
                self._in_flight += 1
                return amount
            if not self._in_flight:
                advice = "; a lower `max_tokens` lowers that" if amount == worst else ""
                raise OverBudget(
                    f"stopped before passing --max-cost {self._limit:g}: ${self.spent:.6g} is spent, "
                    f"and the next call could cost ${amount:.6g}{advice}"
                )
            self._settled.clear()
            await self._settled.wait()

    def settle(self, spender: object, reserved: float, usage: dict[str, Any] | None, *, was_served: bool) -> None:
        """A call that was served and does not say what it cost is taken to have cost the most."""
        cost = (usage or {}).get("cost_usd")
        cost = cost if isinstance(cost, int | float) else reserved * was_served
        self.spent += cost
        if was_served:
            self._dearest[spender] = max(cost, self._dearest.get(spender, 0))
        self._set_aside -= reserved
        self._in_flight -= 1
        self._settled.set()


def no_price(model: str | None) -> OverBudget:
    advice = "give it as `price: {input: ..., output: ...}`, in US dollars for a million tokens"
    return OverBudget(f"--max-cost cannot be kept, since the price of '{model}' is not known; {advice}")
