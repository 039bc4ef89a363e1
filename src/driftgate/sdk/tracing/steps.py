"""Keeping a span open around a function of any kind: plain, async or streaming."""

import functools
import inspect
import os
import weakref
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

import msgspec
from opentelemetry.trace import INVALID_SPAN, Span

from driftgate.agents.messages import streamed_result
from driftgate.files.json_text import as_text, plain
from driftgate.workspace.recording import end_span, inside, never_raising
from driftgate.workspace.run_context import Run, current_run


def _simpler(value: Any) -> Any:
    with suppress(Exception):
        if hasattr(value, "model_dump"):
            # A model's schema names its fields by their aliases.
            return value.model_dump(by_alias=True)
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        return dict(value) if isinstance(value, Mapping) else plain(value)
    return _repr(value)


def _repr(value: Any) -> str:
    with suppress(Exception):
        return repr(value)
    return object.__repr__(value)


def as_data(value: Any) -> Any:
    """As JSON's types, with a `repr` in place of only those parts that have none."""
    with suppress(Exception):
        return msgspec.to_builtins(value, enc_hook=_simpler, str_keys=True)
    return _repr(value)


def as_recorded(value: Any) -> str:
    return as_text(value if isinstance(value, str) else as_data(value))


class Step:
    """A span that is current only while the user's code runs, which for a generator is many short stretches."""

    def __init__(self, run: Run | None, span: Span, *, is_own: bool = True) -> None:
        self._run, self._span, self._is_own = run, span, is_own

    def active(self) -> AbstractContextManager[None]:
        return inside(self._run, self._span)

    def returned(self, result: Any) -> None:
        with never_raising():
            self._span.set_attribute("output.value", as_recorded(result))

    @contextmanager
    def ending(self) -> Iterator[None]:
        try:
            yield
        finally:
            self.end()

    def end(self) -> None:
        if self._is_own:
            end_span(self._span)


def _stream(step: Step, source: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    parts: list[Any] = []
    resume: Callable[[Any], Any] = source.send
    given = None
    with step.ending():
        try:
            while True:
                with step.active():
                    parts.append(resume(given))
                try:
                    resume, given = source.send, (yield parts[-1])
                except GeneratorExit:
                    with step.active():
                        source.close()
                    raise
                except BaseException as error:
                    resume, given = source.throw, error
        except StopIteration as stop:
            step.returned(streamed_result(parts))
            return stop.value


def _async_streamer(start: Callable[..., tuple[Step, Any]]) -> Callable[..., AsyncGenerator[Any, Any]]:
    """Makes the whole function, as an async generator has no `yield from`."""

    async def stream(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        step, source = start(*args, **kwargs)
        parts, resume, given = [], source.asend, None
        with step.ending():
            try:
                while True:
                    with step.active():
                        parts.append(await resume(given))
                    try:
                        resume, given = source.asend, (yield parts[-1])
                    except GeneratorExit:
                        with step.active():
                            await source.aclose()
                        raise
                    except BaseException as error:
                        resume, given = source.athrow, error
            except StopAsyncIteration:
                step.returned(streamed_result(parts))

    return stream


async def _awaited(step: Step, source: Coroutine[Any, Any, Any]) -> Any:
    try:
        with step.active():
            result = await source
    except BaseException:
        step.end()
        raise
    return _followed(step, result)


def _followed(step: Step, result: Any) -> Any:
    """A function that returns a generator or a coroutine has yet to do its work."""
    if inspect.isgenerator(result):
        rest: Any = _stream(step, result)
    elif inspect.isasyncgen(result):
        rest = _async_streamer(lambda: (step, result))()
    elif inspect.iscoroutine(result):
        return _awaited(step, result)
    else:
        step.returned(result)
        step.end()
        return result
    # One that is never started runs no `finally`.
    weakref.finalize(rest, step.end)
    return rest


def wrapped(function: Any, begin: Callable[[tuple[Any, ...], dict[str, Any]], Step]) -> Any:
    def start(*args: Any, **kwargs: Any) -> tuple[Step, Any]:
        step = Step(current_run(), INVALID_SPAN)
        with never_raising():
            step = begin(args, kwargs)
        try:
            with step.active():
                return step, function(*args, **kwargs)
        except BaseException:
            step.end()
            raise

    def call(*args: Any, **kwargs: Any) -> Any:
        return _followed(*start(*args, **kwargs))

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        return await _awaited(*start(*args, **kwargs))

    def stream(*args: Any, **kwargs: Any) -> Any:
        return (yield from _stream(*start(*args, **kwargs)))

    kinds = (
        (inspect.isasyncgenfunction, _async_streamer(start)),
        (inspect.isgeneratorfunction, stream),
        (inspect.iscoroutinefunction, call_async),
    )
    wrapper: Any = next((wrapper for fits, wrapper in kinds if fits(function)), call)
    return functools.wraps(function)(wrapper)
