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
from driftgate.engine.engine import Engine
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
    timeout_s: float
    stop_on_failure: bool


class Agent:
    """`module:function`. It is called with a trace's input, and with `history=` if it has that parameter."""

    def __init__(self, name: str) -> None:
        if ":" not in name:
            raise DriftgateError(f"'{name}' is not 'module:function', such as 'app.agent:run'")
        recorder.is_replaying = True
        self.name = name
        self.call = UserFunction(import_function(name, [Path()]))
        # After the import, in which the app may set up a tracer provider of its own.
        recorder.join()
        try:
            self.takes_history = "history" in inspect.signature(self.call.function).parameters
        except ValueError:
            self.takes_history = False


async def run_replay(
    client: Client, batch: ReplayBatch, agent: Agent, pace: Pace, done: Callable[[ReplayTask], None]
) -> None:
    tasks = {task.id: task for task in batch.tasks if task.status == "pending"}
    traces: dict[str, dict[str, Any]] = {}
    has_failed = False

    async def replay(task_id: str) -> str:
        given, spans = tasks[task_id].task_input, list[RawSpan]()
        run, started_at = Run(batch.agent_name, kept=spans), now()
        root = recorder.start_run(run, {})
        try:
            with inside(run, root):
                result = await agent.call(given.user_input, **{"history": given.history} if agent.takes_history else {})
        finally:
            end_span(root)
            known = {f"{OWN}root": True, f"{OWN}agent_name": batch.agent_name}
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

    backend = PythonBackend(
        PythonSettings(provider="python", function=agent.name, timeout_s=pace.timeout_s),
        Setting(None, [Path()]),
        replay,
    )
    await backend.open()
    engine = Engine(backend, AnswerCheck(None, 0), pace.concurrency, None, Watcher())

    async def work(task: ReplayTask) -> None:
        nonlocal has_failed
        if has_failed and pace.stop_on_failure:
            return
        result = SubmitReplay(task_id=task.id, status="skipped")
        if task.task_input.user_input:
            reply = await engine.ask(Request(Case(task.id, task.id)))
            result.status, result.trace = "failed" if reply.error else "completed", traces.pop(task.id, None)
            if reply.error:
                result.error = Redactor().text(f"agent error: {reply.error.message}")
                result.trace = result.trace and result.trace | {"status": "error", "error_message": result.error}
            elif reply.answer and not reply.answer.output.strip():
                result.error = "the answer is empty"
        submitted = await asyncio.to_thread(client.call, submit_replay, result)
        has_failed |= submitted.eval_verdict == "fail"
        done(submitted)

    await map_concurrently(work, list(tasks.values()), pace.concurrency, Watcher(), "Replaying")


def _tool_span(call: dict[str, Any]) -> dict[str, Any]:
    call = plain(call.get("function", call))
    arguments = call.get("args", call.get("arguments"))
    return {
        "span_type": "tool",
        "name": call.get("name"),
        "input_preview": arguments,
        "output_preview": call.get("result"),
    }
