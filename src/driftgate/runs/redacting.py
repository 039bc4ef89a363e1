"""Hiding credentials in what a run stores."""

from collections.abc import Sequence

import msgspec

from driftgate.contracts.answers import CallError
from driftgate.redaction import Redactor, hide_named
from driftgate.runs.pairs import Example
from driftgate.runs.results import CaseResult, DecisionResult, Trial, TurnResult

_BATCH = 500
_FREE_TEXT = ("output", "context", "tool_calls", "answer_metadata", "usage", "model_version")


def redact(results: list[CaseResult], redactor: Redactor) -> None:
    """Hide credentials, after judging: a check for a leaked key has to see the key."""
    for start in range(0, len(results), _BATCH):
        batch = results[start : start + _BATCH]
        for case, metadata in zip(batch, hide_named([case.metadata for case in batch]), strict=True):
            case.metadata = metadata
        if redactor.suspects(batch):
            for case in filter(redactor.suspects, batch):
                case.input, case.metadata = redactor.value(case.input), redactor.value(case.metadata)
                if isinstance(case.evaluations, list):
                    case.expected = redactor.value(case.expected)
                for trial in (case, *case.repeats, *case.retests):
                    _redact_trial(trial, redactor)


def redact_examples(examples: Sequence[Example], redactor: Redactor) -> None:
    for start in range(0, len(examples), _BATCH):
        batch = examples[start : start + _BATCH]
        if redactor.suspects(batch):
            for example in filter(redactor.suspects, batch):
                _redact_parts(example, redactor)


def _redact_parts(example: Example, redactor: Redactor) -> None:
    for name in example.__struct_fields__:
        match part := getattr(example, name):
            case Example():
                _redact_parts(part, redactor)
            case Trial():
                _redact_trial(part, redactor)
            case DecisionResult():
                redact_result(part, redactor)
            case CallError():
                setattr(example, name, CallError(part.kind, redactor.text(part.message)))
            case _ if name in ("input", "original_input", "steps", "provenance"):
                setattr(example, name, redactor.value(part))


def redact_result(result: DecisionResult, redactor: Redactor) -> None:
    for name in ("metadata", "model", "model_version"):
        setattr(result, name, redactor.value(getattr(result, name)))


def _redact_trial(trial: Trial, redactor: Redactor) -> None:
    if trial.result:
        redact_result(trial.result, redactor)
        trial.usage = redactor.value(trial.usage)
    else:
        for name in _FREE_TEXT:
            setattr(trial, name, redactor.value(getattr(trial, name)))
    trial.turns = [TurnResult(*redactor.value(msgspec.structs.astuple(turn))) for turn in trial.turns] or ()
    for evaluation in trial.evaluations:
        evaluation.reason = redactor.text(evaluation.reason)
    if trial.error:
        trial.error = CallError(trial.error.kind, redactor.text(trial.error.message))
