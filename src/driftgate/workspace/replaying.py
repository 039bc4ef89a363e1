"""Running a replay batch through the user's agent, on the engine that runs contracts.

Each result is submitted as it arrives, so running a batch again takes up only what is still pending.
"""

import asyncio
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from driftgate.agents.messages import answer_in
from driftgate.agents.span_attributes import RawSpan
from driftgate.agents.spans import OWN, trace_from
from driftgate.agents.traces import PREVIEW_LENGTH, now
from driftgate.backends.base import Setting
from driftgate.backends.python import PythonBackend
from driftgate.backends.user_code import UserFunction, import_function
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
from driftgate.workspace.recording import Run, end_span, inside, recorder
from driftgate.workspace.replays import ReplayBatch, ReplayTask, SubmitReplay, submit_replay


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
            self._call = UserFunction(import_function(self.name, list(self.folders)))
            # After the import, in which the app may set up a tracer provider of its own.
            recorder.join()
        return self._call

    async def open(self) -> None:
        try:
            self._takes_history = "history" in inspect.signature(self.load().function).parameters
        except ValueError:
            self._takes_history = False
        settings = PythonSettings(provider="python", function=self.name, timeout_s=self._timeout_s)
        backend = PythonBackend(settings, Setting(None, list(self.folders)), self._traced)
        await backend.open()
        # Whoever calls `replay` limits how many run at once.
        self._engine = Engine(backend, AnswerCheck(None, 0), MAX_CONCURRENCY, None, Watcher())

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
        given, spans, traces = self._tasks.pop(task_id).task_input, list[RawSpan](), self._traces
        run, started_at = Run(self._agent_name, kept=spans), now()
        root = recorder.start_run(run, {})
        try:
            with inside(run, root):
                result = await self.load()(
                    given.user_input, **{"history": given.history} if self._takes_history else {}
                )
        finally:
            end_span(root)
            known = {f"{OWN}root": True, f"{OWN}agent_name": self._agent_name}
            # The app's sampler may have recorded nothing.
            bare = RawSpan(
                trace_id=run.id, id="run", name="run", started_at=started_at, ended_at=now(), attributes=known
            )
            traces[task_id] = plain(trace_from(spans or [bare])) | {"user_input": given.user_input}
        if isinstance(result, Answer):
            if not any(span.kind == "tool" for span in spans):
                traces[task_id]["spans"] += [_tool_span(call) for call in result.tool_calls or ()]
            result = result.output
        if (answer := answer_in(result)) is not None:
            traces[task_id] |= {"final_output": answer, "final_output_preview": answer[:PREVIEW_LENGTH]}
        return answer if answer is not None else str(traces[task_id]["final_output"] or "")


def _failed(task: ReplayTask, why: str, trace: dict[str, Any] | None) -> SubmitReplay:
    error = Redactor().text(f"agent error: {why}")
    trace = trace and trace | {"status": "error", "error_message": error}
    return SubmitReplay(task_id=task.id, status="failed", trace=trace, error=error)


async def run_replay(
    client: Client, batch: ReplayBatch, agent: Agent, pace: Pace, done: Callable[[ReplayTask], None]
) -> None:
    """`agent` is open, here or on workers."""
    has_failed = False

    async def work(task: ReplayTask) -> None:
        nonlocal has_failed
        if has_failed and pace.stop_on_failure:
            return
        result = SubmitReplay(task_id=task.id, status="skipped")
        if task.task_input.user_input:
            try:
                result = await agent.replay(task)
            except WorkerLost as lost:
                result = _failed(task, str(lost), None)
        submitted = await asyncio.to_thread(client.call, submit_replay, result)
        has_failed |= submitted.eval_verdict == "fail"
        done(submitted)

    pending = [task for task in batch.tasks if task.status == "pending"]
    await map_concurrently(work, pending, pace.concurrency, Watcher(), "Replaying")


def _tool_span(call: dict[str, Any]) -> dict[str, Any]:
    call = plain(call.get("function", call))
    arguments = call.get("args", call.get("arguments"))
    return {
        "span_type": "tool",
        "name": call.get("name"),
        "input_preview": arguments,
        "output_preview": call.get("result"),
    }
