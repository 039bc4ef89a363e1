"""The document that `run` writes."""

from typing import Any, Literal

import msgspec

from driftgate.runs.checks import Status, worst_status
from driftgate.runs.record import RunRecord, Verdicted


class ContractError(msgspec.Struct):
    contract: str
    error: str


class ProjectRun(Verdicted, kw_only=True):
    """A record for each contract that reached a verdict, and an error for each that did not."""

    runs: list[RunRecord]
    errors: list[ContractError]
    agents: list[Any] = []

    def verdict(self) -> Status | Literal["error"]:
        return "error" if self.errors else worst_status(check for run in self.runs for check in run.checks)
