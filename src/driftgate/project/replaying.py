"""`replay`: send a report's property failures again, and see whether they still fail."""

from pathlib import Path
from typing import Any, Literal

import msgspec

from driftgate.contracts.answers import Request
from driftgate.contracts.cases import Case
from driftgate.contracts.contract import ContractSource, load_contract
from driftgate.contracts.datasets import Dataset
from driftgate.contracts.rows import split_sheet
from driftgate.engine.pool import map_concurrently
from driftgate.engine.watcher import Watcher
from driftgate.errors import DriftgateError, suggest
from driftgate.files.atomic import check_output
from driftgate.files.json_text import as_text
from driftgate.project.examiner import Examiner
from driftgate.project.fuzzing import request_for, scene_of
from driftgate.project.job import BackendChoice, Job, load_job
from driftgate.project.options import Options
from driftgate.project.reports import load_run
from driftgate.project.session import Session
from driftgate.properties.base import Dice, Skip, Variant
from driftgate.properties.registry import TRANSFORMATIONS
from driftgate.redaction import REDACTED, Redactor
from driftgate.runs.comparison import Comparer
from driftgate.runs.pairs import Example, Framing, Pair, PropertyRun, Replayed, is_failure
from driftgate.runs.property_gates import outcome_of
from driftgate.runs.record import ContractInfo, RunRecord, require_same_question, stamp
from driftgate.runs.redacting import redact, redact_examples
from driftgate.runs.replay_record import Replay, ReplayOutcome
from driftgate.runs.results import CaseResult
from driftgate.runs.scoring import text_answer


async def replay(
    path: Path,
    ids: list[str],
    contract: ContractSource | None,
    backend: BackendChoice,
    watcher: Watcher,
    output: Path | None = None,
) -> Replay:
    record = load_run(path).record
    if record.properties is None:
        raise DriftgateError(f"{path} has no property results to replay; make it with `fuzz` or `test --all`")
    by_id = {pair.id: pair for pair in record.properties.pairs}
    for unknown in (name for name in ids if name not in by_id):
        raise DriftgateError(f"{path} has no pair '{unknown}'; {suggest(unknown, list(by_id)[:2000])}")
    pairs = [by_id[name] for name in ids] or list(filter(is_failure, by_id.values()))
    job = _job_for(record, path, contract, backend)
    if output:
        check_output(output, job.inputs)
    session = Session(job, Options(healthcheck=False), watcher, stores=False)
    async with session.engine() as engine:
        replayer = _Replayer(Examiner(session, engine), record, record.properties)
        outcomes = await map_concurrently(
            replayer.outcome, pairs, session.evaluation.max_concurrency, watcher, "replaying"
        )
    info = replayer.examiner.contract
    document = Replay(
        source=str(path),
        contract_path=info.path,
        contract_hash=info.hash,
        contract_changed=info.hash != record.contract.hash,
        backend=replayer.examiner.backend,
        outcomes=outcomes,
    )
    document.conclude(document.verdict())
    return stamp(document)


def _locate(stored: str | None, report: Path) -> Path | None:
    """A stored path is relative to wherever the run was started, so the folders around the report are tried too."""
    if stored is None:
        return None
    places = (
        Path(stored),
        *(folder / stored for folder in report.resolve().parents),
        report.parent / Path(stored).name,
    )
    return next((place for place in places if split_sheet(place)[0].is_file()), None)


def _job_for(record: RunRecord, report: Path, given: ContractSource | None, backend: BackendChoice) -> Job:
    if (source := given or _locate(record.contract.path, report)) is None:
        raise DriftgateError(f"cannot find the report's contract ({record.contract.path}); name it with --contract")
    contract = load_contract(source)
    require_same_question(record.contract, ContractInfo.of(contract), "the report and the contract")
    # The cases give their evaluators, and their context and system prompt as they are now.
    own = contract.terms.dataset and split_sheet(contract.folder / contract.terms.dataset)[0].is_file()
    dataset = _locate(record.dataset.path, report) or (None if own or contract.terms.cases else Dataset.empty())
    return load_job(source, dataset=dataset, backend=backend or record.backend.name)


class _Replayer:
    def __init__(self, examiner: Examiner, record: RunRecord, run: PropertyRun) -> None:
        self.examiner = examiner
        job = examiner.session.job
        self._run = run
        self._stored = {result.case_id: result for result in record.results}
        self._cases = {case.id: case for case in job.dataset.cases}
        self._settings = run.config.enabled() | job.contract.terms.properties.enabled()
        self._redactor = Redactor()

    def _case(self, case_id: str) -> Case:
        stored = self._stored[case_id]
        if case := self._cases.get(case_id):
            return msgspec.structs.replace(case, input=stored.input)
        if not self.examiner.contract.labels:
            raise DriftgateError(
                f"the case '{case_id}' is no longer among the contract's cases, so it cannot be judged"
            )
        framing = self._run.framings.get(case_id, Framing())
        if REDACTED in as_text(framing):
            raise DriftgateError(
                f"the system prompt or context of '{case_id}' held a credential, which is not stored; restore the case"
            )
        return Case(case_id, stored.input, stored.expected, metadata=stored.metadata, **msgspec.structs.asdict(framing))

    async def outcome(self, pair: Pair) -> ReplayOutcome:
        case = self._case(pair.case_id)
        if REDACTED in as_text([case.input, pair.input]):
            raise DriftgateError(f"the input of '{pair.id}' held a credential, which is not stored; run `fuzz` again")
        original = await self.examiner.examine(Request(case, self.examiner.contract.labels))
        examples = [await self._again(pair, pair, "transformed", case, original)]
        if pair.reduced:
            examples.append(await self._again(pair, pair.reduced, "reduced", case, original))
        redact([original], self._redactor)
        redact_examples(examples, self._redactor)
        reproduced = any(example.reproduced for example in examples)
        regenerated = self._regenerates(pair, case.input)
        return ReplayOutcome(
            pair.id, pair.property, case.id, regenerated, original.result, original.error, examples, reproduced
        )

    async def _again(
        self, pair: Pair, stored: Example, kind: Literal["transformed", "reduced"], case: Case, original: CaseResult
    ) -> Replayed:
        variant = Variant(stored.input, stored.presentation)
        found = await self.examiner.examine(request_for(case, pair.id, variant, self.examiner.contract.labels))
        example = Replayed(
            kind=kind,
            input=stored.input,
            presentation=stored.presentation,
            stored_violations=stored.violations,
            stored_error=pair.error,
            result=found.result,
            answer=text_answer(found),
            error=found.error,
            comparison=None,
            violations=(),
            reproduced=False,
        )
        Comparer(self._settings[pair.property]).judge(example, outcome_of(original))
        same_error = pair.error and found.error and pair.error.kind == found.error.kind
        example.reproduced = bool(example.violations or same_error)
        # With no steps, the paraphraser had failed, and the stored input is only the original.
        is_unjudged = example.comparison is None or not pair.steps
        # Two texts that now both fail agree, and nothing is mended.
        both_broke = bool(example.answer) and (self._stored[case.id].verdict, original.verdict) == ("passed", "failed")
        example.inconclusive = not example.reproduced and (is_unjudged or both_broke)
        return example

    def _regenerates(self, pair: Pair, given: Any) -> bool | None:
        if pair.property == "paraphrase":
            return None
        scene = scene_of(self.examiner, self._run.fuzz.text_field)
        transformation = TRANSFORMATIONS[pair.property](self._run.config.enabled()[pair.property], scene)
        try:
            variants = transformation.variants(given, Dice(self._run.seed, pair.property, pair.case_id))
        except Skip:
            return False
        return variants[pair.sample : pair.sample + 1] == [(pair.steps, Variant(pair.input, pair.presentation))]
