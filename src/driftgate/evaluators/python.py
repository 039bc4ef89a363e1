"""A check that the user wrote as a Python function."""

import asyncio
import inspect
from typing import Annotated, Any

import msgspec

from driftgate.contracts.settings import FunctionName, Probability
from driftgate.errors import DriftgateError, suggest
from driftgate.evaluators.base import CannotJudge, Check, Evaluator, Grade, Resources, Subject
from driftgate.files.json_text import plain, preview

_ARGUMENTS = ("output", "expected", "input", "context", "tool_calls", "metadata", "case_id", "history")


class _Returned(msgspec.Struct):
    passed: bool | None = None
    score: Probability | None = None
    reason: str = ""
    skipped: bool = False


class PythonCheck(Evaluator, frozen=True, kw_only=True):
    shorthand = "function"
    runs_code = True
    function: FunctionName
    kwargs: dict[str, Any] = {}
    threshold: Probability = 0.5
    timeout_s: Annotated[float, msgspec.Meta(gt=0, le=3600)] = 300.0

    def bind(self, resources: Resources) -> Check:
        call = resources.function(self.function)
        first, named = self._parameters(call.function)

        async def check(subject: Subject) -> Grade:
            case = subject.case
            values = [
                subject.output,
                case.expected,
                case.input,
                subject.context,
                subject.tool_calls,
                case.metadata,
                case.id,
                subject.history or [],
            ]
            # Copies, so that the function cannot change what is stored.
            offered = dict(zip(_ARGUMENTS, plain(values), strict=True))
            try:
                async with asyncio.timeout(self.timeout_s):
                    arguments = {name: offered[name] for name in named} | self.kwargs
                    return self._grade(await call(*([offered["output"]] if first else []), **arguments))
            except AssertionError as error:
                return Grade(False, str(error) or f"an assertion in {self.function} failed")

        return check

    def _parameters(self, function: Any) -> tuple[bool, list[str]]:
        """Whether the first parameter takes the output under a name of its own, and those that are filled by name."""
        parameters = [p for p in inspect.signature(function).parameters.values() if p.name not in self.kwargs]
        required = [
            p.name for p in parameters if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
        ]
        first = bool(required) and required[0] not in _ARGUMENTS
        for name in required[first:]:
            if name not in _ARGUMENTS:
                raise DriftgateError(f"{self.function} has the parameter '{name}'; {suggest(name, _ARGUMENTS)}")
        takes_all = any(p.kind is p.VAR_KEYWORD for p in parameters)
        return first, [name for name in _ARGUMENTS if takes_all or any(p.name == name for p in parameters)]

    def _grade(self, returned: Any) -> Grade:
        try:
            # Through text, NaN would turn into null and pass for a missing score.
            value = msgspec.to_builtins(returned, enc_hook=plain)
            fields = value if isinstance(value, dict) else {"passed" if isinstance(value, bool) else "score": value}
            result = msgspec.convert(fields, _Returned) if fields.keys() <= {*Grade.__struct_fields__} else _Returned()
        except (TypeError, msgspec.ValidationError):
            result = _Returned()
        if result.passed is None and result.score is None:
            wanted = "true, false, a score from 0 to 1, or driftgate.Grade"
            raise CannotJudge(f"{self.function} returned {preview(repr(returned))[1:-1]}; expected {wanted}")
        if result.passed is not None:
            return Grade(
                result.passed,
                result.reason or f"{self.function} returned {result.passed}",
                result.score,
                result.skipped,
            )
        reason = result.reason or f"{self.function} scored {result.score:g}; the threshold is {self.threshold:g}"
        return Grade((result.score or 0) >= self.threshold, reason, result.score)
