"""The few numbers of each record that metrics need, so that records themselves need not be kept."""

import math
from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain
from typing import Any

import msgspec

from driftgate.contracts.contract import EvaluationSettings
from driftgate.production.records import Record
from driftgate.runs import decision_metrics as decisions
from driftgate.runs.checks import Figures
from driftgate.stats.intervals import of_mean
from driftgate.stats.summaries import mean, percentile, ratio


class Counts(msgspec.Struct):
    total: int
    with_outcome: int
    with_correctness: int
    with_action: int
    with_fallback: int
    with_latency: int
    with_cost: int


class Outcomes(msgspec.Struct):
    n: int
    accuracy: float | None
    error_rate: float | None


class Calibration(decisions.Calibration, kw_only=True):
    n_label_outcomes: int


class Confidence(msgspec.Struct):
    n: int
    mean: float | None
    p50: float | None
    p95: float | None
    histogram: list[int]


class Threshold(msgspec.Struct):
    threshold: float
    n: int
    coverage: float | None


class Routing(msgspec.Struct):
    n_actions: int
    abstention_rate: float | None
    human_review_rate: float | None
    n_fallback: int
    fallback_rate: float | None


class Amounts(msgspec.Struct):
    n: int
    mean: float | None
    p95: float | None
    total: float | None


class ProductionMetrics(msgspec.Struct):
    counts: Counts
    outcomes: Outcomes
    calibration: Calibration
    confidence: Confidence
    threshold: Threshold | None
    routing: Routing
    latency_ms: Amounts
    cost: Amounts
    # How often each label was selected.
    label_mix: dict[str, int] = {}


class Tally:
    """Of the records that share all of their segment values."""

    def __init__(self) -> None:
        self.kinds = Counter[tuple[Any, ...]]()
        self.columns = {name: array("d") for name in ("right", "wrong", "unknown", "brier", "nll", "latency", "cost")}

    def add(self, records: list[Record]) -> None:
        self.kinds.update(
            [(r.selected, r.outcome_correct, r.outcome is not None, r.action, r.fallback) for r in records]
        )
        columns = self.columns
        for name, correct in (("right", True), ("wrong", False), ("unknown", None)):
            columns[name].extend(
                [r.confidence for r in records if r.outcome_correct is correct and r.confidence is not None]
            )
        odds = [r.probabilities for r in records if r.probabilities and r.outcome]
        truths: list[Any] = [r.outcome for r in records if r.probabilities and r.outcome]
        columns["brier"].extend(map(decisions.brier_score, odds, truths))
        columns["nll"].extend(map(decisions.log_loss, odds, truths))
        columns["latency"].extend([r.latency_ms for r in records if r.latency_ms is not None])
        columns["cost"].extend([r.cost for r in records if r.cost is not None])

    def sort(self) -> None:
        """Done once, so that every group that holds this tally only has to merge."""
        for name in ("right", "wrong", "unknown", "latency", "cost"):
            self.columns[name] = array("d", sorted(self.columns[name]))


def measure(
    tallies: Sequence[Tally], labels: list[str], settings: EvaluationSettings, figures: Figures
) -> ProductionMetrics:
    def column(name: str) -> Iterable[float]:
        return chain.from_iterable(tally.columns[name] for tally in tallies)

    selected, correct, has_outcome, actions, fell_back = (Counter[Any]() for _ in range(5))
    for (label, is_correct, is_labeled, action, fallback), count in chain.from_iterable(
        t.kinds.items() for t in tallies
    ):
        selected[label] += count
        correct[is_correct] += count
        has_outcome[is_labeled] += count
        actions[action] += count
        fell_back[action == "fallback" if action else fallback] += count
    total, bins = selected.total(), settings.calibration_bins
    known, acted, routed = (total - counts[None] for counts in (correct, actions, fell_back))
    right, wrong, latencies, costs = (sorted(column(name)) for name in ("right", "wrong", "latency", "cost"))
    every = sorted(chain(right, wrong, column("unknown")))
    fit = decisions.Reliability(right, wrong, bins)
    losses = {name: array("d", column(name)) for name in ("brier", "nll")}
    brier, nll = (figures.add(name, mean(v), partial(of_mean, v, len(v), 0)) for name, v in losses.items())
    threshold = None
    if (limit := settings.confidence_threshold) is not None:
        coverage = ratio(len(every) - bisect_left(every, limit), len(every))
        threshold = Threshold(limit, len(every), figures.add_rate("threshold_coverage", coverage, len(every)))
    accuracy = figures.add_rate("accuracy", ratio(correct[True], known), known)
    figures.add("records", known)
    ece = figures.add("ece", fit.ece, partial(fit.interval, fit.n))
    histogram = [len(members) for members in decisions.binned(every, bins)]
    return ProductionMetrics(
        Counts(total, has_outcome[True], known, acted, routed, len(latencies), len(costs)),
        Outcomes(known, accuracy, figures.add_rate("error_rate", None if accuracy is None else 1 - accuracy, known)),
        Calibration(fit.n, ece, brier, nll, bins, fit.table, fit.noise_floor, n_label_outcomes=len(losses["nll"])),
        Confidence(len(every), mean(every), percentile(every, 50), percentile(every, 95), histogram),
        threshold,
        Routing(
            acted,
            figures.add_rate("abstention_rate", ratio(actions["abstain"], acted), acted),
            ratio(actions["human_review"], acted),
            routed,
            figures.add_rate("fallback_rate", ratio(fell_back[True], routed), routed),
        ),
        Amounts(len(latencies), mean(latencies), percentile(latencies, 95), None),
        Amounts(len(costs), mean(costs), percentile(costs, 95), math.fsum(costs) if costs else None),
        {label: selected[label] for label in labels},
    )
