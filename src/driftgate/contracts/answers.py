"""What a backend is asked, and the one shape in which every backend answers."""

from collections.abc import Sequence
from typing import Any

import msgspec

from driftgate.contracts.cases import Case, Labels, fold
from driftgate.contracts.decisions import Decision
from driftgate.contracts.distributions import check_distribution
from driftgate.errors import InvalidResponse
from driftgate.files.json_text import as_text


class Conversation(msgspec.Struct, gc=False):
    """`history` has the earlier turns as chat messages."""

    id: str
    history: list[dict[str, Any]]


def new_conversation_id() -> str:
    import uuid

    return str(uuid.uuid4())


class Request(msgspec.Struct, gc=False):
    """One call to make. `labels` are a decision's labels as they are presented; `repeat` counts from 0.

    Where the labels are respelt, `meanings` has the contract's label for each, and they are sent as they are.
    """

    case: Case
    labels: Sequence[str] = ()
    repeat: int = 0
    meanings: Sequence[str] | None = None
    conversation: Conversation | None = None

    @property
    def history(self) -> list[dict[str, Any]]:
        return self.conversation.history if self.conversation else []

    @property
    def messages(self) -> list[dict[str, Any]]:
        """The history and the input, as a chat."""
        given = self.case.input
        is_chat = isinstance(given, list) and given and all(type(item) is dict and "role" in item for item in given)
        return [*self.history, *(given if is_chat else [{"role": "user", "content": as_text(given)}])]

    def conversation_id(self) -> str:
        """A case with one turn is a new conversation each time that it is asked."""
        return self.conversation.id if self.conversation else new_conversation_id()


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
    # What a call that ended in an error was billed for.
    usage: dict[str, Any] | None = None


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
