"""What a backend is asked, and the one shape in which every backend answers."""

import math
from collections.abc import Sequence
from typing import Any

import msgspec

from driftgate.contracts.cases import Case, Labels
from driftgate.contracts.decisions import Decision
from driftgate.errors import InvalidResponse
from driftgate.files.json_text import preview

# Limits hold to within this, so that 0.8 - 0.7 counts as 0.1.
SLACK = 1e-12


class Request(msgspec.Struct, gc=False):
    """One call to make. `labels` are a decision's labels as they are presented; `repeat` counts from 0."""

    case: Case
    labels: Sequence[str] = ()
    repeat: int = 0


class Answer(msgspec.Struct, omit_defaults=True, gc=False):
    """What an app answered, with what it retrieved, called and spent on the way.

    A backend function may return this in place of a plain value:

        return driftgate.Answer(reply.text, context=[page.text for page in pages])

    For a decision, `output` maps each label to its probability.
    """

    output: Any
    context: list[Any] | None = None
    tool_calls: list[dict[str, Any]] | None = None
    usage: dict[str, Any] | None = None
    model: str | None = None
    model_version: str | None = None
    metadata: dict[str, Any] | None = None


class CallError(msgspec.Struct, frozen=True, gc=False):
    kind: str
    message: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"


class Reply(msgspec.Struct, omit_defaults=True, gc=False):
    """How a request ended: with an answer or with an error. `latency_ms` is that of the last attempt."""

    answer: Answer | None = None
    error: CallError | None = None
    latency_ms: float = 0.0
    attempts: int = 1


def check_distribution(value: Any, labels: Sequence[str], tolerance: float) -> dict[str, float]:
    """The probabilities in label order. They are never rescaled or clipped."""
    if type(value) is not dict:
        hint = "; for a classifier that gives only a label, set decision.answers to 'label'" * isinstance(value, str)
        raise InvalidResponse(f"expected a probability for each label, got {preview(value)}{hint}")
    ordered = {}
    for label in labels:
        probability = value.get(label)
        if type(probability) is not float and type(probability) is not int:
            break
        if not 0 <= probability <= 2:
            break
        ordered[label] = probability + 0.0
    if len(ordered) != len(labels) or len(value) != len(labels):
        if value.keys() != set(labels):
            raise InvalidResponse(f"expected the labels {preview(labels, 200)}, got {preview(list(value), 200)}")
        label = labels[len(ordered)]
        raise InvalidResponse(f"the probability of '{label}' is {preview(value[label])}, not a number from 0 to 1")
    if abs((total := math.fsum(ordered.values())) - 1) > tolerance + SLACK:
        hint = "; if they are rounded, raise evaluation.probability_tolerance" * (abs(total - 1) <= 0.1)
        raise InvalidResponse(f"the probabilities sum to {total:.6g}, not to 1 within {tolerance:g}{hint}")
    return ordered


class AnswerCheck:
    """Decides whether an output is an answer at all, before it is kept or judged."""

    def __init__(self, decision: Decision | None, tolerance: float) -> None:
        self._tolerance = tolerance
        self._labels = Labels(decision) if decision and decision.answers == "label" else None

    def __call__(self, request: Request, output: Any) -> Any:
        if output is None:
            raise InvalidResponse("there is no output (None or null)")
        if not request.labels:
            return output
        if self._labels is None:
            return check_distribution(output, request.labels, self._tolerance)
        try:
            return self._labels.find(output)
        except ValueError as error:
            raise InvalidResponse(str(error)) from error
