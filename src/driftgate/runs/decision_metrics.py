"""Accuracy, calibration and coverage of a decision's answers."""

import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import pairwise

import msgspec

from driftgate.stats.intervals import Estimate
from driftgate.stats.resampling import bootstrap
from driftgate.stats.summaries import mean, ratio

_SMALLEST_PROBABILITY = 1e-15
# How often each (expected, selected) pair occurred, or its weight in a resample.
Pairs = Mapping[tuple[str, str], float]
# The true label, or a probability for each label.
Truth = str | Mapping[str, float]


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
    # Counts by expected label, then by selected label. Pairs that never occurred are left out.
    confusion: dict[str, dict[str, int]] = {}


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
    # The ECE that a perfectly calibrated model would show, on average, with these confidences and this few cases.
    noise_floor: float | None = None


class Selective(msgspec.Struct):
    threshold: float
    n: int
    coverage: float | None
    abstention_rate: float | None
    selective_accuracy: float | None
    n_covered_labeled: int


def totals(pairs: Pairs) -> tuple[dict[str, float], dict[str, float]]:
    """How often each label was expected, and how often selected."""
    expected: dict[str, float] = {}
    selected: dict[str, float] = {}
    for (wanted, got), count in pairs.items():
        expected[wanted] = expected.get(wanted, 0) + count
        selected[got] = selected.get(got, 0) + count
    return expected, selected


def f1_scores(pairs: Pairs) -> dict[str, float]:
    """Of each label that was expected or selected."""
    expected, selected = totals(pairs)
    return {
        label: 2 * pairs.get((label, label), 0) / (expected.get(label, 0) + selected.get(label, 0))
        for label in expected | selected
    }


def macro_f1(pairs: Pairs) -> float:
    return mean(f1_scores(pairs).values()) or 0.0


def classification(
    pairs: Mapping[tuple[str, str], int], labels: Sequence[str], ordinal_mae: float | None
) -> Classification:
    n = sum(pairs.values())
    expected, selected = totals(pairs)
    f1 = f1_scores(pairs)
    per_label = {}
    if n:
        for label in labels:
            right = pairs.get((label, label), 0)
            precision, recall = (ratio(right, counts.get(label, 0)) or 0.0 for counts in (selected, expected))
            per_label[label] = LabelMetrics(precision, recall, f1.get(label, 0.0), int(expected.get(label, 0)))
    position = {label: index for index, label in enumerate(labels)}
    confusion: dict[str, dict[str, int]] = {}
    for wanted, got in sorted(pairs, key=lambda pair: (position[pair[0]], position[pair[1]])):
        confusion.setdefault(wanted, {})[got] = pairs[wanted, got]
    accuracy = ratio(sum(pairs.get((label, label), 0) for label in labels), n)
    return Classification(n, accuracy, macro_f1(pairs) if n else None, per_label, ordinal_mae, confusion)


def bin_edges(bins: int) -> list[float]:
    """A confidence on an edge belongs to the bin below it, and one above 1 to the last."""
    return [(index + 1) / bins for index in range(bins - 1)]


def binned(ordered: Sequence[float], bins: int) -> list[Sequence[float]]:
    cuts = [0, *(bisect_right(ordered, edge) for edge in bin_edges(bins)), len(ordered)]
    return [ordered[start:end] for start, end in pairwise(cuts)]


class Reliability:
    """How confidence compares with being right. It takes the sorted confidences of right and of wrong answers."""

    def __init__(self, right: Sequence[float], wrong: Sequence[float], bins: int) -> None:
        self.n = len(right) + len(wrong)
        self.table = []
        # Answers by bin and by how far being right (1 or 0) lies above their mean confidence.
        self._cells: dict[tuple[int, float], float] = {}
        for index, (hits, misses) in enumerate(zip(binned(right, bins), binned(wrong, bins), strict=True)):
            count = len(hits) + len(misses)
            sums = (math.fsum(hits), math.fsum(misses))
            self.table.append(
                Bin(index / bins, (index + 1) / bins, count, ratio(sum(sums), count), ratio(len(hits), count))
            )
            for outcome, group, total in ((1, hits, sums[0]), (0, misses, sums[1])):
                if group:
                    self._cells[index, outcome - total / len(group)] = len(group)
        self.ece = calibration_error(self._cells) if self.n else None
        self.noise_floor = ratio(math.fsum(map(_chance_gap, self.table)), self.n)

    def interval(self, cases: int) -> Estimate | None:
        """Chance only ever adds to ECE, so the interval reaches down by at least the noise floor."""
        found = bootstrap({cell: count * cases / self.n for cell, count in self._cells.items()}, calibration_error)
        return found and msgspec.structs.replace(
            found, low=max(0, min(found.low, found.value - (self.noise_floor or 0)))
        )


def calibration_error(cells: Mapping[tuple[int, float], float]) -> float:
    """ECE: the gap between accuracy and confidence in each bin, weighted by the bin's share."""
    gaps: dict[int, float] = {}
    for (index, gap), weight in cells.items():
        gaps[index] = gaps.get(index, 0) + gap * weight
    return math.fsum(map(abs, gaps.values())) / math.fsum(cells.values())


def _chance_gap(row: Bin) -> float:
    """The mean absolute deviation of a binomial count, by de Moivre's formula."""
    n, p = row.count, row.mean_confidence or 0
    if not 0 < p < 1:
        return 0.0
    k = min(n, math.floor(n * p) + 1)
    ways = math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
    return 2 * k * math.exp(ways + k * math.log(p) + (n - k + 1) * math.log1p(-p))


def brier_score(probabilities: Mapping[str, float], truth: Truth) -> float:
    """The squared distance from the truth: 0 to 2, for two labels as well."""
    if isinstance(truth, str):
        length = math.hypot(*probabilities.values())
        return abs(length * length - 2.0 * probabilities[truth] + 1.0)
    return math.fsum((probabilities[label] - share) ** 2 for label, share in truth.items())


def log_loss(probabilities: Mapping[str, float], truth: Truth) -> float:
    if isinstance(truth, str):
        probability = probabilities[truth]
        return 0.0 - math.log(probability if probability > _SMALLEST_PROBABILITY else _SMALLEST_PROBABILITY)
    return math.fsum(share * log_loss(probabilities, label) for label, share in truth.items())
