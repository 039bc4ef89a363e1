"""What an evaluator is given, and what it gives back."""

from collections.abc import Awaitable, Callable
from typing import Any, ClassVar, Literal, Protocol

import msgspec

from driftgate.contracts.cases import Case
from driftgate.contracts.settings import Settings, Text

Verdict = Literal["passed", "failed", "errored"]


class Subject(msgspec.Struct, gc=False):
    """An answer to judge. `context` is what the app retrieved or, if it did not say, what the case gives."""

    case: Case
    output: Any
    context: list[Any] | None = None
    tool_calls: list[dict[str, Any]] | None = None


class Grade(msgspec.Struct, gc=False):
    """A judgement: whether the answer passed, why, and a score from 0 to 1 (by default 1 or 0)."""

    passed: bool
    reason: str = ""
    score: float | None = None


class Evaluation(msgspec.Struct, gc=False):
    """One evaluator's result as it is stored. An errored one has no score."""

    name: str
    verdict: Verdict
    score: float | None
    reason: str


class CannotJudge(Exception):
    """The evaluator could not reach a verdict, so the case is errored."""


Check = Callable[[Subject], Grade | Awaitable[Grade]]


class UserFunction(Protocol):
    function: Callable[..., Any]

    async def __call__(self, *args: Any, **kwargs: Any) -> Any: ...


class Resources(Protocol):
    """The outside world, handed in so that evaluators do no I/O of their own."""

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

    def bind(self, resources: Resources) -> Check:
        return self.grade

    def grade(self, subject: Subject) -> Grade:
        raise NotImplementedError
