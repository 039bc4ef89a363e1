"""A daily limit on what the judge may cost, kept in the store so that it holds across restarts and servers."""

import asyncio
from typing import Any

from sqlalchemy import Connection, select

from driftgate.agents.traces import now
from driftgate.engine.budget import Budget
from driftgate.errors import OverBudget
from driftgate.store.tables import spending
from driftgate.workspace.base import Workspace

_DAY = 86_400_000_000


def spent_today(connection: Connection) -> float:
    return connection.scalar(select(spending.c.usd).where(spending.c.day == now() // _DAY)) or 0.0


def _book(connection: Connection, day: int, usd: float) -> None:
    if not connection.execute(spending.update().where(spending.c.day == day).values(usd=spending.c.usd + usd)).rowcount:
        connection.execute(spending.insert().values(day=day, usd=usd))


class _DailyBudget(Budget):
    """The most that a call could cost is booked before it is made, so a server that dies has not overspent."""

    def __init__(self, workspace: Workspace, daily_usd: float, limit_usd: float) -> None:
        super().__init__(limit_usd)
        self._database, self._daily_usd = workspace.database, daily_usd
        self._booked_days: list[int] = []
        self._refunded = asyncio.Event()

    async def reserve(self, spender: object, worst: float) -> float:
        amount = await super().reserve(spender, worst)
        try:
            while not self._try_to_book(amount):
                if not self._booked_days:
                    raise OverBudget(
                        f"the judge was not asked, as it could pass the server's limit of ${self._daily_usd:g} a day; "
                        "raise `serve --max-cost`, or lower the judge's `max_tokens`"
                    )
                self._refunded.clear()
                await self._refunded.wait()
        except BaseException:
            super().settle(spender, amount, None, was_served=False)
            raise
        return amount

    def _try_to_book(self, amount: float) -> bool:
        with self._database.write() as connection:
            if spent_today(connection) + amount > self._daily_usd + 1e-12:
                return False
            _book(connection, day := now() // _DAY, amount)
        self._booked_days.append(day)
        return True

    def settle(self, spender: object, reserved: float, usage: dict[str, Any] | None, *, was_served: bool) -> None:
        before, day = self.spent, self._booked_days.pop(0)
        super().settle(spender, reserved, usage, was_served=was_served)
        self._refunded.set()
        with self._database.write() as connection:
            _book(connection, day, self.spent - before - reserved)


def budget_for(workspace: Workspace, max_cost: float | None = None) -> Budget | None:
    """Keeps both a request's own limit and the operator's."""
    if workspace.daily_usd is None:
        return None if max_cost is None else Budget(max_cost)
    return _DailyBudget(workspace, workspace.daily_usd, float("inf") if max_cost is None else max_cost)
