"""How far a measured figure may lie from the true one."""

import math
from collections.abc import Sequence

import msgspec

from driftgate.stats.summaries import percentile

Z_95 = 1.959963984540054


class Estimate(msgspec.Struct, frozen=True):
    """A figure, the number of cases behind it, and its 95% interval."""

    value: float
    n: int
    low: float
    high: float


def wilson(rate: float, n: int) -> Estimate:
    """The Wilson score interval: `(p + z²/2n ± z·sqrt(p(1-p)/n + z²/4n²)) / (1 + z²/n)`.

    It keeps its coverage near 0 and 1 and at small n. For a mean of scores between 0 and 1 it errs on the
    wide side, since no such scores vary more than passes and failures with the same mean do.
    """
    spread = Z_95**2 / n
    centre = (rate + spread / 2) / (1 + spread)
    half = math.sqrt(max(0.0, spread * rate * (1 - rate)) + spread**2 / 4) / (1 + spread)
    return Estimate(rate, n, min(rate, max(0.0, centre - half)), max(rate, min(1.0, centre + half)))


def of_mean(values: Sequence[float], n: int, floor: float = -math.inf) -> Estimate | None:
    """Student's t interval for a mean of values from `n` independent cases; None if they do not vary."""
    if n < 2:
        return None
    centre = math.fsum(values) / len(values)
    variance = math.hypot(*values) ** 2 / len(values) - centre**2
    if variance < 1e-14:
        return None
    half = _t_95(n - 1) * math.sqrt(variance / (n - 1))
    return Estimate(centre, n, max(floor, centre - half), centre + half)


def _t_95(freedom: int) -> float:
    """The 97.5th percentile of t: exact up to 2 degrees of freedom, and then by the Cornish-Fisher series."""
    z = Z_95
    terms = ((z**3 + z) / 4, (5 * z**5 + 16 * z**3 + 3 * z) / 96, (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384)
    return {1: 12.7062, 2: 4.3027}.get(freedom) or z + sum(t / freedom**power for power, t in enumerate(terms, 1))


def of_percentile(ordered: Sequence[float], percent: float) -> Estimate | None:
    """Between the order statistics that the Wilson interval of the percentile's rank names."""
    if len(ordered) < 2:
        return None
    rank = wilson(percent / 100, len(ordered))
    low, high = ordered[math.floor(rank.low * (len(ordered) - 1))], ordered[math.ceil(rank.high * (len(ordered) - 1))]
    return Estimate(percentile(ordered, percent) or 0.0, len(ordered), low, high)


def of_difference(before: Estimate, after: Estimate) -> Estimate:
    """`after - before` for independent figures, from their own intervals (Newcombe's square-and-add)."""
    change = after.value - before.value
    below = math.hypot(after.value - after.low, before.high - before.value)
    above = math.hypot(after.high - after.value, before.value - before.low)
    return Estimate(change, min(before.n, after.n), change - below, change + above)


def of_paired_change(changes: Sequence[float]) -> Estimate:
    """The mean change of a rate or score between 0 and 1, from each case's own change.

    One imagined case that got wholly better and one that got wholly worse are added (Bonett and Price), so that
    a run in which nothing changed does not claim certainty.
    """
    n, total = len(changes), math.fsum(changes)
    centre = total / (n + 2)
    half = Z_95 * math.sqrt(((math.hypot(*changes) ** 2 + 2) / (n + 2) - centre**2) / (n + 2))
    return Estimate(total / n, n, max(-1.0, min(total / n, centre - half)), min(1.0, max(total / n, centre + half)))
