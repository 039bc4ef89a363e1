"""Means and percentiles. Of nothing they are None, never 0."""

import math
from collections.abc import Collection, Sequence


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def mean(values: Collection[float]) -> float | None:
    return ratio(math.fsum(values), len(values))


def weighted_mean(weighed: Collection[tuple[float, float]]) -> float | None:
    """Of (value, weight) pairs."""
    return ratio(math.fsum(value * weight for value, weight in weighed), math.fsum(weight for _, weight in weighed))


def percentile(ordered: Sequence[float], percent: float) -> float | None:
    """Linear interpolation at position `(n - 1) * percent / 100` of values already sorted."""
    if not ordered:
        return None
    position = (len(ordered) - 1) * percent / 100
    below, above = ordered[math.floor(position)], ordered[math.ceil(position)]
    return below + (above - below) * (position % 1)
