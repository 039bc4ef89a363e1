"""How far apart two distributions over the same labels are. Both list their values in the same order."""

import math
from collections.abc import Iterable, Sequence
from operator import sub


def total_variation(p: Iterable[float], q: Iterable[float]) -> float:
    return min(1.0, math.fsum(map(abs, map(sub, p, q))) / 2)


def jensen_shannon(p: Iterable[float], q: Iterable[float]) -> float:
    """The divergence in bits, with no square root."""
    terms = [x * math.log2(2 * x / (a + b)) for a, b in zip(p, q, strict=True) if a != b for x in (a, b) if x]
    return min(1.0, max(0.0, math.fsum(terms) / 2))


def between_counts(first: Sequence[int], second: Sequence[int]) -> float | None:
    """The total variation between two histograms, each divided by its own total."""
    one, other = sum(first), sum(second)
    return total_variation((n / one for n in first), (n / other for n in second)) if one and other else None
