"""The one way in which a limit and a measured value become a check."""

from collections.abc import Iterable, Mapping
from typing import Literal

import msgspec

from driftgate.contracts.answers import SLACK
from driftgate.stats.intervals import Estimate

Level = Literal["requirement", "warning"]
Status = Literal["pass", "warn", "fail"]


class Check(msgspec.Struct):
    gate: str
    level: Level
    metric: str
    comparison: Literal[">=", "<="]
    threshold: float
    value: float | None
    status: Status
    message: str
    # The gate holds by default; the contract does not name it.
    implicit: bool = False
    n: int | None = None
    interval: tuple[float, float] | None = None


class Figures(msgspec.Struct):
    """Measured values by metric name. `prefix` scopes their gates, as in `whitespace.max_flip_rate`."""

    values: Mapping[str, float | None]
    intervals: Mapping[str, Estimate] = {}
    prefix: str = ""

    def check(self, limits: Mapping[str, float | None], level: Level, *, implicit: bool = False) -> list[Check]:
        """One check for each limit that is set. A value that could not be measured does not hold."""
        return [self._check(gate, limit, level, implicit) for gate, limit in limits.items() if limit is not None]

    def _check(self, gate: str, limit: float, level: Level, implicit: bool) -> Check:
        metric, at_least = gate[4:], gate.startswith("min_")
        value, estimate = self.values.get(metric), self.intervals.get(metric)
        holds = value is not None and (value >= limit - SLACK if at_least else value <= limit + SLACK)
        needed = f"{'at least' if at_least else 'at most'} {limit:g}"
        found = "could not be measured" if value is None else f"is {_distinct(value, limit, holds)}"
        return Check(
            gate=self.prefix + gate,
            level=level,
            metric=self.prefix + metric,
            comparison=">=" if at_least else "<=",
            threshold=float(limit),
            value=None if value is None else value + 0.0,
            status="pass" if holds else "fail" if level == "requirement" else "warn",
            message=f"{self.prefix}{metric} {found}; it must be {needed}",
            implicit=implicit,
            n=estimate.n if estimate else None,
            interval=(estimate.low, estimate.high) if estimate else None,
        )


def _distinct(value: float, limit: float, holds: bool) -> str:
    """A value that misses its limit is never rounded so that it looks equal to it."""
    rounded = round(value, 4) + 0.0
    return f"{value:.12g}" if not holds and abs(rounded - limit) < 1e-4 else f"{rounded:.10g}"


def worst_status(checks: Iterable[Check]) -> Status:
    statuses = {check.status for check in checks}
    return "fail" if "fail" in statuses else "warn" if "warn" in statuses else "pass"
