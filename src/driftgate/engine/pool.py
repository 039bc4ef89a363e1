"""Bounded concurrency with no batches: a worker takes the next item as soon as it has finished its last."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

from driftgate.engine.watcher import Watcher
from driftgate.errors import DriftgateError

T = TypeVar("T")
R = TypeVar("R")
# Work that never waits must still let Ctrl-C through.
_YIELD_EVERY = 512


async def map_concurrently(
    work: Callable[[T], Awaitable[R]], items: Sequence[T], limit: int, watcher: Watcher, task: str
) -> list[R]:
    """Results in the order of `items`. The first exception cancels the rest and is raised as it is."""
    results: list[Any] = [None] * len(items)
    pending = enumerate(items)

    async def worker() -> None:
        for index, item in pending:
            results[index] = await work(item)
            watcher.advance()
            if index % _YIELD_EVERY == _YIELD_EVERY - 1:
                await asyncio.sleep(0)

    watcher.begin(task, len(items))
    try:
        async with asyncio.TaskGroup() as group:
            workers = [group.create_task(worker()) for _ in range(min(limit, len(items)))]
    except BaseExceptionGroup as errors:
        raise errors.exceptions[0] from errors.exceptions[0].__cause__
    finally:
        watcher.end()
    if any(each.cancelled() for each in workers):
        raise DriftgateError(
            "an async function of yours cancelled the task that called it; give its work a task of its own"
        )
    return results
