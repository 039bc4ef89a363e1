"""A run's metrics, and the figures by name that gates look at.

With repeats, rates are over all answers, so a threshold means the same however often a case is asked.
Intervals count cases, since answers to one case are not independent.
"""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

import msgspec

from driftgate.contracts.contract import EvaluationSettings
from driftgate.contracts.decisions import Action, Policy
from driftgate.contracts.usage import Totals, total_usage
from driftgate.evaluators.base import Evaluation
from driftgate.runs import decision_metrics as decisions
from driftgate.runs.checks import Figures
from driftgate.runs.results import CaseResult, Trial
from driftgate.stats.intervals import Estimate, of_mean, of_percentile
from driftgate.stats.resampling import bootstrap
from driftgate.stats.summaries import mean, percentile, ratio, weighted_mean

_LOW_CONFIDENCE = 0.5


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
    pass_rate: float | None
    score: float | None
    n_skipped: int = 0


class RouteMetrics(msgspec.Struct):
    """What one route of the policy would take."""

    route_index: int
    action: Action
    n: int
    share: float | None
    n_labeled: int
    accuracy: float | None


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
    routes: list[RouteMetrics] = []
    usage: Totals = {}
    judge_usage: Totals = {}
    # Of the backend and the judges together; None if any call's cost is not known.
    cost_usd: float | None = None


class Question(msgspec.Struct, frozen=True):
    """What the answers are answers to. No labels means text."""

    labels: Sequence[str]
    is_ordinal: bool
    settings: EvaluationSettings
    policy: Policy | None = None
    # The answers cost nothing: they are recorded or made up.
    is_free: bool = False


class Measurement(Figures):
    """`metrics` as they are stored, and the same figures by the names that gates use."""

    def __init__(self, results: Sequence[CaseResult], question: Question, prefix: str = "") -> None:
        super().__init__(prefix, on_bound=question.settings.gate_on == "bound")
        self._question = question
        self._repeats = len(results[0].trials) if results else 1
        trials: Sequence[Trial] = [trial for case in results for trial in case.repeats] or results
        # The case of each trial.
        cases = results if trials is results else [case for case in results for _ in case.repeats]
        self.metrics = Metrics(counts=self._counts(results, trials), latency=self._latency(trials))
        judged = [
            t.verdict for case, t in zip(cases, trials, strict=True) if case.expected is not None or not question.labels
        ]
        self.metrics.pass_rate = self._rate("pass_rate", ratio(judged.count("passed"), len(judged)), len(judged))
        self._measure_cost([*trials, *(trial for case in results for trial in case.retests)])
        if question.labels:
            self._measure_decisions(cases, trials)
        else:
            self._measure_text(list(zip(cases, trials, strict=True)))

    def _cases(self, answers: float) -> int:
        return math.ceil(answers / self._repeats)

    def _rate(self, name: str, value: float | None, answers: float) -> float | None:
        return self.add_rate(name, value, self._cases(answers))

    def _mean(self, name: str, values: Sequence[float]) -> float | None:
        return self.add(name, mean(values), partial(of_mean, values, self._cases(len(values)), 0))

    def _counts(self, results: Sequence[CaseResult], trials: Sequence[Trial]) -> Counts:
        kinds = Counter([trial.error.kind for trial in trials if trial.error])
        troubled = [case for case in results if case.verdict != "passed"]
        verdicts = Counter([case.verdict for case in troubled])
        self.add("failed_cases", sum(case.failed_a_check for case in troubled))
        self.add("critical_failures", sum(case.critical for case in troubled if case.verdict))
        self.add("cases", len(results) - len(troubled) + verdicts["failed"])
        return Counts(
            total=len(results),
            succeeded=len(results) - verdicts["errored"],
            errored=verdicts["errored"],
            labeled=len([case for case in results if case.expected is not None and not case.error]),
            errors_by_kind=dict(sorted(kinds.items())),
            error_rate=self._rate("error_rate", ratio(kinds.total(), len(trials)), len(trials)) or 0.0,
            passed=len(results) - len(troubled),
            failed=verdicts["failed"],
            unstable=sum(len({trial.verdict for trial in case.repeats}) > 1 for case in troubled if case.repeats),
        )

    def _latency(self, trials: Sequence[Trial]) -> Latency:
        timed = [trial.result.latency_ms if trial.result else trial.latency_ms for trial in trials]
        ordered = sorted([latency for latency in timed if latency is not None])
        p50, p90, p95, p99, most = (percentile(ordered, percent) for percent in (50, 90, 95, 99, 100))
        self.add("latency_p50_ms", p50)
        self.add("latency_p95_ms", p95, partial(of_percentile, ordered, 95))
        return Latency(len(ordered), mean(ordered), p50, p90, p95, p99, most)

    def _measure_text(self, answers: list[tuple[CaseResult, Trial]]) -> None:
        scored = [(t.score, 1.0 if case.weight is None else case.weight) for case, t in answers if t.score is not None]
        self.metrics.score = self._rate("score", weighted_mean(scored), len(scored))
        by_name: defaultdict[str, list[Evaluation]] = defaultdict(list)
        judged: defaultdict[str, set[str]] = defaultdict(set)
        unsure = 0
        for case, trial in answers:
            for evaluation in trial.evaluations:
                by_name[evaluation.name].append(evaluation)
                judged[evaluation.name].add(case.case_id)
            unsure += any(e.confidence is not None and e.confidence < _LOW_CONFIDENCE for e in trial.evaluations)
        self.add("low_confidence_rate", ratio(unsure, len(answers)))
        for name, evaluations in by_name.items():
            scores = [evaluation.score for evaluation in evaluations if evaluation.score is not None]
            verdicts = Counter([evaluation.verdict for evaluation in evaluations])
            rate = ratio(verdicts["passed"], len(evaluations) - verdicts["skipped"])
            self.add_rate(f"{name}.pass_rate", rate, len(judged[name]))
            self.metrics.evaluators[name] = EvaluatorMetrics(
                len(evaluations), len(scores), rate, mean(scores), verdicts["skipped"]
            )

    def of_evaluator(self, name: str) -> Figures:
        figures = Figures(f"evaluator[{name}].", on_bound=self.on_bound)
        if (found := self.metrics.evaluators.get(name)) and (estimate := self.intervals.get(f"{name}.pass_rate")):
            figures.add_rate("pass_rate", found.pass_rate, estimate.n)
            figures.add_rate("score", found.score, estimate.n)
        return figures

    def _measure_cost(self, trials: Sequence[Trial]) -> None:
        answers = [trial.usage for trial in trials if trial.usage]
        rulings = [] if self._question.labels else [e.usage for t in trials for e in t.evaluations if e.usage]
        self.metrics.usage, self.metrics.judge_usage = total_usage(answers), total_usage(rulings)
        costs = [usage.get("cost_usd") for usage in answers + rulings]
        silent = not self._question.is_free and any(
            not t.usage and (t.result or t.latency_ms is not None) for t in trials
        )
        known = not silent and all(type(cost) in (int, float) for cost in costs)
        self.metrics.cost_usd = self.add("cost_usd", math.fsum(filter(None, costs)) if known else None)

    def _measure_decisions(self, cases: Sequence[CaseResult], trials: Sequence[Trial]) -> None:
        answers = _Answers(cases, trials)
        pairs = self._pairs = Counter(answers.pairs)
        ordinal_mae = None
        if self._question.is_ordinal:
            position = {label: index for index, label in enumerate(self._question.labels)}
            ordinal_mae = self._mean("ordinal_mae", [abs(position[a] - position[b]) for a, b in pairs.elements()])
        found = self.metrics.classification = decisions.classification(pairs, self._question.labels, ordinal_mae)
        self._rate("accuracy", found.accuracy, found.n)
        self.add("macro_f1", found.macro_f1, partial(self._resampled, pairs, decisions.macro_f1))
        if not answers.are_labels:
            self._measure_probabilities(answers)

    def _resampled(self, pairs: Counter[tuple[str, str]], statistic: Any) -> Estimate | None:
        return bootstrap({pair: count / self._repeats for pair, count in pairs.items()}, statistic)

    def of_label(self, label: str) -> Figures:
        """A label that was never expected has no recall, and one that was never selected no precision."""
        figures = Figures(f"label[{label}].", on_bound=self.on_bound)
        right = self._pairs[label, label]
        for name, counts in zip(("recall", "precision"), decisions.totals(self._pairs), strict=True):
            figures.add_rate(name, ratio(right, counts.get(label, 0)), self._cases(counts.get(label, 0)))
        # To one label's F1, all the others are alike.
        own = Counter[tuple[str, str]]()
        for pair, count in self._pairs.items():
            if label in pair:
                own[label if pair[0] == label else "", label if pair[1] == label else ""] += count
        interval = partial(self._resampled, own, lambda pairs: decisions.f1_scores(pairs)[label])
        figures.add("f1", decisions.f1_scores(own).get(label), interval)
        return figures

    def _measure_probabilities(self, answers: "_Answers") -> None:
        settings, policy = self._question.settings, self._question.policy
        right, wrong = sorted(answers.right), sorted(answers.wrong)
        fit = decisions.Reliability(right, wrong, settings.calibration_bins)
        self.metrics.calibration = decisions.Calibration(
            n=fit.n,
            ece=self.add("ece", fit.ece, partial(fit.interval, self._cases(fit.n))),
            brier=self._mean("brier", answers.brier),
            nll=self._mean("nll", answers.nll),
            bins=settings.calibration_bins,
            reliability=fit.table,
            noise_floor=fit.noise_floor,
        )
        every = sorted(right + wrong + answers.unlabeled)

        def between(low: float, high: float) -> tuple[int, int, float | None]:
            """Of confidences from `low` up to `high`: how many there are, how many are labeled, and their accuracy."""
            n, hits, misses = (bisect_left(some, high) - bisect_left(some, low) for some in (every, right, wrong))
            return n, hits + misses, ratio(hits, hits + misses)

        if (threshold := settings.confidence_threshold) is not None:
            covered, covered_labeled, accuracy = between(threshold, math.inf)
            coverage = self._rate("coverage", ratio(covered, len(every)), len(every))
            abstention = self._rate("abstention_rate", None if coverage is None else 1 - coverage, len(every))
            self._rate("selective_accuracy", accuracy, covered_labeled)
            self.metrics.selective = decisions.Selective(
                threshold, len(every), coverage, abstention, accuracy, covered_labeled
            )
        ceiling = math.inf
        for index, route in enumerate(policy.routes if policy else ()):
            n, n_labeled, accuracy = between(route.floor, ceiling)
            self.metrics.routes.append(RouteMetrics(index, route.action, n, ratio(n, len(every)), n_labeled, accuracy))
            ceiling = route.floor


class _Answers:
    """The few numbers of each answer that metrics need, gathered in one pass."""

    def __init__(self, cases: Sequence[CaseResult], trials: Sequence[Trial]) -> None:
        self.are_labels = False
        self.pairs: defaultdict[tuple[str, str], int] = defaultdict(int)
        self.right: list[float] = []
        self.wrong: list[float] = []
        self.unlabeled: list[float] = []
        self.brier: list[float] = []
        self.nll: list[float] = []
        for case, trial in zip(cases, trials, strict=True):
            if (result := trial.result) is None:
                continue
            odds, expected = result.probabilities, case.expected
            if expected is not None:
                self.pairs[expected, result.selected] += 1
            if odds is None:
                self.are_labels = True
            elif expected is None:
                self.unlabeled.append(odds[result.selected])
            else:
                (self.right if result.selected == expected else self.wrong).append(odds[result.selected])
                self.brier.append(decisions.brier_score(odds, case.soft_label or expected))
                self.nll.append(decisions.log_loss(odds, case.soft_label or expected))
