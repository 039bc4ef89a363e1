"""Whether a change in the pass rate is more than chance, and how large a drop the same cases could show."""

import math
from collections.abc import Sequence

import msgspec

from driftgate.stats.intervals import of_paired_change
from driftgate.stats.power import detectable_drop
from driftgate.stats.resampling import sign_flip_p


class PairedTest(msgspec.Struct):
    """Over the `n` cases that both runs have. `low` and `high` bound the change with 95% confidence."""

    n: int
    before: float
    after: float
    change: float
    low: float
    high: float
    worse: int
    better: int
    # One-sided: the chance of a drop, or a gain, at least this clear if nothing had changed.
    p_drop: float
    p_gain: float
    alpha: float
    # The smallest true drop that this many cases, as noisy as these, show four times in five, if any.
    detectable_drop: float | None


def paired_test(values: Sequence[tuple[float, float]], alpha: float, tolerance: float) -> PairedTest | None:
    """Each case has a value from 0 to 1 before and after: the share of its answers that passed, or its score."""
    if not (n := len(values)):
        return None
    changes = [now - was for was, now in values]
    moved = [change for change in changes if abs(change) > 1e-9]
    worse = sum(change < 0 for change in moved)
    estimate = of_paired_change(changes)
    better = len(moved) - worse
    return PairedTest(
        n=n,
        before=math.fsum([was for was, _ in values]) / n,
        after=math.fsum([now for _, now in values]) / n,
        change=estimate.value,
        low=estimate.low,
        high=estimate.high,
        worse=worse,
        better=better,
        p_drop=sign_flip_p(moved),
        p_gain=sign_flip_p(-change for change in moved),
        alpha=alpha,
        detectable_drop=detectable_drop(n, (better + min(worse, better + 1)) / 2, alpha, tolerance),
    )
