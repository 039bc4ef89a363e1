"""The thread that scores new traces."""

import asyncio
import threading
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from driftgate.contracts.endpoints import BackendSettings
from driftgate.contracts.models import ModelSettings, Price
from driftgate.engine.budget import no_price
from driftgate.errors import DriftgateError
from driftgate.providers.chat import open_chat
from driftgate.server.watching import log
from driftgate.workspace.backlog import make_all_due, score_some
from driftgate.workspace.base import Workspace

DEFAULT_DAILY_USD = 5.0
_ASSUMED_PRICE = Price(input=5, output=25)
_IDLE_S = 0.25
_AFTER_A_FAULT_S = 5
_LAST_ANSWERS_S = 5


class ScoringLimits(NamedTuple):
    sample_rate: float = 1.0
    daily_usd: float | None = None


async def _priced(member: BackendSettings, *, may_assume: bool) -> BackendSettings:
    """Without a price, no limit on spending could be kept."""
    if not isinstance(member, ModelSettings):
        return member
    try:
        chat = open_chat(member)
    except DriftgateError as error:
        log.warning("the judge cannot be used: %s", error)
        return member
    cost = chat.worst_cost([])
    await chat.close()
    if cost is not None:
        return member
    if member.service == "ollama":
        return replace(member, price=Price(0, 0))
    if not may_assume:
        raise no_price(member.model)
    log.warning(
        "the price of the judge '%s' is not known, so the daily limit takes it for a dear one; give it its own in "
        "place of `price: {input: %g, output: %g}`, in US dollars for a million tokens",
        member.model,
        _ASSUMED_PRICE.input,
        _ASSUMED_PRICE.output,
    )
    return replace(member, price=_ASSUMED_PRICE)


class Scorer:
    """Sets the workspace's daily limit when it is made, and scores for as long as it is entered."""

    def __init__(self, workspace: Workspace, limits: ScoringLimits) -> None:
        workspace.daily_usd = DEFAULT_DAILY_USD if limits.daily_usd is None else limits.daily_usd
        if judge := workspace.judge:
            members = [asyncio.run(_priced(each, may_assume=limits.daily_usd is None)) for each in judge.members]
            workspace.judge = replace(judge, members=members)
        self._workspace, self._sample_rate = workspace, limits.sample_rate
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._work, name="driftgate-scoring", daemon=True)

    def __enter__(self) -> None:
        self._thread.start()

    def __exit__(self, *raised: object) -> None:
        self._stopping.set()
        self._thread.join(2 * _LAST_ANSWERS_S)

    def _work(self) -> None:
        is_starting, told = True, set[str]()
        with asyncio.Runner() as runner:
            while not self._stopping.is_set():
                try:
                    if is_starting:
                        make_all_due(self._workspace)
                    is_starting = False
                    count, faults = runner.run(self._some())
                except Exception as error:
                    is_ours = isinstance(error, DriftgateError)
                    log.error("scoring failed, and will go on: %s", error, exc_info=not is_ours)
                    self._stopping.wait(_AFTER_A_FAULT_S)
                    continue
                if not count:
                    self._stopping.wait(_IDLE_S)
                    continue
                for fault in set(faults) - told:
                    log.warning("some traces could not be scored: %s", fault)
                told = set(faults)

    async def _some(self) -> tuple[int, list[str]]:
        """After a stop, answers that are on their way are paid for, and get a moment to arrive."""
        work = asyncio.create_task(score_some(self._workspace, self._sample_rate))
        while not work.done() and not self._stopping.is_set():
            await asyncio.wait([work], timeout=_IDLE_S)
        with suppress(TimeoutError):
            return await asyncio.wait_for(work, _LAST_ANSWERS_S)
        return 0, []
