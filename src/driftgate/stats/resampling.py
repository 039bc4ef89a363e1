"""Seeded resampling whose time does not grow with the number of cases."""

import itertools
import math
import random
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import TypeVar

from driftgate.stats.intervals import Estimate
from driftgate.stats.summaries import percentile

Cell = TypeVar("Cell", bound=Hashable)
_WEIGHTS_DRAWN = 12_000
_FLIP_DRAWS = 4_000
_MOST_SIZES_TO_FLIP = 60


def bootstrap(cells: Mapping[Cell, float], statistic: Callable[[Mapping[Cell, float]], float]) -> Estimate | None:
    """A 95% percentile interval from the Bayesian bootstrap, or None if all resamples agree.

    Cases that the statistic cannot tell apart share a cell, and a cell of k cases gets a Gamma(k) weight,
    which is the sum of k cases' weights. A paired statistic takes cells that hold both answers.
    """
    if len(cells) < 2:
        return None
    gamma = random.Random(0).gammavariate
    ordered = sorted(cells.items(), key=repr)
    draws = max(100, min(400, _WEIGHTS_DRAWN // len(cells)))
    resampled = sorted(statistic({cell: gamma(count, 1) for cell, count in ordered}) for _ in range(draws))
    value = statistic(cells)
    low = percentile(resampled, 2.5) or 0.0
    high = percentile(resampled, 97.5) or 0.0
    return (
        Estimate(value, round(sum(cells.values())), min(low, value), max(high, value)) if high - low > 1e-12 else None
    )


def sign_flip_p(changes: Iterable[float]) -> float:
    """The chance of a total this low if each case's change were as likely up as down (one-sided).

    Changes of one size give the exact sign test, which for passes and failures is McNemar's. Up to 60
    sizes are flipped at random; with more, the total is as good as normal.
    """
    changed = [round(change, 9) for change in changes if abs(change) > 1e-9]
    sizes, total = Counter(map(abs, changed)), math.fsum(changed)
    if len(sizes) <= 1:
        return binomial_tail(sum(change < 0 for change in changed), len(changed))
    if len(sizes) > _MOST_SIZES_TO_FLIP:
        return 0.5 * math.erfc(-total / math.sqrt(2 * math.fsum(change**2 for change in changed)))
    bits = random.Random(0).getrandbits
    ordered = sorted(sizes.items())
    totals = (sum(size * (2 * bits(count).bit_count() - count) for size, count in ordered) for _ in range(_FLIP_DRAWS))
    return (1 + sum(flipped <= total + 1e-9 for flipped in totals)) / (1 + _FLIP_DRAWS)


def binomial_tail(at_least: int, tosses: int) -> float:
    """The chance of `at_least` heads from a fair coin."""
    if at_least <= 0:
        return 1.0
    whole = math.lgamma(tosses + 1) - tosses * math.log(2)
    terms = (math.exp(whole - math.lgamma(k + 1) - math.lgamma(tosses - k + 1)) for k in range(at_least, tosses + 1))
    return min(1.0, math.fsum(terms))


def holm(p_values: Mapping[str, float], alpha: float) -> set[str]:
    """The tests that are significant while the chance of any false alarm among them stays at most `alpha`."""
    ranked = sorted(p_values, key=p_values.__getitem__)
    holding = (p_values[name] <= alpha / (len(ranked) - rank) for rank, name in enumerate(ranked))
    return set(ranked[: sum(itertools.takewhile(bool, holding))])
