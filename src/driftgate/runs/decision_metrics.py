"""Accuracy, calibration and coverage of a decision's answers."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import msgspec

from driftgate.stats.summaries import mean, ratio

_SMALLEST_PROBABILITY = 1e-15


class LabelMetrics(msgspec.Struct):
    precision: float
    recall: float
    f1: float
    support: int


class Classification(msgspec.Struct):
    n: int
    accuracy: float | None
    macro_f1: float | None
    per_label: dict[str, LabelMetrics]
    ordinal_mae: float | None


class Bin(msgspec.Struct):
    lower: float
    upper: float
    count: int
    mean_confidence: float | None
    accuracy: float | None


class Calibration(msgspec.Struct):
    n: int
    ece: float | None
    brier: float | None
    nll: float | None
    bins: int
    reliability: list[Bin]


class Selective(msgspec.Struct):
    threshold: float
    n: int
    coverage: float | None
    abstention_rate: float | None
    selective_accuracy: float | None
    n_covered_labeled: int


def classification(pairs: Counter[tuple[str, str]], labels: Sequence[str], *, ordinal: bool) -> Classification:
    """From the count of each (expected, selected) pair."""
    n = pairs.total()
    expected, selected = Counter[str](), Counter[str]()
    for (wanted, got), count in pairs.items():
        expected[wanted] += count
        selected[got] += count
    per_label = {}
    for label in labels if n else ():
        precision, recall = (ratio(pairs[label, label], counts[label]) or 0.0 for counts in (selected, expected))
        f1 = ratio(2 * precision * recall, precision + recall) or 0.0
        per_label[label] = LabelMetrics(precision, recall, f1, expected[label])
    position = {label: index for index, label in enumerate(labels)}
    distance = sum(abs(position[wanted] - position[got]) * count for (wanted, got), count in pairs.items())
    return Classification(
        n=n,
        accuracy=ratio(sum(pairs[label, label] for label in labels), n),
        macro_f1=mean([metrics.f1 for label, metrics in per_label.items() if expected[label] or selected[label]]),
        per_label=per_label,
        ordinal_mae=ratio(distance, n) if ordinal else None,
    )


def bin_edges(bins: int) -> list[float]:
    """For `bisect_left`: a confidence on an edge belongs to the bin below it, and one above 1 to the last."""
    return [(index + 1) / bins for index in range(bins - 1)]


def reliability(answers: Iterable[tuple[float, bool]], bins: int) -> list[Bin]:
    """From each answer's confidence and whether it was right."""
    edges = bin_edges(bins)
    confidences: list[list[float]] = [[] for _ in range(bins)]
    right = [0] * bins
    for confidence, correct in answers:
        index = bisect_left(edges, confidence)
        confidences[index].append(confidence)
        right[index] += correct
    return [
        Bin(index / bins, (index + 1) / bins, len(values), mean(values), ratio(right[index], len(values)))
        for index, values in enumerate(confidences)
    ]


def calibration_error(table: Sequence[Bin]) -> float | None:
    """ECE: the gap between confidence and accuracy in each bin, weighted by the bin's share."""
    gaps = [row.count * abs((row.accuracy or 0) - (row.mean_confidence or 0)) for row in table]
    return ratio(math.fsum(gaps), sum(row.count for row in table))


def brier_score(probabilities: Mapping[str, float], truth: str) -> float:
    """The squared distance from certainty in the true label: 0 to 2, for two labels as well."""
    return max(0.0, math.hypot(*probabilities.values()) ** 2 - 2 * probabilities[truth] + 1)


def log_loss(probabilities: Mapping[str, float], truth: str) -> float:
    return 0.0 - math.log(max(probabilities[truth], _SMALLEST_PROBABILITY))
