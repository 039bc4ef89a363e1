"""A contract's judge: its model, and the fallback that answers when that cannot."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Literal, TypeVar

import msgspec

from driftgate.backends.base import Backend
from driftgate.contracts.answers import Answer, Request
from driftgate.contracts.cases import Case
from driftgate.contracts.judges import JudgeSettings
from driftgate.contracts.usage import add_usage
from driftgate.engine.engine import Engine
from driftgate.errors import DriftgateError, OverBudget, RunStopped
from driftgate.evaluators.base import CannotJudge
from driftgate.evaluators.rulings import Form, judge_messages

F = TypeVar("F", bound=Form)
# Opens a backend, and gives an engine for it that caches or does not.
Opener = Callable[[Backend[Any], bool], Awaitable[Engine]]


class Bench:
    """It is handed to evaluators when a contract is read, and can answer once it is open."""

    def __init__(self, settings: JudgeSettings | None) -> None:
        self.settings = settings
        self.kind: Literal["chat", "nli"] | None = None
        self.assumed_confidence = settings.assumed_confidence if settings else 0.0
        self.engines: dict[str, Engine] = {}
        self._stopped: dict[str, RunStopped] = {}

    async def open(self, opener: Opener, *, required: bool) -> list[str]:
        """Returns notes on the members that cannot be used. If none can and one is required, that is an error."""
        from driftgate.backends.judges import judge_backends

        assert self.settings
        faults = []
        for name, backend in judge_backends(self.settings).items():
            try:
                self.engines[name] = await opener(backend, self.settings.cache)
            except DriftgateError as error:
                faults.append(f"the judge {name} cannot be used: {error}")
        if required and not self.engines:
            raise DriftgateError("; ".join(faults))
        self.kind = None if not self.engines else "chat" if self.settings.is_chat else "nli"
        return [
            f"{fault[0].upper()}{fault[1:]}.{'' if self.engines else ' Rules judged in its place.'}" for fault in faults
        ]

    async def ask(self, task: str, material: dict[str, Any], form: type[F]) -> tuple[F, str, dict[str, Any] | None]:
        answer, name = await self._answer([form.__name__, judge_messages(task, material, form)])
        return msgspec.convert(answer.output, form), name, answer.usage

    async def infer(self, pairs: Sequence[tuple[str, str]]) -> tuple[list[Any], str]:
        answer, name = await self._answer(pairs)
        return answer.output, name

    async def _answer(self, question: Any) -> tuple[Answer, str]:
        faults, usage = [], None
        for name, engine in self.engines.items():
            try:
                reply = None if name in self._stopped else await engine.ask(Request(Case("", question)))
            except OverBudget:
                raise
            except RunStopped as stop:
                self._stopped[name], reply = stop, None
            if reply and reply.answer:
                return msgspec.structs.replace(reply.answer, usage=add_usage(usage, reply.answer.usage)), name
            faults.append(f"{name}: {reply.error if reply else self._stopped[name]}")
            usage = add_usage(usage, reply.usage if reply else None)
        if self.engines and len(self._stopped) == len(self.engines):
            raise RunStopped(f"no judge can answer. {'; '.join(faults)}")
        raise CannotJudge(f"the judge gave no verdict. {'; '.join(faults) or 'None is set up'}", usage)
