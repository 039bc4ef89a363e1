"""The verdict of `run`: which cases broke, and whether first answers got worse by more than chance."""

from collections.abc import Iterator
from typing import Literal

import msgspec

from driftgate.contracts.gates import Regression, RegressionGates
from driftgate.runs import diff
from driftgate.runs.checks import Check, Figures, Status, worst_status
from driftgate.runs.paired import PairedTest, paired_test
from driftgate.runs.record import ContractInfo, RunRecord
from driftgate.runs.regression_record import RegressionOutcome
from driftgate.runs.results import CaseResult, Standing, Trial, decision_verdict, worst
from driftgate.runs.score_drops import Scored, add_score_drops, evaluator_checks
from driftgate.runs.segments import partition
from driftgate.stats.intervals import wilson
from driftgate.stats.resampling import holm

LEAST_PLAUSIBLE_PASS_RATE = 0.9
# Gates that this module works out itself, and that need no more of a baseline than every one keeps.
_OWN_GATES = {"max_broken_cases": None, "max_relative_score_drop": None}
_STATUS_NAMES: dict[Status, Literal["clean", "warning", "critical"]] = {
    "pass": "clean",
    "warn": "warning",
    "fail": "critical",
}


def diff_gates(settings: Regression) -> Regression | None:
    """The gates that compare whole answers, as `diff` does, if there are any."""
    warnings = msgspec.structs.replace(settings.warnings, **_OWN_GATES, per_evaluator={})
    gates = msgspec.structs.replace(settings, **_OWN_GATES, per_evaluator={}, warnings=warnings)
    return gates if gates.limits() or gates.warnings.limits() else None


def has_own_verdict(settings: Regression, *, is_decision: bool) -> bool:
    """Gates that are switched off do not replace the default bar."""
    is_on = settings.gate and settings.baseline != "none"
    return is_decision and is_on and bool((gates := diff_gates(settings)) and gates.looks_at_answers)


class Verdict:
    def __init__(self, record: RunRecord, given: RegressionOutcome) -> None:
        self._record, self._settings = record, given.settings
        self._is_standard = not has_own_verdict(given.settings, is_decision=bool(record.contract.labels))
        troubled = [case for case in record.results if case.verdict in ("failed", "errored")]
        # An error that was not tried again is left to the gate on errors.
        failing = [case for case in troubled if not case.ever_passed and (case.failed_a_check or case.retests)]
        self._paired = [(case.before, case) for case in record.results if case.before]
        self.outcome = outcome = msgspec.structs.replace(
            given,
            broken=[case.case_id for case in failing if case.before and case.before.passed],
            failing=[case.case_id for case in failing],
            flaky=[case.case_id for case in troubled if case.ever_passed],
            fixed=[case.case_id for was, case in self._paired if was.passed is False and case.ever_passed],
        )
        outcome.tests = dict(self._tests())
        compared = list(self._comparison()) if self._paired else []
        if self._paired:
            outcome.status = _STATUS_NAMES[worst_status(compared)]
        self.checks = [*self._without_requirements(failing), *(compared if self._settings.gate else ())]

    def _without_requirements(self, failing: list[CaseResult]) -> list[Check]:
        record = self._record
        has_bar = record.requirements.looks_at_answers if record.contract.labels else record.requirements.sets_the_bar
        if has_bar or not self._is_standard:
            return []

        def is_accepted(case: CaseResult) -> bool:
            return self.outcome.baseline_source == "pinned" and bool(case.before and case.before.passed is False)

        figures = Figures()
        answered = (case.answered_share for case in record.results if not is_accepted(case))
        shares = [share for share in answered if share is not None]
        figures.add("failing_cases", sum(not is_accepted(case) for case in failing))
        if shares:
            figures.add("plausible_pass_rate", wilson(sum(shares) / len(shares), len(shares)).high)
        limits = {"max_failing_cases": 0, "min_plausible_pass_rate": LEAST_PLAUSIBLE_PASS_RATE}
        return figures.check(limits, "requirement", implicit=True)

    def _tests(self) -> Iterator[tuple[str, PairedTest]]:
        settings = self._settings
        # A baseline keeps no errors, so counting this run's as failures would find a drop where there is none.
        answers = [
            (case.metadata, (was.first, now))
            for was, case in self._paired
            if was.first is not None and (now := case.answered_share) is not None
        ]
        families = {"pass_rate": [values for _, values in answers]}
        if settings.test_scores and self.outcome.scores_compare:
            scores = ((was.score, case.mean_score) for was, case in self._paired)
            families["score"] = [(was, round(now, 4)) for was, now in scores if was is not None and now is not None]
        if self._is_standard:
            for key in settings.segment_by:
                segments = partition(answers, key).items()
                families |= {
                    f"segment[{key}={value}]": some
                    for value, some in segments
                    if len(some) >= settings.min_segment_size
                }
        for name, values in families.items():
            if test := paired_test(values, settings.alpha, settings.tolerance):
                yield name, test

    def _comparison(self) -> Iterator[Check]:
        settings, figures = self._settings, Figures()
        figures.add("broken_cases", len(self.outcome.broken))
        if self._is_standard and settings.max_broken_cases is None:
            yield from figures.check({"max_broken_cases": 0}, "requirement", implicit=True)
        if self._is_standard:
            yield from self._significant_drops()
        has_scores = self.outcome.scores_compare and not self._record.contract.labels
        if has_scores:
            self._add_scores(figures)
            yield from evaluator_checks(figures, settings)
        yield from figures.check(_own(settings, has_scores), "requirement")
        yield from figures.check(_own(settings.warnings, has_scores), "warning")
        if gates := diff_gates(settings):
            void = {"max_score_drop"} if not has_scores else set()
            checks = diff.diff(self._as_run(), diff.Run(self._record), gates).checks
            yield from (check for check in checks if check.gate not in void and not check.implicit)

    def _significant_drops(self) -> Iterator[Check]:
        tests, tolerance = self.outcome.tests, self._settings.tolerance
        significant = holm({name: test.p_drop for name, test in tests.items()}, self._settings.alpha)
        for name, test in tests.items():
            figures = Figures("" if name == "pass_rate" else f"{name}.")
            figures.add("significant_drop", max(0.0, -test.change) if name in significant else 0.0)
            yield from figures.check({"max_significant_drop": tolerance}, "requirement", implicit=True)

    def _add_scores(self, figures: Figures) -> None:
        now = self._record.results if self._settings.include_new_cases else [case for _, case in self._paired]
        before = [Scored(was.score, was.scores, case.weight) for was, case in self._paired]
        add_score_drops(figures, before, [Scored(case.mean_score, case.scores, case.weight) for case in now])
        self.outcome.suite_delta = 0.0 - (figures.values["relative_score_drop"] or 0.0)

    def _as_run(self) -> diff.Run:
        """The baseline's first answers, as the run that they would make."""
        results = [_as_result(was, case, self._record) for was, case in self._paired]
        absent = len(self.outcome.removed) + len(self.outcome.edited)
        return diff.Run(msgspec.structs.replace(self._record, results=results), n_absent=absent)


def _own(gates: RegressionGates, has_scores: bool) -> dict[str, float]:
    wanted = _OWN_GATES if has_scores else ["max_broken_cases"]
    return {gate: limit for gate, limit in gates.limits().items() if gate in wanted}


def _as_result(was: Standing, case: CaseResult, record: RunRecord) -> CaseResult:
    if was.answer is None:
        count = was.repeats or 1
        passes = round((was.first or 0) * count)
        trials = [_as_text_trial(was, passed=repeat < passes) for repeat in range(count)]
    else:
        answers = was.answer if isinstance(was.answer, list) else [was.answer]
        trials = [_as_decision_trial(answer, was, case, record.contract) for answer in answers]
    return msgspec.structs.replace(case, **msgspec.structs.asdict(worst(trials)), repeats=trials, retests=())


def _as_text_trial(was: Standing, *, passed: bool) -> Trial:
    trial = Trial(output=None, result=None, error=None, score=was.score, latency_ms=was.latency_ms)
    trial.verdict = None if was.first is None else "passed" if passed else "failed"
    return trial


def _as_decision_trial(
    answer: dict[str, float] | str, was: Standing, case: CaseResult, contract: ContractInfo
) -> Trial:
    result = contract.result_of(case.case_id, answer, was.latency_ms or 0.0)
    return Trial(verdict=decision_verdict(result, case.expected), output=result.selected, result=result, error=None)
