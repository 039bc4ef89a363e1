"""One job's time with its backend: opened, health-checked, journalled, and closed whatever happens."""

import asyncio
import hashlib
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

from driftgate.backends.base import Backend
from driftgate.backends.fingerprint import TooManyFiles, fingerprint
from driftgate.contracts.answers import AnswerCheck, Request
from driftgate.engine.asking import Asker, Facts
from driftgate.engine.budget import Budget
from driftgate.engine.engine import Engine, as_given
from driftgate.engine.executor import Executor, executor_for
from driftgate.engine.journal import Journal
from driftgate.engine.memory import Memory
from driftgate.engine.watcher import Watcher
from driftgate.errors import DriftgateError
from driftgate.files.json_text import encode
from driftgate.files.text import digest_of
from driftgate.project.job import Job
from driftgate.project.options import Options
from driftgate.project.scorer import Scorer
from driftgate.project.state import State, new_run_id
from driftgate.runs.record import Health, now


class Session:
    def __init__(
        self, job: Job, options: Options, watcher: Watcher, *, stores: bool = True, budget: Budget | None = None
    ) -> None:
        self._budget = budget or options.budget()
        self._stores = stores
        self.job = job
        self.options = options
        self.watcher = watcher
        self.evaluation = options.applied_to(job.contract.terms.evaluation)
        self.answer_check = AnswerCheck(job.contract.terms.decision, self.evaluation.probability_tolerance)
        self.run_id = new_run_id()
        self.started = time.perf_counter()
        self.started_at = now("microseconds")
        self.state = State(job.root)
        self.can_store = False
        self.stored_as: str | None = None
        self.health: Health | None = None
        self.notices = list(job.notices)
        self._askers: list[Asker] = []
        paths = [str(path.resolve()) for path in job.files]
        slot = hashlib.sha256(
            encode([paths, job.contract.name, job.backend_name, sorted(options.tags), options.mode, options.part])
        ).hexdigest()
        self.journal = Journal(self.state.runs.absolute(), slot[:12], self.run_id)

    @asynccontextmanager
    async def engine(self) -> AsyncIterator[Engine]:
        job = self.job
        # Policies that are open side by side in an app must not take each other's variables away.
        job.load_environment(afresh=self._stores)
        async with AsyncExitStack() as self._stack:
            self._stack.callback(self.journal.close)
            self.can_store = self._stores and self.state.create()
            if self._stores and not self.can_store:
                self.notices.append(
                    f"{self.state.folder} cannot be written, so this run is not stored, cached or resumable."
                )
            self._here = Executor(self._stack)
            self._executor = await executor_for(
                self.options, job.root, self.evaluation.max_concurrency, self.watcher, self._stack
            )
            await self._open_scorer()
            engine = await self.open(job.backend, self.options.cache, self.answer_check)
            self.facts: Facts = await engine.asker.facts()
            if uses := job.checklist.judge_uses:
                # Regtrace's config always names a judge, and its tone does without one that has no key.
                required = "chat" in uses or job.contract.origin is None
                self.notices += await job.checklist.judge.open(self.open, required=required)
            if self.options.healthcheck:
                self.health = await engine.health()
                if self.health.status == "unhealthy":
                    raise DriftgateError(
                        f"the backend is unhealthy: {self.health.detail}; --no-healthcheck skips this check"
                    )
            try:
                yield engine
            except (DriftgateError, asyncio.CancelledError, KeyboardInterrupt):
                if kept := self.journal.written + engine.calls.resumed:
                    self.watcher.say(
                        f"{kept:,} {'answer is' if kept == 1 else 'answers are'} kept. "
                        "Run the same command with --resume to ask only for the rest."
                    )
                raise
        if self.options.resume and not job.backend.free and not engine.calls.resumed:
            self.notices.append("There was no unfinished run with this backend, code and cases to resume.")

    async def open(self, backend: Backend[Any], cache: bool, check: Callable[[Request, Any], Any] = as_given) -> Engine:
        """An engine for the backend under test or for one that helps, until the session ends."""
        # Recorded outputs and listed paraphrases are here already. A mock stands in for what would be sent.
        stays = backend.free and backend.settings.provider != "mock"
        executor = self._here if stays else self._executor
        limit = self.evaluation.max_concurrency
        engine = await Engine.hosted(backend, executor, limit, self.watcher, self._budget, check)
        self._askers.append(engine.asker)
        if self.can_store and not backend.free:
            engine.memory = await self._memory(engine.asker, cache)
        return engine

    async def backends_hash(self) -> str:
        """Of all that the answers of the open backends depend on, and of the user's own checks."""
        parts: list[Any] = [(await asker.identity())[0] for asker in self._askers]
        if self.job.checklist.runs_code:
            with suppress(TooManyFiles):
                parts.append(fingerprint(self.job.backend.folders, []))
        return digest_of(encode(parts))

    async def _open_scorer(self) -> None:
        job, limit = self.job, self.evaluation.max_concurrency
        # Checks that ask a judge stay with its engine, and so within one budget. The judge itself is on the workers.
        executor = self._here if job.checklist.judge_uses or job.contract.terms.decision else self._executor
        self.scorer = await executor.host(Scorer(job))
        # The user's own checks may call a service.
        self.scored_at_once = limit if job.checklist.runs_code else executor.window(limit)

    async def _memory(self, asker: Asker, wants_cache: bool) -> Memory:
        identity, uncacheable = await asker.identity()
        cache = None
        if wants_cache and uncacheable:
            self.notices.append(f"Nothing is cached: {uncacheable}.")
        elif wants_cache:
            from driftgate.engine.cache import Cache

            cache = Cache(self.state.cache)
            self._stack.callback(cache.close)
        memory = Memory(identity, self.journal, cache, resume=self.options.resume)
        self._executor.on_new_secret.append(memory.look_for_secrets_again)
        return memory
