"""The document that `compare` writes."""

from typing import Literal

import msgspec

from driftgate.contracts.gates import Regression
from driftgate.runs.checks import Status, worst_status
from driftgate.runs.paired import PairedTest, paired_test
from driftgate.runs.project_record import ContractError
from driftgate.runs.record import RunRecord, Verdicted, stamp
from driftgate.stats.intervals import Estimate


class Entry(msgspec.Struct):
    backend: str
    status: str
    pass_rate: Estimate | None
    error_rate: float
    cost_usd: float | None
    latency_p95_ms: float | None
    against_first: PairedTest | None


class GridRow(msgspec.Struct):
    case_id: str
    # In the order of `backends`.
    verdicts: list[str | None]


class SideBySide(Verdicted, kw_only=True):
    """Several backends on one contract. It passes when all of them hold its gates."""

    compare_version: Literal["0.1"] = "0.1"
    backends: list[Entry]
    grid: list[GridRow]
    errors: list[ContractError]
    runs: list[RunRecord]

    def verdict(self) -> Status | Literal["error"]:
        return "error" if self.errors else worst_status(check for run in self.runs for check in run.checks)


def side_by_side(runs: list[RunRecord], errors: list[ContractError], gates: Regression) -> SideBySide:
    entries = []
    for run in runs:
        pairs = zip(runs[0].results, run.results, strict=True)
        shares = [(was.pass_share, now.pass_share) for was, now in pairs if was.verdict and now.verdict]
        test = None if run is runs[0] else paired_test(shares, gates.alpha, gates.tolerance)
        found = run.metrics
        entries.append(
            Entry(
                run.backend.name,
                run.status,
                run.intervals.get("pass_rate"),
                found.counts.error_rate,
                found.cost_usd,
                found.latency.p95_ms,
                test,
            )
        )
    grid = [
        GridRow(row[0].case_id, [case.verdict for case in row])
        for row in zip(*(run.results for run in runs), strict=True)
    ]
    document = SideBySide(backends=entries, grid=grid, errors=errors, runs=runs)
    document.conclude(document.verdict())
    return stamp(document)
