"""Comparing two runs of one contract, and applying the `regression` gates."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

import msgspec

from driftgate.contracts.contract import EvaluationSettings
from driftgate.contracts.gates import Regression
from driftgate.errors import DriftgateError, first_few
from driftgate.runs.checks import Figures, close_calls, worst_status
from driftgate.runs.diff_intervals import Matched, change_interval
from driftgate.runs.diff_record import Change, Diff, DiffCounts, MetricChange, Segment, Shift, Side
from driftgate.runs.metrics import Measurement
from driftgate.runs.paired import paired_test
from driftgate.runs.pairing import pair_cases
from driftgate.runs.record import RunRecord, require_same_question, stamp
from driftgate.runs.results import CaseResult
from driftgate.runs.score_drops import Scored, add_score_drops, evaluator_checks
from driftgate.runs.segments import MISSING, partition
from driftgate.stats.distances import jensen_shannon, total_variation
from driftgate.stats.intervals import of_mean
from driftgate.stats.summaries import mean, ratio

# Each compared metric, the figure that gates its worsening, and whether higher is better.
_METRICS = {
    "accuracy": ("accuracy_drop", True),
    "macro_f1": ("macro_f1_drop", True),
    "ordinal_mae": ("ordinal_mae_increase", False),
    "ece": ("ece_increase", False),
    "brier": ("brier_increase", False),
    "nll": ("nll_increase", False),
    "coverage": ("coverage_drop", True),
    "error_rate": ("error_rate_increase", False),
    "latency_p50_ms": ("latency_p50_increase_ms", False),
    "latency_p95_ms": ("latency_p95_increase_ms", False),
    "pass_rate": ("pass_rate_drop", True),
    "score": ("score_drop", True),
}


class Run(msgspec.Struct):
    """One side of a diff. `measured` saves measuring all of its cases again."""

    record: RunRecord
    path: str | None = None
    measured: Measurement | None = None
    # Cases that it once had and that are not in the record.
    n_absent: int = 0

    def side(self) -> Side:
        record = self.record
        return Side(
            self.path,
            record.created_at,
            record.mode,
            record.contract.hash,
            record.dataset,
            record.backend,
            record.run_id,
        )

    def measure(self, cases: Sequence[CaseResult], settings: EvaluationSettings) -> Measurement:
        if self.measured and len(cases) == len(self.record.results) and settings == self.record.evaluation:
            return self.measured
        return Measurement(cases, msgspec.structs.replace(self.record.question, settings=settings))


def diff(baseline: Run, candidate: Run, gates: Regression, settings: EvaluationSettings | None = None) -> Diff:
    old, new = baseline.record, candidate.record
    require_same_question(old.contract, new.contract, "the two reports")
    settings = settings or new.evaluation
    matched = pair_cases(old.results, new.results)
    compared = [pair for pair in matched if not pair[0].error and not pair[1].error]
    if not compared:
        cause = "no case was answered in both" if matched else "the reports have no case in common"
        raise DriftgateError(f"nothing can be compared: {cause}")
    figures = Figures(on_bound=settings.gate_on == "bound")
    earlier, later = [was for was, _ in matched], [now for _, now in matched]
    before, after = baseline.measure(earlier, settings), candidate.measure(later, settings)
    different = [(was, now) for was, now in matched if was.verdict != now.verdict or was.output != now.output]
    changes = [_change(was, now) for was, now in different if was.choice != now.choice]
    judged = [
        (was, now)
        for was, now in matched
        if (was.expected is not None and now.expected is not None) or not new.contract.labels
    ]
    flipped = {change.case_id for change in changes if change.kind == "flip"}
    found = Diff(
        contract=new.contract,
        baseline=baseline.side(),
        candidate=candidate.side(),
        same_dataset=old.dataset.hash == new.dataset.hash,
        evaluation=settings,
        counts=(counts := _counts(old, new, matched, len(compared), changes)),
        shift=_shift(compared, counts.answer_flips, figures),
        metrics=_metrics(before, after, matched, settings, figures),
        paired_test=paired_test(
            [(was.pass_share, now.pass_share) for was, now in judged], gates.alpha, gates.tolerance
        ),
        segments=[
            segment for key in gates.segment_by for segment in _segments(matched, flipped, key, gates.min_segment_size)
        ],
        checks=[],
        changes=changes,
        added=_unmatched(new.results, later),
        removed=_unmatched(old.results, earlier),
        edited=[now.case_id for was, now in matched if was.input != now.input or was.expected != now.expected],
    )
    counts.baseline_cases += baseline.n_absent
    if not new.contract.labels:
        was_scored, now_scored = ([Scored(c.mean_score, c.scores, c.weight) for c in side] for side in (earlier, later))
        add_score_drops(figures, was_scored, now_scored)
    _apply_gates(found, gates, figures)
    if old.contract.evaluators_hash != new.contract.evaluators_hash:
        found.notices.append("The two runs were judged by different evaluators, so a change may be the evaluators'.")
    return stamp(found)


def _unmatched(cases: list[CaseResult], matched: list[CaseResult]) -> list[str]:
    if len(cases) == len(matched):
        return []
    ids = {case.case_id for case in matched}
    return [case.case_id for case in cases if case.case_id not in ids]


def _apply_gates(found: Diff, gates: Regression, figures: Figures) -> None:
    counts, required = found.counts, gates.limits()
    drops = [segment.accuracy_drop for segment in found.segments if segment.gated and segment.accuracy_drop is not None]
    figures.add("segment_accuracy_drop", max(drops, default=None))
    lost = [c for c in found.changes if c.kind == "newly_errored" and c.baseline_selected == "passed"]
    figures.add("broken_cases", counts.newly_wrong + (0 if found.contract.labels else len(lost)))
    figures.add("newly_errored", counts.newly_errored)
    figures.add("matched_share", counts.matched / counts.baseline_cases)
    implicit = {} if "max_error_rate_increase" in required else {"max_error_rate_increase": 0}
    if not gates.looks_at_answers and not found.contract.labels:
        implicit["max_broken_cases"] = 0
    found.checks = [
        *figures.check(required, "requirement"),
        *figures.check(implicit, "requirement", implicit=True),
        *figures.check(gates.warnings.limits(), "warning"),
        *evaluator_checks(figures, gates),
    ]
    found.intervals = figures.intervals
    found.conclude(worst_status(found.checks))
    found.notices = [*_notices(found, gates), *close_calls(found.checks)]


def _change(was: CaseResult, now: CaseResult) -> Change:
    old, new = was.result, now.result
    distance = None
    if old and new and old.probabilities and new.probabilities:
        distance = total_variation(old.probabilities.values(), new.probabilities.values())
    return Change(
        now.case_id,
        "newly_errored" if now.error else "recovered" if was.error else "flip",
        now.input,
        now.expected,
        was.choice,
        now.choice,
        old.confidence if old and new else None,
        new.confidence if new else None,
        distance,
        str(now.error) if now.error else None,
        was.output,
        now.output,
    )


def _counts(old: RunRecord, new: RunRecord, matched: Matched, compared: int, changes: list[Change]) -> DiffCounts:
    kinds = Counter([change.kind for change in changes])
    flips = [
        (change, change.expected if new.contract.labels else "passed") for change in changes if change.kind == "flip"
    ]
    return DiffCounts(
        baseline_cases=len(old.results),
        candidate_cases=len(new.results),
        matched=len(matched),
        only_in_baseline=len(old.results) - len(matched),
        only_in_candidate=len(new.results) - len(matched),
        compared=compared,
        answer_flips=len(flips),
        newly_wrong=sum(change.baseline_selected == right for change, right in flips),
        newly_correct=sum(change.candidate_selected == right for change, right in flips),
        newly_errored=kinds["newly_errored"],
        recovered=kinds["recovered"],
        still_errored=len(matched) - compared - kinds["newly_errored"] - kinds["recovered"],
    )


def _shift(compared: Matched, flips: int, figures: Figures) -> Shift:
    tv, js, deltas = [], [], []
    for was, now in compared:
        if (old := was.result) and (new := now.result) and (p := old.probabilities) and (q := new.probabilities):
            is_same = p == q
            tv.append(0.0 if is_same else total_variation(p.values(), q.values()))
            js.append(0.0 if is_same else jensen_shannon(p.values(), q.values()))
            deltas.append(q[new.selected] - p[old.selected])
    sizes = list(map(abs, deltas))
    return Shift(
        answer_flip_rate=figures.add_rate("answer_flip_rate", flips / len(compared), len(compared)),
        mean_tv_distance=figures.add("mean_tv_distance", mean(tv), partial(of_mean, tv, len(tv), 0)),
        max_tv_distance=max(tv, default=None),
        mean_js_divergence=mean(js),
        mean_confidence_delta=mean(deltas),
        mean_abs_confidence_delta=figures.add(
            "mean_abs_confidence_delta", mean(sizes), partial(of_mean, sizes, len(sizes), 0)
        ),
        max_abs_confidence_delta=max(sizes, default=None),
    )


def _metrics(
    before: Measurement, after: Measurement, matched: Matched, settings: EvaluationSettings, figures: Figures
) -> dict[str, MetricChange]:
    changes = {}
    for name, (worsening, higher_is_better) in _METRICS.items():
        was, now = before.values.get(name), after.values.get(name)
        delta = None if was is None or now is None else now - was
        changes[name] = MetricChange(was, now, delta)
        sign = -1 if higher_is_better else 1
        interval = partial(change_interval, name, sign, matched, before, after, settings.calibration_bins)
        figures.add(worsening, None if delta is None else sign * delta, interval)
    return changes


def _segments(matched: Matched, flipped: set[str], key: str, least: int) -> Iterator[Segment]:
    outcomes = [(now.metadata, (was.verdict, now.verdict, now.case_id in flipped)) for was, now in matched]
    for value, members in partition(outcomes, key).items():
        before = Counter[str | None]()
        after = Counter[str | None]()
        flips = Counter[bool]()
        for (old, new, is_flip), count in Counter(members).items():
            before[old] += count
            after[new] += count
            flips[is_flip] += count * ("errored" not in (old, new))
        was, now = (ratio(count["passed"], count["passed"] + count["failed"]) for count in (before, after))
        drop = None if was is None or now is None else was - now
        rate = ratio(flips[True], flips.total())
        yield Segment(key, value, len(members), flips.total(), was, now, drop, rate, len(members) >= least)


def _notices(found: Diff, gates: Regression) -> Iterator[str]:
    counts = found.counts
    if found.contract.labels and not gates.looks_at_answers:
        yield "No gate looks at the answers, so worse ones pass. Give --contract with `regression` gates."
    if found.removed:
        yield f"Only {counts.matched:,} of {counts.baseline_cases:,} cases match. Removed: {first_few(found.removed)}."
    if found.added:
        yield f"Added since the baseline, and not compared: {first_few(found.added)}."
    if found.edited:
        yield f"The input or expected answer changed for: {first_few(found.edited)}."
    if counts.newly_errored and counts.recovered:
        yield f"{counts.recovered} recoveries offset {counts.newly_errored} new errors; max_newly_errored sees them."
    for key in gates.segment_by:
        if [segment.value for segment in found.segments if segment.key == key] == [MISSING]:
            yield f"No case has the metadata key '{key}', so it divides nothing."
