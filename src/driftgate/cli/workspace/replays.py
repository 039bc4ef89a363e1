"""`driftgate replay create` and `replay run`."""

from pathlib import Path
from typing import Any

import click

from driftgate.cli import console, scaling
from driftgate.cli.workspace import common


@click.command()
@click.option("--agent-name", "--agent", help="The agent; needed unless a manifest is named.")
@click.option("--source-manifest-id", "--old-manifest-id", help="Only traces that ran under this manifest.")
@click.option("--target-manifest-id", "--new-manifest-id", help="What results must fit; by default, the latest.")
@click.option("--trace-id", "trace_ids", multiple=True, help="This trace, whatever its verdict; repeatable.")
@click.option("--verdict", "verdicts", type=common.VERDICTS, multiple=True, help="By default, replay; repeatable.")
@click.option("--since-days", type=common.DAYS, help="Only traces of the last so many days.")
@click.option("--limit", type=click.IntRange(1), help="At most this many traces.")
@common.shown
def create(as_json: bool, **fields: Any) -> None:
    """Make a batch of traces to run again."""
    from driftgate.render.workspace import replay_created
    from driftgate.workspace.replays import create_replay

    common.show(common.call(create_replay, **fields), as_json, replay_created)


@click.command()
@click.argument("batch_id")
@click.option("--agent-fn", required=True, metavar="MODULE:FUNCTION", help="Called with each trace's input.")
@click.option("--dry-run", is_flag=True, help="Only say how many tasks would run.")
@click.option("--skip-failed/--no-skip-failed", default=True, help="Go on after a failure, or stop at the first.")
@click.option("--max-concurrency", type=click.IntRange(1, 256), help="Runs at once: 4, or 1 with --no-skip-failed.")
@click.option("--timeout", type=click.FloatRange(0, 600, min_open=True), default=300, help="Seconds for one run.")
@scaling.ray
@common.shown
def run(
    batch_id: str,
    agent_fn: str,
    dry_run: bool,
    skip_failed: bool,
    max_concurrency: int | None,
    timeout: float,
    as_json: bool,
    **arguments: Any,
) -> int:
    """Run a batch's pending tasks through your agent, whose tools really run. Exit 1 if any task has failed."""
    import asyncio
    import itertools
    from contextlib import AsyncExitStack

    from driftgate.cli.progress import Messages
    from driftgate.engine.executor import executor_for
    from driftgate.project.config import root_for
    from driftgate.render import workspace as render
    from driftgate.render.parts import plural
    from driftgate.workspace.replaying import Agent, Pace, run_replay
    from driftgate.workspace.replays import ReplayTask, show_replay

    placement = scaling.placement(arguments)
    batch = common.call(show_replay, batch_id=batch_id)
    inputs = [task.task_input for task in batch.tasks if task.status == "pending" and task.task_input.user_input]
    if dry_run:
        line = f"{plural(len(inputs), 'task')} would run, and {batch.pending - len(inputs):,} be skipped."
        common.show(batch, as_json, lambda _: [line])
        return 0
    console.reserve_stdout()
    agent = Agent(agent_fn, batch.agent_name, timeout)
    if not placement.ray:
        # Outside the event loop, as the app may run one of its own while it is imported.
        agent.load()
    numbers = itertools.count(batch.total - batch.pending + 1)
    pace = Pace(max_concurrency or (4 if skip_failed else 1), not skip_failed)

    def show(task: ReplayTask) -> None:
        console.say(render.replay_task(task, next(numbers), batch.total))

    async def replay() -> None:
        async with AsyncExitStack() as stack:
            executor = await executor_for(placement, root_for(Path()), pace.concurrency, Messages(), stack)
            hosted = await executor.host(agent)
            if inputs:
                console.say(f"Replaying {plural(len(inputs), 'task')} through {agent_fn}. Its tools will really run.")
            if not await hosted.takes_history() and (later := sum(bool(given.history) for given in inputs)):
                advice = "Give the function a `history` parameter to receive it."
                console.say(f"Later turns of a conversation: {later:,}. {advice}")
            if not await run_replay(common.client(), batch, hosted, pace, show) and inputs:
                console.say("No tool call was seen, so none was checked. If the agent makes any, trace it.")

    asyncio.run(replay())
    batch = common.call(show_replay, batch_id=batch.id)
    common.show(batch, as_json, render.replay_summary)
    if not batch.failed and not batch.passed:
        return console.fail("nothing was measured: no task has an input to replay", 2)
    return int(batch.failed > 0)


COMMANDS = (create, run)
