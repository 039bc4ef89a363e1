"""From a backend's replies to the results that are stored."""

from collections.abc import Sequence
from typing import Any

import msgspec

from driftgate.contracts.answers import Answer, CallError, Reply, Request
from driftgate.contracts.cases import Case
from driftgate.contracts.distributions import select
from driftgate.contracts.usage import total_usage
from driftgate.evaluators.base import Check, Subject
from driftgate.evaluators.registry import evaluate
from driftgate.runs.record import BackendInfo, ContractInfo
from driftgate.runs.results import CaseResult, DecisionResult, Trial, TurnResult, decision_verdict, text_outcome, worst

_NO_METADATA: dict[str, Any] = {}


def decision_result(
    case_id: str, answer: Answer, latency_ms: float, contract: ContractInfo, backend: BackendInfo
) -> DecisionResult:
    probabilities = None if type(answer.output) is str else answer.output
    selected = select(probabilities) if probabilities else answer.output
    return DecisionResult(
        case_id,
        contract.name,
        contract.type,
        contract.labels,
        probabilities,
        selected,
        probabilities[selected] if probabilities else None,
        backend.name,
        backend.provider,
        answer.model or backend.model,
        answer.model_version or backend.model_version,
        latency_ms,
        answer.metadata or _NO_METADATA,
    )


def _begin(case: Case, reply: Reply) -> CaseResult:
    """The result of a call that failed; one that did not has the rest filled in."""
    weight = None if case.weight == 1 else case.weight
    return CaseResult(
        case.id,
        case.input,
        case.expected,
        case.metadata,
        case.tags,
        weight,
        case.critical,
        verdict="errored",
        output=None,
        result=None,
        error=reply.error,
        attempts=reply.attempts,
        usage=reply.usage,
    )


def score_decision(request: Request, reply: Reply, contract: ContractInfo, backend: BackendInfo) -> CaseResult:
    scored = _begin(case := request.case, reply)
    scored.soft_label = case.soft_label
    if answer := reply.answer:
        if request.labels is not contract.labels and type(answer.output) is dict:
            by_meaning = dict(zip(request.meanings or request.labels, answer.output.values(), strict=True))
            answer = msgspec.structs.replace(answer, output={label: by_meaning[label] for label in contract.labels})
        result = scored.result = decision_result(case.id, answer, reply.latency_ms, contract, backend)
        scored.output, scored.usage = result.selected, answer.usage
        scored.verdict = decision_verdict(result, case.expected)
    return scored


async def score_text(request: Request, reply: Reply, checks: Sequence[tuple[str, Check]], *, timed: bool) -> CaseResult:
    scored = _begin(case := request.case, reply)
    scored.evaluations = []
    # Checks never run on an error: "must not contain" would pass on no answer at all.
    if answer := reply.answer:
        context = case.context if answer.context is None else answer.context
        subject = Subject(case, answer.output, context, answer.tool_calls, request.history or None)
        scored.evaluations = await evaluate(checks, subject)
        _conclude(scored)
        scored.output, scored.context, scored.tool_calls = answer.output, answer.context, answer.tool_calls
        scored.usage = answer.usage
        scored.latency_ms = reply.latency_ms if timed else None
        scored.model_version, scored.answer_metadata = answer.model_version, answer.metadata
    return scored


def _conclude(scored: CaseResult) -> None:
    scored.verdict, scored.score = text_outcome(scored.evaluations)
    if scored.verdict == "errored":
        broken = next((f"{e.name}: {e.reason}" for e in scored.evaluations if e.verdict == "errored"), None)
        scored.error = CallError("evaluator_error", broken or "no check applies to this answer")


def merge_turns(case: Case, turns: list[CaseResult]) -> CaseResult:
    """One result for a conversation. Its output is its last answer, and its latency that of its slowest."""
    last = turns[-1]
    usages = [turn.usage for turn in turns if turn.usage]
    merged = msgspec.structs.replace(last, input=case.input, expected=case.expected, error=None)
    merged.turns = [TurnResult(t.input, t.expected, t.output, t.context, t.tool_calls) for t in turns]
    merged.evaluations = [
        msgspec.structs.replace(e, turn=number) for number, t in enumerate(turns, 1) for e in t.evaluations
    ]
    merged.usage = total_usage(usages) or None
    merged.latency_ms = max((turn.latency_ms for turn in turns if turn.latency_ms is not None), default=None)
    if last.error and last.output is None:
        merged.error = CallError(last.error.kind, f"turn {len(turns)}: {last.error.message}")
    else:
        _conclude(merged)
    return merged


def as_trial(result: CaseResult) -> Trial:
    return Trial(**{name: getattr(result, name) for name in Trial.__struct_fields__})


def text_answer(result: CaseResult) -> Trial | None:
    """What an example of a text contract stores of its answer."""
    return None if result.result or result.error else as_trial(result)


def merge_repeats(scored: list[CaseResult], repeats: int) -> list[CaseResult]:
    """One result for each case, from `repeats` neighbouring ones."""
    if repeats == 1:
        return scored
    merged = []
    for start in range(0, len(scored), repeats):
        group = scored[start : start + repeats]
        trials = [as_trial(result) for result in group]
        merged.append(msgspec.structs.replace(group[trials.index(worst(trials))], repeats=trials))
    return merged
