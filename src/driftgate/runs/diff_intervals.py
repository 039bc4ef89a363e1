"""Paired intervals for how much a metric changed between two runs of the same cases."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from driftgate.runs import decision_metrics as decisions
from driftgate.runs.metrics import Measurement
from driftgate.runs.results import CaseResult
from driftgate.stats.intervals import Estimate, of_difference, of_mean, of_paired_change
from driftgate.stats.resampling import bootstrap

Matched = Sequence[tuple[CaseResult, CaseResult]]
_CONFIDENCE_STEPS = 20


def _loss(formula: Callable[[Any, Any], float]) -> Callable[[CaseResult], float | None]:
    def of_case(case: CaseResult) -> float | None:
        odds = case.result and case.result.probabilities
        return formula(odds, case.soft_label or case.expected) if odds and case.expected is not None else None

    return of_case


# Metrics that are means over cases: each case's own value, or None where it has none.
_RATES: dict[str, Callable[[CaseResult], float | None]] = {
    "accuracy": lambda case: case.pass_share if case.verdict in ("passed", "failed") else None,
    "pass_rate": lambda case: case.pass_share if case.verdict else None,
    "score": lambda case: case.mean_score,
    "error_rate": lambda case: 1.0 if case.error else 0.0,
}
_LOSSES = {"brier": _loss(decisions.brier_score), "nll": _loss(decisions.log_loss)}


def change_interval(
    name: str, sign: int, matched: Matched, before: Measurement, after: Measurement, bins: int
) -> Estimate | None:
    """Of `sign * (after - before)`."""
    if of_case := (_RATES | _LOSSES).get(name):
        values = [(of_case(was), of_case(now)) for was, now in matched]
        changes = [sign * (now - was) for was, now in values if was is not None and now is not None]
        return of_paired_change(changes) if changes and name in _RATES else of_mean(changes, len(changes))
    if name == "macro_f1":
        return _resampled(matched, lambda case: (case.expected, case.output), decisions.macro_f1, sign)
    if name == "ece":
        found = _resampled(matched, _ece_cell(bins), decisions.calibration_error, sign)
        # Cells round the confidences, so the spread is put around the exact change.
        exact = sign * ((after.values[name] or 0) - (before.values[name] or 0))
        return found and Estimate(exact, found.n, exact + found.low - found.value, exact + found.high - found.value)
    was, now = before.interval(name), after.interval(name)
    return of_difference(*(was, now)[::sign]) if was and now else None


def _ece_cell(bins: int) -> Callable[[CaseResult], tuple[int, float]]:
    edges = decisions.bin_edges(bins)

    def cell(case: CaseResult) -> tuple[int, float]:
        confidence = (case.result and case.result.confidence) or 0
        rounded = (math.ceil(confidence * _CONFIDENCE_STEPS) - 0.5) / _CONFIDENCE_STEPS
        return bisect_left(edges, confidence), (case.verdict == "passed") - rounded

    return cell


def _resampled(
    matched: Matched, cell: Callable[[CaseResult], Hashable], statistic: Callable[[Any], float], sign: int
) -> Estimate | None:
    def change(cells: Mapping[tuple[Hashable, Hashable], float]) -> float:
        before: dict[Hashable, float] = {}
        after: dict[Hashable, float] = {}
        for (was, now), weight in cells.items():
            before[was], after[now] = before.get(was, 0) + weight, after.get(now, 0) + weight
        return sign * (statistic(after) - statistic(before))

    labeled = (pair for pair in matched if {pair[0].verdict, pair[1].verdict} <= {"passed", "failed"})
    return bootstrap(Counter((cell(was), cell(now)) for was, now in labeled), change)
