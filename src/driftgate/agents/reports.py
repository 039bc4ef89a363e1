"""What a regression check found."""

from typing import Any, Literal

import msgspec

from driftgate.agents.changes import SEVERITIES, DiffCounts
from driftgate.agents.grading import Finding, Impact, Verdict

FailOn = Literal["high", "medium", "none"]


class GradedTrace(msgspec.Struct, gc=False):
    trace_id: str
    impact: Impact
    verdict: Verdict
    flagged: bool
    quality: str | None
    findings: list[Finding]


class EvalBreakdown(msgspec.Struct):
    passing_affected: int = 0
    failing_affected: int = 0
    unscored_affected: int = 0

    def add(self, quality: str | None, count: int) -> None:
        if quality == "pass":
            self.passing_affected += count
        elif quality == "fail":
            self.failing_affected += count
        else:
            self.unscored_affected += count


class ChangeImpact(msgspec.Struct):
    """The traces on which one change has a medium or high impact. `severity` is the worst of those."""

    id: str
    surface_change_type: str
    surface_name: str
    path: str | None
    severity: str
    explanation: str
    affected_trace_count: int = 0
    sample_trace_ids: list[str] = []
    eval_breakdown: EvalBreakdown = msgspec.field(default_factory=EvalBreakdown)


class StaleEvaluators(msgspec.Struct):
    stale_count: int = 0
    sample_evaluator_names: list[str] = []
    surfaces_causing_staleness: list[str] = []


class AffectedDatasets(msgspec.Struct):
    affected_dataset_version_count: int = 0
    sample_dataset_names: list[str] = []
    total_rows_invalidated: int = 0


class BrokenHandoff(msgspec.Struct):
    subagent_name: str
    surface_diff: str


class Handoffs(msgspec.Struct):
    broken_handoffs: list[BrokenHandoff] = []


class SharedSkills(msgspec.Struct):
    affected_agent_count: int = 0
    sample_agent_names: list[str] = []
    skills_changed: list[str] = []


class Downstream(msgspec.Struct):
    evaluators: StaleEvaluators = msgspec.field(default_factory=StaleEvaluators)
    datasets: AffectedDatasets = msgspec.field(default_factory=AffectedDatasets)
    subagents: Handoffs = msgspec.field(default_factory=Handoffs)
    skills: SharedSkills = msgspec.field(default_factory=SharedSkills)


class RegressionReport(msgspec.Struct, kw_only=True):
    id: str | None = None
    agent_name: str
    status: str = "completed"
    verdict: Literal["first_run", "no_change", "unverified", "low_risk", "medium_risk", "high_risk"] = "first_run"
    verdict_message: str = "There is no earlier manifest to compare with."
    human_summary: str = ""
    structural_severity: str | None = None
    total_traces_analyzed: int = 0
    high_risk_count: int = 0
    medium_risk_count: int = 0
    # Untouched traces are among these.
    low_risk_count: int = 0
    unaffected_count: int = 0
    eval_verdict: str = "first_run"
    eval_breakdown: EvalBreakdown = msgspec.field(default_factory=EvalBreakdown)
    trace_window_days: float
    policy: str
    baseline_manifest_id: str | None = None
    baseline_manifest_label: str | None = None
    baseline_manifest_hash: str | None = None
    baseline_reason: str | None = None
    # What the candidate has, and an observed baseline knows nothing of.
    not_compared: list[str] = []
    candidate_manifest_id: str | None
    candidate_manifest_label: str
    candidate_manifest_hash: str | None
    source: str
    pr_context: dict[str, Any] | None
    created_at: str
    # DecimalAI's reply has these. A check that fails is an error here, and nobody signs one off.
    error_message: None = None
    call_replay: None = None
    human_decision: None = None
    diff_summary: DiffCounts
    impacts: list[ChangeImpact] = []
    downstream_impact: Downstream = msgspec.field(default_factory=Downstream)
    examples: list[GradedTrace] = []
    traces: list[GradedTrace] = []

    def fails(self, fail_on: FailOn = "high") -> bool:
        """A change with no trace to measure it against counts as its own severity."""
        if fail_on == "none" or self.verdict in ("first_run", "no_change"):
            return False
        level = self.structural_severity if self.verdict == "unverified" else self.verdict.removesuffix("_risk")
        return level not in SEVERITIES[: SEVERITIES.index(fail_on)]

    def gate_status(self, fail_on: FailOn = "high") -> Literal["pass", "warn", "fail"]:
        if self.fails(fail_on):
            return "fail"
        return "warn" if self.fails("medium") or self.verdict == "unverified" else "pass"
