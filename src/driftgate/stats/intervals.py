"""How far a measured figure may lie from the true one."""

import math

import msgspec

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
