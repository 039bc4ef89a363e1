"""How large a drop a paired test of passes and failures can show."""

import math
from statistics import NormalDist

from driftgate.stats.resampling import binomial_tail

POWER = 0.8
_EXACT_UP_TO = 60


def detectable_drop(n: int, noise: float, alpha: float, tolerance: float) -> float | None:
    """The smallest share of `n` cases whose turning to failures is found with a chance of `POWER`.

    `noise` is the number of cases that flip each way by chance. Found means that McNemar's exact one-sided test
    is significant at `alpha` and that the observed drop exceeds `tolerance`. Flips are taken to be Poisson.
    """
    needed = _Needed(alpha, math.floor(n * tolerance + 1e-9) + 1)
    low, high = 0.0, float(n)
    if needed.worse(0) > n or needed.chance(high, noise) < POWER:
        return None
    for _ in range(14):
        middle = (low + high) / 2
        low, high = (low, middle) if needed.chance(middle, noise) >= POWER else (middle, high)
    return high / n


class _Needed:
    def __init__(self, alpha: float, margin: int) -> None:
        self._alpha, self._margin = alpha, margin
        self._z = NormalDist().inv_cdf(1 - alpha)
        self._known: dict[int, int] = {}

    def worse(self, better: int) -> int:
        """How many cases must get worse for a drop to be called, when `better` get better."""
        if better not in self._known:
            # The continuity-corrected normal bound, which the exact test then corrects for small counts.
            count = math.ceil(better + 1 + self._z**2 / 2 + self._z * math.sqrt(2 * better + 1 + self._z**2 / 4))
            if better <= _EXACT_UP_TO:
                count = next(
                    k for k in range(max(1, count - 3), count + 99) if binomial_tail(k, k + better) <= self._alpha
                )
            self._known[better] = max(count, better + self._margin)
        return self._known[better]

    def chance(self, broken: float, noise: float) -> float:
        reach = 5 * math.sqrt(noise) + 3
        likely = range(max(0, math.floor(noise - reach)), math.ceil(noise + reach))
        return math.fsum(_poisson(k, noise) * _at_least(self.worse(k), broken + noise) for k in likely)


def _poisson(k: int, rate: float) -> float:
    return math.exp(k * math.log(rate) - rate - math.lgamma(k + 1)) if rate else float(k == 0)


def _at_least(k: int, rate: float) -> float:
    if rate > _EXACT_UP_TO or k > 3 * _EXACT_UP_TO:
        return 1 - NormalDist(rate, math.sqrt(rate)).cdf(k - 0.5)
    return 1 - math.fsum(_poisson(fewer, rate) for fewer in range(k))
