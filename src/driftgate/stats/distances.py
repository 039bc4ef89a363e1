"""How far apart two distributions over the same labels are. Both list their values in the same order."""

import math
from collections.abc import Iterable, Sequence
from math import log2
from operator import sub


def total_variation(p: Iterable[float], q: Iterable[float]) -> float:
    distance = math.fsum(map(abs, map(sub, p, q))) / 2
    return distance if distance < 1 else 1.0


def jensen_shannon(p: Iterable[float], q: Iterable[float]) -> float:
    """The divergence in bits, with no square root."""
    total = 0.0
    for a, b in zip(p, q):  # noqa: B905
        if a != b:
            both = a + b
            total += (a and a * log2(2.0 * a / both)) + (b and b * log2(2.0 * b / both))
    return 0.0 if total < 0 else total * 0.5 if total < 2 else 1.0


def between_counts(first: Sequence[int], second: Sequence[int]) -> float | None:
    """The total variation between two histograms, each divided by its own total."""
    one, other = sum(first), sum(second)
    return total_variation((n / one for n in first), (n / other for n in second)) if one and other else None
