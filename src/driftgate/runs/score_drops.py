"""How far scores fell, as a share of what they were."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from driftgate.contracts.gates import Regression
from driftgate.runs.checks import Check, Figures, Level
from driftgate.stats.summaries import mean, weighted_mean


class Scored(NamedTuple):
    score: float | None
    by_evaluator: dict[str, float]
    weight: float | None


def _overall(cases: Sequence[Scored]) -> float | None:
    weighed = [(case.score, 1.0 if case.weight is None else case.weight) for case in cases if case.score is not None]
    return weighted_mean(weighed)


def _fall(was: float | None, now: float | None) -> float | None:
    if was is None or now is None:
        return None
    # Baselines keep scores to four places.
    return round((was - now) / was, 3) + 0.0 if was else -float(now > 0)


def add_score_drops(figures: Figures, before: Sequence[Scored], after: Sequence[Scored]) -> None:
    figures.add("relative_score_drop", _fall(_overall(before), _overall(after)))
    for name in {name for case in after for name in case.by_evaluator}:
        was, now = (
            mean([case.by_evaluator[name] for case in side if name in case.by_evaluator]) for side in (before, after)
        )
        # An evaluator that is new since the baseline has not fallen.
        figures.add(f"{name}.relative_score_drop", _fall(was, now) or 0.0)


def evaluator_checks(figures: Figures, gates: Regression) -> Iterator[Check]:
    levels: dict[Level, dict[str, float]] = {
        "requirement": gates.per_evaluator,
        "warning": gates.warnings.per_evaluator,
    }
    for level, limits in levels.items():
        for name, limit in limits.items():
            own = Figures(f"evaluator[{name}].")
            own.add("relative_score_drop", figures.values.get(f"{name}.relative_score_drop"))
            yield from own.check({"max_relative_score_drop": limit}, level)
