"""A run's metrics, and the figures by name that gates look at.

With repeats, rates are over all answers, so a threshold means the same however often a case is asked.
Intervals count cases, since answers to one case are not independent.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

import msgspec

from driftgate.contracts.contract import EvaluationSettings
from driftgate.evaluators.base import Evaluation
from driftgate.runs import decision_metrics as decisions
from driftgate.runs.results import CaseResult, DecisionResult, Trial
from driftgate.stats.intervals import Estimate, wilson
from driftgate.stats.summaries import mean, percentile, ratio


class Counts(msgspec.Struct):
    """Cases. `succeeded` ones got an answer that could be judged, and `labeled` ones of those have an `expected`."""

    total: int = 0
    succeeded: int = 0
    errored: int = 0
    labeled: int = 0
    errors_by_kind: dict[str, int] = {}
    error_rate: float = 0.0
    passed: int = 0
    failed: int = 0
    # Cases whose repeats did not all get the same verdict.
    unstable: int = 0


class Latency(msgspec.Struct):
    n: int = 0
    mean_ms: float | None = None
    p50_ms: float | None = None
    p90_ms: float | None = None
    p95_ms: float | None = None
    p99_ms: float | None = None
    max_ms: float | None = None


class EvaluatorMetrics(msgspec.Struct):
    n: int
    n_scored: int
    pass_rate: float
    score: float | None


class Metrics(msgspec.Struct, kw_only=True):
    counts: Counts = msgspec.field(default_factory=Counts)
    classification: decisions.Classification | None = None
    calibration: decisions.Calibration | None = None
    selective: decisions.Selective | None = None
    latency: Latency = msgspec.field(default_factory=Latency)
    # Errored answers count against the pass rate; the score is over those that were scored.
    pass_rate: float | None = None
    score: float | None = None
    evaluators: dict[str, EvaluatorMetrics] = {}
    usage: dict[str, float] = {}


class Measurement:
    """`metrics` as they are stored; `values` and `intervals` by the names that gates use."""

    def __init__(
        self, results: Sequence[CaseResult], kind: str, labels: Sequence[str], settings: EvaluationSettings
    ) -> None:
        self._repeats = len(results[0].trials) if results else 1
        self.values: dict[str, float | None] = {}
        self.intervals: dict[str, Estimate] = {}
        answers = [(case, trial) for case in results for trial in case.repeats or (case,)]
        trials = [trial for _, trial in answers]
        self.metrics = Metrics(counts=self._counts(results, trials), latency=_latency(trials), usage=_usage(trials))
        self.values["latency_p50_ms"] = self.metrics.latency.p50_ms
        self.values["latency_p95_ms"] = self.metrics.latency.p95_ms
        verdicts = Counter([trial.verdict for case, trial in answers if kind == "text" or case.expected is not None])
        self.metrics.pass_rate = self._rate("pass_rate", ratio(verdicts["passed"], verdicts.total()), verdicts.total())
        if kind == "text":
            self._measure_text(answers)
        else:
            decided = [(trial.result, case.expected) for case, trial in answers if trial.result]
            self._measure_decisions(decided, kind, labels, settings)

    def _rate(self, name: str, value: float | None, answers: int) -> float | None:
        self.values[name] = value
        if value is not None:
            self.intervals[name] = wilson(value, math.ceil(answers / self._repeats))
        return value

    def _counts(self, results: Sequence[CaseResult], trials: list[Trial]) -> Counts:
        kinds = Counter([trial.error.kind for trial in trials if trial.error])
        verdicts = Counter([case.verdict for case in results])
        troubled = [case for case in results if case.verdict != "passed"]
        self.values["failed_cases"] = sum(case.failed_a_check for case in troubled)
        self.values["critical_failures"] = sum(case.critical for case in troubled if case.verdict)
        return Counts(
            total=len(results),
            succeeded=len(results) - verdicts["errored"],
            errored=verdicts["errored"],
            labeled=len([case for case in results if case.expected is not None and not case.error]),
            errors_by_kind=dict(sorted(kinds.items())),
            error_rate=self._rate("error_rate", ratio(kinds.total(), len(trials)), len(trials)) or 0.0,
            passed=verdicts["passed"],
            failed=verdicts["failed"],
            unstable=sum(len({trial.verdict for trial in case.repeats}) > 1 for case in troubled if case.repeats),
        )

    def _measure_text(self, answers: list[tuple[CaseResult, Trial]]) -> None:
        scored = [(t.score, 1.0 if case.weight is None else case.weight) for case, t in answers if t.score is not None]
        score = ratio(math.fsum(score * weight for score, weight in scored), math.fsum(weight for _, weight in scored))
        self.metrics.score = self._rate("score", score, len(scored))
        by_name: defaultdict[str, list[Evaluation]] = defaultdict(list)
        judged: defaultdict[str, set[str]] = defaultdict(set)
        for case, trial in answers:
            for evaluation in trial.evaluations:
                by_name[evaluation.name].append(evaluation)
                judged[evaluation.name].add(case.case_id)
        for name, evaluations in by_name.items():
            scores = [evaluation.score for evaluation in evaluations if evaluation.score is not None]
            rate = sum(evaluation.verdict == "passed" for evaluation in evaluations) / len(evaluations)
            self._rate(f"{name}.pass_rate", rate, len(judged[name]) * self._repeats)
            self.metrics.evaluators[name] = EvaluatorMetrics(len(evaluations), len(scores), rate, mean(scores))

    def _measure_decisions(
        self,
        decided: list[tuple[DecisionResult, str | None]],
        kind: str,
        labels: Sequence[str],
        settings: EvaluationSettings,
    ) -> None:
        labeled = [(result, expected) for result, expected in decided if expected is not None]
        pairs = Counter([(expected, result.selected) for result, expected in labeled])
        found = self.metrics.classification = decisions.classification(pairs, labels, ordinal=kind == "score")
        self._rate("accuracy", found.accuracy, found.n)
        self.values |= {"macro_f1": found.macro_f1, "ordinal_mae": found.ordinal_mae}
        if decided and decided[0][0].probabilities is None:
            return
        bins = settings.calibration_bins
        graded = [(result.confidence or 0.0, result.selected == expected) for result, expected in labeled]
        table = decisions.reliability(graded, bins)
        brier = mean([decisions.brier_score(result.probabilities or {}, expected) for result, expected in labeled])
        nll = mean([decisions.log_loss(result.probabilities or {}, expected) for result, expected in labeled])
        ece = decisions.calibration_error(table)
        self.metrics.calibration = decisions.Calibration(len(labeled), ece, brier, nll, bins, table)
        self.values |= {"ece": ece, "brier": brier, "nll": nll}
        if (threshold := settings.confidence_threshold) is not None:
            n = len(decided)
            covered = [correct for confidence, correct in graded if confidence >= threshold]
            coverage = ratio(len([result for result, _ in decided if (result.confidence or 0) >= threshold]), n)
            self.metrics.selective = decisions.Selective(
                threshold=threshold,
                n=n,
                coverage=self._rate("coverage", coverage, n),
                abstention_rate=self._rate("abstention_rate", None if coverage is None else 1 - coverage, n),
                selective_accuracy=self._rate("selective_accuracy", ratio(sum(covered), len(covered)), len(covered)),
                n_covered_labeled=len(covered),
            )


def _latency(trials: list[Trial]) -> Latency:
    timed = [trial.result.latency_ms if trial.result else trial.latency_ms for trial in trials]
    ordered = sorted([latency for latency in timed if latency is not None])
    p50, p90, p95, p99, most = (percentile(ordered, percent) for percent in (50, 90, 95, 99, 100))
    return Latency(len(ordered), mean(ordered), p50, p90, p95, p99, most)


def _usage(trials: list[Trial]) -> dict[str, float]:
    totals: dict[str, float] = {}
    for usage in [trial.usage for trial in trials if trial.usage]:
        for key, amount in usage.items():
            if type(amount) in (int, float):
                totals[key] = totals.get(key, 0) + amount
    return totals
