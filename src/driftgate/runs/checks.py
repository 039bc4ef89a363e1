"""The one way in which a limit and a measured value become a check."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Literal

import msgspec

from driftgate.contracts.distributions import SLACK
from driftgate.stats.intervals import Estimate, wilson

Level = Literal["requirement", "warning"]
Status = Literal["pass", "warn", "fail"]
# A gate's metric is its name without `min_` or `max_`, but for this one.
_METRICS = {"max_mean_confidence_shift": "mean_abs_confidence_delta"}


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


class Figures:
    """Measured values by metric name. `prefix` scopes their gates, as in `whitespace.max_flip_rate`.

    With `on_bound`, a gate that the contract sets looks at the worse end of the metric's interval.
    """

    def __init__(self, prefix: str = "", *, on_bound: bool = False) -> None:
        self.values: dict[str, float | None] = {}
        self.intervals: dict[str, Estimate] = {}
        self.prefix = prefix
        self.on_bound = on_bound
        self._deferred: dict[str, Callable[[], Estimate | None]] = {}

    def add(
        self, name: str, value: float | None, interval: Callable[[], Estimate | None] | None = None
    ) -> float | None:
        """The interval is worked out only if it is asked for."""
        self.values[name] = value
        if interval and value is not None:
            self._deferred[name] = interval
        return value

    def add_rate(self, name: str, value: float | None, n: int) -> float | None:
        if value is not None:
            self.intervals[name] = wilson(value, n)
        return self.add(name, value)

    def interval(self, name: str) -> Estimate | None:
        if name in self._deferred and (found := self._deferred.pop(name)()):
            self.intervals[name] = found
        return self.intervals.get(name)

    def check(self, limits: Mapping[str, float], level: Level, *, implicit: bool = False) -> list[Check]:
        """One check for each limit. A value that could not be measured does not hold."""
        return [self._check(gate, limit, level, implicit) for gate, limit in limits.items()]

    def _check(self, gate: str, limit: float, level: Level, implicit: bool) -> Check:
        metric = _METRICS.get(gate, gate[4:])
        at_least = gate.startswith("min_")
        value = self.values.get(metric)
        estimate = self.interval(metric)
        said = "is"
        if self.on_bound and estimate and not implicit:
            value, said = (estimate.low, "may be as low as") if at_least else (estimate.high, "may be as high as")
        holds = value is not None and (value >= limit - SLACK if at_least else value <= limit + SLACK)
        needed = f"{'at least' if at_least else 'at most'} {limit:g}"
        found = "could not be measured" if value is None else f"{said} {_distinct(value, limit, holds)}"
        return Check(
            gate=self.prefix + gate,
            level=level,
            metric=self.prefix + metric,
            comparison=">=" if at_least else "<=",
            threshold=float(limit),
            value=None if value is None else value + 0.0,
            status="pass" if holds else "fail" if level == "requirement" else "warn",
            message=f"{metric} {found}; it must be {needed}",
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


def close_calls(checks: Iterable[Check], most: int = 5) -> Iterator[str]:
    """A note for each gate whose limit lies inside its metric's interval."""
    close = [c for c in checks if c.interval and not c.implicit and max(0, c.interval[0]) < c.threshold < c.interval[1]]
    for check in close[:most]:
        low, high = (f"{round(bound, 3) + 0.0:g}" for bound in check.interval or ())
        yield f"{check.gate} could go either way: with n = {check.n:,} the true value may lie from {low} to {high}."
    if len(close) > most:
        yield f"So could {len(close) - most} more gates."
