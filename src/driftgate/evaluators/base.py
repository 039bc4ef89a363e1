"""What an evaluator is given, and what it gives back."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, ClassVar, Literal, Protocol, TypeVar

import msgspec

from driftgate.contracts.cases import Case
from driftgate.contracts.settings import Settings, Text
from driftgate.evaluators.rulings import Form

Verdict = Literal["passed", "failed", "errored"]
# `if_there` is any judge that the contract has; `chat` is a chat model, which it must have.
JudgeUse = Literal["never", "if_there", "chat"]
F = TypeVar("F", bound=Form)


class Subject(msgspec.Struct, gc=False):
    """An answer to judge. `context` is what the app retrieved or, if it did not say, what the case gives."""

    case: Case
    output: Any
    context: list[Any] | None = None
    tool_calls: list[dict[str, Any]] | None = None
    history: list[dict[str, Any]] | None = None

    def required_context(self) -> list[Any]:
        if self.context is None:
            raise CannotJudge("there is no context: the backend returned none and the case gives none")
        return self.context


class Grade(msgspec.Struct, gc=False, omit_defaults=True):
    """A judgement: whether the answer passed, why, and a score from 0 to 1 (by default 1 or 0)."""

    passed: bool
    reason: str = ""
    score: float | None = None
    # Nothing in the check applied to this answer.
    skipped: bool = False
    # The model that judged, how sure it was, and what that cost.
    judge: str | None = None
    confidence: float | None = None
    usage: dict[str, Any] | None = None


class Evaluation(msgspec.Struct, omit_defaults=True, gc=False):
    """One evaluator's result as it is stored. An errored or skipped one has no score."""

    name: str
    verdict: Verdict | Literal["skipped"]
    score: float | None
    reason: str
    judge: str | None = None
    confidence: float | None = None
    usage: dict[str, Any] | None = None
    # In a conversation, counted from 1.
    turn: int | None = None


class CannotJudge(Exception):
    """The evaluator could not reach a verdict, so the case is errored."""

    def __init__(self, message: str, usage: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.usage = usage


Check = Callable[[Subject], Grade | Awaitable[Grade]]


class UserFunction(Protocol):
    function: Callable[..., Any]

    async def __call__(self, *args: Any, **kwargs: Any) -> Any: ...


class Judge(Protocol):
    """Each method also gives the name of the model that answered, or raises `CannotJudge`."""

    kind: Literal["chat", "nli"] | None
    # Of a ruling that states none.
    assumed_confidence: float

    async def ask(self, task: str, material: dict[str, Any], form: type[F]) -> tuple[F, str, dict[str, Any] | None]: ...

    async def infer(self, pairs: Sequence[tuple[str, str]]) -> tuple[list[Any], str]: ...


class Resources(Protocol):
    """The outside world, handed in so that evaluators do no I/O of their own."""

    @property
    def judge(self) -> Judge: ...

    def document(self, path: str) -> Any: ...

    def function(self, name: str) -> UserFunction: ...


class Evaluator(Settings, frozen=True, kw_only=True):
    # The setting that `contains: refund` fills.
    shorthand: ClassVar[str | None] = None
    # Binding it imports the user's code, which `validate` must not do.
    runs_code: ClassVar[bool] = False
    name: Text | None = None

    @classmethod
    def expand(cls, written: Any) -> Any:
        """The settings that a short spelling stands for."""
        if written is None:
            return {}
        return {cls.shorthand: written} if cls.shorthand and not isinstance(written, dict) else written

    @property
    def needs_expected(self) -> bool:
        return False

    @property
    def reads_expected(self) -> bool:
        return self.needs_expected or self.runs_code or self.judge_use != "never"

    @property
    def judge_use(self) -> JudgeUse:
        return "never"

    @property
    def needs_chat_judge(self) -> bool:
        """Whether the contract must name one."""
        return self.judge_use == "chat"

    def bind(self, resources: Resources) -> Check:
        return self.grade

    def grade(self, subject: Subject) -> Grade:
        raise NotImplementedError
