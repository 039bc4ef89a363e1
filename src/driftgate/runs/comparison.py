"""Comparing the answer to a changed request with the original's, under one property's limits."""

import math
from operator import mul, sub

from driftgate.contracts.distributions import SLACK
from driftgate.contracts.properties import Monotonic, Property
from driftgate.runs.pairs import Comparison, Example
from driftgate.runs.results import DecisionResult, Trial
from driftgate.stats.distances import jensen_shannon, total_variation

Outcome = DecisionResult | Trial


def _ranking(values: list[float]) -> list[int]:
    return sorted(range(len(values)), key=values.__getitem__, reverse=True)


def _expected_level(values: list[float]) -> float:
    return math.fsum(map(mul, range(len(values)), values))


class Comparer:
    def __init__(self, settings: Property) -> None:
        self.settings = settings
        self._tolerances = settings.tolerances()
        self._swapped = settings.relation == "swapped"
        # +1 if the level must not fall, -1 if it must not rise, 0 if it must stay.
        self.direction = (
            {"increasing": 1, "decreasing": -1}[settings.direction] if isinstance(settings, Monotonic) else 0
        )

    def judge(self, example: Example, before: Outcome | None) -> None:
        """Set the example's comparison and violations."""
        after = example.outcome
        example.comparison = self._compare(before, after) if before and after else None
        example.violations = self._violations(example.comparison) if example.comparison else ()

    def _compare(self, before: Outcome, after: Outcome) -> Comparison:
        if isinstance(before, Trial) or isinstance(after, Trial):
            was, now = (str(getattr(outcome, "verdict", None)) for outcome in (before, after))
            return Comparison(None, None, None, None, was, now, was != now, None, None)
        labels = before.labels
        first = labels.index(before.selected)
        if before.probabilities is None or after.probabilities is None:
            second = abs(self._swapped - labels.index(after.selected))
            return Comparison(
                None, None, None, None, labels[first], labels[second], self._flips(first, second), None, None
            )
        p, q = list(before.probabilities.values()), list(after.probabilities.values())
        if self._swapped:
            q.reverse()
        second = q.index(max(q))
        return Comparison(
            total_variation(p, q),
            jensen_shannon(p, q),
            max(map(abs, map(sub, p, q))),
            q[second] - p[first],
            labels[first],
            labels[second],
            self._flips(first, second),
            p != q and _ranking(p) != _ranking(q),
            _expected_level(q) - _expected_level(p) if before.decision_type == "score" else None,
        )

    def _flips(self, before: int, after: int) -> bool:
        return self.direction * (after - before) < 0 if self.direction else before != after

    def level_decrease(self, comparison: Comparison) -> float:
        if comparison.level_delta is None:
            return float(comparison.flipped)
        return max(0.0, -self.direction * comparison.level_delta)

    def broken_tolerances(self, comparison: Comparison) -> list[str]:
        if isinstance(self.settings, Monotonic):
            decrease = self.level_decrease(comparison)
            limit = self.settings.max_level_decrease
            return [f"the level moved the wrong way by {decrease:.4g} > {limit:g}"] if decrease > limit + SLACK else []
        return [
            f"{field} {value:.4g} > {limit:g}"
            for field, limit in self._tolerances
            if (value := abs(getattr(comparison, field) or 0)) > limit + SLACK
        ]

    def _violations(self, comparison: Comparison) -> list[str]:
        violations = self.broken_tolerances(comparison)
        if comparison.flipped and self.settings.max_flip_rate is not None:
            was, now = comparison.selected_before, comparison.selected_after
            violations.append(f"'{was}' did not invert" if self._swapped else f"changed from '{was}' to '{now}'")
        return violations
