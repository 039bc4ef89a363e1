"""Which traced run the running code belongs to, across tasks, threads and the steps of a generator."""

import contextvars
import functools
import inspect
import threading
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import FrameType
from typing import Any

import msgspec
from opentelemetry import context
from opentelemetry import trace as otel

from driftgate.agents.span_attributes import RawSpan
from driftgate.contracts.under_test import is_under_test


class Run(msgspec.Struct, eq=False):
    """One traced call of an agent. Where `kept` is a list, its spans go there and not to the store."""

    agent_name: str | None
    id: str = msgspec.field(default_factory=lambda: str(uuid.uuid4()))
    kept: list[RawSpan] | None = None
    root: otel.Span = otel.INVALID_SPAN
    # A replay's run, before the agent's own `@trace` is entered.
    is_unclaimed: bool = False
    is_incomplete: bool = False
    # As it began: a run that has timed out may end after its test has.
    is_test: bool = msgspec.field(default_factory=is_under_test)
    # It was left from another context than it was entered in, and so is still set in that one.
    is_left_behind: bool = False
    latest_start_ns: int = 0


_current: contextvars.ContextVar[Run | None] = contextvars.ContextVar("driftgate_run", default=None)
_generators: dict[FrameType, Run] = {}


def current_run() -> Run | None:
    if (run := _current.get()) and not run.is_left_behind:
        return run
    frame = inspect.currentframe() if _generators else None
    while frame:
        if run := _generators.get(frame):
            return run
        frame = frame.f_back
    # A thread may outlive the run that started it, and go on to serve others.
    run = getattr(threading.current_thread(), "_driftgate_run", None)
    return run if run and run.root.is_recording() else None


@contextmanager
def within(run: Run | None, span: otel.Span) -> Iterator[None]:
    token = _current.set(run)
    span_token = context.attach(otel.set_span_in_context(span))
    try:
        yield
    finally:
        try:
            _current.reset(token)
        except ValueError:
            if run and span is run.root:
                run.is_left_behind = True
        else:
            context.detach(span_token)


@contextmanager
def owned_by(frame: FrameType | None, run: Run | None) -> Iterator[None]:
    """Each step of a generator may run in a context of its own, as under Starlette, so its frame marks the run."""
    if not (frame and run and frame.f_code.co_flags & (inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR)):
        yield
        return
    _generators[frame] = run
    try:
        yield
    finally:
        _generators.pop(frame, None)


@functools.cache
def carry_runs_into_threads() -> None:
    """Outside a run nothing changes, which OpenTelemetry's own instrumentation of threads does not promise."""
    start = threading.Thread.start
    submit: Any = ThreadPoolExecutor.submit

    @functools.wraps(start)
    def start_in_run(thread: Any) -> None:
        # A pool's threads get the run with each job, and our own belong to none.
        is_pooled = getattr(getattr(thread, "_target", None), "__module__", None) == ThreadPoolExecutor.__module__
        if not is_pooled and not thread.name.startswith("driftgate-") and (run := current_run()):
            thread._driftgate_run = run
        start(thread)

    @functools.wraps(submit)
    def submit_in_run(pool: ThreadPoolExecutor, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if run := current_run():
            job = within(run, otel.get_current_span())(functools.partial(job))
        return submit(pool, job, *args, **kwargs)

    threading.Thread.start = start_in_run  # type: ignore[method-assign,assignment]
    ThreadPoolExecutor.submit = submit_in_run  # type: ignore[method-assign,assignment]
