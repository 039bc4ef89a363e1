"""A baseline: what is kept of each case, how it is made from a run, and how it moves on."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from driftgate.contracts.gates import Regression
from driftgate.files.json_text import as_text, encode
from driftgate.runs.pairing import pair_cases
from driftgate.runs.record import RunRecord
from driftgate.runs.results import CaseResult, Standing

BASELINE_VERSION = 1
REGTRACE = "regtrace"
_LATENCY_GATE = "max_latency_p95_increase_ms"


def digest(value: Any) -> str:
    """The same for `42` and `"42"`, for any key order, and for a file checked out with other line ends."""
    text = (
        encode(value, sort_keys=True).decode().replace("\\r\\n", "\\n")
        if isinstance(value, dict | list)
        else as_text(value)
    )
    return hashlib.sha256(text.replace("\r\n", "\n").encode()).hexdigest()[:12]


def identify(case_id: str, given: Any, expected: Any) -> Standing:
    return Standing(case_id, digest(given), digest(expected))


class Pairing(NamedTuple):
    """`earlier` has the baseline's entry by the id that each case has now."""

    earlier: dict[str, Standing]
    added: list[str]
    removed: list[str]
    edited: list[str]


class Baseline(msgspec.Struct, forbid_unknown_fields=True):
    baseline_version: int
    contract: str
    run_id: str | None
    # The judges whose scores these are.
    judges: list[str]
    cases: list[Standing]
    # Why each case was taken out, by its id.
    removed: dict[str, str] = {}

    def chunks(self) -> Iterator[bytes]:
        """One case to a line, so that a change reads well in a review."""
        head = {key: value for key, value in msgspec.structs.asdict(self).items() if key not in ("cases", "removed")}
        lines = [f'  "{key}": {as_text([value])[1:-1]},\n' for key, value in head.items()]
        if removed := ",\n".join(f"    {as_text({key: why})[1:-1]}" for key, why in self.removed.items()):
            lines.append(f'  "removed": {{\n{removed}\n  }},\n')
        cases = ",\n".join(f"    {as_text(case)}" for case in self.cases)
        yield f'{{\n{"".join(lines)}  "cases": [\n{cases}\n  ]\n}}\n'.encode()

    def pair(self, now: Sequence[Standing]) -> Pairing:
        pairs = pair_cases(self.cases, now)
        # Regtrace's records do not say what was expected.
        same = {
            new.case_id: old for old, new in pairs if old.input == new.input and old.expected in (None, new.expected)
        }
        old_ids, new_ids = {old.case_id for old, _ in pairs}, {new.case_id for _, new in pairs}
        return Pairing(
            earlier=same,
            added=[case.case_id for case in now if case.case_id not in new_ids],
            removed=[case.case_id for case in self.cases if case.case_id not in old_ids],
            edited=[new.case_id for _, new in pairs if new.case_id not in same],
        )


def _compared(settings: Regression) -> set[str]:
    """The gates that need a decision's whole answers."""
    return {*settings.limits(), *settings.warnings.limits()} - {"max_broken_cases"}


def keeps_enough(cases: Iterable[Standing], settings: Regression, labels: Sequence[str]) -> bool:
    """Whether a decision's baseline holds all that these gates compare. A first answer that errored holds nothing."""
    gates, known = _compared(settings), set(labels)

    def is_enough(case: Standing) -> bool:
        if (answer := case.answer[0] if isinstance(case.answer, list) else case.answer) is None:
            return case.first is None and case.passed is not None
        is_timed = case.latency_ms is not None or _LATENCY_GATE not in gates
        return is_timed and known.issuperset(answer if isinstance(answer, dict) else [answer])

    return not gates or all(map(is_enough, cases))


def keeps_latency(cases: Iterable[Standing], settings: Regression) -> bool:
    """All that a text contract's baseline may lack."""
    return _LATENCY_GATE not in _compared(settings) or any(case.latency_ms is not None for case in cases)


def _standing_of(case: CaseResult, gates: set[str], *, knows_expected: bool) -> Standing:
    standing = identify(case.case_id, case.input, case.expected)
    standing.expected = standing.expected if knows_expected else None
    if case.verdict:
        standing.passed = case.ever_passed
    if outcomes := case.outcomes:
        standing.first = round(sum(outcomes) / len(outcomes), 9)
        standing.repeats = len(outcomes) if len(outcomes) > 1 else None
    if not (answered := [trial for trial in case.trials if not trial.error]):
        return standing
    standing.score = None if (score := case.mean_score) is None else round(score, 4)
    first = answered[0]
    if first.evaluations:
        standing.scores = dict(sorted(case.scores.items()))
    if first.result and gates:
        answers = [trial.result.probabilities or trial.result.selected for trial in answered if trial.result]
        standing.answer = answers if case.repeats else answers[0]
    if _LATENCY_GATE in gates:
        standing.latency_ms = first.result.latency_ms if first.result else first.latency_ms
    return standing


def judges_of(record: RunRecord) -> list[str]:
    return [REGTRACE] if record.backend.provider == REGTRACE else list(record.provenance.judges)


def baseline_of(record: RunRecord, settings: Regression) -> Baseline:
    """A case that only ever errored is left out: nothing is known of it."""
    knows_expected = record.backend.provider != REGTRACE
    gates = _compared(settings)
    cases = [
        _standing_of(case, gates, knows_expected=knows_expected)
        for case in record.results
        if not case.error or case.ever_passed
    ]
    return Baseline(BASELINE_VERSION, record.contract.name, record.run_id, judges_of(record), cases)


def handed_on(record: RunRecord, settings: Regression) -> Baseline:
    """The baseline after a passing run. First answers move only on a significant gain."""
    outcome = record.regression
    fresh = baseline_of(record, settings)
    assert outcome
    test = outcome.tests.get("pass_rate")
    has_gained = bool(test and test.p_gain <= settings.alpha)
    now, cases = {case.case_id: case for case in fresh.cases}, []
    for result in record.results:
        new, old = now.get(result.case_id), result.before
        if old and new:
            kept = (
                {}
                if has_gained
                else {
                    name: value
                    for name in ("first", "repeats", "answer", "latency_ms")
                    if (value := getattr(old, name)) is not None
                }
            )
            if not has_gained and outcome.scores_compare and old.score is not None:
                kept |= {"score": old.score, "scores": new.scores | old.scores}
            # Once a case has passed it is owed, so that an allowance of broken cases is not renewed with each run.
            new = msgspec.structs.replace(new, passed=new.passed or old.passed, **kept)
        if standing := new or (old and msgspec.structs.replace(old, case_id=result.case_id)):
            cases.append(standing)
    return msgspec.structs.replace(fresh, cases=cases)
