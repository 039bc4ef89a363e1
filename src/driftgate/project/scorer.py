"""Putting a case's checks to its answers, in this process or on a worker."""

import os
from pathlib import Path
from typing import Any

import msgspec

from driftgate.contracts.answers import Reply, Request
from driftgate.contracts.cases import Case
from driftgate.contracts.datasets import Dataset
from driftgate.contracts.settings import Reader
from driftgate.engine.executor import Service
from driftgate.files.json_text import encode
from driftgate.project.job import Job
from driftgate.project.judging import Checklist
from driftgate.runs import scoring
from driftgate.runs.results import CaseResult

# Each request that a case took, with its reply: one, or one for each turn of a conversation up to its first error.
Exchanges = list[tuple[Request, Reply]]


class Scorer(Service):
    def __init__(self, job: Job) -> None:
        self.folders = job.backend.folders
        self._contract, self._dataset = job.contract, job.dataset
        self._checklist: Checklist | None = job.checklist
        self._is_recorded = job.is_recorded
        self._fills_gaps = job.fills_gaps

    def __getstate__(self) -> dict[str, Any]:
        """A worker reads the checks again, for which one case with each set of evaluators is enough."""
        kinds = {
            encode([case.evaluators, *(turn.evaluators for turn in case.turns or ())]): case
            for case in self._dataset.cases
        }
        cases = list(kinds.values())
        positions = {case.id: self._dataset.positions[case.id] for case in cases}
        few = msgspec.structs.replace(Dataset.empty(), cases=cases, positions=positions)
        return vars(self) | {"_checklist": None, "_dataset": few}

    async def open(self) -> None:
        if self._checklist is None:
            self._checklist = Checklist(self._contract, self._dataset, None, list(self.folders), reader := Reader())
            reader.finish()
        self._our_folder = Path.cwd()
        try:
            self._checklist.load_code()
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        if self._checklist and self._checklist.runs_code:
            os.chdir(self._our_folder)

    async def score(self, answered: tuple[Case, Exchanges]) -> CaseResult:
        assert self._checklist
        (case, exchanges), scored = answered, []
        is_recorded = self._is_recorded or (self._fills_gaps and case.output is not None)
        for index, (request, reply) in enumerate(exchanges):
            checks = self._checklist.checks_for(request.case, case.turns[index].evaluators if case.turns else None)
            scored.append(await scoring.score_text(request, reply, checks, timed=not is_recorded))
        return scoring.merge_turns(case, scored) if case.turns else scored[0]
