"""Marking an agent's runs and its tool calls. Whatever goes wrong here is logged, and the agent goes on."""

import functools
import inspect
import itertools
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar, overload

from opentelemetry.trace import INVALID_SPAN, StatusCode, get_current_span

from driftgate.agents.messages import answer_in, conversation_in, last_user_text, messages_in, role_of
from driftgate.agents.spans import OWN
from driftgate.contracts.answers import Answer
from driftgate.files.json_text import as_text, plain
from driftgate.sdk.tracing.signatures import parameters_schema, signature_of
from driftgate.sdk.tracing.steps import Step, as_data, as_recorded, wrapped
from driftgate.workspace.recording import inside, never_raising, recorder
from driftgate.workspace.run_context import Run, current_run, owned_by

F = TypeVar("F", bound=Callable[..., Any])
_KIND = "openinference.span.kind"


def _arguments_text(arguments: Any) -> str:
    return as_recorded(
        {key: as_data(each) for key, each in arguments.items()} if isinstance(arguments, dict) else arguments
    )


class TraceHandle(Step):
    """The run that `start_trace` began."""

    def get_trace_id(self) -> str:
        return self._run.id if self._run else ""

    def set_input(self, value: Any) -> None:
        with never_raising():
            self._span.set_attribute(f"{OWN}user_input", last_user_text(messages_in(value)) or as_recorded(value))

    def set_output(self, value: Any) -> None:
        with never_raising():
            if (answer := answer_in(value.output if isinstance(value, Answer) else value)) is not None:
                self._span.set_attribute(f"{OWN}final_output", answer)

    def returned(self, result: Any) -> None:
        self.set_output(result)


def _begin(
    agent_name: str | None, session_id: str | None, turn_index: int | None, parent_id: str | None
) -> TraceHandle:
    outer = current_run()
    agent_name = agent_name or (outer and outer.agent_name) or recorder.agent_name
    # A replay has begun this very run already, whatever name the outermost `@trace` gives it.
    if outer and outer.kept is not None and (outer.is_unclaimed or agent_name == outer.agent_name):
        return TraceHandle(Run(agent_name, outer.id, outer.kept, outer.root), outer.root, is_own=False)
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
    # Above this frame is that of `__enter__`, and then the block's.
    with handle.ending(), owned_by(sys._getframe(2), handle._run), handle.active():
        yield handle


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
    passes is recorded too.
    """
    if callable(agent_name):
        return trace()(agent_name)

    def decorate(function: Any) -> Any:
        names = _positional_names(function)

        def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Step:
            given = dict(zip(itertools.chain(names, map(str, itertools.count())), args, strict=False)) | kwargs
            turn, session = given.get("turn_index", turn_index), given.pop("session_id", session_id)
            handle = _begin(agent_name, session, turn if type(turn) is int else None, parent_trace_id)
            with never_raising():
                if (asked := _input_among(given)) is not None:
                    handle.set_input(asked)
            return handle

        return wrapped(function, begin)

    return decorate


def _positional_names(function: Any) -> list[str]:
    with suppress(TypeError, ValueError):
        parameters = signature_of(function).parameters.values()
        return [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    return []


def _latest_messages(value: Any) -> list[dict[str, Any]] | None:
    listed = value.get("messages") if isinstance(value, dict) else value
    # Any list may come here, however long.
    return conversation_in({"messages": plain(as_data(listed[-20:]))}) if isinstance(listed, list) else None


def _input_among(arguments: dict[str, Any]) -> str | None:
    """The first text, or conversation that ends with the user. An id or a history counts only if there is no other."""
    others = []
    for name, value in arguments.items():
        if isinstance(value, str):
            text, is_sure = value, not name.endswith("_id")
        elif messages := _latest_messages(value):
            text = last_user_text(messages)
            is_sure = role_of(messages[-1]) == "user" and name != "history"
        else:
            continue
        if is_sure:
            return text
        others.append(text)
    return next(filter(None, others), None)


@overload
def tool(name: F, /) -> F: ...
@overload
def tool(name: str | None = None, *, description: str | None = None) -> Callable[[F], F]: ...
def tool(name: Any = None, *, description: str | None = None) -> Any:
    """Record each call of a function as a tool call, with its whole arguments and a schema from its type hints."""
    if callable(name):
        return tool()(name)

    def decorate(function: Any) -> Any:
        tool_name = name or function.__name__
        named = _positional_names(function)
        schema = functools.cache(lambda: as_text(parameters_schema(function)))

        def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Step:
            if (run := recorder.run_of_call()) is None and not get_current_span().is_recording():
                return Step(None, INVALID_SPAN)
            arguments = {key: value for key, value in zip(named, args, strict=False) if key not in ("self", "cls")}
            attributes = {
                _KIND: "TOOL",
                "tool.name": tool_name,
                "tool.description": description or inspect.getdoc(function),
                "driftgate.tool.schema": schema(),
                "input.value": _arguments_text(arguments | kwargs),
            }
            with inside(run, get_current_span()):
                return Step(run, recorder.start_span(tool_name, attributes))

        wrapper = wrapped(function, begin)
        wrapper.tool_name, wrapper.tool_description = tool_name, description
        return wrapper

    return decorate


def _log(name: str, attributes: dict[str, Any], latency_ms: float | None, status: str) -> None:
    run = recorder.run_of_call()
    took = max(round((latency_ms or 0) * 1e6), 0)
    # Calls are ordered by their start, so none may start before one that was logged earlier.
    start = max(time.time_ns() - took, run.latest_start_ns + 1000 if run else 0)
    with inside(run, get_current_span()):
        span = recorder.start_span(name, attributes, start)
    if status == "error":
        span.set_status(StatusCode.ERROR)
    span.end(start + took)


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
    latency_ms: float | None = None,
    finish_reason: str | None = None,
    status: str = "success",
) -> None:
    """Add a model call to the current trace, for a client that has no instrumentation. `input` is a message list."""
    with never_raising():
        attributes = {
            _KIND: "LLM",
            "llm.model_name": model,
            "llm.provider": provider,
            "llm.token_count.prompt": input_tokens,
            "llm.token_count.completion": output_tokens,
            "llm.finish_reason": finish_reason,
            "llm.cost.total": cost_usd,
            "gen_ai.request.temperature": temperature,
            "input.value": None if input is None else as_recorded(messages_in(input) or input),
            "output.value": None if output is None else as_recorded(output),
        }
        _log(model, attributes, latency_ms, status)


def log_tool_call(
    *, name: str, input: Any = None, output: Any = None, latency_ms: float | None = None, status: str = "success"
) -> None:
    """Add a tool call to the current trace. `input` holds its arguments."""
    with never_raising():
        attributes = {
            _KIND: "TOOL",
            "tool.name": name,
            "input.value": _arguments_text(input or {}),
            "output.value": as_recorded(output),
        }
        _log(name, attributes, latency_ms, status)
