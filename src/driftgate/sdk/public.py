"""Every name that `driftgate` offers."""

from driftgate.contracts.answers import Answer, Request
from driftgate.errors import BackendError, DriftgateError, InvalidInput, RunStopped
from driftgate.evaluators.base import Grade
from driftgate.production.report import CheckReport
from driftgate.project.deciding import Routed
from driftgate.project.validating import Validation, validate
from driftgate.runs.diff_record import Diff
from driftgate.runs.project_record import ProjectRun
from driftgate.runs.record import RunRecord
from driftgate.runs.replay_record import Replay
from driftgate.runs.results import CaseResult
from driftgate.sdk.api import (
    check,
    compare,
    diff,
    load_report,
    merge,
    replay,
    run,
    save_report,
    summary,
    test,
    test_async,
)
from driftgate.sdk.decider import Decider

__all__ = [
    "Answer",
    "BackendError",
    "CaseResult",
    "CheckReport",
    "Decider",
    "Diff",
    "DriftgateError",
    "Grade",
    "InvalidInput",
    "ProjectRun",
    "Replay",
    "Request",
    "Routed",
    "RunRecord",
    "RunStopped",
    "Validation",
    "check",
    "compare",
    "diff",
    "load_report",
    "merge",
    "replay",
    "run",
    "save_report",
    "summary",
    "test",
    "test_async",
    "validate",
]
