"""What a backend is asked, and the one shape in which every backend answers."""

from collections.abc import Sequence
from typing import Any

import msgspec

from driftgate.contracts.cases import Case, Labels, fold
from driftgate.contracts.decisions import Decision
from driftgate.contracts.distributions import check_distribution
from driftgate.errors import InvalidResponse
from driftgate.files.json_text import as_text


class Request(msgspec.Struct, gc=False):
    """One call to make. `labels` are a decision's labels as they are presented; `repeat` counts from 0.

    Where the labels are respelt, `meanings` has the contract's label for each, and they are sent as they are.
    """

    case: Case
    labels: Sequence[str] = ()
    repeat: int = 0
    meanings: Sequence[str] | None = None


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
        for shown, meaning in zip(request.labels, request.meanings or (), strict=False):
            if fold(as_text(output)) == fold(shown):
                return meaning
        try:
            return self._labels.find(output)
        except ValueError as error:
            raise InvalidResponse(str(error)) from error
