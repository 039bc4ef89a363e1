"""The keys of Regtrace's report file, added to a project's JSON so that scripts written for it keep working."""

from collections import Counter
from typing import Any

import msgspec

from driftgate.contracts.regtrace.config import Regtrace
from driftgate.files.json_text import as_text
from driftgate.runs.checks import Check
from driftgate.runs.project_record import ProjectRun
from driftgate.runs.record import RunRecord
from driftgate.runs.results import CaseResult
from driftgate.stats.summaries import weighted_mean

_LIMITS = {
    "suiteScore": ("min_score", "actual", "minimum"),
    "maxFailedCases": ("max_failed_cases", "actual", "maximum"),
    "maxLowConfidence": ("max_low_confidence_rate", "actual", "maximum"),
}
_NFR = {
    "latency": ("max_duration_ms", "actual_ms", "max_ms"),
    "cost": ("max_cost_usd", "actual_usd", "max_usd"),
    "coverage": ("min_pass_rate", "actual", "min"),
}
_SEVERE_BELOW = 0.3


def with_regtrace_keys(project: ProjectRun, regtrace: Regtrace) -> dict[str, Any]:
    reports = [_report(run, regtrace) for run in project.runs]
    runs = [msgspec.structs.asdict(run) | report for run, report in zip(project.runs, reports, strict=True)]
    scored = [(run.metrics.score or 0, regtrace.weight_of(run.contract.path)) for run in project.runs]
    top = reports[0] if len(reports) == 1 and not project.errors else {}
    return msgspec.structs.asdict(project) | {"overall_score": weighted_mean(scored)} | top | {"runs": runs}


def _gates(checks: dict[str, Check], table: dict[str, tuple[str, str, str]]) -> dict[str, Any]:
    return {
        name: {"passed": checks[gate].status == "pass", actual: checks[gate].value, limit: checks[gate].threshold}
        for name, (gate, actual, limit) in table.items()
        if gate in checks
    }


def _severity(case: CaseResult) -> str:
    if case.verdict == "passed":
        return "pass"
    return (
        "fail"
        if case.error or any(e.verdict == "failed" and (e.score or 0) < _SEVERE_BELOW for e in case.evaluations)
        else "warn"
    )


class _TestCase(msgspec.Struct):
    id: str
    input: Any
    actual_output: str
    passed: bool
    severity: str
    metrics: dict[str, Any]


def _test_case(case: CaseResult, default_threshold: float) -> _TestCase:
    metrics = {}
    for found in case.evaluations:
        cost = (found.usage or {}).get("cost_usd", 0)
        metrics[found.name] = {
            "score": found.score,
            "confidence": 1.0 if found.confidence is None else found.confidence,
            "passed": found.verdict in ("passed", "skipped"),
            "threshold": case.metadata.get("thresholds", {}).get(found.name) or default_threshold,
            "evaluation_type": "llm_judged" if found.judge else "deterministic",
            "token_cost": None if cost is None else cost * 100,
            "explanation": found.reason,
        }
    output = "" if case.output is None else as_text(case.output)
    return _TestCase(case.case_id, case.input, output, case.verdict == "passed", _severity(case), metrics)


def _report(run: RunRecord, regtrace: Regtrace) -> dict[str, Any]:
    config = regtrace.config
    metrics = run.metrics
    checks = {check.gate: check for check in run.checks}
    cases = [_test_case(case, config.metrics.default_threshold) for case in run.results]
    gates = _gates(checks, _LIMITS)
    severities = Counter(case.severity for case in cases)
    if config.quality_gates.metric_score_minimums:
        missed = {name: checks.get(f"evaluator[{name}].min_score") for name in metrics.evaluators}
        failures = [
            {"metric": name, "actual": c.value, "minimum": c.threshold}
            for name, c in missed.items()
            if c and c.status != "pass"
        ]
        gates["metricScores"] = {"passed": not failures, "failures": failures}
    if nfr := _gates(checks, _NFR):
        gates["nfr"] = {"passed": all(gate["passed"] for gate in nfr.values()), "gates": nfr}
    if run.regression and run.regression.settings.gate:
        gates["regression"] = {"passed": run.regression.status != "critical", "status": run.regression.status}
    return {
        "regression": run.regression,
        "suite": {
            "name": run.contract.name,
            "version": run.contract.version,
            "run_id": run.run_id,
            "timestamp": run.created_at,
            "duration_ms": round(run.provenance.duration_ms),
            "trigger": run.provenance.trigger,
        },
        "summary": {
            "status": "passed" if run.passed else "failed",
            "suite_score": metrics.score,
            "metric_summary": {
                name: {"score": m.score, "pass_rate": m.pass_rate} for name, m in metrics.evaluators.items()
            },
            "total_test_cases": len(cases),
            "passed": severities["pass"],
            "failed": len(cases) - severities["pass"],
            "severity_counts": {name: severities[name] for name in ("pass", "warn", "fail")},
        },
        "quality_gates": {"passed": run.passed, "gates": gates},
        "judge": {key: config.judge and getattr(config.judge.primary, key) for key in ("provider", "model")},
        "test_cases": cases,
    }
