"""Reading a stored record, and refusing one whose figures do not follow from its answers."""

import math
from collections.abc import Iterator
from typing import Any

import msgspec

from driftgate.contracts.answers import check_distribution
from driftgate.errors import InvalidResponse
from driftgate.files.json_text import preview
from driftgate.runs.gating import gate
from driftgate.runs.record import RunRecord
from driftgate.runs.results import CaseResult, DecisionResult, Trial, decision_verdict, select, text_outcome, worst

# Wording is free, and DecGuard's reports lack what we added.
_UNCOMPARED = {"message", "implicit", "n", "interval"}
_ADDED = {"passed", "failed", "unstable", "pass_rate", "usage"}


class Inconsistent(ValueError):
    pass


def verified(record: RunRecord) -> RunRecord:
    """The record with its derived parts worked out again; `Inconsistent` if the stored ones differ."""
    if not record.results or len({case.case_id for case in record.results}) < len(record.results):
        raise Inconsistent("it has no results, or two with one id")
    for case in record.results:
        try:
            _verify_case(case, record)
        except (Inconsistent, InvalidResponse) as error:
            raise Inconsistent(f"case '{case.case_id}': {error}") from error
    derived = gate(record)
    skipped = _ADDED if record.format_version is None else set()
    for part in ("dataset", "metrics", "checks", "failures", "status", "exit_code"):
        ignored = skipped | _UNCOMPARED if part == "checks" else skipped
        for difference in differences(getattr(record, part), getattr(derived, part), part, ignored):
            raise Inconsistent(difference)
    derived.notices = list(dict.fromkeys(record.notices + derived.notices))
    return derived


def _verify_case(case: CaseResult, record: RunRecord) -> None:
    is_text = record.contract.type == "text"
    if not is_text and case.expected is not None and case.expected not in record.contract.labels:
        raise Inconsistent("`expected` is not a label")
    for trial in (case, *case.repeats):
        if is_text:
            _verify_text(trial)
            continue
        if (trial.result is None) == (trial.error is None):
            raise Inconsistent("it must have a result or an error")
        if trial.result:
            verify_result(trial.result, case.case_id, record)
        verdict = decision_verdict(trial.result, case.expected)
        if record.format_version is not None and trial.verdict != verdict:
            raise Inconsistent("its verdict does not follow from its answer")
        trial.verdict, trial.output = verdict, trial.result.selected if trial.result else None
    if case.repeats and worst(case.repeats).verdict != case.verdict:
        raise Inconsistent("its verdict does not follow from its repeats")


def _verify_text(trial: Trial) -> None:
    verdict, score = text_outcome(trial.evaluations)
    if verdict != trial.verdict or (verdict == "errored") != bool(trial.error) or not _close(score, trial.score):
        raise Inconsistent("its verdict and score do not follow from its evaluations")


def verify_result(result: DecisionResult, case_id: str, record: RunRecord) -> None:
    contract, backend = record.contract, record.backend
    stated = (result.case_id, result.decision, result.decision_type, result.labels, result.backend, result.provider)
    if stated != (case_id, contract.name, contract.type, contract.labels, backend.name, backend.provider):
        raise Inconsistent("its result belongs to another case, decision or backend")
    # One list serves all results, which saves much memory.
    result.labels = contract.labels
    if result.probabilities is None:
        if result.selected not in contract.labels or result.confidence is not None:
            raise Inconsistent("`selected` is not a label")
        return
    ordered = check_distribution(result.probabilities, contract.labels, record.evaluation.probability_tolerance)
    result.probabilities = ordered
    if result.selected != select(ordered) or not _close(result.confidence, ordered[result.selected]):
        raise Inconsistent("`selected` and `confidence` do not follow from its probabilities")


def _close(stored: Any, derived: Any) -> bool:
    if stored == derived:
        return True
    return (
        type(stored) in (int, float) and type(derived) in (int, float) and math.isclose(stored, derived, abs_tol=1e-9)
    )


def differences(stored: Any, derived: Any, path: str, ignored: set[str]) -> Iterator[str]:
    if stored == derived:
        return
    if isinstance(stored, msgspec.Struct) and type(stored) is type(derived):
        for name in stored.__struct_fields__:
            if name not in ignored:
                yield from differences(getattr(stored, name), getattr(derived, name), f"{path}.{name}", ignored)
    elif isinstance(stored, dict) and isinstance(derived, dict) and stored.keys() == derived.keys():
        for key, item in stored.items():
            yield from differences(item, derived[key], f"{path}.{key}", ignored)
    elif isinstance(stored, list) and isinstance(derived, list) and len(stored) == len(derived):
        for index, (left, right) in enumerate(zip(stored, derived, strict=True)):
            yield from differences(left, right, f"{path}.{index}", ignored)
    elif not _close(stored, derived):
        yield f"{path} is {preview(stored)}, but its answers give {preview(derived)}"
