"""Marking an agent's runs and its tool calls. Whatever goes wrong here is logged, and the agent goes on."""

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeVar, overload

import msgspec
from opentelemetry.trace import INVALID_SPAN, Span, StatusCode, get_current_span

from driftgate.agents.messages import answer_in, last_user_text, messages_in
from driftgate.agents.spans import OWN
from driftgate.contracts.answers import Answer
from driftgate.files.json_text import as_text
from driftgate.sdk.tracing.signatures import parameters_schema
from driftgate.workspace.recording import Run, current_run, end_span, inside, never_raising, recorder

F = TypeVar("F", bound=Callable[..., Any])
_KIND = "openinference.span.kind"


def _text(value: Any) -> str:
    try:
        return as_text(value)
    except TypeError:
        return as_text(msgspec.to_builtins(value, enc_hook=repr, str_keys=True))


class _Step:
    """A span that is current only while the user's code runs, which for a generator is many short stretches."""

    def __init__(self, run: Run | None, span: Span, *, is_own: bool = True) -> None:
        self._run, self._span, self._is_own = run, span, is_own

    def active(self) -> AbstractContextManager[None]:
        return inside(self._run, self._span)

    def returned(self, result: Any) -> None:
        with never_raising():
            self._span.set_attribute("output.value", _text(result))

    def end(self) -> None:
        if self._is_own:
            end_span(self._span)


class TraceHandle(_Step):
    """The run that `start_trace` began."""

    def get_trace_id(self) -> str:
        return self._run.id if self._run else ""

    def set_input(self, value: Any) -> None:
        with never_raising():
            self._span.set_attribute(f"{OWN}user_input", last_user_text(messages_in(value)) or _text(value))

    def set_output(self, value: Any) -> None:
        with never_raising():
            if (answer := answer_in(value.output if isinstance(value, Answer) else value)) is not None:
                self._span.set_attribute(f"{OWN}final_output", answer)

    def returned(self, result: Any) -> None:
        self.set_output(result)


def _begin(
    agent_name: str | None, session_id: str | None, turn_index: int | None, parent_id: str | None
) -> TraceHandle:
    outer = current_run.get()
    agent_name = agent_name or (outer and outer.agent_name) or recorder.agent_name
    # A replay has begun this very run already.
    if outer and outer.kept is not None and agent_name == outer.agent_name:
        return TraceHandle(outer, outer.root, is_own=False)
    attributes = {
        "session.id": None if session_id is None else str(session_id),
        f"{OWN}turn_index": turn_index,
        f"{OWN}parent_trace_id": parent_id or (outer and outer.id),
    }
    run = Run(agent_name)
    return TraceHandle(run, recorder.start_run(run, attributes))


@contextmanager
def start_trace(
    agent_name: str | None = None,
    *,
    session_id: str | None = None,
    turn_index: int | None = None,
    parent_trace_id: str | None = None,
) -> Iterator[TraceHandle]:
    """One trace around a block. The handle has `set_input`, `set_output` and `get_trace_id`."""
    handle = _begin(agent_name, session_id, turn_index, parent_trace_id)
    try:
        with handle.active():
            yield handle
    finally:
        handle.end()


def _joined(parts: list[Any]) -> Any:
    return "".join(parts) if all(isinstance(part, str) for part in parts) else None


def _wrapped(function: Any, begin: Callable[[tuple[Any, ...], dict[str, Any]], _Step]) -> Any:
    @contextmanager
    def stepping(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[_Step]:
        step = _Step(current_run.get(), INVALID_SPAN)
        with never_raising():
            step = begin(args, kwargs)
        try:
            yield step
        finally:
            step.end()

    def call(*args: Any, **kwargs: Any) -> Any:
        with stepping(args, kwargs) as step, step.active():
            step.returned(result := function(*args, **kwargs))
            return result

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        with stepping(args, kwargs) as step, step.active():
            step.returned(result := await function(*args, **kwargs))
            return result

    def stream(*args: Any, **kwargs: Any) -> Any:
        with stepping(args, kwargs) as step:
            source, parts, sent = function(*args, **kwargs), [], None
            try:
                while True:
                    with step.active():
                        parts.append(source.send(sent))
                    sent = yield parts[-1]
            except StopIteration as stop:
                step.returned(_joined(parts))
                return stop.value
            finally:
                source.close()

    async def stream_async(*args: Any, **kwargs: Any) -> Any:
        with stepping(args, kwargs) as step:
            source, parts, sent = function(*args, **kwargs), [], None
            try:
                while True:
                    with step.active():
                        parts.append(await source.asend(sent))
                    sent = yield parts[-1]
            except StopAsyncIteration:
                step.returned(_joined(parts))
            finally:
                await source.aclose()

    kinds = (
        (inspect.isasyncgenfunction, stream_async),
        (inspect.isgeneratorfunction, stream),
        (inspect.iscoroutinefunction, call_async),
    )
    wrapper: Any = next((wrapper for fits, wrapper in kinds if fits(function)), call)
    return functools.wraps(function)(wrapper)


@overload
def trace(agent_name: F, /) -> F: ...
@overload
def trace(
    agent_name: str | None = None,
    *,
    session_id: str | None = None,
    turn_index: int | None = None,
    parent_trace_id: str | None = None,
) -> Callable[[F], F]: ...
def trace(
    agent_name: Any = None,
    *,
    session_id: str | None = None,
    turn_index: int | None = None,
    parent_trace_id: str | None = None,
) -> Any:
    """Record each call of a function, sync, async or streaming, as one trace.

    Its first text argument is the input, and its result the answer. A `session_id` or `turn_index` that a call
    passes by keyword is recorded too.
    """
    if callable(agent_name):
        return trace()(agent_name)

    def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Step:
        turn = kwargs.get("turn_index", turn_index)
        handle = _begin(
            agent_name, kwargs.get("session_id", session_id), turn if type(turn) is int else None, parent_trace_id
        )
        given = (*args, *(value for key, value in kwargs.items() if key != "session_id"))
        if (
            asked := next((value for value in given if isinstance(value, str) or messages_in(value)), None)
        ) is not None:
            handle.set_input(asked)
        return handle

    return lambda function: _wrapped(function, begin)


@overload
def tool(name: F, /) -> F: ...
@overload
def tool(name: str | None = None, *, description: str | None = None) -> Callable[[F], F]: ...
def tool(name: Any = None, *, description: str | None = None) -> Any:
    """Record each call of a function as a tool call, with its whole arguments and a schema from its type hints."""
    if callable(name):
        return tool()(name)

    def decorate(function: Any) -> Any:
        tool_name, signature = name or function.__name__, inspect.signature(function)
        schema = functools.cache(lambda: as_text(parameters_schema(function)))

        def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Step:
            if (run := current_run.get()) is None and not get_current_span().is_recording():
                return _Step(None, INVALID_SPAN)
            named = [
                p.name for p in signature.parameters.values() if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
            ]
            arguments = {key: value for key, value in zip(named, args, strict=False) if key not in ("self", "cls")}
            attributes = {
                _KIND: "TOOL",
                "tool.name": tool_name,
                "tool.description": description or inspect.getdoc(function),
                "driftgate.tool.schema": schema(),
                "input.value": _text(arguments | kwargs),
            }
            return _Step(run, recorder.start_span(tool_name, attributes))

        wrapper = _wrapped(function, begin)
        wrapper.tool_name, wrapper.tool_description = tool_name, description
        return wrapper

    return decorate


def log_llm_call(
    *,
    model: str,
    input: Any = None,
    output: Any = None,
    provider: str | None = None,
    input_tokens: int | None = None,
    output_tokens: int | None = None,
    temperature: float | None = None,
    cost_usd: float | None = None,
) -> None:
    """Add a model call to the current trace, for a client that has no instrumentation. `input` is a message list."""
    with never_raising():
        attributes = {
            _KIND: "LLM",
            "llm.model_name": model,
            "llm.provider": provider,
            "llm.token_count.prompt": input_tokens,
            "llm.token_count.completion": output_tokens,
            "llm.cost.total": cost_usd,
            "gen_ai.request.temperature": temperature,
            "input.value": None if input is None else _text(messages_in(input) or input),
            "output.value": None if output is None else _text(output),
        }
        recorder.start_span(model, attributes).end()


def log_tool_call(*, name: str, input: Any = None, output: Any = None, status: str = "success") -> None:
    """Add a tool call to the current trace. `input` holds its arguments."""
    with never_raising():
        attributes = {
            _KIND: "TOOL",
            "tool.name": name,
            "input.value": _text(input or {}),
            "output.value": _text(output),
        }
        span = recorder.start_span(name, attributes)
        if status == "error":
            span.set_status(StatusCode.ERROR)
        span.end()
