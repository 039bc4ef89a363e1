"""Running a replay batch through the user's agent, on the engine that runs contracts.

Each result is submitted as it arrives, so running a batch again takes up only what is still pending.
"""

import asyncio
import inspect
import os
import sys
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from driftgate.agents.messages import answer_in, conversation_in, in_openai_form, read_arguments, streamed_result
from driftgate.agents.span_attributes import RawSpan
from driftgate.agents.spans import trace_from
from driftgate.agents.traces import PREVIEW_LENGTH, microseconds
from driftgate.backends.base import Setting
from driftgate.backends.python import PythonBackend
from driftgate.backends.user_code import UserFunction, import_function
from driftgate.contracts import under_test
from driftgate.contracts.answers import Answer, AnswerCheck, Request
from driftgate.contracts.backends import PythonSettings
from driftgate.contracts.cases import Case
from driftgate.contracts.contract import MAX_CONCURRENCY
from driftgate.engine.engine import Engine
from driftgate.engine.executor import Service, WorkerLost
from driftgate.engine.pool import map_concurrently
from driftgate.engine.watcher import Watcher
from driftgate.errors import DriftgateError
from driftgate.files.json_text import plain
from driftgate.redaction import Redactor
from driftgate.workspace.base import Client
from driftgate.workspace.recording import NOT_RECORDING, end_span, inside, never_raising, recorder
from driftgate.workspace.replay_results import SubmitReplay, submit_replay
from driftgate.workspace.replays import ReplayBatch, ReplayTask
from driftgate.workspace.run_context import Run
from driftgate.workspace.traces import ListTraces, ShowTrace, list_traces, show_trace

# On the trace of a run that DecimalAI's tracer may have sent to the store too.
_HAS_TWIN = "has_twin"


class Pace(NamedTuple):
    concurrency: int
    stop_on_failure: bool


class Agent(Service):
    """`module:function`. It is called with a trace's input, and with `history=` if it has that parameter."""

    def __init__(self, name: str, agent_name: str, timeout_s: float) -> None:
        if ":" not in name:
            raise DriftgateError(f"'{name}' is not 'module:function', such as 'app.agent:run'")
        self.name = name
        self.folders = [Path()]
        self._agent_name = agent_name
        self._timeout_s = timeout_s
        self._call: UserFunction | None = None
        self._tasks: dict[str, ReplayTask] = {}
        self._traces: dict[str, dict[str, Any]] = {}

    def load(self) -> UserFunction:
        if self._call is None:
            recorder.is_replaying = True
            os.environ.update(under_test.marks())
            self._call = UserFunction(import_function(self.name, list(self.folders)))
            self._drain = UserFunction(list)
            # After the import, in which the app may set up a tracer provider of its own.
            recorder.join()
        return self._call

    async def open(self) -> None:
        try:
            self._takes_history = "history" in inspect.signature(self.load().function).parameters
        except ValueError:
            self._takes_history = False
        settings = PythonSettings(provider="python", function=self.name, timeout_s=self._timeout_s)
        self._backend = PythonBackend(settings, Setting(None, list(self.folders)), self._traced)
        # It was marked as it loaded, and DecimalAI's tracer must stay on, as the only witness of its calls.
        self._backend.is_under_test = False
        await self._backend.open()
        self._flushing = asyncio.Lock()
        # Whoever calls `replay` limits how many run at once.
        self._engine = Engine(self._backend, AnswerCheck(None, 0), MAX_CONCURRENCY, Watcher())

    async def close(self) -> None:
        await self._backend.close()

    async def takes_history(self) -> bool:
        return self._takes_history

    async def replay(self, task: ReplayTask) -> SubmitReplay:
        self._tasks[task.id] = task
        reply = await self._engine.ask(Request(Case(task.id, task.id)))
        trace = self._traces.pop(task.id, None)
        if reply.error:
            return _failed(task, reply.error.message, trace)
        is_empty = reply.answer and not reply.answer.output.strip()
        error = "the answer is empty" if is_empty else None
        return SubmitReplay(task_id=task.id, status="completed", trace=trace, error=error)

    async def _traced(self, task_id: str) -> str:
        given = self._tasks.pop(task_id).task_input
        spans = list[RawSpan]()
        traces = self._traces
        run = Run(self._agent_name, kept=spans, is_unclaimed=True)
        if not (root := recorder.start_run(run, {})).is_recording():
            raise DriftgateError(f"cannot replay, as the agent's tool calls would go unseen: {NOT_RECORDING}")
        try:
            with inside(run, root):
                history = {"history": plain(given.history)} if self._takes_history else {}
                result = await self._whole(await self.load()(given.user_input, **history))
        finally:
            end_span(root)
            traces[task_id] = plain(trace_from(spans)) | {"user_input": given.user_input}
            if flush := getattr(sys.modules.get("decimalai"), "flush", None):
                traces[task_id][_HAS_TWIN] = True
                # A flush does not wait for what another one is sending.
                async with self._flushing:
                    with never_raising():
                        await asyncio.to_thread(flush)
        _add_calls(traces[task_id]["spans"], _returned_calls(result, given.user_input))
        result = result.output if isinstance(result, Answer) else result
        if (answer := answer_in(result)) is not None:
            traces[task_id] |= {"final_output": answer, "final_output_preview": answer[:PREVIEW_LENGTH]}
        return answer if answer is not None else str(traces[task_id]["final_output"] or "")

    async def _whole(self, result: Any) -> Any:
        if isinstance(result, AsyncIterator):
            return streamed_result([part async for part in result])
        return streamed_result(await self._drain(result)) if isinstance(result, Iterator) else result


def _failed(task: ReplayTask, why: str, trace: dict[str, Any] | None) -> SubmitReplay:
    error = Redactor().text(f"agent error: {why}")
    trace = trace and trace | {"status": "error", "error_message": error}
    return SubmitReplay(task_id=task.id, status="failed", trace=trace, error=error)


def _twins(client: Client, ours: dict[str, Any]) -> list[str]:
    """The ids of the stored traces that have the input of our record of a run and began after it, earliest first."""
    newest = client.call(list_traces, ListTraces(agent_name=ours["agent_name"], source_type="production", limit=100))
    return [
        each.id
        for each in sorted(newest.traces, key=lambda each: microseconds(each.started_at))
        if microseconds(each.started_at) >= microseconds(ours["started_at"])
        if ours["user_input"][:PREVIEW_LENGTH]
        in (each.user_input_preview, client.call(show_trace, ShowTrace(each.id)).get("user_input_preview"))
    ]


async def run_replay(
    client: Client, batch: ReplayBatch, agent: Agent, pace: Pace, done: Callable[[ReplayTask], None]
) -> bool:
    """`agent` is open, here or on workers. Returns whether any run showed more of itself than its answer."""
    has_failed = is_traced = False
    linked: set[str] = set()

    async def with_twin(result: SubmitReplay) -> SubmitReplay:
        """Left alone, the twin would count as production, and its calls would go unchecked."""
        ours = result.trace or {}
        if ours.pop(_HAS_TWIN, False) and all(span["span_type"] != "tool" for span in ours["spans"]):
            twins = await asyncio.to_thread(_twins, client, ours)
            if twin := next((each for each in twins if each not in linked), None):
                linked.add(twin)
                result.trace, result.replayed_trace_id = None, twin
            elif linked:
                # The other runs show that this one's record should have come.
                ours["incomplete"] = True
        return result

    async def work(task: ReplayTask) -> None:
        nonlocal has_failed, is_traced
        if has_failed and pace.stop_on_failure:
            return
        result = SubmitReplay(task_id=task.id, status="skipped")
        if task.task_input.user_input:
            try:
                result = await with_twin(await agent.replay(task))
            except WorkerLost as lost:
                result = _failed(task, str(lost), None)
        is_traced |= bool(result.replayed_trace_id or (result.trace and result.trace["spans"][1:]))
        submitted = await asyncio.to_thread(client.call, submit_replay, result)
        has_failed |= submitted.eval_verdict == "fail"
        done(submitted)

    pending = [task for task in batch.tasks if task.status == "pending"]
    await map_concurrently(work, pending, pace.concurrency, Watcher(), "Replaying")
    return is_traced


def _returned_calls(result: Any, asked: str | None) -> list[dict[str, Any]]:
    """The calls that an answer lists, or that a state holds since the input."""
    if isinstance(result, Answer):
        listed = [call.get("function", call) for call in plain(result.tool_calls or [])]
        return listed or _returned_calls(result.output, asked)
    try:
        state = conversation_in(plain(result)) or []
    except TypeError:
        return []
    messages = [each for message in state for each in in_openai_form(message)]
    turns = [at for at, message in enumerate(messages) if message["role"] == "user"]
    messages = messages[max([at for at in turns if messages[at]["content"] == asked] or turns, default=0) :]
    results = {message["tool_call_id"]: message["content"] for message in messages if message["role"] == "tool"}
    calls = (call for message in messages for call in message.get("tool_calls", ()))
    return [call["function"] | {"result": results.get(call["id"])} for call in calls]


def _add_calls(spans: list[dict[str, Any]], calls: list[dict[str, Any]]) -> None:
    """Of each tool, the calls beyond those that were recorded as they ran."""
    recorded = [(span["name"], read_arguments(span["input_preview"])) for span in spans if span["span_type"] == "tool"]
    missing = Counter(call.get("name") for call in calls) - Counter(name for name, _ in recorded)
    for call in calls:
        name = call.get("name")
        written = call.get("args", call.get("arguments"))
        written = {} if written in (None, "", "null") else written
        if (key := (name, read_arguments(written))) in recorded:
            recorded.remove(key)
        elif missing[name]:
            spans.append(
                {"span_type": "tool", "name": name, "input_preview": written, "output_preview": call.get("result")}
            )
