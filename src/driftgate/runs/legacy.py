"""A run of Regtrace's as a run record, so that it is shown, compared and pinned like any other."""

from driftgate.contracts.contract import EvaluationSettings
from driftgate.contracts.gates import Gates
from driftgate.contracts.regtrace.history import LegacyCase, LegacyRun
from driftgate.evaluators.base import Evaluation
from driftgate.runs.baseline import REGTRACE
from driftgate.runs.gating import gate
from driftgate.runs.record import BackendInfo, ContractInfo, DatasetInfo, Provenance, RunRecord
from driftgate.runs.results import CaseResult
from driftgate.stats.summaries import mean


def _result(case: LegacyCase) -> CaseResult:
    evaluations = [
        Evaluation(name, "passed" if found.passed else "failed", found.score or 0.0, found.explanation)
        for name, found in case.metric_results.items()
    ]
    return CaseResult(
        case_id=case.test_case_id,
        input=case.input,
        expected=None,
        metadata={},
        verdict="passed" if case.overall_passed else "failed",
        output=case.actual_output or "",
        result=None,
        error=None,
        score=mean([evaluation.score or 0.0 for evaluation in evaluations]),
        evaluations=evaluations,
    )


def as_record(run: LegacyRun) -> RunRecord:
    """Its gates were not stored, so it keeps the status that Regtrace gave it."""
    record = gate(
        RunRecord(
            run_id=run.run_id,
            created_at=run.timestamp,
            contract=ContractInfo(
                run.golden_set_name, "text", [], "0.1", run.config_hash, None, version=run.golden_set_version
            ),
            dataset=DatasetInfo(None, run.golden_set_file_hash),
            backend=BackendInfo("default", REGTRACE, None, None, {}),
            health=None,
            provenance=Provenance(run.timestamp, run.duration_ms, branch=run.branch),
            evaluation=EvaluationSettings(),
            requirements=Gates(),
            warnings=Gates(),
            results=[_result(case) for case in run.test_case_results],
        )
    )
    record.checks, record.notices = [], ["Regtrace made this run, and these are its scores."]
    record.conclude("pass" if run.status == "passed" else "fail")
    return record
