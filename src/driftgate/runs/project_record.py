"""The document that `run` writes."""

from typing import Literal

import msgspec

from driftgate.agents.reports import RegressionReport
from driftgate.runs.checks import Status, worst_status
from driftgate.runs.record import RunRecord, Verdicted


class ContractError(msgspec.Struct, omit_defaults=True):
    """`contract` is a path, an agent's name, or `upload` if the runs could not be sent to the server."""

    contract: str
    error: str
    is_agent: bool = False
    # The stored run, if every case was asked and errored.
    run_id: str | None = None
    is_upload: bool = False


class ProjectRun(Verdicted, kw_only=True):
    """A record for each contract and a report for each agent that reached a verdict, and an error for the others."""

    runs: list[RunRecord]
    errors: list[ContractError]
    agents: list[RegressionReport] = []

    def verdict(self) -> Status | Literal["error"]:
        if self.errors:
            return "error"
        statuses: list[Status] = [worst_status(check for run in self.runs for check in run.checks)]
        statuses += [agent.gate_status() for agent in self.agents]
        return max(statuses, key=("pass", "warn", "fail").index)
