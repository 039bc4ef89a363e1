"""Which gates `run` would apply to a contract, found without asking its backend."""

from driftgate.contracts.cases import Case
from driftgate.project.baselines import find_baseline
from driftgate.project.job import Job
from driftgate.runs.checks import Check
from driftgate.runs.gating import gate
from driftgate.runs.pairs import PropertyRun
from driftgate.runs.record import BackendInfo, ContractInfo, DatasetInfo, RunRecord
from driftgate.runs.regression_record import RegressionOutcome
from driftgate.runs.results import CaseResult, Standing, decision_verdict


def planned_checks(job: Job, *, baseline: bool, properties: bool) -> list[Check]:
    """The checks of a run with stand-ins for answers. Only their names and levels mean anything."""
    terms = job.contract.terms
    found = find_baseline(job.contract, job.project) if baseline else None
    earlier = {case.case_id: case for case in found.baseline.cases} if found else {}
    contract = ContractInfo.of(job.contract)
    results = [_stand_in(case, contract, earlier.get(case.id)) for case in job.dataset.cases]
    is_fuzzed = properties and terms.properties.enabled()
    record = RunRecord(
        contract=contract,
        dataset=DatasetInfo(None, job.dataset.digest),
        backend=BackendInfo(job.backend_name, job.backend.settings.provider, None, None, {}),
        health=None,
        evaluation=terms.evaluation,
        requirements=terms.requirements,
        warnings=terms.warnings,
        policy=terms.policy,
        regression=RegressionOutcome(settings=terms.regression),
        results=results,
        properties=PropertyRun(terms.fuzz.seed, terms.fuzz, terms.properties, [], [], []) if is_fuzzed else None,
    )
    return gate(record).checks


def _stand_in(case: Case, contract: ContractInfo, before: Standing | None) -> CaseResult:
    labels = contract.labels
    decided = contract.result_of(case.id, dict.fromkeys(labels, 1 / len(labels))) if labels else None
    return CaseResult(
        case.id,
        case.input,
        case.expected,
        case.metadata,
        critical=case.critical,
        before=before,
        verdict=decision_verdict(decided, case.expected) if decided else "passed",
        output="",
        score=1.0,
        result=decided,
        error=None,
    )
