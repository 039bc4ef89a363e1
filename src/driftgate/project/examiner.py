"""Asking and judging in one step: requests in, stored results out."""

from collections.abc import Sequence

from driftgate.contracts.answers import Reply, Request
from driftgate.engine.engine import Engine
from driftgate.engine.pool import map_concurrently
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
        details = Redactor().value(job.backend.details())
        self.backend = BackendInfo(
            job.backend_name, job.backend.settings.provider, job.backend.model, job.backend.model_version, details
        )

    async def examine(self, request: Request) -> CaseResult:
        return await self._score((request, await self.engine.ask(request)))

    async def examine_all(self, requests: Sequence[Request], task: str) -> list[CaseResult]:
        session, backend = self.session, self.session.job.backend
        replies = await self.engine.ask_all(requests, task)
        if served := backend.served(reply.answer for reply in replies if reply.answer):
            self.backend.details |= served
            self.backend.model_version = backend.model_version
        answered = zip(requests, replies, strict=True)
        if self.contract.labels:
            return [scoring.score_decision(request, reply, self.contract, self.backend) for request, reply in answered]
        return await map_concurrently(
            self._score, list(answered), session.evaluation.max_concurrency, session.watcher, "checking"
        )

    async def _score(self, answered: tuple[Request, Reply]) -> CaseResult:
        request, reply = answered
        if self.contract.labels:
            return scoring.score_decision(request, reply, self.contract, self.backend)
        checks = self.session.job.checklist.checks_for(request.case)
        return await scoring.score_text(request.case, reply, checks, timed=self.backend.provider != "recorded")
