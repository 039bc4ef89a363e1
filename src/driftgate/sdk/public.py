"""Every name that `driftgate` offers."""

from driftgate.contracts.answers import Answer
from driftgate.errors import BackendError, DriftgateError, InvalidInput, RunStopped
from driftgate.evaluators.base import Grade
from driftgate.project.job import Validation, validate
from driftgate.project.running import ProjectRun
from driftgate.runs.record import RunRecord
from driftgate.runs.results import CaseResult
from driftgate.sdk.api import load_report, run, save_report, summary, test, test_async

__all__ = [
    "Answer",
    "BackendError",
    "CaseResult",
    "DriftgateError",
    "Grade",
    "InvalidInput",
    "ProjectRun",
    "RunRecord",
    "RunStopped",
    "Validation",
    "load_report",
    "run",
    "save_report",
    "summary",
    "test",
    "test_async",
    "validate",
]
