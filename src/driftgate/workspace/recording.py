"""Turning the OpenTelemetry spans of this process into traces, in the background and without ever raising."""

import atexit
import logging
import multiprocessing.util
import os
import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import msgspec
from opentelemetry import trace as otel
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanLimits, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from driftgate.agents.otlp import with_events
from driftgate.agents.span_attributes import RawSpan
from driftgate.agents.spans import OWN
from driftgate.contracts.under_test import is_id_of_a_test, is_under_test
from driftgate.errors import describe
from driftgate.files.json_text import plain
from driftgate.store.database import StoreUnavailable
from driftgate.workspace.base import Client, ServerUnavailable, TooLarge, Workspace
from driftgate.workspace.ingest import IngestSpans, ingest_spans
from driftgate.workspace.run_context import Run, carry_runs_into_threads, current_run, within

MAX_WAITING_SPANS = 50_000
_BATCH = 500
_GATHER_S = 0.5
_TRIES = 3
# Two minutes, in which a server can be restarted.
_SERVER_TRIES = 60
_LONGEST_PAUSE_S = 2
_EXIT_WAIT_S = 10.0
_BRIEF_WAIT_S = 5.0
NOT_RECORDING = (
    "OpenTelemetry is switched off, or its sampler drops spans; unset OTEL_SDK_DISABLED and OTEL_TRACES_SAMPLER, "
    "or give the app's tracer provider the sampler ALWAYS_ON"
)
log = logging.getLogger("driftgate")


def _pauses_to_retry(error: Exception, tries: int) -> bool:
    limit = _SERVER_TRIES if isinstance(error, ServerUnavailable) else _TRIES
    if is_worth_it := isinstance(error, StoreUnavailable) and tries < limit:
        time.sleep(min(_GATHER_S * tries, _LONGEST_PAUSE_S))
    return is_worth_it


class Errand(threading.Thread):
    """A call to the store, which goes on in the background if it does not succeed soon."""

    def __init__(self, call: Callable[[], Any]) -> None:
        super().__init__(name="driftgate-errand", daemon=True)
        self.result: Any = None
        self.error: Exception | None = StoreUnavailable("the store is slow to answer")
        self._call, self._tried = call, threading.Event()
        self.start()
        self._tried.wait(_BRIEF_WAIT_S)

    def run(self) -> None:
        for tries in range(1, _SERVER_TRIES + 1):
            try:
                self.result, self.error = self._call(), None
            except Exception as error:
                self.error = error
            self._tried.set()
            if self.error is None or not _pauses_to_retry(self.error, tries):
                break
        if self.error and tries > 1:
            log.warning("Driftgate gave up trying the store: %s", describe(self.error))


class ExportStatus(msgspec.Struct):
    """Counts of spans. `lost` ones found the queue full, were refused, or could not be stored.

    `unsampled` counts the runs that the app's OpenTelemetry settings kept from being recorded.
    """

    sent: int = 0
    waiting: int = 0
    lost: int = 0
    last_error: str | None = None
    unsampled: int = 0


class Recorder(SpanProcessor):
    def __init__(self) -> None:
        self.client: Client | None = None
        self.agent_name: str | None = None
        self.source_type = "production"
        # By agent. The result of each is the id of its manifest.
        self.registrations: dict[str, Errand] = {}
        # While a replay runs, nothing that this process does is production, whatever the app's own setup says.
        self.is_replaying = False
        self._provider: Any = None
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._after_fork)
        atexit.register(self.shutdown)

    def _reset(self) -> None:
        self.status = ExportStatus()
        self._runs: dict[int, Run] = {}
        self._warned: set[str] = set()
        self._is_behind = False
        self._queue: queue.SimpleQueue[tuple[RawSpan, Errand | None]] = queue.SimpleQueue()
        self._changed = threading.Condition()
        self._hurry = threading.Event()
        self._sender: threading.Thread | None = None

    def _after_fork(self) -> None:
        self._reset()
        if isinstance(self.client, Workspace):
            self.client.database.leave_connections_to_parent()

    def join(self, provider: Any = None) -> Any:
        """Listen to the given tracer provider, else to the app's, else to a new one that cuts nothing short."""
        provider = provider or self._provider or otel.get_tracer_provider()
        if not hasattr(provider, "add_span_processor"):
            unset = SpanLimits.UNSET
            limits = SpanLimits(max_span_attributes=unset, max_attribute_length=unset, max_span_attribute_length=unset)
            sampler = ALWAYS_ON if self.is_replaying else None
            provider = TracerProvider(sampler, span_limits=limits, shutdown_on_exit=False)
            otel.set_tracer_provider(provider)
        if provider is not self._provider:
            provider.add_span_processor(self)
            self._provider = provider
        carry_runs_into_threads()
        return provider

    @property
    def tracer(self) -> otel.Tracer:
        tracer: otel.Tracer = (self._provider or otel.NoOpTracerProvider()).get_tracer("driftgate")
        return tracer

    def on_start(self, span: Span, parent_context: Any = None) -> None:
        if run := current_run() or (span.parent and self._runs.get(span.parent.span_id)):
            self._runs[span.get_span_context().span_id] = run
            run.latest_start_ns = max(run.latest_start_ns, span.start_time or 0)

    def run_of_call(self) -> Run | None:
        """The run to record a call in. One that came by a way that we cannot follow, such as a queue, is not lost."""
        if (run := current_run()) or otel.get_current_span().is_recording():
            return run
        open_runs = [run for run in set(self._runs.copy().values()) if run.root.is_recording()]
        if not open_runs:
            return None
        if self.is_replaying and len({run.id for run in open_runs}) == 1:
            return open_runs[0]
        for run in open_runs:
            run.is_incomplete = True
        self._warn_once(
            "A call was made outside any run while runs were open, so Driftgate marks those as incomplete. If it "
            "belongs to one, hand it over with contextvars.copy_context().run"
            + (", or replay with --max-concurrency 1" if self.is_replaying else "")
        )
        return Run(open_runs[0].agent_name, kept=[] if self.is_replaying else None, is_incomplete=True)

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            log.warning(message)

    def on_end(self, span: ReadableSpan) -> None:
        with never_raising():
            run = self._runs.pop(span.context.span_id, None)
            raw = self._raw(span, run)
            if run and run.kept is not None:
                run.kept.append(raw)
            # The app's other spans, such as those of its web framework, are no part of any agent's run.
            elif self.client and (run or raw.kind):
                self._enqueue(raw)
                if not raw.parent_id or raw.first(f"{OWN}root"):
                    self._wait_in_pool()

    def _wait_in_pool(self) -> None:
        """`multiprocessing.Pool` kills its workers, so nothing may be left for their exit."""
        if "PoolWorker" in multiprocessing.current_process().name and not self._is_behind:
            self._is_behind = not self.flush(_BRIEF_WAIT_S)

    def _raw(self, span: ReadableSpan, run: Run | None) -> RawSpan:
        attributes = with_events(dict(span.attributes or {}), [dict(event.attributes or {}) for event in span.events])
        service = span.resource.attributes.get("service.name")
        agent_name = (run and run.agent_name) or self.agent_name
        trace_id = f"{span.context.trace_id:032x}"
        is_test = (run.is_test if run else is_under_test()) or is_id_of_a_test(trace_id)
        source_type = "eval_replay" if self.is_replaying else "evaluation" if is_test else self.source_type
        ours = {"agent_name": agent_name, "source_type": source_type}
        return RawSpan(
            trace_id=run.id if run else trace_id,
            id=f"{span.context.span_id:016x}",
            parent_id=f"{span.parent.span_id:016x}" if span.parent else None,
            name=span.name,
            started_at=(span.start_time or 0) // 1000,
            ended_at=(span.end_time or 0) // 1000,
            error=(span.status.description or "") if span.status.status_code is otel.StatusCode.ERROR else None,
            attributes={OWN + key: value for key, value in ours.items() if value} | attributes,
            service=str(service) if service else None,
            scope=span.instrumentation_scope.name if span.instrumentation_scope else None,
            lost_attributes=span.dropped_attributes > 0 or bool(run and run.is_incomplete),
        )

    def _enqueue(self, span: RawSpan) -> None:
        with self._changed:
            if self.status.waiting >= MAX_WAITING_SPANS:
                self._lose(1, "spans are made faster than they can be stored")
                return
            self.status.waiting += 1
            self._queue.put((span, self.registrations.get(span.text(f"{OWN}agent_name") or str(span.service))))
            if self._sender is None:
                self._sender = threading.Thread(target=self._send_for_ever, name="driftgate-traces", daemon=True)
                self._sender.start()
                if multiprocessing.parent_process():
                    # A forked worker skips `atexit`.
                    multiprocessing.util.Finalize(None, self.shutdown, exitpriority=0)

    def _lose(self, count: int, reason: str) -> None:
        self._note(reason)
        self.status.lost += count

    def _note(self, reason: str) -> None:
        if reason != self.status.last_error:
            log.warning("Driftgate could not store some spans: %s", reason)
        self.status.last_error = reason

    def _send_for_ever(self) -> None:
        while True:
            batch = [self._queue.get()]
            if self.status.waiting < _BATCH:
                self._hurry.wait(_GATHER_S)
            with suppress(queue.Empty):
                while len(batch) < _BATCH:
                    batch.append(self._queue.get_nowait())
            lost, reason = self._send([_cited(*entry) for entry in batch])
            with self._changed:
                if lost:
                    self._lose(lost, reason)
                self.status.sent += len(batch) - lost
                self.status.waiting -= len(batch)
                self._is_behind &= self.status.waiting > 0
                self._changed.notify_all()

    def _send(self, batch: list[RawSpan], tries: int = 1) -> tuple[int, str]:
        """How many were lost, and why."""
        try:
            # As a server would get them: an app's attributes may hold tuples and lone surrogates.
            request = msgspec.convert(plain(IngestSpans(batch)), IngestSpans)
            errors = self.client.call(ingest_spans, request).errors if self.client else []
        except Exception as error:
            if isinstance(error, TooLarge) and len(batch) > 1:
                first = self._send(batch[: len(batch) // 2])
                second = self._send(batch[len(batch) // 2 :])
                return first[0] + second[0], first[1] or second[1]
            self._note(describe(error))
            if _pauses_to_retry(error, tries):
                return self._send(batch, tries + 1)
            return len(batch), describe(error)
        refused = {batch[error.index].trace_id for error in errors}
        return sum(span.trace_id in refused for span in batch), errors[0].error if errors else ""

    def flush(self, timeout_s: float) -> bool:
        deadline = time.monotonic() + timeout_s
        errands = list(self.registrations.values())
        for errand in errands:
            errand.join(deadline - time.monotonic())
        self._hurry.set()
        with self._changed:
            is_done = self._changed.wait_for(lambda: not self.status.waiting, deadline - time.monotonic())
        self._hurry.clear()
        return is_done and not any(errand.is_alive() for errand in errands)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return self.flush(timeout_millis / 1000)

    def shutdown(self) -> None:
        if not self.flush(_EXIT_WAIT_S):
            log.warning("Driftgate gave up waiting to store %d spans", self.status.waiting)

    def start_span(self, name: str, attributes: dict[str, Any], start_ns: int | None = None) -> otel.Span:
        with never_raising():
            known = {key: value for key, value in attributes.items() if value is not None}
            return self.tracer.start_span(name, attributes=known, start_time=start_ns)
        return otel.INVALID_SPAN

    def start_run(self, run: Run, attributes: dict[str, Any]) -> otel.Span:
        """The span around a whole run."""
        with inside(run, otel.get_current_span()):
            known = {"openinference.span.kind": "AGENT", f"{OWN}root": True}
            run.root = self.start_span(run.agent_name or "agent", known | attributes)
        if self.client and not self.is_replaying and not run.root.is_recording():
            self.status.unsampled += 1
            self._warn_once(f"Driftgate is not recording every run: {NOT_RECORDING}")
        return run.root


def _cited(span: RawSpan, registration: Errand | None) -> RawSpan:
    if registration:
        registration.join()
        if registration.result:
            span.attributes.setdefault(f"{OWN}manifest_id", registration.result)
    return span


@contextmanager
def inside(run: Run | None, span: otel.Span) -> Iterator[None]:
    """Make these the current run and span. An exception marks the span as failed, and goes on its way."""
    try:
        with within(run, span):
            yield
    except (StopIteration, StopAsyncIteration, GeneratorExit):
        raise
    except BaseException as error:
        with never_raising():
            span.set_status(otel.StatusCode.ERROR, describe(error))
        raise


def end_span(span: otel.Span) -> None:
    with never_raising():
        if span.is_recording():
            span.end()


@contextmanager
def never_raising() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log.warning("Driftgate could not record part of a trace: %s", describe(error))


recorder = Recorder()
