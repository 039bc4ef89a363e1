"""From a record's stored answers and limits to its metrics, checks and status."""

import msgspec

from driftgate.contracts.contract import Contract
from driftgate.errors import DriftgateError
from driftgate.runs.checks import Check, Figures, worst_status
from driftgate.runs.metrics import Measurement
from driftgate.runs.record import ContractInfo, Failure, RunRecord, now, stored_gates
from driftgate.runs.results import CaseResult

_QUALITY_GATES = ("min_pass_rate", "min_score", "max_failed_cases")


def gate(record: RunRecord) -> RunRecord:
    """A copy of the record with everything that follows from its answers worked out afresh."""
    results = record.results
    measured = Measurement(results, record.contract.type, record.contract.labels, record.evaluation)
    figures = Figures(measured.values, measured.intervals)
    checks = [
        *figures.check(record.requirements, "requirement"),
        *figures.check(_implicit_limits(record), "requirement", implicit=True),
        *figures.check(record.warnings, "warning"),
    ]
    n_labeled = len([case for case in results if case.expected is not None])
    gated = msgspec.structs.replace(
        record,
        dataset=msgspec.structs.replace(record.dataset, n_cases=len(results), n_labeled=n_labeled),
        metrics=measured.metrics,
        intervals=measured.intervals,
        checks=checks,
        failures=[_failure(case) for case in results if case.verdict in ("failed", "errored")],
    )
    gated.conclude(worst_status(checks))
    gated.notices = _notices(gated, checks)
    return gated


def regate(record: RunRecord, contract: Contract) -> RunRecord:
    """The stored answers under another contract's settings and gates."""
    info, terms = ContractInfo.of(contract), contract.terms
    require_same_question(record.contract, info, f"the report and {info.path or 'the contract'}")
    if info.evaluators_hash != record.contract.evaluators_hash:
        raise DriftgateError("the contract's evaluators differ from those of the report; run `test` again")
    return gate(
        msgspec.structs.replace(
            record,
            created_at=now(),
            contract=info,
            # The answers were accepted and asked for under the old values of these two.
            evaluation=msgspec.structs.replace(
                terms.evaluation,
                probability_tolerance=max(
                    record.evaluation.probability_tolerance, terms.evaluation.probability_tolerance
                ),
                repeats=record.evaluation.repeats,
            ),
            requirements=stored_gates(terms.requirements, terms.kind),
            warnings=stored_gates(terms.warnings, terms.kind),
        )
    )


def require_same_question(first: ContractInfo, second: ContractInfo, which: str) -> None:
    for field in ("name", "type", "labels"):
        if (one := getattr(first, field)) != (other := getattr(second, field)):
            raise DriftgateError(
                f"{which} are about different things: the {field} is {one!r} in one and {other!r} in the other"
            )


def _implicit_limits(record: RunRecord) -> dict[str, float]:
    limits: dict[str, float] = {}
    if record.contract.type == "text" and all(record.requirements.get(key) is None for key in _QUALITY_GATES):
        limits["max_failed_cases"] = 0
    if record.requirements.get("max_error_rate") is None:
        limits["max_error_rate"] = 0
    if any(case.critical for case in record.results):
        limits["max_critical_failures"] = 0
    return limits


def _failure(case: CaseResult) -> Failure:
    selected, confidence = (case.result.selected, case.result.confidence) if case.result else (None, None)
    kind, error = ("error", str(case.error)) if case.error else ("mismatch", None)
    return Failure(case.case_id, kind, case.input, case.expected, selected, confidence, error)  # type: ignore[arg-type]


def _notices(record: RunRecord, checks: list[Check]) -> list[str]:
    notices = []
    metrics = record.metrics
    operational = ("error_rate", "latency_p95_ms")
    if all(check.metric in operational or check.level == "warning" for check in checks):
        notices.append("No requirement looks at the answers, so wrong ones pass. Set requirements.min_accuracy.")
    if metrics.classification and metrics.counts.errored and metrics.pass_rate is not None:
        notices.append(f"With errors counted as wrong, accuracy is {metrics.pass_rate:.3f}.")
    if any(check.implicit and check.gate == "max_error_rate" and check.status == "fail" for check in checks):
        notices.append("Any error fails a run unless requirements.max_error_rate allows some.")
    if metrics.counts.unstable:
        notices.append(f"{metrics.counts.unstable} of the cases got different verdicts on different repeats.")
    for check in checks:
        if check.interval and not check.implicit and max(0, check.interval[0]) < check.threshold < check.interval[1]:
            low, high = check.interval
            notices.append(
                f"{check.gate} could go either way: with {check.n} cases the true {check.metric} may be anywhere "
                f"from {low:.2f} to {high:.2f}. More cases would settle it."
            )
    return notices
