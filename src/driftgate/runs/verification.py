"""Reading a stored record, and refusing one whose figures do not follow from its answers."""

import math
from collections.abc import Iterator
from typing import Any

import msgspec

from driftgate.contracts.distributions import check_distribution, select
from driftgate.errors import InvalidResponse
from driftgate.files.json_text import preview
from driftgate.runs.checks import Check, worst_status
from driftgate.runs.gating import gate
from driftgate.runs.metrics import Measurement
from driftgate.runs.pairs import ORIGINAL_ERROR, Example, PropertyRun
from driftgate.runs.property_gates import rejudged
from driftgate.runs.record import Document, RunRecord
from driftgate.runs.results import CaseResult, DecisionResult, Trial, decision_verdict, text_outcome, worst

# A check's wording and interval are free.
_UNCOMPARED = {"message", "implicit", "n", "interval"}
# Figures that a report from DecGuard, or from an earlier release, may lack.
_ADDED = {"passed", "failed", "unstable", "pass_rate", "usage", "confusion", "noise_floor", "routes"}
_ADDED |= {"cost_usd", "judge_usage", "label_mix", "label_tv_distance"}


class Inconsistent(ValueError):
    pass


def verified(record: RunRecord) -> tuple[RunRecord, Measurement]:
    """The record with its derived parts worked out again; `Inconsistent` if the stored ones differ."""
    if not record.results or len({case.case_id for case in record.results}) < len(record.results):
        raise Inconsistent("it has no results, or two with one id")
    answers = _Answers(record)
    for case in record.results:
        try:
            answers.verify_case(case)
        except (Inconsistent, InvalidResponse) as error:
            raise Inconsistent(f"case '{case.case_id}': {error}") from error
    if (record.mode == "test") != (record.properties is None):
        raise Inconsistent(f"`properties` does not fit the mode '{record.mode}'")
    measured = Measurement(record.results, record.question)
    run = record.properties and _verified_pairs(record.properties, record, answers)
    derived = gate(msgspec.structs.replace(record, properties=run), measured)
    if record.properties and derived.properties:
        require_same(record.properties, derived.properties, ["summaries"])
    return settled(record, derived, ["dataset", "metrics", "failures", "regression"]), measured


def settled(stored: Document, derived: Document, parts: list[str]) -> Document:
    """The derived document, once these parts of it and its checks are found to be as stored."""
    require_same(stored, derived, parts)
    # DecGuard fails a value that misses its limit by a rounding error. Such a file is sound, and gets our verdict.
    checks: list[Check] = getattr(stored, "checks")  # noqa: B009
    for check, ours in zip(checks, getattr(derived, "checks"), strict=False):  # noqa: B009
        if stored.format_version is None and check.value != check.threshold and _close(check.value, check.threshold):
            check.status = ours.status
            stored.conclude(worst_status(checks))
    require_same(stored, derived, ["checks", "status", "exit_code"])
    derived.notices = list(dict.fromkeys(stored.notices + derived.notices))
    return derived


def require_same(stored: Any, derived: Any, parts: list[str]) -> None:
    for part in parts:
        for difference in _differences(getattr(stored, part), getattr(derived, part), part):
            raise Inconsistent(difference)


def _verified_pairs(run: PropertyRun, record: RunRecord, answers: "_Answers") -> PropertyRun:
    errored = {case.case_id: bool(case.error) for case in record.results}
    enabled = run.config.enabled()
    if len({pair.id for pair in run.pairs}) < len(run.pairs) or any(
        skip.case_id not in errored for skip in run.skipped
    ):
        raise Inconsistent("two pairs have one id, or a skipped case is unknown")
    for pair in run.pairs:
        try:
            if (
                pair.id != f"{pair.property}/{pair.case_id}/{pair.sample}"
                or pair.property not in enabled
                or pair.case_id not in errored
            ):
                raise Inconsistent("its id, property and case do not fit")
            if (pair.outcome is None) == (pair.error is None) or (errored[pair.case_id] and not pair.error):
                raise Inconsistent("it must have an answer or an error, and an error if its case has one")
            if pair.error and pair.error.kind == ORIGINAL_ERROR and not errored[pair.case_id]:
                raise Inconsistent("its case did not error")
            for example in filter(None, (pair, pair.reduced, pair.shrunk)):
                if example.result:
                    answers.verify_result(example.result, pair.id)
                elif example.answer:
                    _verify_text(example.answer)
        except (Inconsistent, InvalidResponse) as error:
            raise Inconsistent(f"pair '{pair.id}': {error}") from error
    derived = rejudged(run, run.config, record.results)
    for stored, ours in zip(run.pairs, derived.pairs, strict=True):
        for part in ("reduced", "shrunk", None):
            one, other = (getattr(pair, part) if part else pair for pair in (stored, ours))
            if one and not (other and _agree(one, other)):
                raise Inconsistent(f"pair '{stored.id}': its comparison and violations do not follow from its answers")
    return derived


def _agree(stored: Example, derived: Example) -> bool:
    same_comparison = not any(_differences(stored.comparison, derived.comparison, ""))
    return same_comparison and len(stored.violations) == len(derived.violations)


class _Answers:
    """Checks each stored answer against the record around it."""

    def __init__(self, record: RunRecord) -> None:
        contract, backend = record.contract, record.backend
        self._is_ours = record.format_version is not None
        self._labels = contract.labels
        self._known = {None, *contract.labels}
        self._tolerance = record.evaluation.probability_tolerance
        self._source = (contract.name, contract.type, contract.labels, backend.name, backend.provider)

    def verify_case(self, case: CaseResult) -> None:
        if self._labels and (isinstance(case.expected, dict | list) or case.expected not in self._known):
            raise Inconsistent("`expected` is not a label")
        for trial in (case, *case.repeats, *case.retests) if case.repeats or case.retests else (case,):
            if not self._labels:
                _verify_text(trial)
                continue
            if ((result := trial.result) is None) == (trial.error is None):
                raise Inconsistent("it must have a result or an error")
            if result:
                self.verify_result(result, case.case_id)
            verdict = decision_verdict(result, case.expected)
            if self._is_ours and trial.verdict != verdict:
                raise Inconsistent("its verdict does not follow from its answer")
            trial.verdict = verdict
            trial.output = result.selected if result else None
        if case.repeats and worst(case.repeats).verdict != case.verdict:
            raise Inconsistent("its verdict does not follow from its repeats")

    def verify_result(self, result: DecisionResult, case_id: str) -> None:
        source = (result.decision, result.decision_type, result.labels, result.backend, result.provider)
        if source != self._source or result.case_id != case_id:
            raise Inconsistent("its result belongs to another case, decision or backend")
        # One copy of each serves all results, which saves a third of the memory.
        result.decision, result.decision_type, result.labels, result.backend, result.provider = self._source
        if result.probabilities is None:
            if result.selected not in self._known or result.confidence is not None:
                raise Inconsistent("`selected` is not a label")
            return
        odds = result.probabilities = check_distribution(result.probabilities, self._labels, self._tolerance)
        selected = select(odds)
        if result.selected != selected or not (
            result.confidence == odds[selected] or _close(result.confidence, odds[selected])
        ):
            raise Inconsistent("`selected` and `confidence` do not follow from its probabilities")
        result.case_id, result.selected, result.confidence = case_id, selected, odds[selected]


def _verify_text(trial: Trial) -> None:
    # A conversation that broke off has the evaluations of its earlier turns.
    verdict, score = ("errored", None) if trial.error and trial.turns else text_outcome(trial.evaluations)
    if verdict != trial.verdict or (verdict == "errored") != bool(trial.error) or not _close(score, trial.score):
        raise Inconsistent("its verdict and score do not follow from its evaluations")


def _close(stored: Any, derived: Any) -> bool:
    if stored == derived:
        return True
    return (
        type(stored) in (int, float) and type(derived) in (int, float) and math.isclose(stored, derived, abs_tol=1e-9)
    )


def _differences(stored: Any, derived: Any, path: str) -> Iterator[str]:
    if stored == derived:
        return
    if isinstance(stored, msgspec.Struct) and type(stored) is type(derived):
        for name in stored.__struct_fields__:
            is_absent = name in _ADDED and not getattr(stored, name)
            if not is_absent and not (isinstance(stored, Check) and name in _UNCOMPARED):
                yield from _differences(getattr(stored, name), getattr(derived, name), f"{path}.{name}")
    elif isinstance(stored, dict) and isinstance(derived, dict) and stored.keys() == derived.keys():
        for key, item in stored.items():
            yield from _differences(item, derived[key], f"{path}.{key}")
    elif isinstance(stored, list) and isinstance(derived, list) and len(stored) == len(derived):
        for index, (left, right) in enumerate(zip(stored, derived, strict=True)):
            yield from _differences(left, right, f"{path}.{index}")
    elif not _close(stored, derived):
        yield f"{path} is {preview(stored)}, but its answers give {preview(derived)}"
