"""Asking and judging in one step: requests in, stored results out."""

from collections.abc import Sequence

import msgspec

from driftgate.backends.mock import recorded_answer
from driftgate.contracts.answers import CallError, Conversation, Reply, Request, new_conversation_id
from driftgate.contracts.cases import Case, Turn
from driftgate.engine.engine import Engine
from driftgate.engine.executor import WorkerLost
from driftgate.engine.pool import map_concurrently
from driftgate.files.json_text import as_text
from driftgate.project.scorer import Exchanges
from driftgate.project.session import Session
from driftgate.redaction import Redactor
from driftgate.runs import scoring
from driftgate.runs.record import BackendInfo, ContractInfo
from driftgate.runs.results import CaseResult


class Examiner:
    def __init__(self, session: Session, engine: Engine) -> None:
        self.session = session
        self.engine = engine
        job = session.job
        self.contract = ContractInfo.of(job.contract)
        backend = job.backend
        details = Redactor().value(session.facts.details)
        self.backend = BackendInfo(
            job.backend_name, backend.settings.provider, backend.model, backend.model_version, details
        )

    async def examine(self, request: Request) -> CaseResult:
        if self.contract.labels:
            return scoring.score_decision(request, await self.engine.ask(request), self.contract, self.backend)
        return await self._score((request.case, await self._exchange(request)))

    async def examine_all(self, requests: Sequence[Request], task: str) -> list[CaseResult]:
        return await (self._decide_all if self.contract.labels else self._answer_all)(requests, task)

    async def _decide_all(self, requests: Sequence[Request], task: str) -> list[CaseResult]:
        backend = self.session.job.backend
        replies = await self.engine.ask_all(requests, task)
        if served := backend.served(reply.answer for reply in replies if reply.answer):
            self.backend.details |= served
            self.backend.model_version = backend.model_version
        answered = zip(requests, replies, strict=True)
        return [scoring.score_decision(request, reply, self.contract, self.backend) for request, reply in answered]

    async def _answer_all(self, requests: Sequence[Request], task: str) -> list[CaseResult]:
        limit, watcher = self.session.scored_at_once, self.session.watcher
        exchanges = await self.engine.for_each(self._exchange, requests, task)
        answered = [(request.case, exchanged) for request, exchanged in zip(requests, exchanges, strict=True)]
        return await map_concurrently(self._score, answered, limit, watcher, "checking")

    async def _exchange(self, request: Request) -> Exchanges:
        case = request.case
        if case.turns:
            # A service may keep the conversation by its id, so kept answers are used for all turns or for none.
            return await self._converse(request, from_memory=True) or await self._converse(request, from_memory=False)
        if self.session.job.fills_gaps and case.output is not None:
            return [(request, Reply(recorded_answer(case)))]
        return [(request, await self.engine.ask(request))]

    async def _converse(self, request: Request, *, from_memory: bool) -> Exchanges:
        exchanges: Exchanges = []
        conversation = Conversation(new_conversation_id(), [])
        for turn in request.case.turns or ():
            asked = Request(_as_case(request.case, turn), repeat=request.repeat, conversation=conversation)
            reply = self.engine.recall(asked) if from_memory else await self.engine.ask(asked, afresh=True)
            if reply is None:
                return []
            exchanges.append((asked, reply))
            if reply.answer is None:
                break
            said = [
                {"role": "user", "content": turn.user},
                {"role": "assistant", "content": as_text(reply.answer.output)},
            ]
            conversation = Conversation(conversation.id, conversation.history + said)
        return exchanges

    async def _score(self, answered: tuple[Case, Exchanges]) -> CaseResult:
        try:
            return await self.session.scorer.score(answered)
        except WorkerLost as lost:
            case, ((request, _), *_) = answered
            died = Reply(None, CallError("evaluator_error", str(lost)))
            return await scoring.score_text(msgspec.structs.replace(request, case=case), died, [], timed=False)


def _as_case(case: Case, turn: Turn) -> Case:
    own = {"input": turn.user, "expected": turn.expected, "output": turn.output, "tool_calls": turn.tool_calls}
    return msgspec.structs.replace(case, turns=None, **own)
