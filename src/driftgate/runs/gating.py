"""From a record's stored answers and limits to its metrics, checks and status."""

from collections.abc import Iterator

import msgspec

from driftgate.contracts.contract import Contract
from driftgate.contracts.gates import EVERY_LABEL, Gates
from driftgate.errors import DriftgateError
from driftgate.runs.checks import Check, Level, close_calls, worst_status
from driftgate.runs.metrics import Measurement
from driftgate.runs.property_gates import PropertyVerdict, rejudged
from driftgate.runs.record import ContractInfo, Failure, RunRecord, now, require_same_question
from driftgate.runs.results import CaseResult
from driftgate.runs.segments import partition


def gate(record: RunRecord, measured: Measurement | None = None) -> RunRecord:
    """A copy of the record with everything that follows from its answers worked out afresh."""
    results = record.results
    measured = measured or Measurement(results, record.question)
    measured.add("duration_ms", record.provenance.duration_ms)
    n_labeled = len([case for case in results if case.expected is not None])
    gated = msgspec.structs.replace(
        record,
        dataset=msgspec.structs.replace(record.dataset, n_cases=len(results), n_labeled=n_labeled),
        metrics=measured.metrics,
        intervals=measured.intervals,
        checks=[],
        notices=[],
        failures=[_failure(case) for case in results if case.verdict in ("failed", "errored")],
    )
    requirements, warnings = record.requirements, record.warnings
    if shard := record.provenance.shard:
        from driftgate.runs.shards import share_of, unmerged

        requirements, warnings = (share_of(gates, len(results) / shard.all_cases) for gates in (requirements, warnings))
        gated.checks.append(unmerged(shard))
    if record.mode != "fuzz":
        gated.checks += _checks(gated, measured, requirements, "requirement")
        gated.checks += measured.check(_implicit_limits(record), "requirement", implicit=True)
        gated.checks += _checks(gated, measured, warnings, "warning")
        gated.notices += _notices(gated)
    if record.regression:
        from driftgate.runs.regression import Verdict

        against = Verdict(gated, record.regression)
        gated.regression = against.outcome
        gated.checks += against.checks
    if record.properties:
        verdict = PropertyVerdict(record.properties, results, on_bound=measured.on_bound)
        gated.properties = msgspec.structs.replace(record.properties, summaries=verdict.summaries)
        gated.checks += verdict.checks
        gated.notices += verdict.notices
        if gated.metrics.cost_usd and (changed := len(record.properties.pairs)):
            gated.notices.append(f"The cost leaves out the {changed:,} changed requests; --max-cost counts those too.")
    gated.notices += close_calls(gated.checks)
    gated.conclude(worst_status(gated.checks))
    return gated


def regate(record: RunRecord, contract: Contract) -> RunRecord:
    """The stored answers under another contract's settings and gates."""
    info, terms = ContractInfo.of(contract), contract.terms
    require_same_question(record.contract, info, f"the report and {info.path or 'the contract'}")
    if info.evaluators_hash != record.contract.evaluators_hash:
        raise DriftgateError("the contract's evaluators differ from those of the report; run `test` again")
    if record.mode == "fuzz" and not terms.properties.enabled():
        raise DriftgateError("the contract enables no property, so nothing would be checked")
    # The answers were accepted and asked for under the old values of these two.
    tolerance = max(record.evaluation.probability_tolerance, terms.evaluation.probability_tolerance)
    return gate(
        msgspec.structs.replace(
            record,
            created_at=now(),
            contract=info,
            evaluation=msgspec.structs.replace(
                terms.evaluation, probability_tolerance=tolerance, repeats=record.evaluation.repeats
            ),
            requirements=terms.requirements,
            warnings=terms.warnings,
            policy=terms.policy,
            regression=record.regression and msgspec.structs.replace(record.regression, settings=terms.regression),
            properties=record.properties and rejudged(record.properties, terms.properties, record.results),
        )
    )


def _checks(record: RunRecord, measured: Measurement, gates: Gates, level: Level) -> Iterator[Check]:
    yield from measured.check(gates.limits(), level)
    if gates.per_label:
        for label in record.contract.labels:
            limits = [gates.per_label[key].limits() for key in (EVERY_LABEL, label) if key in gates.per_label]
            yield from measured.of_label(label).check(
                {gate: limit for some in limits for gate, limit in some.items()}, level
            )
    for name, own in gates.per_evaluator.items():
        yield from measured.of_evaluator(name).check(own.limits(), level)
    if segments := gates.per_segment:
        for key in segments.by:
            groups = partition(((case.metadata, case) for case in record.results), key)
            large = {value: members for value, members in groups.items() if len(members) >= segments.min_segment_size}
            if len(large) < len(groups):
                record.notices.append(
                    f"{len(groups) - len(large)} of {len(groups)} segments by {key} are too small to gate."
                )
            # With no segment to look at, the gates are unmeasured rather than absent.
            for value, members in (large or {"(none)": []}).items():
                yield from Measurement(members, record.question, f"segment[{key}={value}].").check(
                    segments.limits(), level
                )


def _implicit_limits(record: RunRecord) -> dict[str, float]:
    limits: dict[str, float] = {}
    if record.contract.type == "text" and not record.regression and not record.requirements.sets_the_bar:
        limits["max_failed_cases"] = 0
    if record.requirements.max_error_rate is None:
        limits["max_error_rate"] = 0
    if any(case.critical for case in record.results):
        limits["max_critical_failures"] = 0
    return limits


def _failure(case: CaseResult) -> Failure:
    selected, confidence = (case.result.selected, case.result.confidence) if case.result else (None, None)
    error = str(case.error) if case.error else None
    return Failure(
        case.case_id, "error" if error else "mismatch", case.input, case.expected, selected, confidence, error
    )


def _run_sets_a_bar(record: RunRecord) -> bool:
    """A decision's own regression gates replace the default bar, even while they have nothing to compare with."""
    if not (outcome := record.regression):
        return False
    from driftgate.runs.regression import has_own_verdict

    is_compared = any(case.before for case in record.results)
    return is_compared or not has_own_verdict(outcome.settings, is_decision=True)


def _notices(record: RunRecord) -> Iterator[str]:
    metrics = record.metrics
    if metrics.classification and not record.requirements.looks_at_answers and not _run_sets_a_bar(record):
        yield "No requirement looks at the answers, so wrong ones pass. Set requirements.min_accuracy."
    if metrics.classification and metrics.counts.errored and metrics.pass_rate is not None:
        yield f"With errors counted as wrong, accuracy is {metrics.pass_rate:.3f}."
    if metrics.counts.errored and record.requirements.max_error_rate is None:
        yield "Any error fails a run unless requirements.max_error_rate allows some."
    for name, found in metrics.evaluators.items():
        if found.n_skipped:
            yield f"{name} did not apply to {found.n_skipped:,} of {found.n:,} answers, and was skipped for those."
    if metrics.counts.unstable:
        yield f"{metrics.counts.unstable} of the cases got different verdicts on different repeats."
    floor = metrics.calibration and metrics.calibration.noise_floor
    if floor and any(
        gates.max_ece is not None and gates.max_ece < floor for gates in (record.requirements, record.warnings)
    ):
        yield f"With so few cases, even a perfectly calibrated model shows an ECE of about {floor:.3f}, above max_ece."
